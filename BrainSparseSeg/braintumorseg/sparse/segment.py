"""`segment`: from scans to a labelled tumour."""

from collections.abc import Collection, Mapping

from braintumorseg.errors import Caution, InputError
from braintumorseg.files import PathLike
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.cases import Case, gather_case
from braintumorseg.images.naming import SEQUENCES, title_of
from braintumorseg.images.reading import ImageSource
from braintumorseg.labels.classes import CORE
from braintumorseg.labels.registration import Registration
from braintumorseg.preparation.atlas import atlas_pose
from braintumorseg.preparation.study import prepare
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.sparse.labelling import CodedStudy, checked_smoothness
from braintumorseg.sparse.model import Model, load_model
from braintumorseg.sparse.numbering import numbering
from braintumorseg.sparse.result import Origin, SegmentationResult, output_labels, result_of
from braintumorseg.sparse.visibility import can_show_tumour, visible_classes
from braintumorseg.threads import single_threaded_blas, together


def segment(
    *sources: ImageSource | Case | None,
    model: Model | PathLike | None = None,
    brain_mask: ImageSource | None = None,
    smoothness: float | None = None,
    labels: str | None = None,
    force: bool = False,
    progress: Progress = silent,
    **sequences: ImageSource | None,
) -> SegmentationResult:
    """Outline the tumour. The result lies on the grid of T1c, else of the first scan.

    Args:
        sources: A patient's folder, zip file, 4-D file or `Case`; or else FLAIR, T1, T1c and T2 in this order.
        sequences: Scans by name, as paths or SimpleITK images: `flair`, `t1`, `t1c`, `t2`, or a model's own.
        model: A model or its file, in place of the one that ships.
        brain_mask: A mask to use in place of the one that is found.
        smoothness: The strength of the random field, from 0 to 10.
        labels: The convention of the output's values; by default brats2013, or a model's own.
        force: Go on with scans that seem swapped, misnamed or of different people. The result then warns.
        progress: Told the fraction done; it cancels by raising `Cancelled`.

    Example:
        >>> bts.segment("patient").save("labels.nii.gz")
    """
    case = gather_case(sources, sequences)
    scans = case.scans
    with single_threaded_blas():
        model = load_model(model)
        smoothness = checked_smoothness(model.smoothness if smoothness is None else smoothness)
        numbering(model.classes[1:], model.values, labels)  # Refuses an unfit convention before any work.
        used = _usable(scans, model, sequences.keys() - set(SEQUENCES))
        prepared = prepare(scans, brain_mask, part_of(progress, 0, 0.3), force)
        coded = model.likelihood.code(prepared, model.classes, part_of(progress, 0.3, 0.85))
        coded = coded.merged(visible_classes(model.classes, model.sequences, used))
        notes = (*_sequence_notes(used, list(scans), model, coded), *case.notes, *prepared.notes)

        progress(0.85, "Cutting the graph")
        found, pose = together(
            lambda: coded.solve(smoothness), lambda: atlas_pose(Volume(prepared.brain, prepared.grid))
        )
        registration = Registration(prepared.reference.upright(), prepared.scans, pose)
        origin = Origin(
            model, coded, found, smoothness, prepared.reference, labels, tuple(used), notes, scans, registration
        )
        result = result_of(origin, *output_labels(origin, found), found, smoothness)
    progress(1, "Done")
    return result


def _usable(scans: Mapping[str, ImageSource], model: Model, others: Collection[str]) -> list[str]:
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


def _sequence_notes(used: list[str], given: list[str], model: Model, coded: CodedStudy) -> list[str]:
    notes = [f"Used {', '.join(map(title_of, used))}."]
    if ignored := [title_of(name) for name in given if name not in used]:
        notes.append(f"The model was not trained on {', '.join(ignored)}.")
    if lost := [name for name in model.classes if name not in coded.classes]:
        merged = CORE in coded.classes
        notes.append(
            Caution(
                "Without T1c, enhancement cannot be seen: the tumour core is one class, and less certain."
                if merged
                else f"Without FLAIR or T2, {' and '.join(lost)} cannot be seen and is left out."
            )
        )
    return notes
