"""`train`: a model from labelled patients, and its scores on patients it has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from braintumorseg.errors import InputError
from braintumorseg.files import PathLike
from braintumorseg.images.cases import Case
from braintumorseg.images.naming import SEQUENCES
from braintumorseg.labels.classes import CLASSES
from braintumorseg.labels.conventions import Convention
from braintumorseg.labels.placement import on_one_grid
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.metrics.overlap import overlap_scores
from braintumorseg.network.network import Network
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.sparse.labelling import checked_smoothness
from braintumorseg.sparse.likelihood import ResidualLikelihood
from braintumorseg.sparse.model import Model, load_model
from braintumorseg.sparse.segment import segment
from braintumorseg.tables import Row
from braintumorseg.threads import single_threaded_blas, thread_map
from braintumorseg.training.patients import Datasets, Patient, gather_patients, labelled_cases, truth_of
from braintumorseg.training.recipes import MOST_PATIENTS, Settings, fit_default, fit_paper
from braintumorseg.workflows.cohort_records import fingerprint
from braintumorseg.workflows.study_result import grouped, mean_of

SCORES = ("dice", "ppv", "sensitivity", "kappa")


def train(
    datasets: Datasets,
    *,
    recipe: str = "default",
    labels: Convention | None = None,
    sequences: Sequence[str] | None = None,
    folds: int = 0,
    seed: int = 0,
    sparsity: float | None = None,
    atoms: int | None = None,
    patch_size: int | None = None,
    smoothness: float | None = None,
    voxel_size: int = 1,
    effort: float = 1.0,
    split_data: Datasets | None = None,
    fine_tune: int = 0,
    checkpoint: PathLike | None = None,
    name: str = "My model",
    credits: str = "",
    progress: Progress = silent,
) -> Model:
    """Learn a model from labelled patients.

    Args:
        datasets: Folders of patients, or cases.
        recipe: "default", which codes the shipped encoder's features, or "paper", which codes plain patches.
        labels: The convention of the label files, or the class of each value.
        sequences: Those to learn from; by default all that are found.
        folds: Also cross-validate by patient, in this many folds.
        split_data: Further patients in brats2013 labels, which tell necrosis from non-enhancing tumour.
        fine_tune: Steps of training for the encoder itself. This needs PyTorch.
        checkpoint: A folder in which fine-tuning keeps its state, so that the same call can go on after a stop.

    `sparsity`, `atoms`, `patch_size` and `smoothness` are the method's settings; `voxel_size` and `effort` trade
    accuracy for time; `name` and `credits` are stored in the model.

    Example:
        >>> bts.train("patients", folds=5).save("mine.btsmodel")
    """
    settings = Settings(recipe, sparsity, atoms, patch_size, voxel_size, effort, seed)
    smoothness = checked_smoothness(1.0 if smoothness is None else smoothness)
    if fine_tune and (recipe == "paper" or fine_tune < 0):
        raise InputError("Fine-tuning takes a number of steps, and needs the default recipe.", "fine_tune")
    if fine_tune and find_spec("torch") is None:
        raise InputError('Fine-tuning the encoder needs PyTorch: pip install ".[torch]".', "fine_tune")
    cases: list[tuple[Case, Convention | None]] = [(case, labels) for case in labelled_cases(datasets)]
    people = len({_person(case) for case, _ in cases})
    if folds and not 2 <= folds <= people:
        raise InputError(f"Cross-validation needs at least 2 folds and no more than there are patients ({people}).")
    cases += [(case, "brats2013") for case in (labelled_cases(split_data) if split_data else ())]
    with single_threaded_blas():
        patients, values = gather_patients(cases, sequences, part_of(progress, 0, 0.02))
        order, classes = patients[0].sequences, patients[0].classes
        if recipe == "paper" and (short := [each.case.name for each in patients if len(each.scans) < len(order)]):
            raise InputError(f"{short[0]} lacks a sequence, and the paper's recipe needs all of them.", "sequences")

        def fit(chosen: Sequence[Patient], report: Progress) -> Model:
            loaders = [patient.example for patient in chosen]
            if recipe == "paper":
                likelihood = fit_paper(loaders, order, settings, report)
            else:
                encoder, share = shipped_encoder(), 0.9 if fine_tune else 0
                if fine_tune:
                    encoder = _fine_tuned(encoder, chosen, fine_tune, seed, checkpoint, part_of(report, 0, share))
                likelihood = fit_default(loaders, order, encoder, settings, part_of(report, share, 1))
            return Model(name, recipe, order, classes, values, smoothness, credits, likelihood)

        boundary = 0.02 + 0.98 * folds / (folds + 1)
        rows = _cross_validate(patients, folds, fit, part_of(progress, 0.02, boundary)) if folds else []
        return replace(fit(patients, part_of(progress, boundary, 1)), cross_validation=rows)


def shipped_encoder() -> Network:
    """That of the default model."""
    likelihood = load_model().likelihood
    assert isinstance(likelihood, ResidualLikelihood) and likelihood.descriptor.encoder
    return likelihood.descriptor.encoder


def _fine_tuned(
    encoder: Network, patients: Sequence[Patient], steps: int, seed: int, folder: PathLike | None, progress: Progress
) -> Network:
    from braintumorseg.training.encoder import fit_encoder

    readable = [patient for patient in patients if patient.scans.keys() & set(SEQUENCES)][:MOST_PATIENTS]
    if not readable:
        raise InputError("The encoder reads only FLAIR, T1, T1c and T2, and no patient has any of them.", "fine_tune")
    examples = thread_map(Patient.example, readable, part_of(progress, 0, 0.02), "Reading patients")
    # Each fold, and each change of the data, has a checkpoint of its own.
    identity = fingerprint(
        [patient.case.name for patient in readable], patients[0].classes, patients[0].sequences, steps, seed
    )
    checkpoint = None if folder is None else Path(folder, f"encoder-{identity[:12]}.npz")
    return fit_encoder(
        encoder,
        examples,
        patients[0].classes,
        steps,
        seed=seed,
        rate=0.2,
        checkpoint=checkpoint,
        progress=part_of(progress, 0.02, 1),
    )


def assign_folds(names: Sequence[str], folds: int) -> dict[str, int]:
    """Dealt in the order of the names, which spreads each source over the folds. One name is one patient."""
    return {name: index % folds for index, name in enumerate(sorted(set(names)))}


def region_scores(truth: Segmentation, found: Segmentation) -> list[Row]:
    """For each tumour region that both can tell, and each class of the user's own."""
    regions = {name: members | found.regions[name] for name, members in truth.regions.items() if name in found.regions}
    regions |= {name: frozenset({name}) for name in truth.classes.values() if name not in CLASSES}
    truth, found = on_one_grid([truth, found], truth.grid)
    total = np.prod(truth.grid.size)
    scores = {
        name: overlap_scores(truth.mask(members), found.mask(members), total) for name, members in regions.items()
    }
    return [{"region": region} | {key: score[key] for key in SCORES} for region, score in scores.items()]


def _person(case: Case) -> str:
    """Without the parent folders, under two of which one patient may lie."""
    return case.short_name or case.name


def _cross_validate(
    patients: Sequence[Patient], folds: int, fit: Callable[[Sequence[Patient], Progress], Model], progress: Progress
) -> list[Row]:
    fold_of = assign_folds([_person(patient.case) for patient in patients], folds)
    rows: list[Row] = []
    for fold in range(folds):

        def report(fraction: float, message: str, fold: int = fold) -> None:
            progress((fold + fraction) / folds, f"Fold {fold + 1} of {folds}: {message}")

        model = fit(
            [patient for patient in patients if fold_of[_person(patient.case)] != fold], part_of(report, 0, 0.9)
        )
        for patient in patients:
            if fold_of[_person(patient.case)] == fold:
                report(0.9, "Scoring")
                rows += region_scores(truth_of(patient.case, patient.convention), segment(**patient.scans, model=model))
    return [
        {"region": region, "patients": len(own)} | {key: mean_of(own, key) for key in SCORES}
        for region, own in grouped(rows, "region").items()
    ]
