"""`segment`: from scans to a labelled tumour."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from braintumorseg.errors import InputError
from braintumorseg.files import PathLike
from braintumorseg.images.classes import CORE, HEALTHY
from braintumorseg.images.grids import Grid
from braintumorseg.images.naming import title_of
from braintumorseg.images.preparation import PreparedScans, prepare
from braintumorseg.images.reading import ImageSource
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.sparse.brain import brain_of
from braintumorseg.sparse.labelling import Evidence, checked_smoothness, drop_weak_findings, solve
from braintumorseg.sparse.model import Model
from braintumorseg.sparse.model_file import load_model
from braintumorseg.sparse.numbering import numbering
from braintumorseg.sparse.result import Origin, Segmentation, doubt_of, named_labels, output_labels, result_of
from braintumorseg.sparse.stage import run_stages
from braintumorseg.sparse.survey import survey_brain
from braintumorseg.sparse.visibility import can_show_tumour, visible_classes


def segment(
    flair: ImageSource | None = None,
    t1: ImageSource | None = None,
    t1c: ImageSource | None = None,
    t2: ImageSource | None = None,
    *,
    model: Model | PathLike | None = None,
    brain_mask: ImageSource | None = None,
    smoothness: float | None = None,
    labels: str | None = None,
    progress: Progress = silent,
    **other_sequences: ImageSource | None,
) -> Segmentation:
    """Outline the tumour. The result lies on the grid of `t1c`, else of the first scan given.

    `labels` names the convention of the output's values; by default brats2013, or a model's own.
    """
    given = {"flair": flair, "t1": t1, "t1c": t1c, "t2": t2} | other_sequences
    with threadpool_limits(1, "blas"):  # Our own threads use the cores better on these small products.
        model = model if isinstance(model, Model) else load_model(model)
        smoothness = checked_smoothness(model.smoothness if smoothness is None else smoothness)
        numbering(model.classes[1:], model.values, labels)  # Refuses an unfit convention before any work.
        scans = {name: scan for name, scan in given.items() if scan is not None}
        used = _usable(scans, model, other_sequences)
        prepared = prepare(scans, brain_mask, part_of(progress, 0, 0.3))
        prepared = replace(prepared, scans={name: prepared.scans[name] for name in used})
        evidence = gather_evidence(prepared, model, part_of(progress, 0.3, 0.85))
        notes = (*_sequence_notes(used, list(scans), evidence), *prepared.notes)

        progress(0.85, "Cutting the graph")
        box = evidence.belief.box
        found = solve(evidence, box, evidence.costs(box), smoothness)
        drop_weak_findings(evidence, box, found, painted=np.zeros_like(found, bool))
        origin = Origin(evidence, found, prepared.reference, labels, tuple(used), notes)
        output = output_labels(origin, *named_labels(evidence, box, found))
        result = result_of(origin, output, bool(found.any()), doubt_of(evidence, box, found), smoothness)
    progress(1, "Done")
    return result


def _usable(scans: Mapping[str, ImageSource], model: Model, others: Mapping[str, object]) -> list[str]:
    known = ", ".join(map(title_of, model.sequences))
    if unknown := [name for name in others if name in scans and name not in model.sequences]:
        raise InputError(f"The model does not know the sequence '{unknown[0]}'. It uses {known}.")
    used = [name for name in model.sequences if name in scans]
    if len(used) < len(model.sequences):
        if model.recipe == "paper":
            raise InputError(f"A model of the paper's recipe needs all of its sequences: {known}.")
        if not can_show_tumour(used):
            useful = " or ".join(title_of(name) for name in model.sequences if can_show_tumour([name])) or known
            raise InputError(f"{'T1 alone does not show a tumour. ' if used else ''}Give at least one of {useful}.")
    return used


def _sequence_notes(used: list[str], given: list[str], evidence: Evidence) -> list[str]:
    notes = [f"Used {', '.join(map(title_of, used))}."]
    if ignored := [title_of(name) for name in given if name not in used]:
        notes.append(f"The model was not trained on {', '.join(ignored)}.")
    if lost := [name for name in evidence.model.classes if name not in evidence.classes]:
        merged = CORE in evidence.classes
        notes.append(
            "Without T1c, enhancement cannot be seen: the tumour core is one class, and less certain."
            if merged
            else f"Without FLAIR or T2, {' and '.join(lost)} cannot be seen and is left out."
        )
    return notes


def gather_evidence(prepared: PreparedScans, model: Model, progress: Progress = silent) -> Evidence:
    brain = brain_of(prepared, model.sequences)
    survey = survey_brain(brain)
    belief = run_stages(model.stages_for(bool(brain.present.all())), brain, survey, progress)
    assert belief is not None
    reported = visible_classes(model.classes, model.sequences, prepared.scans)
    classes = tuple(dict.fromkeys([HEALTHY, *reported]))
    if classes != model.classes:
        merging = np.equal.outer(np.array(classes), np.array(reported)).astype(np.float32)
        belief = replace(belief, probabilities=np.tensordot(merging, belief.probabilities, axes=1))
    brain, fine = brain.at(belief.spacing), Grid.of(prepared.brain)
    origin = tuple(fine.index_to_lps([(belief.spacing - 1) / 2] * 3).tolist())
    grid = Grid(brain.mask.shape[::-1], tuple(step * belief.spacing for step in fine.spacing), origin, fine.direction)
    return Evidence(model, brain, survey, classes, belief, grid)
