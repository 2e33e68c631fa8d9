"""Voxel grids. Sizes and indices run x, y, z as in SimpleITK; shapes and boxes run z, y, x as in NumPy."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import permutations, product

import numpy as np
from numpy.typing import ArrayLike

from braintumorseg import itk as sitk
from braintumorseg.geometry.arrays import Array, Box, Floats, Indices, Mask, Points
from braintumorseg.geometry.boxes import NOWHERE, box_at, shape_of, start_of, whole_box

ROUNDING = 0.05
"""In voxels. Headers hold rounded numbers, and two grids this close sample the same places."""
RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])
"""Multiplying points by this turns either kind into the other."""


@dataclass(frozen=True)
class Grid:
    """Where the voxels of an image lie, in LPS millimetres."""

    size: tuple[int, ...]
    spacing: tuple[float, ...] = (1.0, 1.0, 1.0)
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)
    direction: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
    oriented: bool = field(default=True, compare=False, kw_only=True)
    """False if the file did not say which way the image lies, so that only its voxel size is known."""
    to_qform: tuple[float, ...] = field(default=(), compare=False, kw_only=True, repr=False)
    """A 4x4 matrix in RAS, to where a NIfTI file's qform puts the voxels, if that is elsewhere. Outputs keep both."""

    @classmethod
    def of(cls, image: sitk.Image) -> Grid:
        """The grid of a 3-D image."""
        return cls(image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection())

    @classmethod
    def from_ras_affine(cls, affine: Floats, size: ArrayLike) -> Grid:
        """From a (4, 4) or (3, 4) matrix that takes indices to RAS, as Slicer and NIfTI give it."""
        to_lps = affine[:3] * RAS_TO_LPS[:, None] + 0.0
        spacing = np.linalg.norm(to_lps[:, :3], axis=0)
        parts = np.asarray(size, int), spacing, to_lps[:, 3], (to_lps[:, :3] / spacing).ravel()
        return cls(*(tuple(part.tolist()) for part in parts))

    @property
    def shape(self) -> tuple[int, ...]:
        """That of an array on this grid."""
        return self.size[::-1]

    @property
    def voxel_ml(self) -> float:
        """The volume of one voxel."""
        return abs(float(np.linalg.det(self.matrix))) / 1000

    @property
    def axes(self) -> Points:
        """(3, 3): its columns are the directions of the three axes."""
        return np.reshape(self.direction, (3, 3))

    @property
    def matrix(self) -> Points:
        """(3, 3): its columns are the steps along the three axes."""
        return self.axes * np.asarray(self.spacing)

    @property
    def ras_affine(self) -> Points:
        """(4, 4), from indices to RAS."""
        return np.vstack([np.column_stack([self.matrix, self.origin]) * RAS_TO_LPS[:, None] + 0.0, [0, 0, 0, 1]])

    @property
    def corners(self) -> Points:
        """(8, 3) indices of the corner voxels."""
        return np.array(list(product(*((0, length - 1) for length in self.size))), float)

    def image(self, array: Array) -> sitk.Image:
        """A copy of a (z, y, x) array on this grid. Booleans become uint8."""
        if array.shape != self.shape:
            raise ValueError(f"An array of shape {array.shape} does not fit a grid of shape {self.shape}.")
        return self._placed(sitk.GetImageFromArray(array.view(np.uint8) if array.dtype == bool else array, False))

    def pasted(self, box: Box, array: Array, outside: float = 0) -> sitk.Image:
        """An image on this grid, from the (z, y, x) voxels of one box."""
        if array.shape == self.shape:
            return self.image(array)
        # Built in place: touching fresh memory is the largest cost, and a whole array would double it.
        image = self._placed(
            sitk.Image(self.size, Grid((1, 1, 1)).image(np.zeros((1, 1, 1), array.dtype)).GetPixelID())
        )
        if outside:
            image += float(outside)
        if array.size:
            image[box[::-1]] = self.cropped(box).image(array)
        return image

    def _placed(self, image: sitk.Image) -> sitk.Image:
        image.SetSpacing(self.spacing)
        image.SetOrigin(self.origin)
        image.SetDirection(self.direction)
        return image

    def cropped(self, box: Box) -> Grid:
        """The grid of a box, which may reach beyond this one."""
        return replace(self, size=shape_of(box)[::-1], origin=tuple(self.index_to_lps(start_of(box)[::-1]).tolist()))

    def padded(self, margin: ArrayLike) -> Grid:
        """With this many more voxels on every side: one number, or (z, y, x)."""
        return self.cropped(box_at(-np.broadcast_to(margin, 3), np.add(self.shape, 2 * np.asarray(margin))))

    def binned(self, factors: ArrayLike) -> Grid:
        """The grid whose voxels are blocks of (z, y, x) of these; the last block may overhang."""
        steps = np.broadcast_to(factors, 3)[::-1]
        size, origin = -(-np.array(self.size) // steps), self.index_to_lps((steps - 1) / 2)
        return Grid(
            tuple(size.tolist()), tuple((steps * self.spacing).tolist()), tuple(origin.tolist()), self.direction
        )

    def upright(self) -> Grid:
        """The same voxels, with the axes flipped and permuted to lie nearest to left, posterior and superior."""
        order = list(max(permutations(range(3)), key=lambda order: np.abs(self.axes[range(3), order]).sum()))
        signs = np.where(self.axes[range(3), order] < 0, -1, 1)
        start = np.zeros(3)
        start[order] = (signs < 0) * (np.array(self.size)[order] - 1)
        return Grid(
            tuple(self.size[axis] for axis in order),
            tuple(self.spacing[axis] for axis in order),
            tuple(self.index_to_lps(start).tolist()),
            tuple((self.axes[:, order] * signs + 0.0).ravel().tolist()),
        )

    def moved(self, rigid: Points) -> Grid:
        """The grid as a rigid (4, 4) transform carries it."""
        if np.array_equal(rigid, np.eye(4)):
            return self
        origin, axes = rigid[:3] @ [*self.origin, 1], rigid[:3, :3] @ self.axes
        return replace(self, origin=tuple(origin.tolist()), direction=tuple(axes.ravel().tolist()))

    def covering(self, other: Grid) -> Box:
        """The box of this grid's voxels, continued beyond its edges, whose centres may lie within another grid."""
        if other == self or not all(other.size):
            return whole_box(other.shape) if all(other.size) else NOWHERE
        faces = np.array(list(product(*((-0.5, length - 0.5) for length in other.size))))
        reach = self.lps_to_index(other.index_to_lps(faces))[:, ::-1]
        start = np.ceil(reach.min(axis=0) - 1e-6).astype(int)
        return box_at(start, np.maximum(np.floor(reach.max(axis=0) + 1e-6).astype(int) + 1 - start, 1))

    def overlaps(self, other: Grid) -> bool:
        """Whether the two share some space, going by the box of each around the other."""
        return all(
            side.stop >= 0 and side.start < length
            for one, two in ((self, other), (other, self))
            for side, length in zip(one.covering(two), one.shape, strict=True)
        )

    def steps_on(self, other: Grid, tolerance: float = ROUNDING) -> Indices | None:
        """The (3, 3) flips and swaps that lay these voxels on another grid's, to a tolerance in voxels, if any."""
        steps = np.round(np.linalg.solve(other.matrix, self.matrix)).astype(int)
        corners = other.lps_to_index(self.index_to_lps(self.corners))
        error = np.abs(corners - self.corners @ steps.T - np.round(corners[0])).max()
        return steps if error <= tolerance and np.array_equal(steps @ steps.T, np.eye(3)) else None

    def same_as(self, other: Grid) -> bool:
        """Whether the voxels coincide one for one, but for rounding."""
        offsets = other.lps_to_index(self.index_to_lps(self.corners)) - self.corners
        return self.size == other.size and bool(np.abs(offsets).max() <= ROUNDING)

    def holds(self, indices: Points) -> Mask:
        """Whether each of (..., 3) continuous indices falls within a voxel."""
        x, y, z = (abs(indices[..., axis] - (length - 1) / 2) <= length / 2 for axis, length in enumerate(self.size))
        return x & y & z

    def within(self, other: Grid) -> Mask:
        """(z, y, x): which of these voxels' centres lie within another grid. Each row crosses it in one run."""
        steps, first = np.linalg.solve(other.matrix, self.matrix), other.lps_to_index(self.origin)
        z, y = np.indices(self.shape[:2], sparse=True)
        low, high = np.zeros(self.shape[:2]), np.full(self.shape[:2], self.size[0] - 1.0)
        for (along_x, along_y, along_z), start, length in zip(steps, first, other.size, strict=True):
            here = start + along_y * y + along_z * z
            ends = [(edge - here) / (along_x or 1e-12) for edge in (-0.5 - 1e-6, length - 0.5 + 1e-6)]
            low, high = np.maximum(low, np.minimum(*ends)), np.minimum(high, np.maximum(*ends))
        x = np.arange(self.size[0], dtype=np.float32)
        return (x >= low[..., None].astype(np.float32)) & (x <= high[..., None].astype(np.float32))

    def index_to_lps(self, indices: ArrayLike) -> Points:
        """(..., 3) indices as positions."""
        return np.asarray(indices, float) @ self.matrix.T + self.origin

    def lps_to_index(self, points: ArrayLike) -> Points:
        """(..., 3) positions as continuous indices."""
        return (np.asarray(points, float) - self.origin) @ np.linalg.inv(self.matrix).T

    def index_to_ras(self, indices: ArrayLike) -> Points:
        """(..., 3) indices as the positions that Slicer shows."""
        return self.index_to_lps(indices) * RAS_TO_LPS

    def ras_to_index(self, points: ArrayLike) -> Points:
        """(..., 3) positions as Slicer shows them, as continuous indices."""
        return self.lps_to_index(np.asarray(points, float) * RAS_TO_LPS)


NO_GRID = Grid((0, 0, 0))
"""That of an empty segmentation that records none. It fits any other."""
