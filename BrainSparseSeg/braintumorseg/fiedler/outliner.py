"""Outlining one image again and again as the points change, without working anything out twice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from braintumorseg import itk as sitk
from braintumorseg.errors import InputError
from braintumorseg.fiedler.clustering import cluster
from braintumorseg.fiedler.lesion import Lesion
from braintumorseg.fiedler.patch import Patch, box_around
from braintumorseg.fiedler.request import Roi, Toggle, as_points, shown, voxels_at
from braintumorseg.fiedler.scan import BinnedScan
from braintumorseg.fiedler.settings import PICKS, ClusterSettings, require_within
from braintumorseg.fiedler.view import View
from braintumorseg.geometry.arrays import Array, Box, Indices, Mask, Points
from braintumorseg.geometry.boxes import bounding_box, box_at, enclosing, reframed, shape_of, start_of, widened
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.volume import Volume
from braintumorseg.labels.classes import TUMOUR
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.threads import single_threaded_blas

# In log odds along the Fiedler vector, from the best cut to the loosest or the tightest.
_LOOSEST = 3.0
_LESIONS_KEPT = 8


@dataclass(frozen=True, repr=False, kw_only=True)
class Outline(Segmentation):
    """What `spectral` returns: a mask of the tumour, and the clusters around it."""

    patch: Callable[[Progress], Patch]
    """Clusters the image, unless that has been done."""

    @property
    def volume_ml(self) -> float:
        """That of the outline."""
        return self.millilitres([TUMOUR])

    @cached_property
    def clusters(self) -> sitk.Image:
        """Cluster numbers from 1, on the image's grid; 0 in air and too far from the points to matter."""
        return self.grid.image(self.patch(silent).numbers().on(self.grid, nearest=True))


