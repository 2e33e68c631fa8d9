"""Labelled patients for training: finding them, agreeing on their classes, and loading them."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from braintumorseg.errors import InputError
from braintumorseg.files import PathLike
from braintumorseg.geometry.arrays import Floats, Indices, Labels, Mask
from braintumorseg.geometry.grid import Grid
from braintumorseg.images.cases import Case, find_cases
from braintumorseg.images.naming import SEQUENCES
from braintumorseg.labels import classes as c
from braintumorseg.labels.conventions import Convention, value_in
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.labels.tumour import read_tumour
from braintumorseg.preparation.study import PreparedStudy, prepare
from braintumorseg.progress import Progress, silent
from braintumorseg.sparse.numbering import model_values
from braintumorseg.threads import thread_map

Datasets = PathLike | Case | Sequence[PathLike | Case]

MOST_CLASSES = 16
OUTSIDE, NORMAL = 0, 1
"""The first two labels of an example; the tumour's follow."""
# A wide class is split only if the data hold both of these halves, or kinds of them.
_HALVES = {
    c.TUMOUR: (c.OEDEMA, c.CORE),
    c.CORE: (c.UNENHANCED_CORE, c.ENHANCING),
    c.UNENHANCED_CORE: (c.NECROSIS, c.NON_ENHANCING),
}


@dataclass(frozen=True, repr=False)
class Example:
    """One prepared patient with their labels."""

    sequences: tuple[str, ...]
    volumes: Floats
    """(sequences, z, y, x) as `prepare` scales them, and NaN in brain that a sequence does not reach."""
    labels: Labels
    allowed: Mask
    """(labels, classes). A label such as "tumour core" allows several of the model's classes."""

    @cached_property
    def places(self) -> dict[int, Indices]:
        """(voxels, 3): some of each label."""
        coarse = self.labels[::3, ::3, ::3]
        return {int(value): 3 * np.argwhere(coarse == value) for value in np.unique(coarse) if value != OUTSIDE}

    def study(self, sequences: Collection[str], mirrored: bool = False) -> tuple[PreparedStudy, Labels]:
        """With only some sequences, and its labels."""
        names, step = tuple(name for name in self.sequences if name in sequences), -1 if mirrored else 1
        intensities = np.stack(
            [self.volumes[self.sequences.index(name), ..., ::step] for name in names], dtype=np.float32
        )
        labels = np.ascontiguousarray(self.labels[..., ::step])
        grid, brain = Grid(labels.shape[::-1]), labels != OUTSIDE
        lost = np.isnan(intensities)
        intensities[lost] = 0
        return PreparedStudy(names, intensities, brain & ~lost, brain, grid, grid, []), labels


@dataclass(frozen=True)
class Patient:
    """A case, and how its labels are to be read. One without labels has no tumour."""

    case: Case
    convention: Convention | None
    sequences: tuple[str, ...]
    classes: tuple[str, ...]

    @property
    def scans(self) -> dict[str, Any]:
        """Those that are learned from."""
        return {name: scan for name, scan in self.case.scans.items() if name in self.sequences}

    def example(self) -> Example:
        """Read and prepare the patient."""
        try:
            study = prepare(self.scans)
        except InputError as error:
            raise error.about(self.case.name) from error
        labels, allowed = study.brain.astype(np.uint8), [[name == c.HEALTHY for name in self.classes]] * 2
        if self.case.labels is not None:
            truth = truth_of(self.case, self.convention)
            values = truth.values().on(study.grid, nearest=True)
            for value, name in truth.classes.items():
                if name != c.HEALTHY and (inside := (values == value) & study.brain).any():
                    labels[inside] = len(allowed)
                    allowed.append(_allowed_by(value, truth.classes, self.classes))
        volumes = np.where(study.brain & ~study.coverage, np.nan, study.intensities).astype(np.float16)
        return Example(study.sequences, volumes, labels, np.array(allowed))


def _allowed_by(value: int, convention: dict[int, str], classes: tuple[str, ...]) -> list[bool]:
    name = convention[value]
    covered = [
        value_in(convention, own) == value
        or (name == c.TUMOUR and own in c.REGIONS["whole"] and value_in(convention, own) is None)
        for own in classes
    ]
    return covered if any(covered) else [own == c.widest_among(name, classes) for own in classes]


def labelled_cases(datasets: Datasets) -> list[Case]:
    """Those with labels, from folders or as they are given."""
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


def truth_of(case: Case, convention: Convention | None) -> Segmentation:
    """A patient's own labels."""
    try:
        return read_tumour(case.labels, convention, shared=True)
    except InputError as error:
        raise error.about(case.name) from error


def finest_classes(drawn: Collection[str]) -> set[str]:
    """The classes to learn: wide ones give way to their parts where those are all there, and else take them in."""
    split = {wide for wide, halves in _HALVES.items() if all(c.kinds_of(half) & set(drawn) for half in halves)}
    kept = set(drawn) - split
    return {c.widest_among(name, kept) for name in kept}


def gather_patients(
    cases: Sequence[tuple[Case, Convention | None]], sequences: Sequence[str] | None, progress: Progress = silent
) -> tuple[list[Patient], dict[int, str]]:
    """From cases with the convention of each: the patients, and the label value of each class that they teach."""
    scanned = {name: None for case, _ in cases for name in case.scans}
    order = tuple(sequences or [*(name for name in SEQUENCES if name in scanned), *sorted(scanned.keys() - SEQUENCES)])
    if unknown := set(order) - scanned.keys():
        raise InputError(f"No patient has the sequence {', '.join(sorted(unknown))}. Found: {', '.join(scanned)}.")
    for case, _ in cases:
        if not case.scans.keys() & order:
            raise InputError(f"{case.name} has none of the sequences {', '.join(order)}.")

    def drawn_in(entry: tuple[Case, Convention | None]) -> tuple[dict[str, int], tuple[str, ...]]:
        truth = truth_of(*entry)
        drawn = {
            name: value for value, name in truth.classes.items() if name != c.HEALTHY and truth.millilitres([name])
        }
        return drawn, truth.reading_notes

    found = thread_map(drawn_in, [entry for entry in cases if entry[0].labels is not None], progress, "Reading labels")
    for note, count in Counter(note for _, notes in found for note in notes).items():
        progress(1, f"{count} of {len(cases)} patients: {note}")
    numbers = {name: value for drawn, _ in found for name, value in drawn.items()}
    names = finest_classes(numbers)
    if not 1 <= len(names) <= MOST_CLASSES:
        raise InputError(f"The labels hold {len(names)} classes; a model learns 1 to {MOST_CLASSES}.")
    own = sorted(names - set(c.CLASSES), key=lambda name: (numbers[name], name))
    classes = (c.HEALTHY, *c.outside_in(names - set(own)), *own)
    values = {numbers[name]: name for name in classes[1:]}
    patients = [Patient(case, convention, order, classes) for case, convention in cases]
    return patients, model_values(values if len(values) == len(names) else dict(enumerate(classes[1:], start=1)))
