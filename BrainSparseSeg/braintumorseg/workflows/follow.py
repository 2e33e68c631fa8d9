"""`follow`: one patient's visits into a table of change and response, and a report."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from braintumorseg.display import Displayed
from braintumorseg.errors import Caution, InputError, OutputError
from braintumorseg.files import PathLike, refuse_overwriting, refuse_replacing_data
from braintumorseg.geometry.grid import RAS_TO_LPS
from braintumorseg.images.cases import Case
from braintumorseg.images.own_files import refuse_replacing
from braintumorseg.labels.classes import REGIONS
from braintumorseg.labels.conventions import Convention
from braintumorseg.labels.edges import CUT_OFF
from braintumorseg.labels.placement import on_one_grid
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.measurement import response
from braintumorseg.measurement.change import CENTRE_COLUMNS
from braintumorseg.measurement.measurements import diameter_classes, notes_on
from braintumorseg.measurement.response import BASELINE, NOT_EVALUABLE, PROGRESSION, REPEATABILITY, Disease
from braintumorseg.measurement.tumour import Tumour
from braintumorseg.preparation.alignment import StrippedScans, own_sequence, visit_motion
from braintumorseg.preparation.checks import NO_CONTRAST
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.reporting.case_report import shown_sequences
from braintumorseg.tables import Row, write_csv
from braintumorseg.threads import single_threaded_blas
from braintumorseg.workflows.follow_report import write_follow_report
from braintumorseg.workflows.visits import Date, Visit, dated_cases, outlined

AFTER_SURGERY = "The model has not been tested after surgery or radiotherapy. Check every outline."
IMAGING_ONLY = "This is an imaging response: RANO also needs the steroid dose, clinical status and a confirming scan."
_RESAMPLING_PERCENT = 5
_FILES = ("visits.csv", "lesions.csv", "report.html")


@dataclass(frozen=True, repr=False)
class FollowUp(Displayed):
    """What `follow` found."""

    rows: list[Row]
    """One a visit, the baseline first."""
    lesions: list[Row]
    """One for each lesion at each visit. A lesion keeps its number."""
    region: str
    """The one that the response is judged on."""
    notes: list[str]
    segmentations: dict[str, Segmentation]
    """By visit, each on its own scan."""
    report: Path | None = None

    @property
    def tables(self) -> dict[str, list[Row]]:
        """By name."""
        return {"visits": self.rows, "lesions": self.lesions}

    @property
    def warnings(self) -> list[str]:
        """Those of the notes that warn."""
        return [note for note in self.notes if isinstance(note, Caution)]

    def _summary(self) -> str:
        return f"{len(self.rows)} visits, the last: {self.rows[-1]['response']}"


def follow(
    visits: Sequence[PathLike | Case] | PathLike,
    output: PathLike | None = None,
    *,
    dates: Sequence[Date] | None = None,
    labels: Convention | None = None,
    region: str | None = None,
    by: str = "product",
    model: Any = None,
    force: bool = False,
    title: str | None = None,
    date: datetime.date | str | None = None,
    progress: Progress = silent,
) -> FollowUp:
    """Register one patient's visits, match and measure their lesions, and judge the imaging response.

    Args:
        visits: Each a patient's folder or a `Case`; or one folder of dated visits. A visit that holds a segmentation
            is measured on that, and any other is segmented.
        output: A folder for the report, the tables, and the labels that the model made.
        dates: One a visit, in place of those in DICOM or in the names. Visits without dates keep their order.
        labels: The convention of the visits' own segmentations.
        region: The one to judge. By default it is the enhancing tumour if the baseline's is measurable.
        by: "product" of diameters, or "volume".
        force: As for `segment`, and also for visits that seem to be of different people.
        title: The report's heading; `date` is printed under it.

    Example:
        >>> bts.follow(["2024-01-10", "2024-04-02"], "follow-up").rows[-1]["response"]
    """
    if by not in response.THRESHOLDS:
        raise InputError(f"A response is judged by {' or '.join(response.THRESHOLDS)}, not {by!r}.", "by")
    cases, folder = dated_cases(visits, dates, force), None if output is None else Path(output)
    if folder:
        _check_outputs(folder, [case for case, _ in cases])
    own: list[Visit] = []
    placed: list[Visit] = []
    baseline: StrippedScans | None = None
    with single_threaded_blas():
        for index, (case, day) in enumerate(cases):
            step = part_of(progress, 0.9 * index / len(cases), 0.9 * (index + 1) / len(cases))
            try:
                visit = outlined(case, day, labels, {"model": model, "force": force}, part_of(step, 0, 0.85))
                step(0.85, "Registering the visits")
                brains = StrippedScans(visit.scans, visit.brain)
                motion = visit_motion(baseline, brains, force) if baseline else np.eye(4)
                baseline = baseline or brains
            except InputError as error:
                raise error.about(case.name) from error
            # Only the scans that the report shows are kept, so that a long series fits in memory.
            shown = {own_sequence(visit.tumour, visit.scans), *shown_sequences(visit.scans)}
            placed.append(
                replace(visit, scans={name: visit.scans[name] for name in visit.scans if name in shown}).moved(motion)
            )
            own.append(replace(visit, scans={}))
        progress(0.9, "Measuring")
        found = _assessed(placed, region, by)
        found = replace(found, segmentations={visit.name: visit.tumour for visit in own})
        if folder:
            progress(0.93, "Writing the report")
            for visit in (each for each in own if each.segmented_here):
                visit.tumour.save(_labels_path(folder, visit.name))
            write_csv(found.rows, folder / _FILES[0])
            write_csv(found.lesions, folder / _FILES[1])
            write_follow_report(folder / _FILES[2], found.rows, found.lesions, found.notes, placed, by, title, date)
    progress(1, "Done")
    return replace(found, report=folder and folder / _FILES[2])


def _labels_path(folder: Path, name: str) -> Path:
    return folder / f"{''.join(letter if letter.isalnum() or letter in ' -_.()' else '_' for letter in name)}.nii.gz"


def _check_outputs(folder: Path, cases: Sequence[Case]) -> None:
    inputs = [source for case in cases for source in (*case.scans.values(), case.labels)]
    for name in _FILES:
        refuse_overwriting(folder / name, inputs)
        refuse_replacing_data(folder / name)
    for table in (folder / name for name in _FILES[:2]):
        if (
            table.is_file()
            and table.read_bytes().strip()
            and not table.read_bytes().startswith((b"visit,", b"lesion,visit,"))
        ):
            raise OutputError(f"{table} was not written by follow. Move it, or choose another folder.")
    for path in (_labels_path(folder, case.name) for case in cases if case.labels is None):
        refuse_overwriting(path, inputs)
        refuse_replacing(path, by_model=True)


def _assessed(visits: Sequence[Visit], wanted: str | None, by: str) -> FollowUp:
    # Diameters are taken on the baseline's slices, or a turned head would change them.
    lattice = visits[0].tumour.reference or visits[0].tumour.grid
    tumours = [Tumour(on_one_grid([visit.tumour], lattice)[0]) for visit in visits]

    def diseases(name: str, classes: frozenset[str]) -> list[Disease]:
        return [
            Disease.of(
                tumour,
                own := tumour.regions.get(name, classes),
                visit.tumour.millilitres(own),
                visit.scans[own_sequence(visit.tumour, visit.scans)].grid,
                visit.suspected.get(name),
            )
            for visit, tumour in zip(visits, tumours, strict=True)
        ]

    region, classes = diameter_classes(tumours[:1], wanted, "region")
    judged, enhancing = diseases(region, classes), None
    is_measurable = any(lesion.diameters.measurable for lesion in judged[0].lesions)
    if not wanted and region == "enhancing" and not is_measurable and "whole" in tumours[0].regions:
        enhancing, region = judged, "whole"
        judged = diseases(region, tumours[0].regions[region])

    notes: list[str] = []
    rows, usable, spoilt = list[Row](), [0], ""
    # A person's outlines are taken at their word, but for what resampling does to them.
    is_automatic = any(visit.tumour.provenance.is_automatic for visit in visits)
    noise = REPEATABILITY.get(region, REPEATABILITY["core"]) if is_automatic else _RESAMPLING_PERCENT
    for index, visit in enumerate(visits):
        remarks = notes_on(Tumour(visit.tumour), visit.brain or visit.scans[own_sequence(visit.tumour, visit.scans)])
        notes += [type(note)(f"{visit.name}: {note}") for note in remarks if isinstance(note, Caution)]
        notes += [f"{visit.name}: {note}" for note in visit.tumour.reading_notes if not isinstance(note, Caution)]
        flaw = _flaw(visit, visits[0], remarks)
        spoilt = flaw if not index else spoilt
        chosen = list(dict.fromkeys([*usable, index]))
        found = response.assess([judged[at] for at in chosen], by, enhancing=region == "enhancing", noise=noise)
        if enhancing and index:
            lit = response.assess(
                [enhancing[at] for at in chosen], by, enhancing=True, noise=response.THRESHOLDS["volume"][0]
            )
            if lit.response == PROGRESSION:
                found.response, found.reason = PROGRESSION, "Enhancing tumour has become measurable."
                found.new_lesions = max(found.new_lesions, lit.new_lesions)
        if index and (flaw or spoilt):
            found.response, found.reason = NOT_EVALUABLE, flaw or f"The baseline cannot be relied on. {spoilt}"
            found.new_lesions, found.change = 0, {} if _differs(visit, visits[0]) else found.change
        if found.response not in (BASELINE, NOT_EVALUABLE):
            usable.append(index)
        rows.append(_row(visit, region, found, region in visit.tumour.regions or region not in REGIONS))
    if len({visit.tumour.provenance.is_automatic for visit in visits}) > 1:
        notes.append(Caution("Some outlines are the model's and some are not. That alone can look like change."))
    if not all(visit.date for visit in visits) and len(visits) > 1:
        notes.append("Not every visit has a date, so they are in the order given.")
    notes += [Caution(AFTER_SURGERY)] * any(visit.tumour.provenance.settings.get("model") for visit in visits)
    return FollowUp(rows, _lesion_rows(visits, judged, rows), region, [*notes, IMAGING_ONLY], {})


def _differs(visit: Visit, baseline: Visit) -> bool:
    return visit.tumour.regions.keys() != baseline.tumour.regions.keys()


def _flaw(visit: Visit, baseline: Visit, remarks: Sequence[str]) -> str:
    """Why its size cannot be compared with another visit's."""
    made = visit.tumour.provenance
    if _differs(visit, baseline):
        return f"It shows {', '.join(visit.tumour.regions)}, and the baseline {', '.join(baseline.tumour.regions)}."
    if CUT_OFF in remarks:
        return "The tumour is cut off by the edge of the scans."
    if made.doubtful and not made.edited:
        return "The model doubts its outline."
    had_contrast = NO_CONTRAST not in baseline.tumour.provenance.notes
    return "The T1c may have no contrast agent." * (had_contrast and NO_CONTRAST in made.notes)


