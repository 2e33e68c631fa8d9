"""A segmentation as tumour classes: one class a voxel, each class with a value of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from braintumorseg.errors import ConventionError
from braintumorseg.geometry.arrays import Mask
from braintumorseg.labels import classes as c
from braintumorseg.labels.conventions import (
    CONVENTIONS,
    Convention,
    classes_of,
    convention_by_values,
    convention_needed,
    numbered,
    value_in,
)
from braintumorseg.labels.reading import SegmentationSource, read_segmentation
from braintumorseg.labels.segment import Segment
from braintumorseg.labels.segmentation import Segmentation


def read_tumour(
    source: SegmentationSource, convention: Convention | None = None, *, shared: bool = False, setting: str = "labels"
) -> Segmentation:
    """`read_segmentation`, as a label map whose every value has a class. A lone value is a plain mask of the tumour."""
    read = read_segmentation(source, convention, shared=shared, setting=setting)
    values = [segment.value for segment in read.segments]
    if not read.is_label_map:
        return _flattened(read)
    if read.named:
        return read
    if guess := convention_by_values(values):
        note = f"The values {', '.join(map(str, values))} were read as {guess}."
        names = [CONVENTIONS[guess][value] for value in values]
        return _as_classes(replace(read, reading_notes=(*read.reading_notes, note)), names, CONVENTIONS[guess])
    if len(values) > 1:
        raise convention_needed(read.name, values, setting)
    return _as_classes(read, [c.TUMOUR] * len(values), {max(values, default=1): c.TUMOUR})


def convert(tumour: Segmentation, convention: Convention) -> Segmentation:
    """In the values of another convention. Classes may merge, and what is not tumour may go. A class is never split."""
    target, names = classes_of(convention), list[str | None]()
    for segment, count in zip(tumour.segments, tumour.code_counts @ tumour.holds, strict=True):
        value = value_in(target, segment.class_name)
        if value is None and count:
            able = [name for name, classes in CONVENTIONS.items() if value_in(classes, segment.class_name) is not None]
            raise ConventionError(
                f"The convention {convention} cannot hold the class '{segment.class_name}' without guessing. "
                + (f"These can: {', '.join(able)}." if able else "None can: keep the values, or name the class it is."),
                "to",
            )
        names.append(target.get(value or 0))
    unseen = frozenset(c.REGIONS.keys() - tumour.regions.keys())
    return _as_classes(replace(tumour, provenance=replace(tumour.provenance, unseen=unseen)), names, target)


def _as_classes(source: Segmentation, names: Sequence[str | None], classes: Mapping[int, str]) -> Segmentation:
    """With its segments, which do not overlap, taken as these classes."""
    first = {name: value for value, name in reversed(list(classes.items()))}
    becomes: Mask = np.equal.outer([first.get(name or "", -1) for name in names], list(classes))
    segments = [Segment.of_class(value, name) for value, name in classes.items()]
    return replace(source.plain(), segments=segments, holds=source.holds @ becomes, is_label_map=True)


def _flattened(source: Segmentation) -> Segmentation:
    names: list[str | None] = [None if s.class_name == c.HEALTHY else s.class_name for s in source.segments]
    drawn = source.holds & (source.code_counts > 0)[:, None]

    def codes_of(name: str | None) -> Mask:
        return drawn @ np.array([own == name for own in names], bool)

    # A region drawn around an inner one stands for what is left of it.
    nested = {
        outer: inner
        for outer, inner in ((c.TUMOUR, c.CORE), (c.CORE, c.ENHANCING))
        if codes_of(outer) @ codes_of(inner)
    }
    expected = codes_of(c.CORE) & bool(nested) | (codes_of(c.ENHANCING) if c.CORE in nested else False)
    names = [name and c.remainder_of(name, nested.get(name)) for name in names]
    kept = replace(source, holds=source.topmost(names))
    notes = list(source.reading_notes)
    for name in dict.fromkeys(filter(None, names)):
        own = np.array([each == name for each in names], bool)
        others = source.holds @ np.array([each not in (name, None) for each in names], bool)
        if shared := int(source.code_counts @ (kept.holds @ own & others & ~expected)):
            millilitres = shared * source.grid.voxel_ml
            notes.append(f"'{name}' overlaps other segments by {millilitres:.3f} mL, counted as '{name}'.")

    # Slicer renumbers segments as they are edited, so stored values count only while they still form a convention.
    stored = {segment.value: name for segment, name in zip(source.segments, names, strict=True) if name}
    ours = [stored] if all(segment.made_for for segment in source.segments) else []
    fitting = [classes for classes in CONVENTIONS.values() if stored.items() <= classes.items()]
    classes = numbered(filter(None, names), *([] if source.provenance.settings else fitting), *ours, *fitting)
    return _as_classes(replace(kept, reading_notes=tuple(notes)), names, classes)
