"""A scan as the method sees it: upright, averaged to the working resolution, on the normalised scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from braintumorseg.errors import InputError
from braintumorseg.fiedler.settings import TISSUE_SPREAD
from braintumorseg.geometry.arrays import Array, Box, Floats, Indices, Mask, Points
from braintumorseg.geometry.boxes import bounding_box
from braintumorseg.geometry.filters import block_means
from braintumorseg.geometry.volume import Volume

# A smaller field of view (a crop, a small animal) is treated as if enlarged to this, so that it keeps its detail.
_SMALLEST_VIEW_MM = 128.0
_SMALLEST_HEAD_MM = 90.0
_AIR_BRIGHTNESS = 0.06
_SHORTEST_SIDE = 8
MOST_CHANNELS = 8


@dataclass(frozen=True)
class BinnedScan:
    """Arrays run inferior to superior, front to back, right to left. Lengths are millimetres."""

    values: Floats
    """(channel, z, y, x), with the tissue's median at 0 and its spread TISSUE_SPREAD."""
    air: Mask
    tissue: Mask
    """What is clustered: all but the air around a head, or everything if the scan shows no head."""
    extent: Box
    """The tissue's box, and one voxel more."""
    depth: Floats
    """Below the tissue's surface."""
    spacing: Points
    binning: Indices
    """How many of the image's voxels make one of these, along each axis."""
    centre: Floats
    scale: Floats
    """values = (intensity - centre) * scale, for each channel."""

    @classmethod
    def of(cls, channels: Sequence[Array], spacing: Points, resolution_mm: float) -> "BinnedScan":
        shape = np.array(channels[0].shape)
        spacing = apparent_spacing(shape, spacing)
        binning = np.clip(np.round(resolution_mm / spacing), 1, shape).astype(np.int64)
        spacing = spacing * binning
        values = np.stack([block_means(channel, binning) for channel in channels])
        if values[0].min() == values[0].max():
            raise InputError("The image has the same value everywhere, so there is nothing to outline.")
        if any(channel.min() == channel.max() for channel in values[1:]):
            raise InputError("A further sequence is constant where the image lies. It must be aligned with the image.")
        air = _find_air(values[0])
        extents = [np.any(~air, axis=tuple({0, 1, 2} - {axis})).sum() * spacing[axis] for axis in range(3)]
        tissue = ~air if sorted(extents)[1] >= _SMALLEST_HEAD_MM else np.ones_like(air)
        depth = _depth(tissue, spacing)
        # Leaving out the outer shell gives much the same scale with the scalp as without.
        centre, scale = np.array(
            [_centre_and_scale(channel, depth > 0.25 * depth.max()) for channel in values], np.float32
        ).T
        values -= centre[:, None, None, None]
        values *= scale[:, None, None, None]
        return cls(values, air, tissue, bounding_box(tissue, 1), depth, spacing, binning, centre, scale)


def apparent_spacing(shape: Indices, spacing: Points) -> Points:
    """The scan's own, unless its field of view is small."""
    return spacing * max(1.0, _SMALLEST_VIEW_MM / (spacing * shape)[shape > 1].max())


def _find_air(volume: Floats) -> Mask:
    """What has the value of the image's edge, or is as dark as a dark edge, and reaches that edge within its slice."""
    across = int(np.argmin(volume.shape)) if min(volume.shape) < 4 else 0
    slices = np.moveaxis(volume, across, 0)
    edge = np.ones(slices.shape[1:], bool)
    edge[1:-1, 1:-1] = False
    background = np.quantile(slices[:, edge], 0.25, method="lower")
    lowest, highest = np.quantile(slices[:, ::2, ::2], [0.005, 0.99])
    tolerance = _AIR_BRIGHTNESS * (highest - background)
    empty = np.abs(slices - background) <= (tolerance if lowest >= background - tolerance else 0)
    in_plane = np.zeros((3, 3, 3), bool)
    in_plane[1] = ndimage.generate_binary_structure(2, 1)
    pieces, count = ndimage.label(empty, in_plane)
    is_air = np.zeros(count + 1, bool)
    is_air[pieces[:, edge]] = True
    is_air[0] = False
    return np.moveaxis(is_air[pieces], 0, across)


def _depth(tissue: Mask, spacing: Points) -> Floats:
    """Taken on a grid of about 4 mm, which is fine enough for its uses. The image's edge counts as surface."""
    step = np.clip(np.round(4 / spacing), 1, tissue.shape).astype(int)
    sampled = block_means(tissue, step) > 0.3
    margins = [
        (1, 1) if length * size > _SMALLEST_HEAD_MM / 2 and length > 1 else (0, 0)
        for length, size in zip(tissue.shape, spacing, strict=True)
    ]
    padded = np.pad(sampled, margins)
    distance, box = np.zeros(padded.shape, np.float32), bounding_box(padded, 1)
    distance[box] = ndimage.distance_transform_edt(padded[box], spacing * step) if padded.any() else 0
    nearest = [
        np.arange(length) // factor + margin
        for length, factor, (margin, _) in zip(tissue.shape, step, margins, strict=True)
    ]
    return distance.take(nearest[0], 0).take(nearest[1], 1).take(nearest[2], 2) * tissue


def _centre_and_scale(volume: Floats, inner: Mask) -> tuple[float, float]:
    lowest, lower, median, upper, highest = np.quantile(volume[inner], [0.001, 0.25, 0.5, 0.75, 0.999])
    # The floors serve drawn images, whose tissue has no spread.
    spread = max((upper - lower) / 1.35, (highest - lowest) / 25, np.ptp(volume) / 100)
    return median, float(TISSUE_SPREAD / spread)


def upright_channels(volumes: Sequence[Volume]) -> list[Array]:
    """Copies on the first's upright grid. What is not a number, as some tools write around a brain, becomes lowest."""
    grid = volumes[0].grid.upright()
    if sorted(grid.size)[1] < _SHORTEST_SIDE:
        raise InputError(f"The image is too small: it needs at least {_SHORTEST_SIDE} voxels along two axes.")
    if len(volumes) > MOST_CHANNELS:
        raise InputError(f"There are {len(volumes)} volumes; the limit is {MOST_CHANNELS}.")
    channels = [volume.on(grid, nearest=grid.steps_on(volume.grid) is not None).copy() for volume in volumes]
    for voxels in channels:
        if voxels.dtype.kind == "f" and not (finite := np.isfinite(voxels)).all():
            voxels[~finite] = voxels[finite].min() if finite.any() else 0
    return channels
