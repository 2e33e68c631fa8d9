"""Morphology over the last three axes. Shifted slices are ten times faster than SciPy's general filters."""

from collections.abc import Iterable

import numpy as np

from braintumorseg.geometry.arrays import Array, Indices, Mask
from braintumorseg.geometry.boxes import bounding_box


def _along(volumes: Array, axis: int, pick: np.ufunc) -> Array:
    """Each voxel combined with its two neighbours along one axis."""
    result = volumes.copy()
    source, target = np.moveaxis(volumes, axis, 0), np.moveaxis(result, axis, 0)
    pick(target[1:], source[:-1], out=target[1:])
    pick(target[:-1], source[1:], out=target[:-1])
    return result


def cube_filter(volumes: Array, pick: np.ufunc, steps: int = 1) -> Array:
    """`np.maximum` or `np.minimum` over the cube that reaches `steps` voxels from each voxel."""
    for axis in (-3, -2, -1) * steps:
        volumes = _along(volumes, axis, pick)
    return volumes


def dilate(mask: Mask, steps: int = 1, neighbours: int = 6) -> Mask:
    """Dilate `steps` times through faces (6 neighbours), also edges (18), or also corners (26)."""
    if neighbours == 26:
        return cube_filter(mask, np.logical_or, steps)
    for _ in range(steps):
        along_x, along_y = _along(mask, -1, np.logical_or), _along(mask, -2, np.logical_or)
        if neighbours == 6:
            mask = along_x | along_y | _along(mask, -3, np.logical_or)
        else:
            mask = _along(along_x, -2, np.logical_or) | _along(along_x | along_y, -3, np.logical_or)
    return mask


def erode(mask: Mask, steps: int = 1) -> Mask:
    """Erode through faces, but not from the edges of the array."""
    return ~dilate(~mask, steps)


def close(mask: Mask) -> Mask:
    """Dilate, then erode."""
    return erode(dilate(mask))


def connected_components(mask: Array, neighbours: int = 26) -> tuple[Indices, int]:
    """The (z, y, x) number of each voxel's component, from 1, and their count. `neighbours` is 6 or 26."""
    from scipy import ndimage  # It loads slowly, and STAPLE does without it.

    numbers, box = np.zeros(mask.shape, np.int32), bounding_box(mask)
    structure = np.ones((3, 3, 3), bool) if neighbours == 26 else None
    return numbers, ndimage.label(mask[box], structure, numbers[box]) if mask[box].size else 0


def components_at(mask: Mask, voxels: Iterable[tuple[int, ...]], neighbours: int) -> Mask:
    """The connected components that hold any of these (z, y, x) voxels."""
    numbers, count = connected_components(mask, neighbours)
    chosen = np.zeros(count + 1, bool)
    chosen[[numbers[voxel] for voxel in voxels]] = True
    return mask if chosen[1:].all() else mask & chosen.take(numbers)


def fill_holes(mask: Mask) -> Mask:
    """With the cavities that do not reach the array's edge."""
    gaps, count = connected_components(~mask, 6)
    enclosed = np.ones(count + 1, bool)
    for axis in range(3):
        enclosed[gaps.take([0, -1], axis)] = False
    return mask | enclosed[gaps] if enclosed[1:].any() else mask


def largest_component(mask: Mask) -> Mask:
    """The largest piece that faces join."""
    numbers, count = connected_components(mask, 6)
    return numbers == 1 + np.bincount(numbers[mask])[1:].argmax() if count > 1 else mask


def share_of(whole: Mask, part: Mask) -> float:
    """How much of `whole` is also in `part`."""
    return int(np.count_nonzero(whole & part)) / max(int(np.count_nonzero(whole)), 1)
