"""Separable filters over the last three axes, as matrix products: several times faster than scipy.ndimage here."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from braintumorseg.images.grids import Box

Floats = NDArray[np.floating[Any]]
"""Float32 wherever the array is large."""
Mask = NDArray[np.bool_]


def along_axes(volumes: Floats, matrices: Sequence[Floats]) -> Floats:
    """Apply one (new length, old length) matrix along each of z, y and x."""
    along_z, along_y, along_x = matrices
    *leading, depth, height, width = volumes.shape
    result = np.matmul(along_z, volumes.reshape(-1, depth, height * width))
    result = np.matmul(along_y, result.reshape(-1, height, width))
    result = result.reshape(-1, width) @ along_x.T
    return result.reshape(*leading, len(along_z), len(along_y), len(along_x))


@lru_cache(maxsize=256)
def gaussian_matrix(length: int, sigma: float) -> Floats:
    distance = np.abs(np.subtract.outer(np.arange(length), np.arange(length))) / sigma
    # The cut also keeps out denormal numbers, which slow a product a hundredfold.
    weights = np.where(distance <= 3.5, np.exp(-0.5 * distance**2), 0)
    reach = np.arange(-int(3.5 * sigma), int(3.5 * sigma) + 1) / sigma
    return (weights / np.exp(-0.5 * reach**2).sum()).astype(np.float32)


def blur(volumes: Floats, sigma: float) -> Floats:
    """Gaussian mean, sigma in voxels, with zeros beyond the edge."""
    return along_axes(volumes, [gaussian_matrix(length, sigma) for length in volumes.shape[-3:]])


def linear_matrix(positions: NDArray[np.floating], length: int) -> Floats:
    """Linear interpolation at `positions`, holding the edge value beyond the ends."""
    distance = np.abs(np.subtract.outer(np.clip(positions, 0, length - 1), np.arange(length)))
    return np.maximum(1 - distance, 0).astype(np.float32)


def halve(volumes: Floats) -> Floats:
    """The mean of each 2x2x2 block; all three lengths must be even."""
    pairs = volumes[..., ::2, :, :] + volumes[..., 1::2, :, :]
    pairs = pairs[..., ::2, :] + pairs[..., 1::2, :]
    return (pairs[..., ::2] + pairs[..., 1::2]) * np.float32(1 / 8)


def enlarge(volumes: Floats, factor: int, box: Box) -> Floats:
    """Interpolate onto `box` of the grid that is `factor` times finer."""
    matrices = [
        linear_matrix((np.arange(part.start, part.stop) + 0.5) / factor - 0.5, length)
        for part, length in zip(box, volumes.shape[-3:], strict=True)
    ]
    return along_axes(volumes, matrices)


def spread(volumes: NDArray[Any], pick: np.ufunc, steps: int = 1) -> NDArray[Any]:
    """`np.maximum` or `np.minimum` over the cube that reaches `steps` voxels from each voxel."""
    for axis in (-3, -2, -1) * steps:
        before, volumes = np.moveaxis(volumes, axis, 0), volumes.copy()
        after = np.moveaxis(volumes, axis, 0)
        pick(after[1:], before[:-1], out=after[1:])
        pick(after[:-1], before[1:], out=after[:-1])
    return volumes


def whole_box(shape: Sequence[int]) -> Box:
    return tuple(slice(0, length) for length in shape[-3:])


def crop(volumes: Floats, box: Box) -> Floats:
    """A view of the box in each volume."""
    along_z, along_y, along_x = box
    return volumes[..., along_z, along_y, along_x]
