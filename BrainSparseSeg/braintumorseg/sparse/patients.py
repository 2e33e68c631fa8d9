"""Labelled patients for training: finding them, agreeing on their classes, and loading them within bounded memory."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from braintumorseg.errors import InputError
from braintumorseg.files import PathLike
from braintumorseg.images import classes as tissue
from braintumorseg.images.cases import Case, find_cases
from braintumorseg.images.grids import Grid, resample
from braintumorseg.images.labels import AmbiguousLabels, Convention, LabelMap, read_labels
from braintumorseg.images.naming import SEQUENCES
from braintumorseg.images.preparation import prepare
from braintumorseg.progress import Progress
from braintumorseg.sparse.augmentation import Example
from braintumorseg.sparse.brain import brain_of, padded
from braintumorseg.sparse.visibility import can_show_tumour
from braintumorseg.threads import thread_map

Datasets = PathLike | Case | Sequence[PathLike | Case]

MOST_CLASSES = 16
# About 6 MB each. Further patients are read again whenever they are drawn.
_MOST_KEPT = 300
_OUTSIDE_IN = (
    tissue.TUMOUR, tissue.OEDEMA, tissue.FLAIR_HYPERINTENSITY, tissue.CORE, tissue.CYST, tissue.NON_ENHANCING,
    tissue.NECROSIS, tissue.UNENHANCED_CORE, tissue.ENHANCING,
)  # fmt: skip
# Where editions differ, the coarser class takes in the finer ones. Coarsest first.
_TAKES_IN = {
    tissue.TUMOUR: tissue.REGIONS["whole"],
    tissue.CORE: tissue.REGIONS["core"],
    tissue.UNENHANCED_CORE: {tissue.NECROSIS, tissue.NON_ENHANCING, tissue.CYST},
    tissue.OEDEMA: {tissue.FLAIR_HYPERINTENSITY},
}


def labelled_cases(datasets: Datasets) -> list[Case]:
    cases: list[Case] = []
    for dataset in [datasets] if isinstance(datasets, str | os.PathLike | Case) else datasets:
        found = [dataset] if isinstance(dataset, Case) else find_cases(dataset)
        for case in found:
            if case.problem:
                raise InputError(f"{case.name}: {case.problem}")
        if all(case.labels is None for case in found):
            raise InputError(f"{getattr(dataset, 'name', dataset)} has no labels to learn from.")
        cases += [case for case in found if case.labels is not None]
    if not cases:
        raise InputError("No labelled patient was given.")
    return cases


def truth_of(case: Case, convention: Convention | None) -> LabelMap:
    """A file that shows its own convention keeps it, so that one `convention` can serve a mix of editions."""
    assert case.labels is not None
    if isinstance(convention, str) and not case.convention:
        try:
            own = read_labels(case.labels)
            if tissue.TUMOUR not in own.classes.values():
                return own
        except AmbiguousLabels:
            pass
    return read_labels(case.labels, case.convention or convention)


def _merged(name: str, in_use: Iterable[str]) -> str:
    return next((coarse for coarse, finer in _TAKES_IN.items() if coarse in in_use and name in finer), name)


@dataclass
class Patient:
    case: Case
    convention: Convention | None
    sequences: tuple[str, ...]
    classes: tuple[str, ...]
    _kept: tuple[Example, NDArray[Any]] | None = None

    @property
    def scans(self) -> dict[str, Any]:
        return {name: scan for name, scan in self.case.scans.items() if name in self.sequences}

    def example(self, spacing: int) -> Example:
        if spacing > 1 and self._kept:
            small, eighths = self._kept
            brain = replace(small.brain, intensities=small.brain.intensities.astype(np.float32))
            return Example(brain, eighths * np.float32(1 / 8))
        try:
            prepared, truth = prepare(self.scans), truth_of(self.case, self.convention)
        except InputError as error:
            raise InputError(f"{self.case.name}: {error}") from error
        brain = brain_of(prepared, self.sequences)
        values = padded(sitk.GetArrayFromImage(resample(truth.image, Grid.of(prepared.brain), labels=True)))
        shares = np.zeros((len(self.classes) - 1, *values.shape), np.float32)
        for value, name in truth.classes.items():
            if (merged := _merged(name, self.classes)) in self.classes[1:]:
                shares[self.classes.index(merged) - 1] += values == value
        return Example(brain, shares).at(spacing)

    def keep(self) -> None:
        example = self.example(2)
        brain = replace(example.brain, intensities=example.brain.intensities.astype(np.float16))
        eighths = (example.shares * 8).astype(np.uint8)
        self._kept = Example(brain, np.empty(0, np.float32)), eighths


def _classes_in(case: Case, convention: Convention | None) -> dict[int, str]:
    try:
        truth = truth_of(case, convention)
    except InputError as error:
        raise InputError(f"{case.name}: {error}") from error
    voxels = sitk.GetArrayViewFromImage(truth.image)
    found = set(np.unique(voxels[voxels != 0]).tolist())
    return {value: name for value, name in truth.classes.items() if value in found and name != tissue.HEALTHY}


def load_patients(
    cases: Sequence[Case], convention: Convention | None, sequences: Sequence[str] | None, progress: Progress
) -> tuple[list[Patient], dict[int, str]]:
    """The patients, and the label value of each class that they share."""
    scanned = {name: None for case in cases for name in case.scans}
    order = tuple(sequences or [*(name for name in SEQUENCES if name in scanned), *sorted(scanned.keys() - SEQUENCES)])
    if unknown := set(order) - scanned.keys():
        raise InputError(f"No patient has the sequence {', '.join(sorted(unknown))}. Found: {', '.join(scanned)}.")
    for case in cases:
        if not (usable := case.scans.keys() & order) or (len(order) > 1 and not can_show_tumour(usable)):
            raise InputError(f"{case.name} has none of the sequences that show a tumour among {', '.join(order)}.")
    found = thread_map(lambda case: _classes_in(case, convention), cases, lambda _, text: progress(0, text), "Labels")
    numbers = {name: value for classes in found for value, name in classes.items()}
    names = {_merged(name, numbers) for name in numbers}
    if not 1 <= len(names) <= MOST_CLASSES:
        raise InputError(f"The labels hold {len(names)} classes; a model learns 1 to {MOST_CLASSES}.")
    own = sorted(names - set(_OUTSIDE_IN), key=lambda name: (numbers[name], name))
    classes = (tissue.HEALTHY, *(name for name in _OUTSIDE_IN if name in names), *own)
    patients = [Patient(case, convention, order, classes) for case in cases]
    thread_map(Patient.keep, patients[:_MOST_KEPT], progress, "Reading patients")
    values = {numbers[name]: name for name in classes[1:]}
    return patients, values if len(values) == len(names) else dict(enumerate(classes[1:], start=1))
