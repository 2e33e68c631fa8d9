"""Slices with their labels as PNG bytes, laid out as Slicer shows them."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from braintumorseg.geometry.arrays import Mask, Points
from braintumorseg.geometry.grid import RAS_TO_LPS, Grid
from braintumorseg.geometry.morphology import erode
from braintumorseg.geometry.volume import Volume
from braintumorseg.labels.classes import ENHANCING, NECROSIS, OEDEMA, colour_of
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.measurement.head import Head

Point = Sequence[float]
Lines = Iterable[tuple[Point, Point]]

AXIAL = 0
OUTLINE_COLOURS = {"whole": colour_of(OEDEMA), "core": colour_of(NECROSIS), "enhancing": colour_of(ENHANCING)}

_FILL_OPACITY = 0.25
_MARGIN = 1.16
# A close-up shows at least this much around its place.
_LEAST_REACH_MM = 28
# Each view's rightward and downward directions as (LPS axis, sign), and the letters at its left and top edges.
_VIEWS = (((0, 1), (1, 1), "RA"), ((0, 1), (2, -1), "RS"), ((1, 1), (2, -1), "AS"))
_OPPOSITE = {"R": "L", "A": "P", "S": "I"}


@dataclass(frozen=True)
class Slice:
    """A square view. Places are LPS millimetres."""

    plane: Grid
    letters: str

    @classmethod
    def through(cls, place: Points, middle: Points, axes: Points, view: int, width_mm: float, size: int) -> "Slice":
        """One of the three views along these upright axes, centred as near to `middle` as it can be."""
        (right_axis, right_sign), (down_axis, down_sign), letters = _VIEWS[view]
        right, down = axes[:, right_axis] * right_sign, axes[:, down_axis] * down_sign
        normal = np.cross(right, down)
        corner = middle + normal * np.dot(place - middle, normal) - (right + down) * width_mm / 2
        direction = tuple(np.column_stack([right, down, normal]).ravel().tolist())
        return cls(Grid((size, size, 1), (width_mm / (size - 1),) * 3, tuple(corner.tolist()), direction), letters)

    def grey(self, scan: Volume | None, window: tuple[float, float]) -> Image.Image:
        """The scan alone."""
        if scan is None:
            return Image.new("RGB", list(self.plane.size[:2]))
        values = np.nan_to_num(scan.on(self.plane, outside=window[0])[0], posinf=0, neginf=0)
        # A tumour is often the brightest thing in the head, and must keep its texture.
        values = np.interp(values, (window[0], max(window[1], np.percentile(values[::4, ::4], 99.5))), (0, 255))
        return Image.fromarray(values.round().astype(np.uint8)).convert("RGB")

    def filled(self, picture: Image.Image, tumour: Segmentation) -> Image.Image:
        """A copy with each class tinted, voxel by voxel."""
        picture, values = picture.copy(), tumour.values().on(self.plane, nearest=True)
        for value, name in tumour.classes.items():
            if (inside := values == value).any():
                _paint(picture, inside, colour_of(name), _FILL_OPACITY)
                _paint(picture, inside & ~erode(inside), colour_of(name))
        return picture

    def outlined(self, picture: Image.Image, tumour: Segmentation) -> Image.Image:
        """A copy with a thin, smooth line around each region."""
        picture, box = picture.copy(), tumour.grid.cropped(tumour.box)
        for region, classes in tumour.regions.items() if all(box.size) else ():
            inside = Volume(np.pad(tumour.mask(classes), 1).view(np.uint8), box.padded(1)).on(self.plane) >= 0.5
            _paint(picture, inside & ~erode(inside, max(round(picture.width / 280), 1)), OUTLINE_COLOURS[region])
        return picture

    def marked(self, picture: Image.Image, lines: Lines = (), scale: bool = True) -> Image.Image:
        """A copy with the letters, a scale bar, and those of the RAS lines that lie in this slice."""
        picture, size = picture.copy(), picture.width
        pen, font, edge = ImageDraw.Draw(picture), max(size // 15, 12), max(size // 70, 3)
        for line in self.plane.lps_to_index(np.reshape(list(lines), (-1, 2, 3)) * RAS_TO_LPS):
            if np.abs(line[:, 2]).max() < 0.1:
                pen.line(line[:, :2].round().ravel().tolist(), "white", max(round(size / 350), 1))

        def write(place: tuple[float, float], text: str, anchor: str, font_size: float = font) -> None:
            pen.text(
                place,
                text,
                "white",
                font_size=font_size,
                anchor=anchor,
                stroke_width=1 + size // 300,
                stroke_fill="black",
            )

        left, top = self.letters[0], self.letters[1]
        write((edge, size / 2), left, "lm")
        write((size - edge, size / 2), _OPPOSITE[left], "rm")
        write((size / 2, edge), top, "mt")
        write((size / 2, size - edge), _OPPOSITE[top], "mb")
        if scale:
            step = self.plane.spacing[0]
            millimetres = next((each for each in (50, 20, 10, 5) if each < 0.3 * size * step), 1)
            bar = (2 * edge, size - 3 * edge, 2 * edge + millimetres / step, size - 2 * edge)
            pen.rectangle(bar, "white", "black")
            write((bar[0], bar[1] - edge / 2), f"{millimetres} mm", "lb", 0.8 * font)
        return picture


def _paint(picture: Image.Image, where: Mask, colour: Sequence[float], opacity: float = 1) -> None:
    mask = Image.fromarray(where[0] * np.uint8(round(255 * opacity)))
    picture.paste(tuple(round(255 * part) for part in colour), mask=mask)


def png_of(pictures: Sequence[Image.Image], gap: int = 0) -> bytes:
    """Squares of one size, side by side."""
    size = pictures[0].width
    row = Image.new("RGB", (len(pictures) * (size + gap) - gap, size), "white")
    for index, picture in enumerate(pictures):
        row.paste(picture, (index * (size + gap), 0))
    stream = io.BytesIO()
    row.save(stream, "PNG", compress_level=2)
    return stream.getvalue()


def frame_around(points: Points, axes: Points, margin: float = _MARGIN) -> tuple[Points, float]:
    """The middle and the width of a view that shows all these LPS points."""
    low, high = (points @ axes).min(axis=0), (points @ axes).max(axis=0)
    return axes @ (low + high) / 2, margin * max(float(np.max(high - low)), 1)


def overlay_png(
    scan: Volume | None, segmentation: Segmentation, centre: Point | None = None, size: int = 320, lines: Lines = ()
) -> bytes:
    """Three views of the whole head, each `size` pixels square, along the label map's own axes. Points are RAS.

    The views cross at `centre`, by default the tumour's thickest place. A line shows in the views it lies in.
    """
    grid, lines = segmentation.grid, list(lines)
    axes = grid.upright().axes
    head = Head(grid.index_to_lps(grid.corners), (0, 1)) if scan is None else Head.of(scan)
    middle, width_mm = frame_around(head.points, axes)
    crossing = thickest_place(segmentation) if centre is None else np.multiply(centre, RAS_TO_LPS)
    views = [
        Slice.through(middle if crossing is None else crossing, middle, axes, view, width_mm, size) for view in range(3)
    ]
    return png_of(
        [view.marked(view.filled(view.grey(scan, head.window), segmentation), lines, size > 200) for view in views]
    )


def thickest_place(tumour: Segmentation) -> Points | None:
    """In LPS. Unlike the centre of mass, this never falls between two lesions."""
    labels = tumour.values().upright()
    if not labels.voxels.any():
        return None
    largest = int(np.count_nonzero(labels.voxels, axis=(1, 2)).argmax())
    depth = ndimage.distance_transform_edt(np.pad(labels.voxels[largest] != 0, 1))[1:-1, 1:-1]
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    return labels.grid.index_to_lps(np.array([column, row, largest]))


def close_up(place: Points, tumours: Sequence[Segmentation], axes: Points, size: int) -> Slice:
    """The axial slice through a place, framed around all that these tumours have in it."""
    points: list[Points] = [place + axes[:, :2].T * sign * _LEAST_REACH_MM for sign in (1, -1)]
    normal = axes[:, 2]
    for tumour in tumours:
        own = tumour.grid.cropped(tumour.box).index_to_lps(np.argwhere(tumour.codes)[::3, ::-1])
        points.append(own[np.abs((own - place) @ normal) < max(*tumour.grid.spacing, 2)])
    middle, width_mm = frame_around(np.vstack(points), axes, 1.4)
    return Slice.through(place, middle, axes, AXIAL, width_mm, size)
