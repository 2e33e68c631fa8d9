"""Distances between the surfaces of two masks, defined as in the surface-distance package, which BraTS uses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from braintumorseg.threads import thread_map
from braintumorseg.validation.boxes import content_box, enclosing
from braintumorseg.validation.overlap import Mask
from braintumorseg.validation.surface_elements import element_areas

Numbers = NDArray[np.float64]

DEFINITION = "surface elements weighted by area, the larger of the two directed percentiles (as surface-distance)"
# Voxels searched on each side of a surface element before a slower, general search takes over.
_REACH = 4
# A tree search from far away costs about as much as this many voxels of a distance transform.
_VOXELS_A_QUERY = 70
_CELLS_WORTH_A_THREAD = 2000


@dataclass(frozen=True)
class SurfaceDistances:
    directed: list[tuple[Numbers, Numbers]]
    """For each surface, its elements' distances to the other in rising order, and their areas."""
    penalty: float | None = None
    """Every distance, where a mask is empty and has no surface."""

    def hausdorff(self, percentile: float = 100) -> float:
        if self.penalty is not None:
            return self.penalty
        return max(
            float(distances.take(np.searchsorted(np.cumsum(areas) / areas.sum(), percentile / 100), mode="clip"))
            if percentile < 100
            else float(distances[-1])
            for distances, areas in self.directed
        )

    def mean(self) -> float:
        """Over both surfaces together."""
        if self.penalty is not None:
            return self.penalty
        return float(sum((distances * areas).sum() for distances, areas in self.directed) / self._area())

    def dice(self, tolerance_mm: float) -> float:
        """The share of both surfaces that lies within the tolerance of the other."""
        if self.penalty is not None:
            return float(self.penalty == 0)
        return float(sum(areas[distances <= tolerance_mm].sum() for distances, areas in self.directed) / self._area())

    def _area(self) -> float:
        return sum(areas.sum() for _, areas in self.directed)


def hd95(reference: Mask, candidate: Mask, spacing: Sequence[float]) -> float:
    """In the units of `spacing`, which is in the order of the arrays' axes: `image.GetSpacing()[::-1]`."""
    return surface_distances(reference, candidate, spacing).hausdorff(95)


def diagonal(shape: Sequence[int], spacing: Sequence[float]) -> float:
    return math.hypot(*np.multiply(shape, spacing))


def surface_distances(
    reference: Mask, candidate: Mask, spacing: Sequence[float], miss_mm: float | None = None
) -> SurfaceDistances:
    """Two empty masks are 0 apart. One empty mask is `miss_mm` from the other, by default the arrays' diagonal."""
    boxes = [content_box(mask) for mask in (reference, candidate)]
    filled = [box[0].stop > 0 for box in boxes]
    if not all(filled):
        return SurfaceDistances([], (miss_mm or diagonal(reference.shape, spacing)) if any(filled) else 0.0)
    box = enclosing(boxes)
    codes = [_cell_codes(mask[box]) for mask in (reference, candidate)]
    surfaces = [(code != 0) & (code != 255) for code in codes]
    cells = [np.flatnonzero(surface) for surface in surfaces]
    area_of = element_areas(spacing)

    def directed(own: int) -> tuple[Numbers, Numbers]:
        distances = _distances_to(surfaces[1 - own], cells[1 - own], cells[own], np.asarray(spacing, float))
        order = np.argsort(distances)
        return distances[order], area_of[codes[own].ravel()[cells[own][order]]]

    return SurfaceDistances(
        thread_map(directed, (0, 1)) if len(cells[0]) > _CELLS_WORTH_A_THREAD else [directed(0), directed(1)]
    )


def _cell_codes(mask: Mask) -> NDArray[np.uint8]:
    """One bit for each voxel of every 2x2x2 cell, with a margin of `_REACH` empty cells."""
    codes = np.zeros(np.add(mask.shape, 2 * _REACH + 1), np.uint8)
    codes[(slice(_REACH + 1, -_REACH),) * 3] = mask
    flat = codes.ravel()
    for step, weight in zip(codes.strides, (16, 4, 2), strict=True):
        flat[:-step] += flat[step:] * np.uint8(weight)
    return codes


def _distances_to(surface: Mask, targets: NDArray[np.intp], cells: NDArray[np.intp], spacing: Numbers) -> Numbers:
    """Most of an outline lies close to the other, so look at the nearest cells first, in order of distance."""
    steps = np.indices((2 * _REACH + 1,) * 3).reshape(3, -1).T - _REACH
    lengths = np.sqrt(((steps * spacing) ** 2).sum(axis=1))
    offsets = steps @ surface.strides
    flat = surface.ravel()
    distances = np.empty(len(cells))
    waiting = np.arange(len(cells))
    for length in np.unique(lengths[lengths < (_REACH + 1) * spacing.min()]):
        found = np.zeros(len(cells), bool)
        for offset in offsets[lengths == length]:
            found |= flat.take(cells + offset)
        distances[waiting[found]] = length
        waiting, cells = waiting[~found], cells[~found]
        if not len(cells):
            return distances
    points = np.column_stack(np.unravel_index(cells, surface.shape))
    distances[waiting] = np.sqrt((((_nearest(surface, targets, points, spacing) - points) * spacing) ** 2).sum(axis=1))
    return distances


def _nearest(surface: Mask, targets: NDArray[np.intp], points: NDArray[np.intp], spacing: Numbers) -> NDArray[np.intp]:
    # Imported here because each takes longer to load than a usual comparison takes to run.
    if len(points) * _VOXELS_A_QUERY > surface.size:
        from scipy.ndimage import distance_transform_edt

        inner = ~surface[(slice(_REACH, -_REACH),) * 3]
        nearest = distance_transform_edt(inner, spacing, return_distances=False, return_indices=True)
        return nearest[:, *(points - _REACH).T].T + _REACH
    from scipy.spatial import KDTree

    places = np.column_stack(np.unravel_index(targets, surface.shape))
    tree = KDTree(places * spacing, leafsize=32, balanced_tree=False)
    return places[tree.query(points * spacing)[1]]
