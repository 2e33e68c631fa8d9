"""A scan as the network takes it: on a normalised scale, at one voxel size, cut to its tissue."""

from collections.abc import Sequence

import numpy as np

from braintumorseg.fiedler.scan import BinnedScan, apparent_spacing
from braintumorseg.fiedler.settings import TISSUE_SPREAD
from braintumorseg.geometry.arrays import Array, Box, Floats, Indices, Mask, Points
from braintumorseg.geometry.boxes import widened
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.morphology import dilate
from braintumorseg.geometry.volume import Volume
from braintumorseg.network.architecture import CONTEXT_STEP

_SAMPLE_MM = 4.0
# A single slice is taken for a slab this thick, so that the network has something to see around it.
_SLAB_MM = 24.0
# In interquartile ranges from the tissue's median.
_BLACK, _DARKEST, _BRIGHTEST = -4.0, -12.0, 24.0


class View:
    """`grid` has the scan's voxels, with axes of its own and the spacing at which they are seen."""

    def __init__(self, channels: Sequence[Array], spacing: Points) -> None:
        """The channels are upright (z, y, x) arrays with this (z, y, x) spacing."""
        shape = np.array(channels[0].shape)
        spacing = np.where(shape > 1, apparent_spacing(shape, spacing), _SLAB_MM)
        self.channels, self.grid = channels, Grid(tuple(shape[::-1].tolist()), tuple(spacing[::-1].tolist()))
        steps = np.clip(np.round(_SAMPLE_MM / spacing), 1, np.maximum(shape // 4, 1)).astype(int)
        sampled = [channel[tuple(slice(None, None, step) for step in steps)] for channel in channels]
        # Voxels are picked, not averaged, unless that misses all there is to see.
        if any(each.min() == each.max() for each in sampled):
            steps, sampled = np.ones(3, int), list(channels)
        self.sample = BinnedScan.of(sampled, spacing * steps, 0)
        self.sample_grid = Grid(sampled[0].shape[::-1], tuple((spacing * steps)[::-1].tolist()))

    def sampled_at(self, voxel: Indices, reach_mm: float) -> Box:
        """The sampled voxels around one of the scan's."""
        place = np.round(self.sample_grid.lps_to_index(self.grid.index_to_lps(voxel[::-1])))[::-1].astype(int)
        reach = np.maximum(reach_mm // np.array(self.sample_grid.spacing[::-1]), 1).astype(int)
        return widened(tuple(map(slice, place, place + 1)), reach, self.sample_grid.shape)

    def lead_channel(self, voxel: Indices) -> int:
        """The first, unless the clicked place looks like ordinary tissue there and stands out in another."""
        unusual = np.abs(self.sample.values[:, *self.sampled_at(voxel, 8)]).mean(axis=(1, 2, 3)) / TISSUE_SPREAD
        return int(unusual.argmax()) if unusual[0] < 1 and unusual.max() > 2.5 * unusual[0] else 0

    def grid_around(self, place: Points, reach_mm: float, voxel_mm: float) -> Grid:
        """Over the tissue within reach of an (x, y, z) place, in whole voxels of the network's context."""
        extent, spacing = self.sample.extent[::-1], np.array(self.sample_grid.spacing)
        low = np.minimum((np.array([side.start for side in extent]) - 0.5) * spacing, place)
        high = np.maximum((np.array([side.stop for side in extent]) - 0.5) * spacing, place)
        # It starts where it would for any other place, so that a click nearby sees the same voxels.
        cell = CONTEXT_STEP * voxel_mm
        low += np.maximum((place - reach_mm - low) // cell, 0) * cell
        size = CONTEXT_STEP * ((np.minimum(high, place + reach_mm) - low) // cell + 1).astype(int)
        return Grid(tuple(size.tolist()), (voxel_mm,) * 3, tuple((low + voxel_mm / 2).tolist()))

    def image(self, channel: int, grid: Grid) -> Floats:
        """(z, y, x), in interquartile ranges from the tissue's median. Beyond the scan it is 0."""
        whole = Volume(self.channels[channel], self.grid)
        part = whole.cropped(widened(self.grid.covering(grid), 2, self.grid.shape)).binned(grid.spacing[0])
        centre, scale = self.sample.centre[channel], self.sample.scale[channel] / np.float32(1.35 * TISSUE_SPREAD)
        values = np.subtract(part.voxels, centre, dtype=np.float32)
        values *= scale
        air = self.sample.values[channel][~self.sample.tissue]
        if air.size and np.median(air) > -TISSUE_SPREAD and air.min() == air.max():
            # A brain with zero mean has its air in mid grey.
            values[np.abs(values - air[0] / (1.35 * TISSUE_SPREAD)) < 1e-5] = _BLACK
        return np.clip(Volume(values, part.grid).on(grid), _DARKEST, _BRIGHTEST)

    def tissue(self, grid: Grid) -> Mask:
        """(z, y, x), with a margin of a few millimetres."""
        return Volume(dilate(self.sample.tissue).view(np.uint8), self.sample_grid).on(grid) > 0.4
