"""Axial, coronal and sagittal overlays as PNG bytes, laid out as Slicer shows them."""

import struct
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from braintumorseg.images.grids import Grid, bounding_box
from braintumorseg.images.labels import LabelMap, colour_of
from braintumorseg.reporting.head import Head, anatomical_axes

Pixels = NDArray[np.uint8]
Vector = NDArray[np.float64]
Point = Sequence[float]

_RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])
_FILL_OPACITY = 0.25
_MARGIN = 1.16
# Five rows of three dots, one octal digit a row.
_LETTERS = {"R": "65655", "L": "44447", "A": "25755", "P": "65644"}
# Each view's rightward and downward directions as (LPS axis, sign), and the letters at its left and right edges.
_VIEWS = (((0, 1), (1, 1), "RL"), ((0, 1), (2, -1), "RL"), ((1, 1), (2, -1), "AP"))


@dataclass(frozen=True)
class _Plane:
    corner: Vector
    axes: Vector
    """Columns: rightward, downward and the normal, in LPS."""
    pixel_mm: float
    size: int

    def sample(self, image: sitk.Image, interpolator: int) -> NDArray[np.float32]:
        sampled = sitk.Resample(
            image,
            size=(self.size, self.size, 1),
            interpolator=interpolator,
            outputOrigin=self.corner.tolist(),
            outputSpacing=[self.pixel_mm] * 3,
            outputDirection=self.axes.ravel().tolist(),
            outputPixelType=sitk.sitkFloat32,
        )
        return np.nan_to_num(sitk.GetArrayFromImage(sampled)[0], posinf=0, neginf=0)


def overlay_png(
    scan: sitk.Image | None,
    label_map: LabelMap,
    centre: Point | None = None,
    size: int = 320,
    lines: Iterable[tuple[Point, Point]] = (),
) -> bytes:
    """Three views, each `size` pixels square, along the label map's own axes. Points are RAS millimetres.

    The views cross at `centre`, by default the tumour's thickest place. A line shows in the views it lies in.
    """
    labels = label_map.image
    grid = Grid.of(labels)
    axes = anatomical_axes(grid)
    head = Head(grid.index_to_lps(grid.corners), (0, 1)) if scan is None else Head.of(scan)
    along_axes = head.points @ axes
    low, high = along_axes.min(axis=0), along_axes.max(axis=0)
    middle, width_mm = axes @ (low + high) / 2, _MARGIN * max(float(np.max(high - low)), *grid.spacing)
    crossing = _thickest_place(labels) if centre is None else np.multiply(centre, _RAS_TO_LPS)
    if crossing is None:
        crossing = middle
    segments = [np.multiply(line, _RAS_TO_LPS) for line in lines]
    views = []
    for (right_axis, right_sign), (down_axis, down_sign), letters in _VIEWS:
        right, down = axes[:, right_axis] * right_sign, axes[:, down_axis] * down_sign
        normal = np.cross(right, down)
        corner = middle + normal * np.dot(crossing - middle, normal) - (right + down) * width_mm / 2
        plane = _Plane(corner, np.column_stack([right, down, normal]), width_mm / (size - 1), size)
        view = np.zeros((size, size, 3))
        if scan is not None:
            view += np.interp(plane.sample(scan, sitk.sitkLinear), head.window, (0, 1))[..., None]
        _draw_labels(view, plane.sample(labels, sitk.sitkNearestNeighbor), label_map.classes)
        for segment in segments:
            _draw_line(view, plane, segment)
        _draw_letters(view, letters)
        views.append(view)
    return encode_png(np.round(np.hstack(views) * 255).astype(np.uint8))


def encode_png(rgb: Pixels) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, _ = rgb.shape
    # PNG's filter 1 stores each pixel's difference from the one on its left, which packs far better.
    steps = np.diff(rgb, axis=1, prepend=np.uint8(0)).reshape(height, -1)
    rows = np.insert(steps, 0, 1, axis=1).tobytes()
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows, 3)) + chunk(b"IEND", b"")


def _thickest_place(labels: sitk.Image) -> Vector | None:
    """Unlike the centre of mass, this never falls between two lesions."""
    voxels = sitk.GetArrayViewFromImage(labels)
    box = bounding_box(voxels)
    if not voxels[box].size:
        return None
    largest = int(np.count_nonzero(voxels[box], axis=(1, 2)).argmax())
    depth = ndimage.distance_transform_edt(np.pad(voxels[box][largest] != 0, 1))[1:-1, 1:-1]
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    return Grid.of(labels).cropped(box).index_to_lps(np.array([column, row, largest]))


def _draw_labels(view: Vector, values: NDArray[np.float32], classes: dict[int, str]) -> None:
    for value, name in classes.items():
        inside = values == value
        if inside.any():
            view[inside] += _FILL_OPACITY * (colour_of(name) - view[inside])
            view[inside & ~ndimage.binary_erosion(inside)] = colour_of(name)


def _draw_line(view: Vector, plane: _Plane, ends: Vector) -> None:
    local = (ends - plane.corner) @ plane.axes / plane.pixel_mm
    if np.abs(local[:, 2]).max() < 0.1:
        columns, rows = np.linspace(local[0, :2], local[1, :2], 2 * plane.size).round().astype(int).T
        shown = (np.minimum(rows, columns) >= 0) & (np.maximum(rows, columns) < plane.size)
        view[rows[shown], columns[shown]] = 1


def _draw_letters(view: Vector, letters: str) -> None:
    for letter, left in zip(letters, (4, len(view) - 10), strict=True):
        dots = np.array([[int(row) >> bit & 1 for bit in (2, 1, 0)] for row in _LETTERS[letter]], bool)
        view[6:16, left : left + 6][dots.repeat(2, 0).repeat(2, 1)] = 0.8
