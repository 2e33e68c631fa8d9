"""Any tumour segmentation, Slicer's own files included, as one label map."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from braintumorseg.errors import InputError
from braintumorseg.images import classes as known
from braintumorseg.images.conversion import numbered
from braintumorseg.images.grids import Grid
from braintumorseg.images.labels import Convention, LabelMap, classes_of, read_labels, tag_classes
from braintumorseg.images.reading import ImageSource
from braintumorseg.images.segnrrd import Segment, SegmentFile, holds_segments, read_segments

Mask = NDArray[np.bool_]

# Where segments overlap, the later class wins. Classes not listed lose to all of these.
_OUTER_TO_INNER = (
    known.TUMOUR, known.OEDEMA, known.FLAIR_HYPERINTENSITY, known.CORE, known.UNENHANCED_CORE, known.NON_ENHANCING,
    known.ENHANCING, known.NECROSIS, known.CYST, known.CAVITY,
)  # fmt: skip
# A region drawn around an inner one, and the class that is left of it.
_REMAINDERS = ((known.TUMOUR, known.CORE, known.OEDEMA), (known.CORE, known.ENHANCING, known.UNENHANCED_CORE))


class Result(Protocol):
    """What `segment` and `spectral` return."""

    @property
    def labels(self) -> sitk.Image: ...


SegmentationSource: TypeAlias = ImageSource | LabelMap | Result


@dataclass(frozen=True)
class Segmented:
    label_map: LabelMap
    full_grid: Grid
    """That of the image that was segmented. Slicer may store segments on a smaller or finer one."""
    notes: list[str] = field(default_factory=list)


def read_segmentation(source: SegmentationSource | Segmented, convention: Convention | None = None) -> Segmented:
    if isinstance(source, Segmented):
        return source
    if isinstance(source, str | os.PathLike) and holds_segments(source):
        return _from_file(read_segments(source), convention)
    label_map = read_labels(getattr(source, "labels", source), convention)
    notes = []
    if convention is not None and not label_map.classes.items() <= classes_of(convention).items():
        recorded = ", ".join(f"{value} = {name}" for value, name in label_map.classes.items())
        notes.append(f"The labels record their own meaning ({recorded}), so the convention given was not used.")
    return Segmented(label_map, Grid.of(label_map.image), notes)


def flatten(grid: Grid, segments: Iterable[tuple[str, Mask]], classes: dict[int, str] | None = None) -> Segmented:
    """One label map from (class, mask) pairs that may overlap. It takes the values of `classes` if those suffice."""
    masks: dict[str, Mask] = {}
    for name, mask in segments:
        masks[name] = masks[name] | mask if name in masks else mask
    masks.pop(known.HEALTHY, None)
    for outer, inner, remainder in _REMAINDERS:
        if outer in masks and inner in masks and (masks[outer] & masks[inner]).any():
            masks[remainder] = (masks.pop(outer) & ~masks[inner]) | masks.get(remainder, False)
    if not classes or not masks.keys() <= set(classes.values()):
        classes = numbered(masks)
    value_of = {name: value for value, name in classes.items()}
    voxels = np.zeros(grid.shape, np.min_scalar_type(max(classes, default=0)))
    notes = []
    for name in sorted(masks, key=lambda name: _OUTER_TO_INNER.index(name) if name in _OUTER_TO_INNER else -1):
        if shared := np.count_nonzero(voxels[masks[name]]):
            notes.append(f"'{name}' overlaps other segments by {shared * grid.voxel_ml:.3f} mL, counted as '{name}'.")
        voxels[masks[name]] = value_of[name]
    return Segmented(LabelMap(tag_classes(grid.image(voxels), classes), classes), grid, notes)


def _from_file(file: SegmentFile, convention: Convention | None) -> Segmented:
    given = {} if convention is None else classes_of(convention)
    if given and len(file.layers) > 1 and not all(map(class_of_segment, file.segments)):
        raise InputError("Segments that overlap have no label values of their own. Name each after its class.")
    names = [class_of_segment(segment) or given.get(segment.value, segment.name) for segment in file.segments]
    stored = {segment.value: name for segment, name in zip(file.segments, names, strict=True)}
    # Slicer renumbers segments as they are edited, so stored values count only while they still form a convention.
    kept = next((dict(c) for c in known.CONVENTIONS.values() if stored and stored.items() <= c.items()), None)
    masks = (sitk.GetArrayViewFromImage(file.layers[segment.layer]) == segment.value for segment in file.segments)
    flat = flatten(Grid.of(file.layers[0]), zip(names, masks, strict=True), kept)
    return Segmented(flat.label_map, file.reference or flat.full_grid, flat.notes)


def class_of_segment(segment: Segment) -> str | None:
    """By its name, else by a terminology code that only one kind of tissue has."""
    coded = (name for name in (known.OEDEMA, known.NECROSIS) if _type_code(name) in segment.terminology)
    return known.class_named(segment.name) or next(coded, None)


def _type_code(name: str) -> str:
    return known.terminology_of(name).split("~")[2].rpartition("^")[0] + "^"
