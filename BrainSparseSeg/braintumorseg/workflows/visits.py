"""One patient's visits: finding and dating them, outlining each, and laying each over the baseline."""

import datetime
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from braintumorseg.errors import InputError
from braintumorseg.files import PathLike
from braintumorseg.geometry.boxes import bounding_box
from braintumorseg.geometry.rigid import Matrix
from braintumorseg.geometry.volume import Volume
from braintumorseg.images import archives
from braintumorseg.images.cases import Case, find_case, find_cases, gather_case
from braintumorseg.images.dicom.series import Series
from braintumorseg.images.formats import is_image_file
from braintumorseg.images.naming import SEQUENCES, date_in, is_labels_name, is_mask_name
from braintumorseg.images.own_files import is_unedited_result
from braintumorseg.images.reading import read_scans
from braintumorseg.labels.conventions import Convention
from braintumorseg.labels.reading import distinct
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.labels.tumour import read_tumour
from braintumorseg.preparation.alignment import aligned_scans, moved
from braintumorseg.progress import Progress

MOST_VISITS = 60
# The probability at which a model counts as having nearly outlined a voxel.
_SUSPECTED = 0.25

Date = datetime.date | str | None


@dataclass(frozen=True, repr=False)
class Visit:
    """Its labels and scans lie in one space: its own, until it is `moved`."""

    name: str
    date: datetime.date | None
    tumour: Segmentation
    scans: dict[str, Volume]
    brain: Volume | None
    segmented_here: bool
    suspected: Mapping[str, Volume] = field(default_factory=dict)
    """By region."""

    def moved(self, motion: Matrix) -> "Visit":
        scans, suspected = (
            {name: moved(each, motion) for name, each in own.items()} for own in (self.scans, self.suspected)
        )
        brain = self.brain and moved(self.brain, motion)
        return replace(self, tumour=self.tumour.moved(motion), scans=scans, brain=brain, suspected=suspected)


def dated_cases(
    visits: Sequence[PathLike | Case] | PathLike, dates: Sequence[Date] | None, force: bool
) -> list[tuple[Case, datetime.date | None]]:
    """In order of date if all have one, and else as given. One folder alone may hold them all."""
    sources: list[PathLike | Case] = [visits] if isinstance(visits, str | os.PathLike | Case) else list(visits)
    if not 0 < len(sources) <= MOST_VISITS:
        raise InputError(f"Give 1 to {MOST_VISITS} visits.")
    if len(sources) == 1 and not isinstance(sources[0], Case) and len(found := find_cases(sources[0])) > 1:
        if len(found) > MOST_VISITS or not (dates or all(_date_of(case, case.name) for case in found if case.scans)):
            raise InputError(
                f"{sources[0]} holds {len(found)} studies that are not one patient's dated visits. Give each."
            )
        # Named as they would be if they were given one by one.
        short = len({case.short_name for case in found}) == len(found)
        sources = [replace(case, name=case.short_name) if short else case for case in found]
    cases, days = [], []
    for source in sources:
        name = source.name if isinstance(source, Case) else Path(os.path.abspath(source)).name  # noqa: PTH100
        try:
            case = gather_case([source], {}) if isinstance(source, Case) else find_case(source)
        except InputError as error:
            raise (error.about(name) if isinstance(source, Case) else error) from error
        own = case.labels if case.labels is not None or isinstance(source, Case) else _own_outline(Path(source))
        cases.append(replace(case, name=name.removesuffix(".zip"), labels=own))
        days.append(_date_of(case, name))
    if len({case.name for case in cases}) < len(cases) and not any(isinstance(each, Case) for each in sources):
        cases = [
            replace(case, name=f"{Path(str(source)).absolute().parent.name}_{case.name}")
            for case, source in zip(cases, sources, strict=True)
        ]
    cases = [
        replace(case, name=name)
        for case, name in zip(cases, distinct([case.name or "visit" for case in cases]), strict=True)
    ]
    if dates is not None:
        if isinstance(dates, str) or len(dates) != len(cases):
            raise InputError(f"Give one date for each of the {len(cases)} visits.", "dates")
        days = [day if stated is None else _parsed(stated) for stated, day in zip(dates, days, strict=True)]
    _refuse_other_patients(cases, force)
    known = [day for day in days if day]
    if len(known) < len(days) and known != sorted(known):
        raise InputError("The visits that have a date are not in order, and others have none.", "dates")
    pairs = list(zip(cases, days, strict=True))
    return sorted(pairs, key=lambda pair: str(pair[1])) if len(known) == len(days) else pairs


def _own_outline(folder: Path) -> Path | None:
    """One that `find_case` passed over. The model must not silently stand in for a person's work."""
    files = [
        file
        for file in filter(is_image_file, archives.listing(folder)[0] if archives.is_folder(folder) else [])
        if is_labels_name(file.name) or (re.search("tumo|lesion|gtv", file.name.lower()) and is_mask_name(file.name))
        if not is_unedited_result(file)
    ]
    if len(files) > 1:
        raise InputError(f"{folder} holds {len(files)} segmentations. Leave the one to measure, or none.")
    return next(iter(files), None)


def _date_of(case: Case, name: str) -> datetime.date | None:
    scans = [scan for scan in case.scans.values() if isinstance(scan, os.PathLike | str)]
    recorded = (scan.study_date for scan in scans if isinstance(scan, Series))
    named = map(date_in, (name, *(Path(scan).name for scan in scans if not isinstance(scan, Series))))
    return next(filter(None, recorded), None) or next(filter(None, named), None)


def _parsed(date: datetime.date | str) -> datetime.date:
    try:
        return datetime.datetime.fromisoformat(str(date).strip()).date()
    except ValueError as error:
        raise InputError(f"'{date}' is no date. Write it as 2024-03-31.", "dates") from error


def _refuse_other_patients(cases: Sequence[Case], force: bool) -> None:
    studies = [scan.first.study for case in cases for scan in case.scans.values() if isinstance(scan, Series)]
    if not force and len({study.patient_id for study in studies if not study.is_anonymous}) > 1:
        raise InputError("The visits' DICOM files have different patient IDs.", "force")


def outlined(
    case: Case, date: datetime.date | None, labels: Convention | None, options: dict[str, Any], progress: Progress
) -> Visit:
    """With the user's own labels if the case has any, and else with the model's. `options` are `segment`'s."""
    if case.labels is not None:
        tumour = read_tumour(case.labels, labels, shared=True)
        scans = read_scans(
            {name: scan for name, scan in case.scans.items() if name in SEQUENCES} or case.scans, progress
        )
        return Visit(case.name, date, tumour, aligned_scans(tumour, scans), None, False)
    from braintumorseg.sparse.segment import segment  # The user's own labels need no PyMaxflow.

    scans = read_scans(case.scans)
    result = segment(replace(case, scans=scans), **options, progress=progress)
    coded, suspected = result.origin.coded, {}
    for region, classes in result.regions.items():
        mask = np.zeros(coded.grid.shape, bool)
        mask.ravel()[coded.voxels] = (
            coded.probabilities[[name in classes for name in coded.classes]].sum(axis=0) > _SUSPECTED
        )
        box = bounding_box(mask)
        suspected[region] = Volume(mask[box].copy(), coded.grid.cropped(box))
    tumour = result.plain()  # Without the probabilities, which are large.
    return Visit(case.name, date, tumour, aligned_scans(tumour, scans), result.brain, True, suspected)
