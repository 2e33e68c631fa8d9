"""One rater's or algorithm's work, from a label map or from segments, cut down to the box that it fills."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from braintumorseg.errors import InputError
from braintumorseg.images.grids import Grid, bounding_box
from braintumorseg.images.labels import Convention, LabelMap, classes_of, inferred_classes, label_values, tagged_classes
from braintumorseg.images.naming import stem_of
from braintumorseg.images.reading import ImageSource, read_image
from braintumorseg.images.segmentations import Result, class_of_segment
from braintumorseg.images.segnrrd import Segment, SegmentFile, holds_segments, names_segments, read_segments
from braintumorseg.progress import Progress, silent
from braintumorseg.threads import thread_map
from braintumorseg.validation.overlap import Mask
from braintumorseg.validation.patterns import Codes, find_patterns, looked_up
from braintumorseg.validation.placement import NO_GRID, Placed, on_one_grid

# Up to here the values themselves serve as codes, which saves a pass over the voxels.
_SMALL_VALUE = 4
# With more values than this, an image whose neighbouring voxels mostly differ is a scan.
_FEW_VALUES = 12


class NotLabels(InputError):
    """The image holds intensities."""


@dataclass(frozen=True)
class Part:
    """A label value or a segment."""

    value: int
    name: str = ""
    terminology: str = ""
    colour: tuple[float, ...] | None = None

    @property
    def title(self) -> str:
        return self.name or f"label {self.value}"

    @property
    def meaning(self) -> str | None:
        """The tumour class that its name or terminology stands for."""
        return class_of_segment(Segment(self.name, 0, self.value, terminology=self.terminology))


@dataclass(frozen=True)
class Source:
    name: str
    placed: Placed
    """Each voxel's code stands for the parts that hold it. Code 0 is the background."""
    parts: list[Part]
    holds: Mask
    """By code and part."""
    is_label_map: bool

    @property
    def named(self) -> bool:
        return any(part.name for part in self.parts)


Input: TypeAlias = ImageSource | LabelMap | SegmentFile | Source | Result
Inputs: TypeAlias = Iterable[Input] | Mapping[str, Input]


def read_sources(inputs: Inputs, convention: Convention | None = None, progress: Progress = silent) -> list[Source]:
    if isinstance(inputs, str | os.PathLike | sitk.Image):
        inputs = [inputs]
    items = list(inputs.values() if isinstance(inputs, Mapping) else inputs)
    names = [str(name) for name in inputs] if isinstance(inputs, Mapping) else _names(items)
    named = zip(items, names, strict=True)
    return thread_map(lambda pair: read_source(*pair, convention), named, progress, "Reading")


def read_source(item: Input, name: str, convention: Convention | None = None) -> Source:
    """`convention` serves where a label map does not say what its values mean."""
    given = None if convention is None else classes_of(convention)
    if isinstance(item, Source):
        return replace(item, name=name)
    if isinstance(item, LabelMap):
        return _from_label_map(item.image, name, None, item.classes)
    path = Path(item) if isinstance(item, str | os.PathLike) else None
    if path is not None and holds_segments(path):
        item = read_segments(path)
    if isinstance(item, SegmentFile):
        return _from_segments(item, name)
    return _from_label_map(read_image(getattr(item, "labels", item)), name, path, given)


def distinct(names: Sequence[str]) -> list[str]:
    """Repeats are numbered."""
    result: dict[str, None] = {}
    for name in names:
        choices = (f"{name} ({number})" if number > 1 else name for number in range(1, 2 * len(names) + 2))
        result[next(choice for choice in choices if choice not in result)] = None
    return list(result)


def file_title(path: Path) -> str:
    return stem_of(path.name)[: -len(".seg") if names_segments(path) else None]


def _names(items: Sequence[Input]) -> list[str]:
    paths = {index: Path(item) for index, item in enumerate(items) if isinstance(item, str | os.PathLike)}
    uses = Counter(map(file_title, paths.values()))
    names = [item.name if isinstance(item, Source) else f"rater {index + 1}" for index, item in enumerate(items)]
    for index, path in paths.items():
        title = file_title(path)
        names[index] = title if uses[title] == 1 else f"{path.absolute().parent.name}/{title}"
    return distinct(names)


