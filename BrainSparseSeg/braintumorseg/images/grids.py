"""Voxel grids. Sizes and indices run x, y, z as in SimpleITK; shapes and boxes run z, y, x as in NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike, NDArray

from braintumorseg.images.tags import copy_tag

Box = tuple[slice, ...]
Points = NDArray[np.float64]

# In voxels. Headers hold rounded numbers, and two grids this close sample the same places.
ROUNDING = 0.05
_RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])


@dataclass(frozen=True)
class Grid:
    size: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    direction: tuple[float, ...]

    @classmethod
    def of(cls, image: sitk.Image) -> "Grid":
        return cls(image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection())

    @property
    def shape(self) -> tuple[int, ...]:
        return self.size[::-1]

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.matrix))) / 1000

    @property
    def matrix(self) -> Points:
        """Its columns are the steps of the three axes, in LPS millimetres."""
        return np.reshape(self.direction, (3, 3)) * np.asarray(self.spacing)

    @property
    def corners(self) -> Points:
        """The indices of the eight corner voxels."""
        return np.array(list(product(*((0, length - 1) for length in self.size))), float)

    def image(self, array: NDArray[Any]) -> sitk.Image:
        """A copy of the array on this grid. Booleans become uint8."""
        image = sitk.GetImageFromArray(array.view(np.uint8) if array.dtype == bool else array, isVector=False)
        if image.GetSize() != self.size:
            raise ValueError(f"An array of shape {array.shape} does not fit a grid of shape {self.shape}.")
        image.SetSpacing(self.spacing)
        image.SetOrigin(self.origin)
        image.SetDirection(self.direction)
        return image

    def cropped(self, box: Box) -> "Grid":
        """The grid of array[box]. Slices may have positive steps."""
        ranges = [range(*part.indices(length)) for part, length in zip(box[::-1], self.size, strict=True)]
        return replace(
            self,
            size=tuple(map(len, ranges)),
            spacing=tuple(step * along.step for step, along in zip(self.spacing, ranges, strict=True)),
            origin=tuple(self.index_to_lps([along.start for along in ranges]).tolist()),
        )

    def holds(self, indices: Points) -> NDArray[np.bool_]:
        """Whether continuous indices fall within a voxel."""
        x, y, z = (abs(indices[..., axis] - (length - 1) / 2) <= length / 2 for axis, length in enumerate(self.size))
        return x & y & z

    def moved(self, rigid: sitk.Transform) -> "Grid":
        """The grid as a rigid transform carries it."""
        origin = np.array(rigid.TransformPoint(self.origin))
        axes = [rigid.TransformVector(axis, self.origin) for axis in np.reshape(self.direction, (3, 3)).T.tolist()]
        return replace(self, origin=tuple(origin.tolist()), direction=tuple(np.transpose(axes).ravel().tolist()))

    def index_to_lps(self, indices: ArrayLike) -> Points:
        return np.asarray(indices, float) @ self.matrix.T + self.origin

    def lps_to_index(self, points: ArrayLike) -> Points:
        return (np.asarray(points, float) - self.origin) @ np.linalg.inv(self.matrix).T

    def index_to_ras(self, indices: ArrayLike) -> Points:
        return self.index_to_lps(indices) * _RAS_TO_LPS

    def ras_to_index(self, points: ArrayLike) -> Points:
        """Continuous indices, for one point or rows of points."""
        return self.lps_to_index(np.asarray(points, float) * _RAS_TO_LPS)


@dataclass(frozen=True)
class Volume:
    """Voxels as they were read, before the copy that making an image of them costs."""

    voxels: NDArray[Any]
    grid: Grid
    metadata: Mapping[str, str]
    owner: sitk.Image | None = None
    """The image whose memory `voxels` is a view of, if any."""

    @classmethod
    def of(cls, image: sitk.Image) -> "Volume":
        metadata = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
        return cls(sitk.GetArrayViewFromImage(image), Grid.of(image), metadata, image)

    def image(self) -> sitk.Image:
        if self.owner is not None:
            return self.owner
        image = self.grid.image(self.voxels)
        for key, value in self.metadata.items():
            image.SetMetaData(key, value)
        return image


def same_grid(first: Grid | sitk.Image, second: Grid | sitk.Image) -> bool:
    """Whether the voxels coincide one for one, but for rounding."""
    one, other = (grid if isinstance(grid, Grid) else Grid.of(grid) for grid in (first, second))
    offsets = other.lps_to_index(one.index_to_lps(one.corners)) - one.corners
    return one.size == other.size and bool(np.abs(offsets).max() <= ROUNDING)


def resample(image: sitk.Image, grid: Grid, labels: bool = False, outside: float = 0) -> sitk.Image:
    """By physical position: nearest neighbour for labels, else linear into float32. A class tag is kept.

    Where the two grids share their voxel centres, the values are copied exactly.
    """
    voxels = sitk.GetArrayViewFromImage(image)
    copied = copy_onto(voxels, Grid.of(image), grid, outside)
    if copied is not None:
        result = grid.image(copied if labels else copied.astype(np.float32, copy=False))
    else:
        method, kind = (sitk.sitkNearestNeighbor, image.GetPixelID()) if labels else (sitk.sitkLinear, sitk.sitkFloat32)
        result = sitk.Resample(
            image, grid.size, sitk.Transform(), method, grid.origin, grid.spacing, grid.direction, float(outside), kind
        )
    return copy_tag(image, result)


def copy_onto(voxels: NDArray[Any], source: Grid, target: Grid, outside: float = 0) -> NDArray[Any] | None:
    """The array on the target grid if flipping, permuting, cropping and padding get it there, else None."""
    steps = np.round(np.linalg.solve(source.matrix, target.matrix)).astype(int)
    start = np.round(source.lps_to_index(target.origin)).astype(int)
    error = source.lps_to_index(target.index_to_lps(target.corners)) - (target.corners @ steps.T + start)
    if np.abs(error).max() > ROUNDING or not np.array_equal(steps @ steps.T, np.eye(3)):
        return None
    axes = np.abs(steps).argmax(axis=0)
    view = voxels.T.transpose(axes)
    taken, placed = [], []
    for axis, along in enumerate(axes):
        first = start[along]
        if steps[along, axis] < 0:
            view, first = np.flip(view, axis), source.size[along] - 1 - first
        low = max(0, -first)
        high = max(low, min(target.size[axis], source.size[along] - first))
        placed.append(slice(low, high))
        taken.append(slice(first + low, first + high))
    result = np.empty(target.shape, voxels.dtype)
    if view[tuple(taken)].size < result.size:
        result[:] = outside
    result.T[tuple(placed)] = view[tuple(taken)]
    return result


def bounding_box(mask: NDArray[Any], margin: int | ArrayLike = 0) -> Box:
    """Slices around what is not zero, widened by a margin in voxels, one or one an axis. Empty if nothing is."""
    # Integers' largest value is found at the speed of memory, which `any` manages only for booleans.
    bits = (mask != 0).view(np.uint8) if mask.dtype.kind == "f" else mask.view(f"u{mask.itemsize}")
    profiles = [bits.max(axis=tuple(range(1, bits.ndim)), initial=0)]
    filled = np.flatnonzero(profiles[0])
    if not filled.size:
        return (slice(0, 0),) * mask.ndim
    rest = np.asarray(bits[filled[0] : filled[-1] + 1].max(axis=0))
    profiles += [rest.max(axis=tuple(set(range(rest.ndim)) - {axis})) for axis in range(rest.ndim)]
    spans = [np.flatnonzero(profile)[[0, -1]] for profile in profiles]
    return tuple(
        slice(int(max(first - extra, 0)), int(min(last + 1 + extra, length)))
        for (first, last), extra, length in zip(spans, np.broadcast_to(margin, mask.ndim), mask.shape, strict=True)
    )
