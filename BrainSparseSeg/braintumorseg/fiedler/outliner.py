"""Outlining one image again and again as the points change, without clustering it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike, NDArray

from braintumorseg.errors import InputError
from braintumorseg.fiedler.boundary import Mask, Voxel, bend_to, enlarged, sharpened, solid_lesions
from braintumorseg.fiedler.clustering import cluster
from braintumorseg.fiedler.patch import Patch, box_around, lead_channel
from braintumorseg.fiedler.request import Roi, Toggle, as_points, shown, voxels_at
from braintumorseg.fiedler.runs import Ordering
from braintumorseg.fiedler.scan import Scan
from braintumorseg.fiedler.settings import PICKS, ClusterSettings, require_within
from braintumorseg.fiedler.upright import upright_grid
from braintumorseg.fiedler.vectors import Floats, fiedler_vectors
from braintumorseg.images.grids import Box, Grid, Points, bounding_box, resample
from braintumorseg.images.labels import TUMOUR, tag_classes
from braintumorseg.progress import Progress, part_of, silent

Voxels = NDArray[np.int64]

_THRESHOLD, _THRESHOLD_RANGE = 0.47, 0.37
_LEAST_BELIEF = 0.08


@dataclass(frozen=True)
class Outline:
    cropped: sitk.Image
    """The outline alone, in a box of the image's voxels."""
    volume_ml: float
    grid: Grid
    _upright: Grid
    _patch: Patch

    @property
    def clustered(self) -> Grid:
        """The box of the image that was clustered."""
        return self._upright.cropped(_fine_box(self._patch.box, self._patch.scan.binning))

    @cached_property
    def labels(self) -> sitk.Image:
        """1 in the tumour, on the image's grid."""
        return resample(self.cropped, self.grid, labels=True)

    @cached_property
    def clusters(self) -> sitk.Image:
        """Cluster numbers from 1, on the image's grid; 0 in air and too far from the points to matter."""
        patch, grid = self._patch, self.clustered
        numbers = np.append(patch.clustering.cluster_of + 1, np.int32(0)).take(patch.clustering.part_at)
        return resample(grid.image(enlarged(numbers, patch.scan.binning, grid.shape)), self.grid, labels=True)


