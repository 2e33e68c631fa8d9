"""The one reader of segmentations, and the one place that decides what their values mean."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from braintumorseg import itk as sitk
from braintumorseg.errors import Caution, ConventionError, InputError
from braintumorseg.geometry.arrays import Mask
from braintumorseg.geometry.boxes import NOWHERE
from braintumorseg.geometry.grid import NO_GRID, Grid
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.annotation import notes_in
from braintumorseg.images.dicom.structures import StructureFile, structure_file
from braintumorseg.images.dicom.tags import SUFFIXES as DICOM_SUFFIXES
from braintumorseg.images.naming import stem_of
from braintumorseg.images.reading import ImageSource, describe, only_volume, read_volumes
from braintumorseg.labels import segnrrd
from braintumorseg.labels.conventions import Convention, classes_of, convention_by_file_name, listed
from braintumorseg.labels.declared import declared_classes
from braintumorseg.labels.from_dicom import segments_of
from braintumorseg.labels.patterns import find_patterns
from braintumorseg.labels.placement import on_one_grid
from braintumorseg.labels.record import Provenance, Record, read_record, unseen_with
from braintumorseg.labels.segment import Segment
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.labels.values import coded
from braintumorseg.progress import Progress, silent
from braintumorseg.threads import thread_map


@dataclass(frozen=True)
class LabelVolume:
    """A label map in memory, with the file that it was loaded from, which may say what its values mean."""

    volume: Volume
    name: str
    path: Path | None = None


@dataclass(frozen=True)
class LayeredSegments:
    """Segments as Slicer holds them. A segment whose layer is past the last is empty."""

    layers: Sequence[Volume]
    segments: Sequence[Segment]
    reference: Grid | None
    name: str
    metadata: Mapping[str, str]
    notes: tuple[str, ...] = ()


SegmentationSource: TypeAlias = ImageSource | Segmentation | LabelVolume | LayeredSegments
SegmentationSources: TypeAlias = Iterable[SegmentationSource] | Mapping[str, SegmentationSource]


def read_segmentation(
    source: SegmentationSource, convention: Convention | None = None, *, shared: bool = False, setting: str = "labels"
) -> Segmentation:
    """Any label map or set of segments. Values that nothing explains stay unnamed; `read_tumour` insists on classes.

    `convention` wins over whatever a file says of its values. If it is `shared` by several inputs, it is not meant for
    those of our own files that can show that their record still holds. `setting` names it in an error.
    """
    stated = None if convention is None else classes_of(convention)
    if isinstance(source, Segmentation):
        return source
    if not isinstance(source, LabelVolume | LayeredSegments):
        source = _opened(source)
    if isinstance(source, LayeredSegments):
        return _from_layers(source, stated, setting)
    return _from_label_map(source, stated, shared, setting)


def _opened(source: ImageSource) -> LabelVolume | LayeredSegments:
    what, path = describe(source), Path(source) if isinstance(source, str | os.PathLike) else None
    if outlines := path and (source if isinstance(source, StructureFile) else structure_file(path)):
        found = outlines.read()
        metadata: Mapping[str, str] = segnrrd.metadata_in(found.record) if found.record else {}
        return LayeredSegments(
            found.layers, segments_of(found.structures), found.reference, what, metadata, found.notes
        )
    volumes = read_volumes(source)
    if segnrrd.holds_segments(volumes[0].metadata):
        layers, segments, reference, metadata = segnrrd.parse(volumes, what)
        return LayeredSegments(layers, segments, reference, what, metadata)
    return LabelVolume(only_volume(volumes, source), what, path)


def read_segmentations(
    sources: SegmentationSources, convention: Convention | None = None, progress: Progress = silent
) -> list[Segmentation]:
    """Several inputs, as a list or a dict, each under a name of its own."""
    if isinstance(sources, str | os.PathLike) or sitk.is_image(sources):
        sources = [sources]
    items = list(sources.values() if isinstance(sources, Mapping) else sources)
    names = [str(name) for name in sources] if isinstance(sources, Mapping) else _names(items)
    read = thread_map(lambda item: read_segmentation(item, convention, shared=True), items, progress, "Reading")
    return [replace(each, name=name) for each, name in zip(read, names, strict=True)]


def distinct(names: Sequence[str]) -> list[str]:
    """The names, with repeats numbered."""
    result: dict[str, None] = {}
    for name in names:
        choices = (f"{name} ({number})" if number > 1 else name for number in range(1, 2 * len(names) + 2))
        result[next(choice for choice in choices if choice not in result)] = None
    return list(result)


def file_title(path: Path) -> str:
    """A file's name without its endings. A DICOM file that is named after its patient goes by its series."""
    if outlines := structure_file(path):
        stem = path.stem if path.suffix.lower() in DICOM_SUFFIXES else path.name
        return outlines.title if outlines.is_named_after_patient else stem
    return stem_of(path.name)[: -len(".seg") if segnrrd.names_segments(path) else None]


def _names(items: Sequence[SegmentationSource]) -> list[str]:
    paths = {index: Path(item) for index, item in enumerate(items) if isinstance(item, str | os.PathLike)}
    uses = Counter(map(file_title, paths.values()))
    names = [getattr(item, "name", "") or f"rater {index + 1}" for index, item in enumerate(items)]
    for index, path in paths.items():
        title = file_title(path)
        names[index] = title if uses[title] == 1 else f"{path.absolute().parent.name}/{title}"
    return distinct(names)


def _bare(volume: Volume, what: str) -> Segmentation:
    box, codes, code_of = coded(volume.voxels, what)
    holds = np.arange(max(code_of.values(), default=0) + 1)[:, None] == np.array(list(code_of.values()), int)
    return Segmentation(
        grid=volume.grid, box=box, codes=codes, segments=[*map(Segment, code_of)], holds=holds, name=what
    )


