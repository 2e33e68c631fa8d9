"""DICOM SEG and RTSTRUCT, as layers of named segments."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from braintumorseg.errors import DamagedFileError, InputError
from braintumorseg.geometry.arrays import Array, Floats, Mask, Points
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.volume import Volume
from braintumorseg.images import archives, formats, storage
from braintumorseg.images.dicom import contours
from braintumorseg.images.dicom.instances import STRUCTURE_MODALITIES, Instance, read_tags
from braintumorseg.images.dicom.pixels import read_frames
from braintumorseg.images.dicom.series import instances_among, plane_axes, series_among
from braintumorseg.images.dicom.tags import Tags, is_dicom
from braintumorseg.images.limits import refuse_oversized

MAKER, RECORD_GROUP = "BrainTumorSeg", 0x0071
"""The manufacturer of our own files, and the private group that holds their record."""

# As a share of the slice spacing: how far a frame or a contour may lie from its slice.
_OFF_SLICE = 0.1
_SAME_PLANE_MM = 0.05
_OWN_PIXEL_MM = 0.5
_MOST_FOLDERS_SEARCHED = 200

Drawing = tuple[int, int, Mask]
"""A segment's number, a slice, and the (rows, columns) that it fills there."""


@dataclass(frozen=True)
class Structure:
    """One segment or region of interest."""

    number: int
    name: str
    code: str = ""
    """What it is, as scheme^value^meaning."""
    role: str = ""
    """Its part in a treatment plan, such as GTV or ORGAN."""
    colour: tuple[float, ...] | None = None
    layer: int = 0


@dataclass(frozen=True)
class Structures:
    """What a SEG or an RTSTRUCT holds. A layer's values are the structures' numbers."""

    layers: list[Volume]
    structures: list[Structure]
    reference: Grid | None
    """That of the series that was outlined, if it lies nearby."""
    notes: tuple[str, ...] = ()
    record: str = ""


@dataclass(frozen=True)
class StructureFile:
    """A SEG or an RTSTRUCT. It serves wherever a path does, and its text does not hold the file's name."""

    instance: Instance

    def __fspath__(self) -> str:
        return str(self.instance.path)

    def __str__(self) -> str:
        return f"DICOM {self.title} in {self.instance.path.parent}"

    @property
    def title(self) -> str:
        """Its modality and series number."""
        return f"{self.instance.modality} series {self.instance.series_number}".strip()

    @property
    def is_named_after_patient(self) -> bool:
        """Whether its file's name holds the patient's name or ID."""
        words = re.findall(r"[^\W_]{3,}", " ".join(self.instance.study.person).upper())
        return any(word in self.instance.path.name.upper() for word in words)

    def names(self) -> list[str]:
        """Those of its structures, and their roles."""
        return [f"{each.name} {each.role}" for each in _structures(read_tags(self.instance.path))]

    def read(self) -> Structures:
        """Its segments in their places."""
        try:
            tags = read_tags(self.instance.path)
            structures, reference = _structures(tags), _outlined_grid(self.instance, tags)
            record = tags.private_text(RECORD_GROUP, MAKER)
            if self.instance.is_damaged or not structures:
                raise ValueError("it ends early")
            if self.instance.modality == "SEG":
                found = _layered(self, structures, *_segment_frames(self, tags, reference), reference)
                return replace(found, record=record)
            grid, drawings = _contour_slices(self, tags, reference)
        except InputError:
            raise
        except (ValueError, LookupError) as error:
            raise archives.damaged(self) from error
        note = f"The contours were filled in {_OWN_PIXEL_MM} mm pixels, since no series beside them has their slices."
        return replace(
            _layered(self, structures, grid, drawings, reference),
            notes=() if grid == reference else (note,),
            record=record,
        )


def structure_file(path: Path) -> StructureFile | None:
    """The file itself, or the only file of a folder, if it is a SEG or an RTSTRUCT."""
    try:
        files = list(islice(filter(is_dicom, archives.listing(path)[0]), 2)) if archives.is_folder(path) else [path]
        found = instances_among(files)
    except OSError as error:
        raise formats.unreadable(path, error) from error
    return StructureFile(found[0]) if len(found) == 1 and found[0].modality in STRUCTURE_MODALITIES else None


def is_own_structure_file(path: Path) -> bool:
    """Whether we wrote it. A program that edits a SEG or an RTSTRUCT names itself as the manufacturer."""
    with suppress(ValueError):
        return bool(structure_file(path)) and read_tags(path).text("Manufacturer") == MAKER
    return False


