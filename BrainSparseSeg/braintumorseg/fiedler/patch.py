"""The paper's clusters in a box of a scan around the points, and the paper's pick among them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from braintumorseg.errors import InputError
from braintumorseg.fiedler.request import Toggle, as_points, shown, voxels_at
from braintumorseg.fiedler.scan import BinnedScan
from braintumorseg.geometry.arrays import Array, Box, Indices
from braintumorseg.geometry.boxes import bounding_box, scaled, shifted, start_of, widened
from braintumorseg.geometry.filters import repeated
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.volume import Volume

# Room for any tumour and the tissue around it. A stripped brain fits whole; a neck or a body is left out.
_SIDE_MM = 184.0
_STEP_MM = 24.0


def box_around(scan: BinnedScan, voxels: Indices) -> Box:
    """It moves in steps, so that most changes to the points leave it as it is."""
    box = []
    for along, extent, spacing in zip((voxels // scan.binning).T, scan.extent, scan.spacing, strict=True):
        side, step = int(_SIDE_MM / spacing), max(int(_STEP_MM / spacing), 1)
        start = max(min(round((along[0] - side / 2) / step) * step, extent.stop - side), extent.start)
        lowest, highest = (along.min() // step - 1) * step, (along.max() // step + 2) * step
        box.append(slice(int(max(min(start, lowest), extent.start)), int(min(max(start + side, highest), extent.stop))))
    return tuple(box)


@dataclass(frozen=True, repr=False)
class Patch:
    """Voxels are rows of z, y, x on `grid`, the scan's upright one, and results are boxes of that."""

    grid: Grid
    scan: BinnedScan
    box: Box
    clusters: Indices
    """In the box of the binned scan: numbers from 1, and 0 in air."""

    def numbers(self) -> Volume:
        """Those of the clusters."""
        return self._unbinned(self.clusters)

    def picked(self, wanted: Indices, unwanted: Indices) -> Volume:
        """The clusters under the inside points. In one that holds both kinds, each voxel goes to the nearest point."""
        voxels = np.vstack([wanted, unwanted])
        under = self._under(voxels)
        chosen = np.isin(self.clusters, under[: len(wanted)]) & (self.clusters > 0)
        for disputed in np.setdiff1d(np.intersect1d(under[: len(wanted)], under[len(wanted) :]), [0]):
            rivals, members = np.flatnonzero(under == disputed), self.clusters == disputed
            tree = KDTree(self._cells(voxels[rivals]) * self.scan.spacing)
            chosen[members] = rivals[tree.query(np.argwhere(members) * self.scan.spacing)[1]] < len(wanted)
        return self._unbinned(chosen.view(np.uint8))

    def toggled(self, toggles: Sequence[Toggle]) -> Volume:
        """1 in the clusters that were last added, and -1 in those last removed."""
        points = as_points([point for point, _ in toggles], "Cluster points")
        state, under = np.zeros(self.clusters.max() + 1, np.int8), self._under(voxels_at(points, self.grid, "cluster"))
        for point, number, (_, added) in zip(points, under, toggles, strict=True):
            if not number:
                raise InputError(f"There is no cluster at {shown(point)}: it is in air, or far from the inside points.")
            state[number] = 1 if added else -1
        return self._unbinned(state.take(self.clusters))

    def _cells(self, voxels: Indices) -> Indices:
        return voxels // self.scan.binning - start_of(self.box)

    def _under(self, voxels: Indices) -> Indices:
        cells, shape = self._cells(voxels), self.clusters.shape
        within = ((cells >= 0) & (cells < shape)).all(axis=1)
        return self.clusters.take(np.ravel_multi_index(tuple(cells.T), shape, mode="clip")) * within

    def _unbinned(self, values: Array) -> Volume:
        box = bounding_box(values)
        grid = self.grid.cropped(
            widened(scaled(shifted(box, start_of(self.box)), self.scan.binning), 0, self.grid.shape)
        )
        return Volume(repeated(values[box], self.scan.binning, grid.shape), grid)