def _from_label_map(image: sitk.Image, name: str, path: Path | None, given: dict[int, str] | None) -> Source:
    what = str(path or f"'{name}'")
    placed, code_of = _coded(image, what)
    values = set(code_of)
    classes = tagged_classes(image)
    if classes is None or not classes.keys() >= values:
        classes = given
    if classes is None:
        # What the values alone suggest is weighed later, beside the other sources' values.
        inferred = inferred_classes(path, values)
        classes = inferred if inferred and inferred != inferred_classes(None, values) else {}
    elif unknown := values - classes.keys():
        if len(values) > 1:
            raise InputError(f"{what} has the label {min(unknown)}, which its convention lacks. Check --labels.")
        classes = {}
    parts = [Part(value, classes.get(value, "")) for value in sorted(classes or values)]
    codes = np.arange(max(code_of.values(), default=0) + 1)
    return Source(name, placed, parts, codes[:, None] == [code_of.get(part.value, -1) for part in parts], True)


def _from_segments(file: SegmentFile, name: str) -> Source:
    parts = [Part(segment.value, segment.name, segment.terminology, segment.colour) for segment in file.segments]
    coded = [_coded(layer, f"'{name}'") for layer in file.layers]
    full = Placed.empty(file.reference or NO_GRID)
    if not any(code_of for _, code_of in coded):
        return Source(name, full, parts, np.zeros((1, len(parts)), bool), False)
    layers = on_one_grid([*(placed for placed, _ in coded), full], coded[0][0].grid)[:-1]
    placed = layers[0]
    in_layers: Codes = np.arange(int(placed.codes.max(initial=0)) + 1, dtype=np.uint16)[None]
    if len(layers) > 1:
        choices = [max(code_of.values(), default=0) + 1 for _, code_of in coded]
        mixes = find_patterns([layer.codes.ravel() for layer in layers], choices)
        in_layers = mixes.votes
        if len(mixes.counts) > 1 << 16:
            raise InputError(f"The segments of '{name}' overlap in more than 65,536 ways.")
        numbers = np.arange(len(mixes.counts), dtype=np.min_scalar_type(len(mixes.counts)))
        placed = replace(placed, codes=mixes.spread(numbers).reshape(placed.codes.shape))
    holds = np.zeros((in_layers.shape[1], len(file.segments)), bool)
    for index, segment in enumerate(file.segments):
        if segment.layer < len(coded):
            holds[:, index] = in_layers[segment.layer] == coded[segment.layer][1].get(segment.value, -1)
    return Source(name, placed, parts, holds, False)


def _coded(image: sitk.Image, what: str) -> tuple[Placed, dict[int, int]]:
    """The labelled box, in small codes, and the code of each value that occurs."""
    voxels = sitk.GetArrayViewFromImage(image)
    box = bounding_box(voxels.view(f"u{voxels.itemsize}"))  # Floats read as integers are searched sooner.
    codes, code_of = _codes_of(np.ascontiguousarray(voxels[box]), what)
    return Placed(Grid.of(image), box, codes, image if np.may_share_memory(codes, voxels) else None), code_of


def _codes_of(voxels: NDArray[Any], what: str) -> tuple[Codes, dict[int, int]]:
    top = voxels.max(initial=0)
    if 0 < top <= _SMALL_VALUE and (voxels.dtype.kind == "u" or voxels.min() >= 0):
        codes = voxels.astype(np.uint8, copy=False)
        if voxels.dtype.kind != "f" or np.array_equal(codes, voxels):
            return codes, {value: value for value in range(1, int(top) + 1) if value == top or (codes == value).any()}
    marked = voxels != 0
    if not marked.any():
        return marked.view(np.uint8), {}
    if 1 <= top < 2**32 and top == int(top) and np.array_equal(marked, voxels == top):
        return marked.view(np.uint8), {int(top): 1}
    try:
        image, values = label_values(sitk.GetImageFromArray(voxels, isVector=False), what)
    except InputError as error:
        raise NotLabels(str(error)) from None
    whole = sitk.GetArrayFromImage(image)
    if len(values) > _FEW_VALUES:
        line = whole.ravel()
        inside = (line[1:] != 0) & (line[:-1] != 0)
        if 2 * np.count_nonzero(inside & (line[1:] != line[:-1])) > np.count_nonzero(inside):
            raise NotLabels(f"{what} is not a label image: its {len(values)} values vary from voxel to voxel.")
    if whole.itemsize > 2:
        codes = np.searchsorted([0, *values], whole).astype(np.uint8)
    else:
        codes = looked_up(np.searchsorted([0, *values], np.arange(max(values, default=0) + 1)).astype(np.uint8), whole)
    return codes, {value: code for code, value in enumerate(values, 1)}