def _holding(bare: Segmentation, values: Iterable[int]) -> Mask:
    """(codes, values)"""
    return bare.holds @ np.equal.outer([segment.value for segment in bare.segments], list(values))


def _from_label_map(source: LabelVolume, stated: dict[int, str] | None, shared: bool, setting: str) -> Segmentation:
    bare, record = _bare(source.volume, source.name), read_record(source.volume.metadata)
    values = {segment.value for segment in bare.segments}
    classes, notes = _by_record(record, bare, stated, shared) if record else (None, [])
    if classes is None and stated is not None:
        if stated.keys() >= values:
            classes = stated
        elif len(values) > 1 or not (shared or values == {255}):
            missing = listed(values - stated.keys())
            raise ConventionError(f"{source.name} has the label {missing}, which the convention given lacks.", setting)
    elif classes is None and source.path:
        if (declared := declared_classes(source.path)) and declared.keys() >= values:
            classes = declared
        elif guess := convention_by_file_name(source.path.name, values):
            classes = classes_of(guess)
            notes.append(f"The labels were read as {guess}, going by the file's name.")
    bare = _with_record(replace(bare, reading_notes=(*notes_in(source.volume.metadata), *notes)), record)
    if classes is None:
        return bare
    ordered = dict(sorted(classes.items()))
    return replace(
        bare, segments=[Segment.of_class(*entry) for entry in ordered.items()], holds=_holding(bare, ordered)
    )


def _by_record(
    record: Record, bare: Segmentation, stated: dict[int, str] | None, shared: bool
) -> tuple[dict[int, str] | None, list[str]]:
    """The classes that a file records, if they are to be used, and what to say of it."""
    counts = dict(zip((s.value for s in bare.segments), (bare.code_counts @ bare.holds).tolist(), strict=True))
    if record.is_renumbered(counts):
        return None, ["The values have changed since BrainTumorSeg wrote them, so its record of them was not used."]
    if stated is None or record.classes.items() <= stated.items():
        return record.classes, []
    recorded = ", ".join(f"{value} = {name}" for value, name in record.classes.items())
    if stated.keys() >= counts.keys() and not (shared and record.counts is not None):
        return None, [Caution(f"The convention given was used, though the labels record another ({recorded}).")]
    return record.classes, [f"The labels record their own meaning ({recorded}), so the convention was not used."]


def _with_record(read: Segmentation, record: Record | None) -> Segmentation:
    if record is None:
        return read
    provenance = record.provenance_of((read.code_counts @ read.holds).tolist())
    edited = ["The labels have been edited or resampled since the model made them."]
    notes = (*edited * (provenance.edited and "model" in provenance.settings), *read.reading_notes)
    return replace(read, provenance=provenance, reading_notes=notes)


def _from_layers(source: LayeredSegments, stated: dict[int, str] | None, setting: str) -> Segmentation:
    segments = list(source.segments)
    if stated and not all(segment.is_known or segment.made_for for segment in segments):
        if len({segment.value for segment in segments}) < len(segments) or len(source.layers) > 1:
            raise ConventionError(
                f"The segments of {source.name} overlap, so have no values of their own. Name each after its class.",
                setting,
            )
        segments = [
            s if s.is_known or s.made_for or s.value not in stated else Segment.of_class(s.value, stated[s.value])
            for s in segments
        ]
        segments = [replace(new, layer=old.layer) for new, old in zip(segments, source.segments, strict=True)]
    record, bare = read_record(source.metadata), [_bare(layer, source.name) for layer in source.layers]
    if record is None and (made := {at: s.made_for for at, s in enumerate(source.segments) if s.made_for}):
        # Scenes of the first release tell what the scans could show only by which segments were made.
        record = Record(made, provenance=Provenance(unseen=unseen_with(made)))
    merged = Segmentation(
        grid=source.reference or (bare[0].grid if bare and any(bare[0].segments) else NO_GRID),
        box=NOWHERE,
        codes=np.zeros((0, 0, 0), np.uint8),
        segments=segments,
        holds=np.zeros((1, len(segments)), bool),
        is_label_map=False,
        name=source.name,
        reference=source.reference,
        fills_scan=source.reference is not None,
        reading_notes=source.notes,
    )
    if len(merged.classes) < len(segments):
        merged = replace(merged, segments=[replace(segment, value=value) for value, segment in enumerate(segments, 1)])
    if not any(layer.segments for layer in bare):
        return _with_record(merged, record)
    layers = on_one_grid([*bare, merged], min((layer.grid for layer in bare), key=lambda grid: round(grid.voxel_ml, 9)))
    codes, in_layers = layers[0].codes, np.arange(len(layers[0].holds), dtype=np.uint16)[None]
    if len(bare) > 1:
        mixes = find_patterns([layer.codes.ravel() for layer in layers[:-1]], [len(layer.holds) for layer in bare])
        if len(mixes.counts) > 1 << 16:
            raise InputError(f"The segments of {source.name} overlap in more than 65,536 ways.")
        numbers = np.arange(len(mixes.counts), dtype=np.min_scalar_type(len(mixes.counts)))
        codes, in_layers = mixes.spread(numbers).reshape(codes.shape), mixes.votes
    holds = np.zeros((in_layers.shape[1], len(segments)), bool)
    for column, segment in zip(holds.T, segments, strict=True):
        if segment.layer < len(bare):
            column[:] = _holding(bare[segment.layer], [segment.value])[in_layers[segment.layer], 0]
    return _with_record(replace(merged, grid=layers[0].grid, box=layers[0].box, codes=codes, holds=holds), record)
