"""What the user asks for: points, a region, and toggled clusters, checked against the image's grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from braintumorseg.errors import InputError
from braintumorseg.geometry.arrays import Indices, Mask, Points
from braintumorseg.geometry.grid import Grid

Point = Sequence[float]
Toggle = tuple[Point, bool]
"""A point in a cluster, and whether that cluster is added (True) or removed."""

MOST_POINTS = 200


@dataclass(frozen=True)
class Roi:
    """A box that may be turned, as Slicer's can."""

    from_ras: tuple[tuple[float, ...], ...]
    """The rows of the 4 x 4 matrix that takes the box to the cube from -1 to 1."""

    @classmethod
    def of_cube(cls, to_ras: Points) -> "Roi":
        """The image of the cube from -1 to 1 under a 4 x 4 matrix."""
        return cls(tuple(map(tuple, np.linalg.inv(to_ras).tolist())))

    @classmethod
    def between(cls, corners: ArrayLike) -> "Roi":
        """From two opposite corners, with its sides along R, A and S."""
        points = as_points(corners, "The ROI's corners")
        if len(points) != 2 or (points[0] == points[1]).any():
            raise InputError("An ROI is two opposite corners that differ in R, A and S.")
        to_ras = np.diag([*np.abs(points[1] - points[0]) / 2, 1])
        to_ras[:3, 3] = points.mean(axis=0)
        return cls.of_cube(to_ras)

    def holds(self, points: Points) -> Mask:
        matrix = np.array(self.from_ras)
        return np.asarray((np.abs(points @ matrix[:3, :3].T + matrix[:3, 3]) <= 1).all(axis=-1))

    def mask_on(self, grid: Grid, margin_mm: float = 0) -> Mask:
        matrix, corner = np.array(self.from_ras), grid.index_to_ras([0, 0, 0])
        steps = matrix[:3, :3] @ (grid.index_to_ras(np.eye(3)) - corner).T
        z, y, x = (along.astype(np.float32) for along in np.indices(grid.shape, sparse=True))
        mask = np.ones(grid.shape, bool)
        limits = 1 + margin_mm * np.linalg.norm(matrix[:3, :3], axis=1)
        for step, start, limit in zip(steps.tolist(), (matrix[:3] @ [*corner, 1]).tolist(), limits, strict=True):
            mask &= np.abs(start + step[0] * x + step[1] * y + step[2] * z) <= limit
        return mask


def as_points(points: ArrayLike, what: str) -> Points:
    """Rows of R, A, S. One bare point is taken as a list of one."""
    message = f"{what} must each be three finite numbers: R, A and S in millimetres."
    try:
        rows = np.array(points, float, ndmin=2)
    except (TypeError, ValueError) as error:
        raise InputError(message) from error
    if not rows.size:
        return np.empty((0, 3))
    if rows.shape[1:] != (3,) or not np.isfinite(rows).all():
        raise InputError(message)
    if len(rows) > MOST_POINTS:
        raise InputError(f"{what} number {len(rows)}; the limit is {MOST_POINTS}.")
    return rows


def voxels_at(points: Points, grid: Grid, kind: str) -> Indices:
    """Rows of z, y, x."""
    indices = np.floor(grid.ras_to_index(points) + 0.5)
    for point, index in zip(points, indices, strict=True):
        if (index < 0).any() or (index >= grid.size).any():
            corners = grid.index_to_ras(grid.corners)
            spans = ", ".join(
                f"{axis} {along.min():.0f} to {along.max():.0f}" for axis, along in zip("RAS", corners.T, strict=True)
            )
            raise InputError(f"The {kind} point {shown(point)} is outside the image, which spans {spans} mm.")
    return indices[:, ::-1].astype(np.int64)


def shown(point: Points) -> str:
    """A point as a message gives it."""
    return "({:.5g}, {:.5g}, {:.5g})".format(*point.round(1))
