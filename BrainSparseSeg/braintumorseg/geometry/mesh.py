"""Marching cubes on masks.

A cell is 2x2x2 voxels, and its code has one bit a corner, in the order of `CORNERS`. The surface crosses, at its
middle, each edge of the cell that joins a corner inside the mask to one outside.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np

from braintumorseg.geometry.arrays import Indices, Mask, Points
from braintumorseg.geometry.grid import Grid

Point = tuple[float, ...]
Triangle = tuple[Point, Point, Point]

CORNERS = list(product((0, 1), repeat=3))
_SMOOTHING_ROUNDS = 12


def _face(axis: int, side: int) -> list[tuple[int, ...]]:
    """Its corners, anticlockwise from outside."""
    square = [(0, 0), (1, 0), (1, 1), (0, 1)][:: 1 if side else -1]
    return [tuple(np.roll((side, *pair), axis).tolist()) for pair in square]


_FACES = [_face(axis, side) for axis in range(3) for side in (0, 1)]


@cache
def cell_triangles(code: int) -> list[Triangle]:
    """In the cell's own coordinates, facing outwards. Corners that touch only diagonally are kept apart."""
    inside, following = {corner for bit, corner in enumerate(CORNERS) if code >> bit & 1}, {}
    for face in _FACES:
        crossings = [
            (after in inside, tuple((a + b) / 2 for a, b in zip(before, after, strict=True)))
            for before, after in zip(face, face[1:] + face[:1], strict=True)
            if (before in inside) != (after in inside)
        ]
        for (enters, start), (_, end) in zip(crossings, crossings[1:] + crossings[:1], strict=True):
            if enters:
                following[start] = end
    triangles = []
    while following:
        ring = [min(following)]
        while (point := following.pop(ring[-1])) != ring[0]:
            ring.append(point)
        triangles += _largest_span(tuple(ring))[1]
    return triangles


@cache
def _largest_span(polygon: tuple[Point, ...]) -> tuple[float, list[Triangle]]:
    """Of the ways to span a bent polygon, marching cubes uses the largest. Gives its area too."""
    spans = []
    for apex in range(1, len(polygon) - 1):
        sides, own = (polygon[: apex + 1], polygon[apex:]), (polygon[0], polygon[apex], polygon[-1])
        a, b, c = (math.dist(own[side - 1], own[side]) for side in range(3))
        area = math.sqrt((a + b + c) * (b + c - a) * (a + c - b) * (a + b - c)) / 4
        # The next cell could draw the same chord across their common face.
        area -= sum(
            len(side) > 2 and any(p == q != 0.5 for p, q in zip(side[0], side[-1], strict=True)) for side in sides
        )
        (first_area, first), (second_area, second) = map(_largest_span, sides)
        spans.append((area + first_area + second_area, [*first, *second, own]))
    return max(spans, key=lambda span: round(span[0], 9), default=(0.0, []))


@dataclass(frozen=True, repr=False)
class Mesh:
    """A closed surface in LPS millimetres."""

    vertices: Points
    faces: Indices
    """(triangles, 3), anticlockwise from outside."""

    @classmethod
    def of(cls, mask: Mask, grid: Grid) -> "Mesh":
        """Around a (z, y, x) mask that is not empty."""
        codes = np.pad(mask, 1).view(np.uint8)
        codes = codes[..., :-1] + 2 * codes[..., 1:]
        codes = codes[:, :-1] + 4 * codes[:, 1:]
        codes = codes[:-1] + 16 * codes[1:]
        cells = np.argwhere((codes != 0) & (codes != 255))
        own = codes[*cells.T]
        # Counted in half voxels, equal vertices are equal whole numbers.
        strides = np.cumprod([1, *(2 * np.array(codes.shape[:0:-1]) + 1)])[::-1]
        keys = [
            (2 * cells[own == code] @ strides)[:, None, None]
            + (2 * np.array(cell_triangles(code))).astype(int) @ strides
            for code in np.unique(own).tolist()
        ]
        distinct, faces = np.unique(np.concatenate([each.ravel() for each in keys]), return_inverse=True)
        places = np.transpose(np.unravel_index(distinct, tuple(2 * np.array(codes.shape) + 1)))[:, ::-1] / 2 - 1
        # Going from z, y, x to x, y, z mirrors the surface, and so may the grid.
        return cls(grid.index_to_lps(places), faces.reshape(-1, 3)[:, :: -1 if np.linalg.det(grid.axes) > 0 else 1])

    @property
    def normals(self) -> Points:
        """(triangles, 3), each as long as its triangle's area."""
        first, second, third = self.vertices[self.faces.T]
        return np.cross(second - first, third - first) / 2

    @property
    def area(self) -> float:
        """In square millimetres."""
        return float(np.linalg.norm(self.normals, axis=1).sum())

    @property
    def volume(self) -> float:
        """In cubic millimetres."""
        return float(np.sum((self.vertices[self.faces[:, 0]] - self.vertices[0]) * self.normals) / 3)

    def smoothed(self) -> "Mesh":
        """Without the steps of the voxels, and hardly smaller (Taubin 1995)."""
        starts, ends = self.faces.ravel(), np.roll(self.faces, 1, axis=1).ravel()
        vertices, counts = self.vertices.T.copy(), np.bincount(starts)
        for share in (0.5, -0.53) * _SMOOTHING_ROUNDS:
            for along in vertices:
                along += share * (np.bincount(starts, along.take(ends)) / counts - along)
        return replace(self, vertices=vertices.T)
