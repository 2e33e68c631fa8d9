"""Images turned to one orientation, so that the order of a file's axes cannot change the result."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from braintumorseg.errors import InputError
from braintumorseg.images.grids import Grid, copy_onto, resample

_SHORTEST_SIDE = 8
MOST_CHANNELS = 8


def upright_grid(grid: Grid) -> Grid:
    """The same voxels, with the axes swapped and flipped to run as nearly as possible left, back and up."""
    direction = np.reshape(grid.direction, (3, 3))
    order = list(max(permutations(range(3)), key=lambda axes: np.abs(direction[range(3), axes]).sum()))
    flipped = direction[range(3), order] < 0
    first = np.zeros(3)
    first[order] = flipped * (np.array(grid.size)[order] - 1)
    return Grid(
        size=tuple(grid.size[axis] for axis in order),
        spacing=tuple(grid.spacing[axis] for axis in order),
        origin=tuple(grid.index_to_lps(first).tolist()),
        direction=tuple((direction[:, order] * np.where(flipped, -1, 1)).ravel().tolist()),
    )


def channels_on(grid: Grid, images: Sequence[sitk.Image]) -> list[NDArray[Any]]:
    """Copies of the voxels. What is not a number, as some tools write around a brain, becomes the lowest value."""
    if sorted(grid.size)[1] < _SHORTEST_SIDE:
        raise InputError(f"The image is too small: it needs at least {_SHORTEST_SIDE} voxels along two axes.")
    if len(images) > MOST_CHANNELS:
        raise InputError(f"There are {len(images)} volumes; the limit is {MOST_CHANNELS}.")
    channels = []
    for image in images:
        voxels = copy_onto(sitk.GetArrayViewFromImage(image), Grid.of(image), grid)
        if voxels is None:
            voxels = sitk.GetArrayFromImage(resample(image, grid))
        if voxels.dtype.kind == "f" and not (finite := np.isfinite(voxels)).all():
            voxels[~finite] = voxels[finite].min() if finite.any() else 0
        channels.append(voxels)
    return channels