class Outliner:
    def __init__(
        self, grid: Grid, channels: list[NDArray[Any]], settings: ClusterSettings, ordering: Ordering = fiedler_vectors
    ) -> None:
        """`channels` lie on the upright form of `grid`. Only an ablation passes another `ordering`."""
        self.grid, self.channels, self.settings, self._ordering = grid, channels, settings, ordering
        self._upright = upright_grid(grid)
        self._spacing = np.array(self._upright.spacing[::-1])
        self._scan = Scan.of(channels, self._spacing, settings.resolution_mm)
        self._patch: Patch | None = None

    def outline(
        self,
        inside: ArrayLike,
        outside: ArrayLike = (),
        *,
        roi: Roi | ArrayLike | None = None,
        looseness: float = 0.0,
        pick: str = "grow",
        toggles: Sequence[Toggle] = (),
        progress: Progress = silent,
    ) -> Outline:
        """The result depends on these arguments alone, never on earlier calls."""
        require_within("Looseness", looseness, -1, 1)
        if pick not in PICKS:
            raise InputError(f"The pick must be {' or '.join(PICKS)}, not {pick!r}.")
        roi = roi if roi is None or isinstance(roi, Roi) else Roi.between(roi)
        wanted, unwanted = self._checked(as_points(inside, "Inside points"), as_points(outside, "Outside points"), roi)
        patch = self._patch_around(wanted, part_of(progress, 0, 0.8))
        progress(0.8, "Outlining")
        lead = lead_channel(self._scan, wanted[0] // self._scan.binning)
        belief = self._grown(patch, lead, wanted, unwanted, roi) if pick == "grow" else _picked(patch, wanted, unwanted)
        toggled = patch.on_voxels(self._toggled(patch, toggles)) if toggles else None

        # Only the box around what could be tumour is worked on at the image's own resolution.
        binning = self._scan.binning
        possible = belief > _LEAST_BELIEF if toggled is None else (belief > _LEAST_BELIEF) | (toggled > 0)
        possible[*np.clip(wanted // binning - patch.start, 0, np.array(belief.shape) - 1).T] = True
        box = bounding_box(possible, 2)
        in_scan = tuple(
            slice(side.start + start, side.stop + start) for side, start in zip(box, patch.start, strict=True)
        )
        fine = _fine_box(in_scan, binning)
        grid = self._upright.cropped(fine)
        if pick == "grow":
            values = (self.channels[lead][fine].astype(np.float32) - self._scan.centre[lead]) * self._scan.scale[lead]
            score = sharpened(belief[box], self._scan.values[lead][in_scan], values, self._scan.spacing, binning)
        else:
            score = enlarged(belief[box], binning, grid.shape)
        ins, outs = _within(wanted, fine, grid), _within(unwanted, fine, grid)
        for voxel, value in [*((voxel, 1) for voxel in ins), *((voxel, 0) for voxel in outs)]:
            bend_to(score, voxel, value, self._scan.spacing / binning)
        mask = _obeying(score > _THRESHOLD - _THRESHOLD_RANGE * looseness, ins, outs)
        if pick == "grow":
            mask = solid_lesions(mask, ins, outs)
        if toggled is not None:
            forced = enlarged(toggled[box], binning, grid.shape)
            mask = (mask | (forced > 0)) & (forced >= 0)
        if roi is not None:
            mask &= roi.mask_on(grid)
        cropped = tag_classes(grid.image(_obeying(mask, ins, outs)), {1: TUMOUR})
        progress(1.0, "Outlining")
        return Outline(cropped, int(np.count_nonzero(mask)) * grid.voxel_ml, self.grid, self._upright, patch)

    def _checked(self, inside: Points, outside: Points, roi: Roi | None) -> tuple[Voxels, Voxels]:
        if not len(inside):
            raise InputError("Place at least one point inside the tumour.")
        wanted, unwanted = voxels_at(inside, self._upright, "inside"), voxels_at(outside, self._upright, "outside")
        for point, voxel in zip(inside, wanted, strict=True):
            cell = voxel // self._scan.binning
            if self._scan.air[tuple(slice(max(at - 1, 0), at + 2) for at in cell)].all():
                raise InputError(f"The inside point {shown(point)} is in empty background. Place it in the tumour.")
            if (unwanted == voxel).all(axis=1).any():
                raise InputError(f"The point {shown(point)} is marked both inside and outside. Remove one of the two.")
            if roi is not None and not roi.holds(point):
                raise InputError(f"The inside point {shown(point)} is outside the ROI. Move it, or enlarge the ROI.")
        return wanted[np.sort(np.unique(wanted, axis=0, return_index=True)[1])], unwanted

    def _patch_around(self, wanted: Voxels, progress: Progress) -> Patch:
        scan, patch = self._scan, self._patch
        box = box_around(scan, wanted // scan.binning)
        if patch is None or patch.box != box:
            clustering = cluster(
                scan.values[:, *box], scan.tissue[box], scan.spacing, self.settings, self._ordering, progress
            )
            patch = self._patch = Patch(scan, box, clustering)
        return patch

    def _grown(self, patch: Patch, lead: int, wanted: Voxels, unwanted: Voxels, roi: Roi | None) -> Floats:
        grower, binning = patch.grower(lead), self._scan.binning
        allowed = np.ones(grower.graph.count, np.float32)
        if roi is not None:
            voxels = (grower.graph.places / self._scan.spacing + patch.start + 0.5) * binning - 0.5
            allowed *= roi.holds(self._upright.index_to_ras(voxels[:, ::-1]), margin_mm=4)
        in_tissue = unwanted[patch.clusters_under(unwanted) >= 0]
        return patch.on_voxels(grower.belief(patch.places(wanted), patch.places(in_tissue), allowed))

    def _toggled(self, patch: Patch, toggles: Sequence[Toggle]) -> Floats:
        """For each part, 1 if its cluster was last added, -1 if removed, else 0."""
        points = as_points([point for point, _ in toggles], "Cluster points")
        state = np.zeros(len(patch.clustering.clusters.sizes), np.float32)
        clusters = patch.clusters_under(voxels_at(points, self._upright, "cluster"))
        for point, number, (_, added) in zip(points, clusters, toggles, strict=True):
            if number < 0:
                raise InputError(f"There is no cluster at {shown(point)}: it is in air, or far from the inside points.")
            state[number] = 1 if added else -1
        return state[patch.clustering.cluster_of]


def _picked(patch: Patch, wanted: Voxels, unwanted: Voxels) -> Floats:
    """The clusters under the inside points. In one that holds both kinds, each part goes to the nearest point."""
    cluster_of, voxels = patch.clustering.cluster_of, np.vstack([wanted, unwanted])
    clusters = patch.clusters_under(voxels)
    chosen = np.isin(cluster_of, clusters[: len(wanted)])
    for disputed in np.intersect1d(clusters[: len(wanted)], clusters[len(wanted) :]):
        rivals, members = np.flatnonzero(clusters == disputed), cluster_of == disputed
        distances = [patch.grower(0).graph.distance_from(place)[members] for place in patch.places(voxels[rivals])]
        chosen[members] = rivals[np.argmin(distances, axis=0)] < len(wanted)
    return patch.on_voxels(chosen.astype(np.float32))


def _fine_box(box: Box, binning: Voxels) -> Box:
    return tuple(
        slice(int(side.start * factor), int(side.stop * factor)) for side, factor in zip(box, binning, strict=True)
    )


def _within(voxels: Voxels, box: Box, grid: Grid) -> list[Voxel]:
    moved = voxels - [side.start for side in box]
    return [tuple(voxel) for voxel in moved[((moved >= 0) & (moved < grid.shape)).all(axis=1)].tolist()]


def _obeying(mask: Mask, inside: list[Voxel], outside: list[Voxel]) -> Mask:
    for voxels, value in ((inside, True), (outside, False)):
        for voxel in voxels:
            mask[voxel] = value
    return mask
