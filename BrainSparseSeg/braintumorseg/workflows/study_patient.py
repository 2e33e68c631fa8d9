"""One patient's share of a study. It runs in a worker, and hands back only small things."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from braintumorseg.consensus.agreement import fleiss_rows
from braintumorseg.consensus.result import Consensus
from braintumorseg.consensus.scores import hd95_between, leave_one_out_rows
from braintumorseg.consensus.staple import staple
from braintumorseg.consensus.votes import NESTED, SEPARATE
from braintumorseg.errors import Caution, InputError, NotLabelsError
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.reading import read_volume
from braintumorseg.labels.classes import TUMOUR
from braintumorseg.labels.matching import match_structures
from braintumorseg.labels.reading import read_segmentation
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.labels.values import MOST_VALUES
from braintumorseg.reporting.contours import contour_figure
from braintumorseg.reporting.svg import Drawing, Style
from braintumorseg.tables import Row
from braintumorseg.workflows.study_conventions import Classes, LabelUse
from braintumorseg.workflows.study_folder import EXPERT, SCAN, UNUSED, Entry, Patient, best_scan, some_of
from braintumorseg.workflows.study_output import LABEL_MAP, PROBABILITY, SEGMENTS


@dataclass(frozen=True)
class Protocol:
    """What is the same for every patient."""

    options: dict[str, Any]
    """The keywords of `staple`."""
    experts_only: bool
    has_experts: bool
    styles: Mapping[str, Style]


@dataclass
class PatientResult:
    """One patient's rows, notes and figure."""

    patient: str
    entries: list[Entry]
    """Its files, as they turned out."""
    error: InputError | None = None
    """Why the patient was skipped."""
    rows: list[Row] = field(default_factory=list)
    leave_one_out: list[Row] = field(default_factory=list)
    summary: list[Row] = field(default_factory=list)
    agreement: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    settings: dict[str, str | float] = field(default_factory=dict)
    contours: Drawing | None = None
    label_uses: dict[str, LabelUse] = field(default_factory=dict)
    waits: bool = False


def examine(task: tuple[Patient, dict[str, Classes] | None, Path], protocol: Protocol) -> PatientResult:
    """From a patient, its sources' inferred conventions, and a folder for its consensus and probability.

    With None for the conventions, a patient who needs some is only read, and waits. Whatever goes wrong is
    this patient's problem alone.
    """
    patient, conventions, folder = task
    found = PatientResult(patient.name, list(patient.entries))
    roles = {entry.name: entry.role for entry in patient.sources}
    try:
        sources = _read_sources(found, patient, protocol.options["labels"], conventions or {})
        if conventions is None and any(use.is_open for use in found.label_uses.values()):
            return replace(found, waits=True)
        scan = _read_scans(found)
        result = _estimate(sources, roles, protocol)
        result.save(folder / f"{patient.name}{SEGMENTS if result.votes.mode == SEPARATE else LABEL_MAP}")
        result.save_map("probability", folder / f"{patient.name}{PROBABILITY}")
        found.contours = contour_figure(result, scan, protocol.styles)
        return _scored(found, result, roles, protocol)
    except (InputError, OSError, RuntimeError, MemoryError) as error:
        cause = " ".join(_without_location(error, patient.folder).split()) or "There is not enough memory."
        failure = type(error)(cause, error.setting) if isinstance(error, InputError) else InputError(cause)
        return replace(found, error=failure, contours=None)


def _without_location(error: Exception, path: Path) -> str:
    """A report is passed on, and should not show where the study is kept."""
    return str(error).replace(f"{path.parent}{os.sep}", "")


def _read_sources(
    found: PatientResult, patient: Patient, stated: Classes | None, inferred: dict[str, Classes]
) -> list[Segmentation]:
    if strays := [entry.title for entry in patient.entries if not entry.expected]:
        found.notes.append(Caution(f"Not used, since they hold no outlines that can be read: {some_of(strays)}."))
    sources = []
    for entry in patient.sources:
        try:
            source = read_segmentation(entry.path, stated or inferred.get(entry.name), shared=True)
        except NotLabelsError:
            if entry.role:
                raise
            found.entries[found.entries.index(entry)] = replace(entry, use=SCAN, name="", why="by its voxels")
            found.notes.append(f"{entry.title} holds intensities, so it was taken as a scan.")
            continue
        sources.append(replace(source, name=entry.name))
        if source.is_label_map and source.segments:
            found.label_uses[entry.name] = LabelUse.of(source)
    if inferred:
        found.notes.append(f"The labels of {', '.join(inferred)} were read as the study's other files show.")
    for name, uses in Counter(source.name for source in sources).items():
        if uses > 1:
            raise InputError(f"{uses} files are for the source '{name}'. Keep one, or rename them.")
    return sources


