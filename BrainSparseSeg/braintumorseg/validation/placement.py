"""Bringing outlines from different grids onto one, in world space, with nothing cut off."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from braintumorseg.errors import InputError
from braintumorseg.images.grids import Box, Grid, resample
from braintumorseg.images.limits import refuse_oversized
from braintumorseg.validation.boxes import NOWHERE, box_at, enclosing, reframed, shape_of, start_of
from braintumorseg.validation.patterns import Codes

# In voxels. Below a half, each voxel's nearest neighbour on the other grid is its counterpart.
_SAME_PLACE = 0.499

# The grid of an empty segmentation that records none. It fits any other.
NO_GRID = Grid((0, 0, 0), (1.0, 1.0, 1.0), (0.0, 0.0, 0.0), (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0))


@dataclass(frozen=True)
class Placed:
    """An image that is zero outside a box."""

    grid: Grid
    box: Box
    codes: Codes
    owner: sitk.Image | None = None
    """Where `codes` is a view of an image's own voxels, that image, which must outlive it."""

    @classmethod
    def empty(cls, grid: Grid) -> "Placed":
        return cls(grid, NOWHERE, np.zeros((0, 0, 0), np.uint8))


def on_one_grid(items: Sequence[Placed], lattice: Grid) -> list[Placed]:
    """All in one box on the voxels of `lattice`, whose extent grows to hold them.

    An image with voxels like the lattice's brings its whole extent, and any other just its content.
    """
    extents, boxes = [box_at((0, 0, 0), lattice.shape)], []
    for item in items:
        boxes.append(_box_on(lattice, item.grid, item.box))
        alike = item.grid != NO_GRID and not resampled(item.grid, lattice)
        extents.append(_box_on(lattice, item.grid, box_at((0, 0, 0), item.grid.shape)) if alike else boxes[-1])
    extent, shared = enclosing(extents + boxes), enclosing(boxes)
    refuse_oversized(shape_of(extent)[::-1], 1, "The grid that holds all the inputs")
    grid = _part_of(lattice, extent)
    box = NOWHERE if shared == NOWHERE else box_at(start_of(shared) - start_of(extent), shape_of(shared))
    return [
        Placed(grid, box, reframed(_sampled(item, lattice, own), own, shared), item.owner)
        for item, own in zip(items, boxes, strict=True)
    ]


def within(item: Placed, grid: Grid, box: Box) -> tuple[Codes, int]:
    """The codes in one box of a grid, and how many voxels of the whole grid are not zero."""
    own = _box_on(grid, item.grid, item.box)
    start = np.maximum(start_of(own), 0)
    stop = np.minimum(start_of(own) + shape_of(own), grid.shape)
    if (stop <= start).any():
        return np.zeros(shape_of(box), np.uint8), 0
    seen = box_at(start, stop - start)
    codes = _sampled(item, grid, seen)
    return reframed(codes, seen, box), int(np.count_nonzero(codes))


def finest(grids: Sequence[Grid]) -> Grid:
    """The first whose voxels are about as small as any, so that no outline loses detail."""
    real = [grid for grid in grids if grid != NO_GRID]
    smallest = min(grid.voxel_ml for grid in real)
    return next(grid for grid in real if grid.voxel_ml <= 1.1 * smallest)


def resampled(grid: Grid, lattice: Grid) -> bool:
    """Whether moving from one to the other takes more than cropping, flipping and swapping axes."""
    return grid != NO_GRID and _turn(grid, lattice) is None


def refuse_apart(names: Sequence[str], grids: Sequence[Grid]) -> None:
    """Images of one patient share some space; those that do not were never registered."""
    meets: dict[tuple[Grid, Grid], bool] = {}

    def meet(one: Grid, other: Grid) -> bool:
        if (one, other) not in meets:
            low, high = _span(one, other, box_at((0, 0, 0), other.shape))
            meets[one, other] = bool(((high > -0.5) & (low < np.array(one.shape) - 0.5)).all())
        return meets[one, other]

    apart = [index for index, grid in enumerate(grids) if grid != NO_GRID]
    if not apart:
        raise InputError("Every input is empty.")
    joined = [apart.pop(0)]
    for member in joined:
        near = [index for index in apart if meet(grids[member], grids[index]) and meet(grids[index], grids[member])]
        joined += near
        apart = [index for index in apart if index not in near]
    if apart:
        raise InputError(
            f"'{names[apart[0]]}' and '{names[joined[0]]}' do not overlap in space. "
            "Check that they belong to one patient and are registered."
        )


def full_image(grid: Grid, box: Box, voxels: NDArray[Any], outside: float = 0) -> sitk.Image:
    """An image on the whole grid, from the voxels of a box."""
    if voxels.shape == grid.shape:
        return grid.image(voxels)
    # Built in place: touching fresh memory is the largest cost of a usual run, and an array would double it.
    image = sitk.Image(grid.size, replace(grid, size=(1, 1, 1)).image(np.zeros((1, 1, 1), voxels.dtype)).GetPixelID())
    image.SetSpacing(grid.spacing)
    image.SetOrigin(grid.origin)
    image.SetDirection(grid.direction)
    if outside:
        image += float(outside)
    if voxels.size:
        image[box[::-1]] = grid.cropped(box).image(voxels)
    return image


def _turn(grid: Grid, lattice: Grid) -> NDArray[np.int64] | None:
    """The flips and swaps that lay a grid's voxels on the lattice's, if any do."""
    if grid == lattice:
        return np.eye(3, dtype=np.int64)
    turn = np.round(np.linalg.solve(lattice.matrix, grid.matrix)).astype(np.int64)
    corners = lattice.lps_to_index(grid.index_to_lps(grid.corners))
    error = corners - grid.corners @ turn.T - np.round(corners[0])
    return turn if np.array_equal(turn @ turn.T, np.eye(3)) and np.abs(error).max() < _SAME_PLACE else None


def _span(lattice: Grid, grid: Grid, box: Box) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The lowest and highest lattice indices (z, y, x) that a box of a grid reaches, to its voxels' outer faces."""
    sides = [(side.start - 0.5, side.stop - 0.5) for side in box[::-1]]
    corners = lattice.lps_to_index(grid.index_to_lps(np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 3)))
    return corners.min(axis=0)[::-1], corners.max(axis=0)[::-1]


def _box_on(lattice: Grid, grid: Grid, box: Box) -> Box:
    """The lattice's voxels whose centres may lie in a box of a grid."""
    if grid == lattice or box == NOWHERE:
        return box
    low, high = _span(lattice, grid, box)
    start = np.ceil(low - 1e-6).astype(int)
    return box_at(start, np.maximum(np.floor(high + 1e-6).astype(int) + 1 - start, 1))


def _part_of(lattice: Grid, box: Box) -> Grid:
    """The box may reach beyond the lattice's extent."""
    origin = lattice.index_to_lps(start_of(box)[::-1])
    return replace(lattice, size=shape_of(box)[::-1], origin=tuple(origin.tolist()))


def _sampled(item: Placed, lattice: Grid, box: Box) -> Codes:
    if item.box == NOWHERE:
        return np.zeros(shape_of(box), item.codes.dtype)
    turn = _turn(item.grid, lattice)
    if turn is not None and turn.trace() == 3:
        shift = np.round(lattice.lps_to_index(item.grid.origin)).astype(int)[::-1]
        return reframed(item.codes, box_at(start_of(item.box) + shift, item.codes.shape), box)
    image = _part_of(item.grid, item.box).image(item.codes)
    return sitk.GetArrayFromImage(resample(image, _part_of(lattice, box), labels=True))
