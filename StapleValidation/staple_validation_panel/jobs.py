"""What the worker process runs. It imports neither slicer nor qt."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import SimpleITK as sitk

import braintumorseg as bts
from braintumorseg.errors import InputError
from braintumorseg.progress import Progress, part_of
from braintumorseg.reporting.tables import Row, Rows
from braintumorseg.validation.consensus_result import Consensus
from braintumorseg.validation.matching import Overrides
from braintumorseg.validation.sources import Source


def staple(sources: Sequence[Source], progress: Progress, **options: Any) -> Consensus:
    result = bts.staple(sources, progress=part_of(progress, 0, 0.9), **options)
    for table in ("rows", "summary", "agreement", "notes"):
        getattr(result, table)  # They are cached, so Slicer gets them ready made.
    return result


def compare(
    reference: Source, candidates: Sequence[Source], structures: Overrides, progress: Progress, **options: Any
) -> tuple[list[Row], list[str]]:
    rows, notes = [], []
    for step, candidate in enumerate(candidates):
        progress(step / len(candidates), f"Comparing {candidate.name}")
        sides = {"reference": reference.name, "candidate": candidate.name}
        own = {side: structures[name] for side, name in sides.items() if name in structures}
        try:
            result = bts.compare(reference, candidate, structures=own, **options)
        except InputError as error:
            raise InputError(f"{candidate.name} against {reference.name}: {error}") from None
        rows += [{"source": candidate.name, **row} for row in result.rows]
        notes += [f"{candidate.name}: {note}" for note in result.notes]
    return rows, notes


def save_report(result: Consensus, path: Path, scan: sitk.Image | None, comparison: Rows, progress: Progress) -> None:
    from braintumorseg.validation.consensus_report import write_report  # Slicer itself need not load SciPy.

    progress(0.2, "Writing the report")
    write_report(result, path, scan, comparison)