def _structures(tags: Tags) -> list[Structure]:
    found = []
    for item in tags.items("SegmentSequence"):
        kinds = item.items("SegmentedPropertyTypeCodeSequence")[:1]
        parts = [kind.text(part) for kind in kinds for part in ("CodingSchemeDesignator", "CodeValue", "CodeMeaning")]
        name = item.text("SegmentLabel") or item.text("SegmentDescription") or "".join(parts[2:])
        found.append(Structure(item.whole("SegmentNumber"), name, "^".join(parts)))
    roles, colours = (
        {item.whole("ReferencedROINumber"): item for item in tags.items(keyword)}
        for keyword in ("RTROIObservationsSequence", "ROIContourSequence")
    )
    for place, item in enumerate(tags.items("StructureSetROISequence"), 1):
        number = item.whole("ROINumber")
        colour = tuple(part / 255 for part in colours[number].numbers("ROIDisplayColor")) if number in colours else ()
        role = roles[number].text("RTROIInterpretedType") if number in roles else ""
        found.append(Structure(place, item.text("ROIName"), role=role, colour=colour if len(colour) == 3 else None))
    return [replace(each, name=each.name or f"Segment_{each.number}") for each in found if each.number > 0]


def _layered(
    what: StructureFile, structures: list[Structure], grid: Grid, drawings: Iterable[Drawing], reference: Grid | None
) -> Structures:
    """Structures share a layer unless they overlap."""
    kind = np.min_scalar_type(max(each.number for each in structures))
    drawn = defaultdict[int, list[tuple[int, Array]]](list)
    refuse_oversized(grid.size, 1, str(what))
    for number, at, mask in drawings:
        drawn[number].append((at * mask.size, np.flatnonzero(mask).astype(np.uint32)))
    if drawn.keys() - {each.number for each in structures}:
        raise archives.damaged(what)
    layers, placed = [np.zeros(np.prod(grid.size), kind)], []
    for structure in structures:
        voxels = np.concatenate(
            [np.zeros(0, np.uint32), *(start + inside for start, inside in drawn[structure.number])]
        )
        layer = next((at for at, taken in enumerate(layers) if not taken[voxels].any()), len(layers))
        if layer == len(layers):
            refuse_oversized(grid.size, layer + 1, str(what))
            layers.append(np.zeros_like(layers[0]))
        layers[layer][voxels] = structure.number
        placed.append(replace(structure, layer=layer))
    return Structures([Volume(layer.reshape(grid.shape), grid) for layer in layers], placed, reference)


def _segment_frames(what: StructureFile, tags: Tags, reference: Grid | None) -> tuple[Grid, Iterator[Drawing]]:
    """A SEG stores only the frames that are not empty, segment by segment, in any order."""
    instance, frames = what.instance, what.instance.frames
    first = frames[0]
    if not all(frame.is_placed for frame in frames):
        raise InputError(f"{what} does not say where each frame lies.")
    axes = plane_axes(first)
    offsets = (np.array([frame.position for frame in frames]) - first.position) @ axes
    turned = np.ptp([frame.orientation + frame.pixel_spacing for frame in frames], axis=0).max() > 0.005
    if turned or np.abs(offsets[:, :2]).max() > max(first.pixel_spacing) / 2 + 0.02 * np.ptp(offsets[:, 2]):
        raise InputError(f"The frames of {what} do not lie over each other, so they make no volume.")
    heights = offsets[:, 2] - offsets[:, 2].min()
    parallel = reference is not None and abs(reference.axes[:, 2] @ axes[:, 2]) > 0.9999
    scanned = reference.spacing[2] if reference and parallel else None
    nearest = _least_gap(heights)
    # Frames further apart than twice their thickness have empty slices between them.
    guessed = [first.thickness, nearest] if nearest and nearest > 2 * (first.thickness or nearest) - 0.01 else []
    spacing = _slice_spacing(heights, [first.slice_spacing, scanned, *guessed, nearest, first.thickness], what)
    places = np.round(heights / spacing).astype(int).tolist()
    size = (instance.pixels.columns, instance.pixels.rows, max(places) + 1)
    origin = np.array(frames[heights.argmin()].position)
    grid = storage.grid_of(size, axes * [*first.pixel_spacing, spacing], origin, what)
    kind, half = tags.text("SegmentationType"), tags.whole("MaximumFractionalValue", 255) / 2

    def drawings() -> Iterator[Drawing]:
        padding = tags.whole("PixelPaddingValue")
        for frame, at, values in zip(frames, places, read_frames(instance, range(len(frames))), strict=True):
            if kind == "LABELMAP":
                yield from ((n, at, values == n) for n in np.unique(values).tolist() if n not in (0, padding))
            else:
                yield frame.segment, at, values >= half if kind == "FRACTIONAL" else values > 0

    return grid, drawings()


