"""The area of the surface that marching cubes draws through each kind of cell."""

import math
from functools import cache, lru_cache

import numpy as np

from braintumorseg.geometry.arrays import Floats, Indices
from braintumorseg.geometry.mesh import cell_triangles


@lru_cache
def element_areas(spacing: tuple[float, ...]) -> Floats:
    """The area of each code, (256,), with `spacing` in the order of the array's axes."""
    codes, normals = _triangle_normals()
    face_areas = math.prod(spacing) / np.asarray(spacing, float)
    return np.bincount(codes, np.linalg.norm(normals * face_areas, axis=1), 256).astype(np.float64)


@cache
def _triangle_normals() -> tuple[Indices, Floats]:
    """Each triangle's code, and its normal, whose length is its area in a unit cell."""
    # Where a face is ambiguous, the surface that BraTS measures cuts off the corners that are in the minority.
    cells = [cell_triangles(code if code.bit_count() <= 4 else 255 - code) for code in range(256)]
    a, b, c = np.array([triangle for cell in cells for triangle in cell]).transpose(1, 0, 2)
    return np.repeat(np.arange(256), list(map(len, cells))), np.cross(b - a, c - a) / 2
