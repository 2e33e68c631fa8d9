"""Operations on binary volumes."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Mask = NDArray[np.bool_]
Floats = NDArray[np.float32]


def grown(mask: Mask, steps: int = 1) -> Mask:
    """Dilated through faces. Shifted slices are ten times faster than SciPy's general filter."""
    for _ in range(steps):
        before, mask = mask, mask.copy()
        for axis in range(mask.ndim):
            source, target = np.moveaxis(before, axis, 0), np.moveaxis(mask, axis, 0)
            target[1:] |= source[:-1]
            target[:-1] |= source[1:]
    return mask


def shrunk(mask: Mask, steps: int = 1) -> Mask:
    """Eroded, but not from the edges of the array."""
    return ~grown(~mask, steps)


def closed(mask: Mask) -> Mask:
    return shrunk(grown(mask))


def filled(mask: Mask) -> Mask:
    """With the cavities that do not reach the array's edge."""
    pieces, count = ndimage.label(~mask)
    enclosed = np.ones(count + 1, bool)
    for axis in range(mask.ndim):
        enclosed[pieces.take([0, -1], axis)] = False
    return mask | enclosed[pieces] if enclosed[1:].any() else mask


def largest_piece(mask: Mask) -> Mask:
    pieces, count = ndimage.label(mask)
    return pieces == 1 + np.bincount(pieces.ravel())[1:].argmax() if count else mask


def share_of(whole: Mask, part: Mask) -> float:
    """How much of `whole` is also in `part`."""
    return int(np.count_nonzero(whole & part)) / max(int(np.count_nonzero(whole)), 1)