def _row(visit: Visit, region: str, found: response.Assessment, shown: bool) -> Row:
    tumour, compared = visit.tumour, found.response not in (BASELINE, NOT_EVALUABLE)
    return {
        "visit": visit.name,
        "date": visit.date and visit.date.isoformat(),
        **{
            f"{name}_ml": tumour.millilitres(tumour.regions[name]) if name in tumour.regions else None
            for name in REGIONS
        },
        "region": region,
        "product_mm2": found.product_mm2 if shown else None,
        **{
            f"{kind}_from_{since}_percent": found.change.get((kind, since))
            for kind in response.THRESHOLDS
            for since in ("baseline", "nadir")
        },
        "new_lesions": found.new_lesions if compared or found.response == BASELINE else None,
        "response": found.response,
        "reason": found.reason,
        "outlined_by": "model" if tumour.provenance.is_automatic else "user",
    }


def _lesion_rows(visits: Sequence[Visit], judged: Sequence[Disease], rows: Sequence[Row]) -> list[Row]:
    lesions = []
    for visit, disease, tracks, row in zip(visits, judged, response.tracks_of(judged), rows, strict=True):
        for track, lesion in zip(tracks, disease.lesions if row["product_mm2"] is not None else [], strict=False):
            size = lesion.diameters
            centre = (lesion.points.mean(axis=0) * RAS_TO_LPS).tolist()
            lesions.append(
                {"lesion": track, "visit": visit.name, "date": row["date"], "volume_ml": lesion.volume_ml}
                | {"longest_mm": size.longest_mm, "perpendicular_mm": size.perpendicular_mm}
                | {"product_mm2": size.product_mm2, "measurable": size.measurable}
                | dict(zip(CENTRE_COLUMNS, centre, strict=True))
            )
    return sorted(lesions, key=lambda row: row["lesion"])
