"""Label images and what their values mean. Inside the program a class is a name, never a number."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from braintumorseg.errors import InputError
from braintumorseg.images.classes import (
    CAVITY,
    COLOURS,
    CONVENTIONS,
    CORE,
    CYST,
    ENHANCING,
    FLAIR_HYPERINTENSITY,
    HEALTHY,
    NECROSIS,
    NON_ENHANCING,
    OEDEMA,
    REGIONS,
    TUMOUR,
    UNENHANCED_CORE,
    class_named,
    colour_of,
    terminology_of,
)
from braintumorseg.images.dataset_json import declared_classes
from braintumorseg.images.grids import Grid
from braintumorseg.images.reading import ImageSource, describe, read_image
from braintumorseg.images.tags import tag_classes, tagged_classes

__all__ = [
    "CAVITY", "COLOURS", "CONVENTIONS", "CORE", "CYST", "ENHANCING", "FLAIR_HYPERINTENSITY", "HEALTHY", "NECROSIS",
    "NON_ENHANCING", "OEDEMA", "REGIONS", "TUMOUR", "UNENHANCED_CORE", "AmbiguousLabels", "Convention", "LabelMap",
    "class_named", "classes_of", "colour_of", "label_values", "read_labels", "tag_classes", "tagged_classes",
    "terminology_of",
]  # fmt: skip

Convention = str | Mapping[int, str]
"""The name of a convention, or the class of each value."""

MOST_VALUES = 255


class AmbiguousLabels(InputError):
    """Nothing says what the values mean."""


@dataclass(frozen=True)
class LabelMap:
    image: sitk.Image
    classes: dict[int, str]
    """Every value of the convention, whether or not it occurs. Zero is background."""

    def mask(self, names: Iterable[str] | str) -> NDArray[np.bool_]:
        wanted = {names} if isinstance(names, str) else set(names)
        voxels = sitk.GetArrayViewFromImage(self.image)
        mask = np.zeros(voxels.shape, bool)
        for value, name in self.classes.items():
            if name in wanted:
                mask |= voxels == value
        return mask


def classes_of(convention: Convention) -> dict[int, str]:
    if not isinstance(convention, str):
        return {int(value): name for value, name in convention.items() if int(value) != 0}
    if convention not in CONVENTIONS:
        raise InputError(f"There is no label convention '{convention}'. Choose from {', '.join(CONVENTIONS)}.")
    return dict(CONVENTIONS[convention])


def label_values(image: sitk.Image, what: str = "The image") -> tuple[sitk.Image, list[int]]:
    """A copy in the smallest unsigned type, and the values other than zero. NaN is background."""
    voxels = sitk.GetArrayViewFromImage(image)
    marked = voxels != 0
    if voxels.dtype.kind == "f":
        marked &= ~np.isnan(voxels)
    found = voxels[marked]
    values = np.unique(found)
    whole = np.round(values)
    if len(values) > MOST_VALUES or not np.all((whole >= 0) & (whole < 2**32)) or np.any(abs(values - whole) > 0.01):
        raise InputError(f"{what} is not a label image: it holds fractions, negative values or too many values.")
    compact = np.zeros(voxels.shape, np.min_scalar_type(int(whole.max(initial=0))))
    compact[marked] = np.round(found)
    return Grid.of(image).image(compact), sorted({int(value) for value in whole} - {0})


def read_labels(source: ImageSource | LabelMap, convention: Convention | None = None) -> LabelMap:
    """The image's own tag decides, then `convention`, a dataset.json, the file's name, and values that are safe.

    The tag comes first so that one convention can be given for a comparison of others' labels with ours.
    """
    given = None if convention is None else classes_of(convention)
    if isinstance(source, LabelMap):
        return source
    original, what = read_image(source), describe(source)
    image, values = label_values(original, what)
    classes = tagged_classes(original)
    if classes is None or not classes.keys() >= set(values):
        classes = given or inferred_classes(None if isinstance(source, sitk.Image) else Path(source), set(values))
    if classes is None:
        raise AmbiguousLabels(f"{what} has the labels {_listed(values)}, {_remedy(set(values))}")
    if unknown := set(values) - classes.keys():
        name = convention if isinstance(convention, str) else "its convention"
        raise InputError(f"{what} has the label {_listed(unknown)}, which {name} lacks. Check --labels.")
    return LabelMap(tag_classes(image, classes), classes)


def _remedy(values: set[int]) -> str:
    if able := [name for name, classes in CONVENTIONS.items() if classes.keys() >= values]:
        return f"whose meaning differs between conventions. Name one with --labels: {', '.join(able)}."
    return "which no convention of --labels has. Name them in a dataset.json beside it or, to train, with --classes."


def _listed(values: Iterable[int]) -> str:
    ordered = sorted(values)
    return ", ".join(map(str, ordered[:8])) + (" and more" if len(ordered) > 8 else "")


def inferred_classes(path: Path | None, values: set[int]) -> dict[int, str] | None:
    if path is not None:
        if (declared := declared_classes(path)) and declared.keys() >= values:
            return declared
        for name in _conventions_by_name(path.name.lower(), values):
            if CONVENTIONS[name].keys() >= values:
                return classes_of(name)
    if len(values) <= 1:
        return {max(values, default=1): TUMOUR}
    return classes_of("brats2021") if 4 in values and values <= {1, 2, 4} else None


def _conventions_by_name(name: str, values: set[int]) -> list[str]:
    """Those that files of this name have been published in, the likeliest first."""
    if re.search(r"\.ot\.\d+|^brats_?2013_pat|^brats_tcia_pat", name):
        return ["brats2013"]
    if re.search(r"^(sim)?brats_[hl]g\d+_truth", name):
        return ["brats2012", "brats2013"]
    if re.search(r"^brats-ped-.*-seg\b", name):
        # The 2023 edition used the adults' three values under the same names.
        return ["brats-paediatric"] if 4 in values else []
    if re.search(r"^brats-gli-\d+-1\d\d-seg\b", name):
        return ["brats2024"]
    # A lone value under a name that anyone might choose is a plain mask.
    if name.startswith("brats") or len(values) > 1:
        if re.search(r"-seg( \(\d+\))?\.nii", name):
            return ["brats2023", "brats2024"] if name.startswith("brats") and 3 in values else ["brats2023"]
        if re.search(r"_seg( \(\d+\))?\.nii", name):
            return ["brats2021"]
    return []