def _read_scans(found: PatientResult) -> Volume | None:
    """The scan to show. All are read, since a segmentation may go by the name of the sequence it was drawn on."""
    shown: dict[Path, Volume] = {}
    for at, entry in enumerate(found.entries):
        if entry.use != SCAN:
            continue
        try:
            volume = read_volume(entry.path)
        except InputError as error:
            found.entries[at] = replace(entry, use=UNUSED, why="cannot be read as one scan")
            found.notes.append(f"{entry.title} is not shown: {_without_location(error, entry.path)}")
            continue
        if _holds_labels(volume):
            found.entries[at] = replace(entry, use=UNUSED, why="holds labels, but is named or filed as a scan")
            found.notes.append(
                Caution(
                    f"{entry.title} holds labels, but is named or filed as a scan, so it was not used. "
                    "If it is a source, move it into experts/ or algorithms/."
                )
            )
        elif best_scan([*shown, entry.path]) == entry.path:
            shown = {entry.path: volume}
    return next(iter(shown.values()), None)


def _holds_labels(volume: Volume) -> bool:
    if len(set(volume.voxels[len(volume.voxels) // 2].ravel().tolist())) > MOST_VALUES:
        return False  # One slice settles it for most scans.
    try:
        read_segmentation(volume)
    except NotLabelsError:
        return False
    return True


def _estimate(sources: list[Segmentation], roles: dict[str, str], protocol: Protocol) -> Consensus:
    options, experts = protocol.options, [source.name for source in sources if roles[source.name] == EXPERT]
    if protocol.experts_only and len(experts) < 2:
        raise InputError(f"A consensus of experts needs at least two, not {len(experts)}. Put their files in experts/.")
    matching = match_structures(sources, options["match"])
    # Regions mean the same in every patient, whichever classes its files split them into.
    by_region = matching.of_tumour and (len(matching.structures) > 1 or matching.structures == [TUMOUR])
    if options["mode"] == "auto" and by_region:
        options = options | {"mode": NESTED}
    return staple(sources, voters=experts if protocol.experts_only else None, **options)


def _scored(found: PatientResult, result: Consensus, roles: dict[str, str], protocol: Protocol) -> PatientResult:
    experts = [name for name in result.names if roles[name] == EXPERT]
    notes = found.notes + result.notes
    if protocol.has_experts and not experts:
        notes.append(Caution("No expert outlined this patient, so it is left out of the ranking and statistics."))
    among_experts = {
        row["region"]: {"experts_fleiss_kappa": row["fleiss_kappa"], "experts_kappa_of": row["kappa_of"]}
        for row in fleiss_rows(result.votes, [result.names.index(name) for name in experts])
    }
    named = {"patient": found.patient}
    return replace(
        found,
        rows=[
            named | row | {"hd95_mm": _hd95(result, row), "role": roles[name], "voted": name in result.voters}
            for row in result.rows
            for name in [row["source"]]
        ],
        leave_one_out=[
            named | row | {"role": roles[row["source"]]}
            for row in leave_one_out_rows(result, experts if protocol.has_experts else result.names)
        ],
        summary=[named | row | among_experts.get(row["region"], {}) for row in result.summary],
        agreement=[
            named | row | {"source_role": roles[row["source"]], "other_role": roles[row["other"]]}
            for row in result.agreement
        ],
        notes=notes,
        settings=result.settings,
    )


def _hd95(result: Consensus, row: Row) -> float:
    source, structure = result.names.index(row["source"]), result.structures.index(row["region"])
    return hd95_between(result, result.reference_masks[source][structure], result.votes.masks(structure)[source])
