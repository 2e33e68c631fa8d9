"""Separable filters over the last three axes, as matrix products: several times faster than scipy.ndimage here."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from braintumorseg.geometry.arrays import Array, Box, Floats

_ROWS_A_BAND, _LEAST_FOR_BANDS = 16, 400_000


def along_axes(volumes: Floats, matrices: Sequence[Floats]) -> Floats:
    """Apply one (new length, old length) matrix along each of z, y and x of (..., z, y, x)."""
    along_z, along_y, along_x = matrices
    *leading, depth, height, width = volumes.shape
    result = _product(along_z, volumes.reshape(-1, depth, height * width))
    result = _product(along_y, result.reshape(-1, height, width))
    result = result.reshape(-1, width) @ along_x.T
    return result.reshape(*leading, len(along_z), len(along_y), len(along_x))


def _product(matrix: Floats, stack: Floats) -> Floats:
    """Each few rows of a filter's matrix reach only a band of its columns, and the rest is left out."""
    if stack.size < _LEAST_FOR_BANDS or matrix.shape[1] < 4 * _ROWS_A_BAND:
        return np.matmul(matrix, stack)
    result = np.empty((len(stack), len(matrix), stack.shape[2]), np.result_type(matrix, stack))
    for rows in (slice(first, first + _ROWS_A_BAND) for first in range(0, len(matrix), _ROWS_A_BAND)):
        used = np.flatnonzero(matrix[rows].any(axis=0))
        band = slice(used[0], used[-1] + 1) if len(used) else slice(1)
        np.matmul(matrix[rows, band], stack[:, band], out=result[:, rows])
    return result


@lru_cache(maxsize=256)
def gaussian_matrix(length: int, sigma: float) -> Floats:
    """(length, length), with sigma in voxels."""
    distance = np.abs(np.subtract.outer(np.arange(length), np.arange(length))) / sigma
    # The cut also keeps out denormal numbers, which slow a product a hundredfold.
    weights = np.where(distance <= 3.5, np.exp(-0.5 * distance**2), 0)
    reach = np.arange(-int(3.5 * sigma), int(3.5 * sigma) + 1) / sigma
    return (weights / np.exp(-0.5 * reach**2).sum()).astype(np.float32)


def blur(volumes: Floats, sigma: float) -> Floats:
    """The Gaussian mean of (..., z, y, x), sigma in voxels, with zeros beyond the edge."""
    return along_axes(volumes, [gaussian_matrix(length, sigma) for length in volumes.shape[-3:]])


def linear_matrix(positions: Floats, length: int) -> Floats:
    """(positions, length): linear interpolation, holding the edge value beyond the ends."""
    distance = np.abs(np.subtract.outer(np.clip(positions, 0, length - 1), np.arange(length)))
    return np.maximum(1 - distance, 0).astype(np.float32)


def block_means(volumes: Array, factors: ArrayLike = 2) -> Floats:
    """The float32 mean of each block of (..., z, y, x). A last block that is short repeats its last slice."""
    sides = np.broadcast_to(factors, 3).tolist()
    kind = np.uint8 if volumes.dtype == bool and np.prod(sides) < 256 else np.float32
    for axis, side in zip((-3, -2, -1), sides, strict=True):
        if side > 1:
            slices = np.moveaxis(volumes, axis, 0)
            total: Array = slices[::side].astype(kind)
            for start in range(1, side):
                further = slices[start::side]
                total[: len(further)] += further
                total[len(further) :] += slices[-1]
            volumes = np.moveaxis(total, 0, axis)
    return np.divide(volumes, np.prod(sides), dtype=np.float32, order="C")


def upsample(volumes: Floats, factors: ArrayLike, box: Box) -> Floats:
    """Interpolate (..., z, y, x) linearly onto `box` of the grid that is `factors` times finer."""
    matrices = [
        linear_matrix((np.arange(side.start, side.stop) + 0.5) / factor - 0.5, length)
        for side, factor, length in zip(box, np.broadcast_to(factors, 3), volumes.shape[-3:], strict=True)
    ]
    return along_axes(volumes, matrices)


def repeated(volume: Array, factors: ArrayLike, shape: Sequence[int]) -> Array:
    """A (z, y, x) array by nearest neighbour on the grid of that shape, which is `factors` times finer."""
    for axis in (2, 1, 0):
        volume = volume.take(np.arange(shape[axis]) // np.broadcast_to(factors, 3)[axis], axis)
    return volume
