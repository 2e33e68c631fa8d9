"""`batch`: a folder of patients into label maps, one table and a contact sheet."""

import os
import shutil
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import joblib

from braintumorseg import __version__
from braintumorseg.display import Displayed
from braintumorseg.errors import InputError, OutputError, as_text
from braintumorseg.files import PathLike, refuse_overwriting
from braintumorseg.images.cases import Case, find_cases
from braintumorseg.images.naming import stem_of
from braintumorseg.labels.conventions import classes_of
from braintumorseg.parallel import parallel_map
from braintumorseg.progress import Progress, silent
from braintumorseg.sparse.labelling import checked_smoothness
from braintumorseg.sparse.model import Model, load_model, model_path
from braintumorseg.sparse.numbering import numbering
from braintumorseg.tables import Row, columns_of, write_csv
from braintumorseg.workflows import cohort_records as records
from braintumorseg.workflows.cohort_names import named_as_before
from braintumorseg.workflows.cohort_patient import EXTRAS, PatientJob
from braintumorseg.workflows.contact_sheet import write_contact_sheet

_LAST_COLUMNS = ("doubt", "doubtful", "sequences", "notes", "problem", "warnings", "source")
# The first release's version and the SHA-256 of its model, with which its records' fingerprints were made.
_FIRST_VERSION, _FIRST_MODEL = "0.1.0", "db667f405330a21a09de675e05ac74dc6cff2d6d6c48e1b3942aff26dce79262"


@dataclass(frozen=True, repr=False)
class Cohort(Displayed):
    """What `batch` did."""

    rows: list[Row]
    """One a patient, failed ones included."""
    up_to_date: list[str]
    """The patients for whom an earlier run had left nothing to do."""
    table: Path
    contact_sheet: Path
    helpful_settings: frozenset[str]
    """The keywords that would settle some of the failures."""

    def _summary(self) -> str:
        return f"{len(self.rows)} patients, {len(self.failures)} with a problem, in {self.table}"

    @property
    def failures(self) -> dict[str, str]:
        """Why each patient that could not be segmented, or could not be scored, could not."""
        return {row["patient"]: row["problem"] for row in self.rows if row["problem"]}


def batch(
    dataset: PathLike,
    output: PathLike,
    *,
    model: Model | PathLike | None = None,
    labels: str | None = None,
    truth_labels: str | None = None,
    smoothness: float | None = None,
    force: bool = False,
    save_uncertainty: bool = False,
    save_brain_mask: bool = False,
    save_aligned: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Cohort:
    """Segment every patient under `dataset`. A broken one is listed in `failures` and does not stop the others.

    Args:
        dataset: A folder of patients, in any layout.
        output: The folder for label maps, the table and the contact sheet. A rerun does only what is left.
        labels: The convention to write; `truth_labels` is that of the dataset's own labels.
        save_uncertainty: Also write that volume, in checks/PATIENT; likewise `save_brain_mask` and `save_aligned`.
        jobs: Patients at a time; or `scheduler`, the address of a Dask cluster.

    `model`, `smoothness` and `force` are as for `segment`.

    Example:
        >>> bts.batch("patients", "results").failures
    """
    folder, chosen_smoothness = Path(output).resolve(), smoothness
    loaded = load_model(model)
    smoothness = checked_smoothness(loaded.smoothness if smoothness is None else smoothness)
    # An unfit convention is refused once, and not for each patient.
    numbering(loaded.classes[1:], loaded.values, labels)
    if truth_labels is not None:
        classes_of(truth_labels)
    cases = _cases(dataset, folder)
    identity = joblib.hash(model.likelihood.stored()) if isinstance(model, Model) else records.digest(model_path(model))
    settings = records.fingerprint(__version__, identity, labels, float(smoothness))
    own_model = None if model is None else identity
    request = records.fingerprint(own_model, labels, None if chosen_smoothness is None else float(smoothness))
    first_smoothness = 1.0 if model is None and chosen_smoothness is None else float(smoothness)
    first = records.fingerprint(_FIRST_VERSION, own_model or _FIRST_MODEL, labels, first_smoothness)
    extras = tuple(compress(EXTRAS, (save_uncertainty, save_brain_mask, save_aligned)))
    job = PatientJob(folder, loaded, labels, truth_labels, smoothness, force, settings, request, first, extras)

    table, sheet = folder / "volumes.csv", folder / "contact-sheet.html"
    _refuse_unfit_output(folder, table)
    cases = named_as_before(cases, folder, job.earlier_fingerprints)
    for leftover in (*folder.glob(".partial-*"), *(folder / records.FOLDER).glob(".partial-*")):
        shutil.rmtree(leftover, ignore_errors=True)
    found = {case.name: job.finished_row(case) for case in cases}
    waiting = [case for case in cases if found[case.name] is None]
    fresh = iter(parallel_map(job, waiting, jobs=jobs, scheduler=scheduler, progress=progress))
    rows = [row or next(fresh) for row in found.values()]
    helpful = frozenset(filter(None, [row.pop("setting", None) for row in rows]))
    places = [Path(os.path.abspath(dataset)), folder]  # noqa: PTH100 (as `find_cases` spells it)
    rows = [_without_paths(row, places) | {"source": case.source} for row, case in zip(rows, cases, strict=True)]

    shown = {"model": loaded.name, "recipe": loaded.recipe, "smoothness": smoothness, "labels": labels or "default"}
    write_contact_sheet(sheet, rows, shown)
    columns = [*(column for column in columns_of(rows) if column not in _LAST_COLUMNS), *_LAST_COLUMNS]
    rows = [{column: row.get(column) for column in columns} for row in rows]
    write_csv(rows, table)
    return Cohort(rows, [name for name, row in found.items() if row and "problem" not in row], table, sheet, helpful)


def _refuse_unfit_output(folder: Path, table: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"The output {folder} is a file; it must be a folder.")
    refuse_overwriting(table)
    is_foreign = table.is_file() and not (folder / records.FOLDER).is_dir()
    if is_foreign and not table.read_bytes().startswith(b"patient,status,"):
        raise OutputError(f"{table} was not written by batch. Move it, or choose another folder.")


def _without_paths(row: Row, places: list[Path]) -> Row:
    """The folders above a dataset often name its user or its hospital, and tables are passed around."""
    text = row.get("problem") or ""
    for place in sorted((each.parent if each.is_file() else each for each in places), key=lambda each: -len(str(each))):
        text = text.replace(as_text(str(place)), as_text(place.name)) if place.name else text
    return row | {"problem": text} if text else row


def _cases(dataset: PathLike, output: Path) -> list[Case]:
    """The output may lie inside the dataset, but must not share a folder with scans or their labels."""
    cases = []
    for case in find_cases(dataset):
        files = [Path(source) for source in (*case.scans.values(), case.labels) if source is not None]
        beside = [file for file in files if file.parent.resolve() == output]
        if not all(records.record_path(output, stem_of(file.name)).exists() for file in beside):
            raise InputError(f"The output folder holds the input {beside[0].name}. Choose a folder of its own.")
        is_inside = not files and (Path(dataset) / case.source).resolve() == output != Path(dataset).resolve()
        if not is_inside and (not files or len(beside) < len(files)):
            cases.append(replace(case, labels=None) if case.labels in beside else case)
    return cases
