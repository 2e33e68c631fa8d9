"""The one form that an image takes inside the program, and its resampling."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

from braintumorseg import itk as sitk
from braintumorseg.geometry.arrays import Array, Box
from braintumorseg.geometry.boxes import box_at, reframed, whole_box, widened
from braintumorseg.geometry.filters import along_axes, block_means, linear_matrix
from braintumorseg.geometry.grid import ROUNDING, Grid

# No usual voxel size divides this, so the last digit of a header never decides how many voxels make a block.
_OVERSIZE = 1.1372


@dataclass(frozen=True, repr=False)
class Volume:
    """(z, y, x) voxels on a grid. They are often a view of someone else's memory, so never change them."""

    voxels: Array
    grid: Grid
    metadata: Mapping[str, str] = field(default_factory=dict, kw_only=True)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {' x '.join(map(str, self.grid.size))} {self.voxels.dtype}>"

    @staticmethod
    def of(image: sitk.Image) -> Volume:
        """A view of a 3-D image."""
        # SimpleITK's own view does not keep its image alive.
        owner = SimpleNamespace(__array_interface__=sitk.GetArrayViewFromImage(image).__array_interface__, image=image)
        metadata = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
        return Volume(np.asarray(owner), Grid.of(image), metadata=metadata)

    def image(self) -> sitk.Image:
        """A copy as a SimpleITK image, with the metadata."""
        return with_metadata(self.grid.image(self.voxels), self.metadata)

    def cropped(self, box: Box) -> Volume:
        """A view of one box."""
        return Volume(self.voxels[box], self.grid.cropped(box))

    def binned(self, millimetres: float) -> Volume:
        """Blocks of voxels averaged into one of at most about this size."""
        factors = np.clip((_OVERSIZE * millimetres / np.array(self.grid.spacing[::-1])).astype(int), 1, self.grid.shape)
        return self if factors.max() == 1 else Volume(block_means(self.voxels, factors), self.grid.binned(factors))

    def upright(self) -> Volume:
        """A view with its axes as near as they go to superior, posterior and left."""
        grid = self.grid.upright()
        return Volume(self.on(grid, nearest=True), grid)

    def on(self, grid: Grid, *, nearest: bool = False, outside: float = 0) -> Array:
        """The (z, y, x) voxels on another grid, by position: linearly into float32, or by nearest neighbour.

        Where the grids share their voxel centres the values are exact, and may be a view.
        """
        steps = grid.steps_on(self.grid, 0.499 if nearest else ROUNDING)
        if steps is None:
            return self._interpolated(grid, nearest, outside)
        axes = np.abs(steps).argmax(axis=0)
        flipped = steps[axes, range(3)] < 0
        first = np.round(self.grid.lps_to_index(grid.origin)).astype(int)[axes]
        first = np.where(flipped, np.array(self.grid.size)[axes] - 1 - first, first)
        view = np.flip(self.voxels.T.transpose(axes), tuple(np.flatnonzero(flipped))).T
        box = box_at(first[::-1], grid.shape)
        inside = widened(box, 0, view.shape) == box
        voxels = view[box] if inside else reframed(view, whole_box(view.shape), box, outside)
        return voxels if nearest else voxels.astype(np.float32, copy=False)

    def _interpolated(self, grid: Grid, nearest: bool, outside: float) -> Array:
        needed = self.cropped(widened(self.grid.covering(grid), 2, self.grid.shape))
        kind = self.voxels.dtype if nearest else np.dtype(np.float32)
        if not needed.voxels.size:
            return np.full(grid.shape, outside, kind)
        steps = np.linalg.solve(needed.grid.matrix, grid.matrix)
        parallel = np.abs(steps - np.diag(steps.diagonal())).max() * max(grid.size) < 1e-3
        if parallel and not (nearest or outside) and np.isfinite(needed.voxels).all():
            # One axis at a time is ten times faster than ITK's general way.
            ends = zip(
                needed.grid.lps_to_index(grid.origin), steps.diagonal(), grid.size, needed.grid.size, strict=True
            )
            places = [(start + step * np.arange(count), length) for start, step, count, length in ends][::-1]
            inside = [(along >= -0.5) & (along < length - 0.5) for along, length in places]
            matrices = [linear_matrix(*place) * row[:, None] for place, row in zip(places, inside, strict=True)]
            return along_axes(needed.voxels.astype(np.float32, copy=False), matrices)
        image = needed.image()
        method, pixel = (
            (sitk.sitkNearestNeighbor, image.GetPixelID()) if nearest else (sitk.sitkLinear, sitk.sitkFloat32)
        )
        result = sitk.Resample(
            image, grid.size, sitk.Transform(), method, grid.origin, grid.spacing, grid.direction, float(outside), pixel
        )
        return sitk.GetArrayFromImage(result).view(kind)


def with_metadata(image: sitk.Image, metadata: Mapping[str, str]) -> sitk.Image:
    """Set these texts on an image, and return it."""
    for key, text in metadata.items():
        image.SetMetaData(key, text.encode(errors="replace").decode())
    return image
