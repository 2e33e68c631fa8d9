"""From a belief about parts to a mask of the image's own voxels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from braintumorseg.fiedler.graph import shade_of
from braintumorseg.fiedler.scan import Vector
from braintumorseg.fiedler.vectors import Floats

Mask = NDArray[np.bool_]
Voxel = tuple[int, ...]

_FIT_MM = 2.0
_FLAT_SHADE_VARIANCE = 0.01
_POINT_MM = 2.5


def sharpened(belief: Floats, coarse: Floats, fine: Floats, spacing: Vector, binning: NDArray[np.int64]) -> Floats:
    """A guided filter: fit belief = slope * shade + level around each coarse voxel, and apply that to the fine ones."""

    def local_mean(field: Floats) -> Floats:
        return ndimage.gaussian_filter(field, _FIT_MM / spacing, truncate=2.5)

    shade = shade_of(coarse)
    mean_shade, mean_belief = local_mean(shade), local_mean(belief)
    variance = local_mean(shade * shade) - mean_shade**2
    slope = (local_mean(shade * belief) - mean_shade * mean_belief) / (variance + _FLAT_SHADE_VARIANCE)
    score = _interpolated(slope, binning, fine.shape) * shade_of(fine)
    score += _interpolated(mean_belief - slope * mean_shade, binning, fine.shape)
    np.clip(score, 0, 1, out=score)
    for axis in np.flatnonzero(spacing / binning < 1.5):
        score = _smoothed(score, int(axis))
    return score


def _interpolated(field: NDArray[Any], binning: NDArray[np.int64], shape: tuple[int, ...]) -> Floats:
    for factor, length in zip(binning, shape, strict=True):
        places = np.clip((np.arange(length) + 0.5) / factor - 0.5, 0, len(field) - 1)
        weights = np.maximum(1 - np.abs(places[:, None] - np.arange(len(field))), 0).astype(np.float32)
        field = np.tensordot(field, weights, (0, 1))  # Also rotates the axes, so that three turns restore them.
    return field


def _smoothed(field: Floats, axis: int) -> Floats:
    """The mean of three; several times faster than ndimage across the slow axes."""
    total = field.copy()
    source, target = np.moveaxis(field, axis, 0), np.moveaxis(total, axis, 0)
    target[1:] += source[:-1]
    target[:-1] += source[1:]
    target[0] += source[0]
    target[-1] += source[-1]
    total /= 3
    return total


def enlarged(coarse: NDArray[Any], binning: NDArray[np.int64], shape: tuple[int, ...]) -> NDArray[Any]:
    for axis in (2, 1, 0):
        coarse = coarse.take(np.arange(shape[axis]) // binning[axis], axis)
    return coarse


def bend_to(score: Floats, voxel: Voxel, wanted: float, spacing: Vector) -> None:
    """Where the score is on the wrong side at a point, pull a few millimetres around it over, in place."""
    if abs(score[voxel] - wanted) < 0.5:
        return
    reach = (3 * _POINT_MM / spacing).astype(int)
    box = tuple(
        slice(max(at - far, 0), min(at + far + 1, end)) for at, far, end in zip(voxel, reach, score.shape, strict=True)
    )
    squared = sum(((along - at) * step) ** 2 for along, at, step in zip(np.ogrid[box], voxel, spacing, strict=True))
    score[box] += (wanted - score[box]) * np.exp(-squared / (2 * _POINT_MM**2))


def solid_lesions(mask: Mask, inside: list[Voxel], outside: list[Voxel]) -> Mask:
    """The pieces that hold an inside point, with their holes filled unless these hold an outside point."""
    pieces, count = ndimage.label(mask)
    mask = _chosen(pieces, count, [pieces[voxel] for voxel in inside])
    gaps, count = ndimage.label(~mask)
    faces = [gaps.take([0, -1], axis).ravel() for axis in range(3) if gaps.shape[axis] > 1]
    return ~_chosen(gaps, count, np.concatenate([*faces, np.array([gaps[voxel] for voxel in outside], int)]))


def _chosen(labels: NDArray[np.int32], count: int, wanted: Any) -> Mask:
    is_wanted = np.zeros(count + 1, bool)
    is_wanted[wanted] = True
    is_wanted[0] = False
    return is_wanted.take(labels)
