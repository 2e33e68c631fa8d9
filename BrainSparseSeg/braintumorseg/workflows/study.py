"""The validation framework of Archip, Jolesz and Warfield (2007): STAPLE over a folder of patients."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from braintumorseg.consensus.staple import check_options
from braintumorseg.files import PathLike, write_text
from braintumorseg.labels.conventions import Convention, classes_of
from braintumorseg.labels.matching import FOREGROUND
from braintumorseg.labels.names import spelling
from braintumorseg.parallel import parallel_map
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.reporting.svg import styles_of
from braintumorseg.tables import write_csv
from braintumorseg.workflows.study_conventions import inferred_conventions
from braintumorseg.workflows.study_figures import file_stems, region_charts
from braintumorseg.workflows.study_folder import EXPERT, Patient, find_patients, in_order
from braintumorseg.workflows.study_output import (
    CONSENSUS,
    FIGURES,
    PERFORMANCE,
    REPORT,
    discard_consensus,
    publish,
    staging_folder,
)
from braintumorseg.workflows.study_patient import PatientResult, Protocol, examine
from braintumorseg.workflows.study_report import study_page
from braintumorseg.workflows.study_result import Study


def validate(
    study: PathLike,
    output: PathLike,
    *,
    labels: Convention | None = None,
    match: str = "auto",
    mode: str = "auto",
    disputed_only: bool = False,
    prior: Sequence[float] | None = None,
    prior_weight: float = 1.0,
    unrated: str | None = None,
    experts_only: bool = False,
    leave_one_out: bool = False,
    threshold: float = 0.5,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Study:
    """Write a report, tables, statistics, figures and each patient's consensus into the folder `output`.

    The options are those of `staple`. With `experts_only`, algorithms do not vote in the consensus. Either way, the
    ranking and statistics score each source against experts other than itself. A patient that cannot be used is
    skipped and named in the result's `failures`.

    Example:
        >>> bts.validate("study", "results").statistics
    """
    check_options(prior, prior_weight, threshold)
    folder = Path(output).absolute()
    patients, others = find_patients(Path(study), folder)
    options = {
        "labels": None if labels is None else classes_of(labels),
        "match": match,
        "mode": mode,
        "disputed_only": disputed_only,
        "prior": prior,
        "prior_weight": prior_weight,
        "unrated": unrated,
        "leave_one_out": leave_one_out,
        "threshold": threshold,
    }
    roles = {entry.name: entry.role for entry in in_order(entry for patient in patients for entry in patient.sources)}
    has_experts = EXPERT in roles.values()
    styles = {
        name: replace(style, dashed=has_experts and roles[name] != EXPERT)
        for name, style in styles_of(list(roles)).items()
    }
    protocol = Protocol(options, experts_only, has_experts, styles)
    run = partial(parallel_map, partial(examine, protocol=protocol), jobs=jobs, scheduler=scheduler)
    with staging_folder(folder) as staging:
        infer = labels is None and match == "auto"
        findings = _examine_all(patients, run, staging, infer, part_of(progress, 0, 0.9))
        _name_regions_alike(findings)
        progress(0.9, "Writing the report")
        result = Study(Path(study).resolve(), protocol, findings, others, folder / REPORT)
        _write(result, staging)
        result.kept.extend(publish(staging, folder, [patient.name for patient in patients]))
    return result


def _examine_all(
    patients: list[Patient], run: Callable[..., list[PatientResult]], staging: Path, infer: bool, progress: Progress
) -> list[PatientResult]:
    """Each patient alone, and last those whose labels only the rest of the study may explain."""
    folder = staging / CONSENSUS
    findings = run(
        [(patient, None if infer else {}, folder) for patient in patients], progress=part_of(progress, 0, 0.7)
    )
    if again := [at for at, found in enumerate(findings) if found.waits]:
        conventions = inferred_conventions([found.label_uses for found in findings])
        redone = run([(patients[at], conventions[at], folder) for at in again], progress=part_of(progress, 0.7, 1))
        for at, found in zip(again, redone, strict=True):
            findings[at] = found
    errors = {found.patient: found.error for found in findings if found.error}
    for patient, error in errors.items():
        if len(errors) == len(findings):
            raise error.about(f"No patient could be used. {patient}")
        discard_consensus(staging, patient)
    return findings


def _write(study: Study, folder: Path) -> None:
    tables = {
        PERFORMANCE: study.rows,
        "table.csv": study.table,
        "leave_one_out.csv": study.leave_one_out,
        "ranking.csv": study.ranking,
        "statistics.csv": study.statistics,
        "consensus.csv": study.summary,
        "agreement.csv": study.agreement,
        "files.csv": study.files,
    }
    for name, rows in tables.items():
        write_csv(rows, folder / name)
    charts = {region: region_charts(study, region) for region in study.regions}
    stems = file_stems(study.regions)
    drawings = {f"{kind}-{stems[region]}": chart for region, own in charts.items() for kind, chart in own.items()}
    drawings |= {f"contours-{found.patient}": found.contours for found in study.findings if found.contours}
    for name, drawing in drawings.items():
        write_text(folder / FIGURES / f"{name}.svg", drawing.file())
    write_csv(
        [{"file": f"{name}.svg", "caption": each.caption} for name, each in drawings.items()],
        folder / FIGURES / "captions.csv",
    )
    write_text(folder / REPORT, study_page(study, charts))


def _name_regions_alike(findings: list[PatientResult]) -> None:
    """Each patient named its structures alone; one structure needs one name throughout."""
    by_patient = [list(dict.fromkeys(row["region"] for row in found.rows)) for found in findings]
    names = [name for name, _ in Counter(name for own in by_patient for name in own).most_common()]
    renamed = {name: next(other for other in names if spelling(other) == spelling(name)) for name in names}
    if FOREGROUND in names:
        others = [name for name in dict.fromkeys(renamed.values()) if name != FOREGROUND]
        likely = others if len(others) == 1 else [name for name in ("whole", "label 1") if name in others]
        renamed[FOREGROUND] = likely[0] if likely else FOREGROUND
    for found in findings:
        for row in (*found.rows, *found.leave_one_out, *found.summary, *found.agreement):
            row["region"] = renamed.get(row["region"], row["region"])
