"""Boxes of voxels. An outline fills little of its image, so all work is done inside its box."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from braintumorseg.images.grids import Box

NOWHERE: Box = (slice(0, 0),) * 3


def box_at(start: Iterable[int], shape: Sequence[int]) -> Box:
    return tuple(slice(int(first), int(first + length)) for first, length in zip(start, shape, strict=True))


def start_of(box: Box) -> NDArray[np.intp]:
    return np.array([side.start for side in box])


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def enclosing(boxes: Iterable[Box]) -> Box:
    filled = [box for box in boxes if all(shape_of(box))]
    sides = zip(*filled, strict=True)
    return tuple(slice(min(s.start for s in side), max(s.stop for s in side)) for side in sides) or NOWHERE


def reframed(array: NDArray[Any], box: Box, target: Box) -> NDArray[Any]:
    """An array that fills `box`, cut or padded with zeros to fill `target`."""
    if box == target:
        return array
    result = np.zeros(shape_of(target), array.dtype)
    start = np.maximum(start_of(box), start_of(target))
    shape = [min(a.stop, b.stop) - first for a, b, first in zip(box, target, start, strict=True)]
    if min(shape) > 0:
        result[box_at(start - start_of(target), shape)] = array[box_at(start - start_of(box), shape)]
    return result