def _contour_slices(what: StructureFile, tags: Tags, reference: Grid | None) -> tuple[Grid, Iterator[Drawing]]:
    numbers = {item.whole("ROINumber"): at for at, item in enumerate(tags.items("StructureSetROISequence"), 1)}
    outlines = tags.items("ROIContourSequence")
    if not outlines or tags.ends_early:
        raise archives.damaged(what)
    polygons: list[tuple[int, Points]] = []
    for outline in outlines:
        for contour in outline.items("ContourSequence"):
            points = np.reshape(contour.numbers("ContourData"), (-1, 3))
            if len(points) != contour.whole("NumberOfContourPoints", len(points)):
                raise archives.damaged(what)
            if contour.text("ContourGeometricType").startswith("CLOSED") and len(points) > 2:
                polygons.append((numbers[outline.whole("ReferencedROINumber")], points))
    shapes = [points for _, points in polygons]
    if reference is not None and all(_is_on_a_slice(points, reference) for points in shapes):
        grid = reference
    else:
        grid = _grid_around(shapes, what)
    slices = defaultdict[tuple[int, int], list[Points]](list)
    for number, points in polygons:
        indices = grid.lps_to_index(points)
        # Rounding settles on which side a pixel lies whose centre the contour runs through.
        slices[number, round(indices[:, 2].mean())].append(indices[:, :2].round(3))
    return grid, ((number, at, contours.filled(own, grid.shape[1:])) for (number, at), own in slices.items())


def _is_on_a_slice(points: Points, grid: Grid) -> bool:
    heights = grid.lps_to_index(points)[:, 2]
    nearest = round(heights[0])
    return 0 <= nearest < grid.size[2] and bool(np.abs(heights - nearest).max() <= 2 * _OFF_SLICE)


def _grid_around(polygons: Sequence[Points], what: StructureFile) -> Grid:
    """One whose slices are the contours' own planes."""
    if not polygons:
        raise InputError(f"{what} holds no closed contour.")
    normal = contours.normal_of(polygons)
    row = np.eye(3)[int(np.abs(normal).argmax() == 0)]
    row = row - (row @ normal) * normal
    axes = np.column_stack([row, np.cross(normal, row), normal]) / [np.linalg.norm(row), np.linalg.norm(row), 1]
    if any(np.ptp(points @ normal) > 10 * _SAME_PLANE_MM for points in polygons):
        raise InputError(f"The contours of {what} are not parallel, so they make no volume.")
    heights = np.array([(points @ normal).mean() for points in polygons])
    spacing = _slice_spacing(heights - heights.min(), [_least_gap(heights)], what)
    points = np.concatenate(polygons) @ axes
    steps = np.array([_OWN_PIXEL_MM, _OWN_PIXEL_MM, spacing])
    low = np.append(points[:, :2].min(axis=0) - _OWN_PIXEL_MM / 2, heights.min())
    size = np.round((points.max(axis=0) - low) / steps).astype(int) + 1
    return storage.grid_of(size.tolist(), axes * steps, axes @ low, what)


def _least_gap(heights: Floats) -> float | None:
    gaps = np.diff(np.sort(heights))
    gaps = gaps[gaps > _SAME_PLANE_MM]
    return float(gaps[gaps < (1 + _OFF_SLICE) * gaps.min()].mean()) if len(gaps) else None


def _slice_spacing(heights: Floats, choices: Iterable[float | None], what: StructureFile) -> float:
    """The first at whose multiples all the heights lie."""
    for spacing in filter(None, choices):
        if np.abs(heights / spacing - np.round(heights / spacing)).max() <= _OFF_SLICE:
            return spacing
    raise InputError(f"The slice spacing of {what} is unknown or uneven. Put it beside the series that it outlines.")


def _outlined_grid(instance: Instance, tags: Tags) -> Grid | None:
    """That of the series which the file refers to, in its own folder or in one nearby."""
    studies = (
        s
        for frame in tags.items("ReferencedFrameOfReferenceSequence")
        for s in frame.items("RTReferencedStudySequence")
    )
    references = [
        *tags.items("ReferencedSeriesSequence"),
        *(s for t in studies for s in t.items("RTReferencedSeriesSequence")),
    ]
    uids = {reference.text("SeriesInstanceUID") for reference in references} - {""}
    home = instance.path.absolute().parent
    for folder in islice(_nearby(home), _MOST_FOLDERS_SEARCHED if uids else 0):
        with suppress(OSError, InputError):
            files = archives.listing(folder)[0]
            sample = instances_among(islice(filter(is_dicom, files[:20]), 1))
            if folder == home or any(each.series_uid in uids for each in sample):
                found = series_among([each for each in instances_among(files) if each.series_uid in uids])
                if found:
                    return max(found, key=lambda series: len(series.slices)).grid()
    return None


def _nearby(home: Path) -> Iterator[Path]:
    yield home
    for folder in (home, home.parent):
        with suppress(OSError, DamagedFileError):
            yield from (inner for inner in archives.listing(folder)[1] if inner != home)
    yield home.parent
