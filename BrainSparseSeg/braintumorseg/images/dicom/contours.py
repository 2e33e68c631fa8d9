"""Between the polygons of an RTSTRUCT and voxels."""

from collections.abc import Sequence

import numpy as np

from braintumorseg.geometry.arrays import Indices, Mask, Points


def filled(polygons: Sequence[Points], shape: tuple[int, ...]) -> Mask:
    """(rows, columns): the pixels whose centres lie within an odd number of (n, 2) polygons, given as x and y indices.

    So a polygon within another is a hole, whether or not a keyhole joins the two.
    """
    start = np.concatenate(polygons)
    end = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])
    low, high = (np.clip(np.ceil(y), 0, shape[0]).astype(int) for y in np.sort([start[:, 1], end[:, 1]], axis=0))
    counts = high - low
    edges = np.repeat(np.arange(len(start)), counts)
    rows = np.arange(len(edges)) - np.repeat(np.cumsum(counts) - counts - low, counts)
    (x, y), (across, down) = start[edges].T, (end - start)[edges].T
    columns = np.clip(np.ceil(x + (rows - y) * across / down), 0, shape[1]).astype(int)
    crossings = np.bincount(rows * (shape[1] + 1) + columns, minlength=shape[0] * (shape[1] + 1))
    return np.cumsum(crossings.reshape(shape[0], -1), axis=1)[:, :-1] % 2 == 1


def traced(mask: Mask) -> list[Points]:
    """The inverse of `filled`: one polygon for each piece of a (rows, columns) mask, half-way between pixels.

    A keyhole joins each hole to what is around it, which readers understand whether or not they subtract polygons.
    """
    from scipy import ndimage

    padded = np.pad(mask, 1)
    # The edges that leave each corner to the east, south, west and north, with the mask on their right.
    north_west, north_east, south_west, south_east = padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]
    leaves = np.stack(
        [south_east > north_east, south_west > south_east, north_west > south_west, north_east > north_west], -1
    )
    gaps = ndimage.label(~padded, np.ones((3, 3)))[0]
    for first in np.unique(gaps, return_index=True)[1][2:]:
        row, column = np.subtract(np.unravel_index(first, gaps.shape), 1)
        while north_west[row, column] and north_east[row, column]:
            leaves[row, column, 3] = leaves[row - 1, column, 1] = True
            row -= 1
    rows, columns, headings = np.nonzero(leaves)
    numbers: Indices = np.full(leaves.shape, -1)
    numbers[leaves] = range(len(rows))
    steps = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])[headings]
    # Turning right where there is a choice keeps apart what touches only at a corner.
    choices = numbers[
        (rows + steps[:, 1])[:, None], (columns + steps[:, 0])[:, None], (headings[:, None] + np.array([1, 0, 3])) % 4
    ]
    following = dict(enumerate(choices[range(len(rows)), (choices >= 0).argmax(axis=1)].tolist()))
    middles, polygons = np.column_stack([columns, rows]) - 0.5 + steps / 2, []
    while following:
        ring = [next(iter(following))]
        while (edge := following.pop(ring[-1])) != ring[0]:
            ring.append(edge)
        moves = np.diff(middles[[ring[-1], *ring, ring[0]]], axis=0)
        polygons.append(middles[ring][(moves[1:] != moves[:-1]).any(axis=1)])
    return polygons


def normal_of(polygons: Sequence[Points]) -> Points:
    """(3,): that of the largest of (n, 3) flat polygons, pointing along its main axis."""
    areas = [
        np.cross(polygon - polygon[0], np.roll(polygon, -1, axis=0) - polygon[0]).sum(axis=0) for polygon in polygons
    ]
    largest = max(areas, key=lambda area: float(area @ area))
    return largest * np.sign(largest[np.abs(largest).argmax()]) / max(np.linalg.norm(largest), 1e-12)
