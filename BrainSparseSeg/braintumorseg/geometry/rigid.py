"""Transforms as (4, 4) matrices on LPS millimetres."""

import numpy as np

from braintumorseg import itk as sitk
from braintumorseg.geometry.arrays import Points

Matrix = Points


def applied(matrix: Matrix, points: Points) -> Points:
    """(..., 3) points as the matrix carries them."""
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def matrix_of(linear: "sitk.Transform") -> Matrix:
    """That of a SimpleITK transform."""
    origin, *ends = np.array([linear.TransformPoint(point) for point in np.eye(4, 3, -1).tolist()])
    return np.vstack([np.column_stack([*(ends - origin), origin]), [0, 0, 0, 1]])


def rigid_transform(matrix: Matrix) -> "sitk.Transform":
    """The inverse of `matrix_of`, for a rotation and a shift."""
    transform = sitk.Euler3DTransform((0, 0, 0), 0, 0, 0, matrix[:3, 3].tolist())
    transform.SetMatrix(matrix[:3, :3].ravel().tolist(), 1e-4)
    return transform


def rotation_by(turn: Points) -> Points:
    """(3, 3), about this vector and by about its length in radians. Cayley's formula keeps it exact."""
    skew = np.cross(np.eye(3), turn / 2)
    return np.linalg.solve(np.eye(3) - skew, np.eye(3) + skew)


def degrees_of(matrix: Matrix) -> float:
    """How far a rigid transform turns."""
    return float(np.degrees(np.arccos(np.clip((np.trace(matrix[:3, :3]) - 1) / 2, -1, 1))))