class Outliner:
    """One image, with what has been worked out about it so far. Voxels are rows of z, y, x on its upright grid."""

    def __init__(self, grid: Grid, channels: list[Array]) -> None:
        """`channels` lie on the upright form of `grid`."""
        self.grid, self.channels, self._upright = grid, channels, grid.upright()
        spacing = np.array(self._upright.spacing[::-1])
        self._view = View(channels, spacing)
        self._lesion = lru_cache(_LESIONS_KEPT)(partial(_lesion_at, self._view))
        self._binned = lru_cache(1)(partial(BinnedScan.of, channels, spacing))
        self._clustered: tuple[ClusterSettings, Patch] | None = None

    def outline(
        self,
        inside: ArrayLike,
        outside: ArrayLike = (),
        *,
        roi: Roi | ArrayLike | None = None,
        looseness: float = 0.0,
        pick: str = "grow",
        toggles: Sequence[Toggle] = (),
        settings: ClusterSettings | None = None,
        progress: Progress = silent,
    ) -> Outline:
        """The result depends on these arguments alone, never on earlier calls."""
        require_within("Looseness", looseness, -1, 1)
        if pick not in PICKS:
            raise InputError(f"The pick must be {' or '.join(PICKS)}, not {pick!r}.")
        roi = roi if roi is None or isinstance(roi, Roi) else Roi.between(roi)
        wanted, unwanted = self._checked(as_points(inside, "Inside points"), as_points(outside, "Outside points"), roi)
        patch = partial(self._patch_around, wanted, settings or ClusterSettings())
        progress(0.1, "Outlining")
        with single_threaded_blas():
            toggled = [self._boxed(patch(part_of(progress, 0.1, 0.7)).toggled(toggles))] if toggles else []
            if pick == "grow":
                parts = self._cut_out(wanted, unwanted, -_LOOSEST * looseness, roi, part_of(progress, 0.7, 1))
            else:
                parts = [self._boxed(patch(part_of(progress, 0.1, 0.9)).picked(wanted, unwanted))]

        box = enclosing([*(own for own, _ in parts + toggled), *(box_at(voxel, (1, 1, 1)) for voxel in wanted)])
        mask, grid = np.zeros(shape_of(box), bool), self._upright.cropped(box)
        for own, found in parts:
            mask |= reframed(found, own, box).view(bool)
        for own, state in toggled:
            forced = reframed(state, own, box)
            mask = (mask | (forced > 0)) & (forced >= 0)
        if roi is not None:
            mask &= roi.mask_on(grid)
        for voxels, value in ((wanted - start_of(box), True), (unwanted - start_of(box), False)):
            mask[*voxels[((voxels >= 0) & (voxels < mask.shape)).all(axis=1)].T] = value
        stored = self.grid.cropped(self.grid.covering(grid))
        labels = Volume(Volume(mask.view(np.uint8), grid).on(stored, nearest=True), stored)
        progress(1.0, "Outlining")
        return Outline.of_labels(labels, {1: TUMOUR}, self.grid, patch=patch)

    def _checked(self, inside: Points, outside: Points, roi: Roi | None) -> tuple[Indices, Indices]:
        if not len(inside):
            raise InputError("Place at least one point inside the tumour.")
        wanted, unwanted = voxels_at(inside, self._upright, "inside"), voxels_at(outside, self._upright, "outside")
        for point, voxel in zip(inside, wanted, strict=True):
            if self._view.sample.air[self._view.sampled_at(voxel, 4)].all():
                raise InputError(f"The inside point {shown(point)} is in empty background. Place it in the tumour.")
            if (unwanted == voxel).all(axis=1).any():
                raise InputError(f"The point {shown(point)} is marked both inside and outside. Remove one of the two.")
            if roi is not None and not roi.holds(point):
                raise InputError(f"The inside point {shown(point)} is outside the ROI. Move it, or enlarge the ROI.")
        return wanted[np.sort(np.unique(wanted, axis=0, return_index=True)[1])], unwanted

    def _cut_out(
        self, wanted: Indices, unwanted: Indices, level: float, roi: Roi | None, progress: Progress
    ) -> list[tuple[Box, Mask]]:
        """An inside point that no earlier lesion reaches is the click of a new one."""
        seen = self._view.grid
        lesions: dict[Lesion, list[Points]] = {}
        for number, (voxel, place) in enumerate(zip(wanted, seen.index_to_lps(wanted[:, ::-1]), strict=True)):
            progress(number / len(wanted), "Outlining")
            near = [points for lesion, points in lesions.items() if lesion.reaches(place)]
            for points in near or [lesions.setdefault(self._lesion(*voxel.tolist()), [])]:
                points.append(place)
        parts = []
        for lesion, inside in lesions.items():
            allowed = None if roi is None else roi.mask_on(self._in_patient(lesion.grid), max(lesion.grid.spacing))
            score = lesion.outline(inside, list(seen.index_to_lps(unwanted[:, ::-1])), level, allowed)
            found = Volume(score, lesion.grid).cropped(bounding_box(score > 0, 1))
            box = widened(seen.covering(found.grid), 0, seen.shape)
            if all(shape_of(box)):
                parts.append((box, found.on(seen.cropped(box)) > 0))
        return parts

    def _in_patient(self, grid: Grid) -> Grid:
        """Where a grid of the view lies in the patient."""
        to_voxels = np.linalg.solve(self._view.grid.ras_affine, grid.ras_affine)
        return Grid.from_ras_affine(self._upright.ras_affine @ to_voxels, grid.size)

    def _boxed(self, volume: Volume) -> tuple[Box, Array]:
        return self._upright.covering(volume.grid), volume.voxels

    def _patch_around(self, wanted: Indices, settings: ClusterSettings, progress: Progress) -> Patch:
        scan = self._binned(settings.resolution_mm)
        box, kept = box_around(scan, wanted), self._clustered
        if kept is None or (kept[0], kept[1].box) != (settings, box):
            clusters = cluster(scan.values[:, *box], scan.tissue[box], scan.spacing, settings, progress)
            kept = self._clustered = settings, Patch(self._upright, scan, box, clusters)
        return kept[1]


def _lesion_at(view: View, *voxel: int) -> Lesion:
    return Lesion(view, view.lead_channel(np.array(voxel)), view.grid.index_to_lps(voxel[::-1]))
