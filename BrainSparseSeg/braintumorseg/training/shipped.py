"""Fits the weights that ship: python -m braintumorseg.training.shipped DATA WORK

Each step leaves its outcome in WORK and is skipped if that is there, so the same command goes on after a stop.
"""

import argparse
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from braintumorseg.fiedler.features import FEATURES
from braintumorseg.files import atomic_path
from braintumorseg.geometry.arrays import Array
from braintumorseg.images.cases import Case
from braintumorseg.images.naming import SEQUENCES
from braintumorseg.labels.classes import ENHANCING, HEALTHY, NECROSIS, NON_ENHANCING, OEDEMA
from braintumorseg.labels.conventions import OUR_CONVENTION, classes_of
from braintumorseg.network.architecture import Architecture
from braintumorseg.network.network import Network
from braintumorseg.preparation.learned import FOLDER
from braintumorseg.sparse.likelihood import ResidualLikelihood
from braintumorseg.sparse.model import Model
from braintumorseg.threads import single_threaded_blas
from braintumorseg.training.atlas import fit_atlas
from braintumorseg.training.click_examples import click_examples
from braintumorseg.training.encoder import fit_encoder
from braintumorseg.training.extractor import fit_extractor
from braintumorseg.training.heads import appearances_of, fit_weightings, heads_of
from braintumorseg.training.patients import Example, Patient
from braintumorseg.training.recipes import Settings, fit_default, fit_paper
from braintumorseg.training.similarities import fit_similarities, from_encoder
from braintumorseg.training.split import PARTS, SOURCES, public_cases

CREDITS = (
    "BraTS: Menze et al. 2015, Bakas et al. 2017 and 2018, Baid et al. 2021, Adewole et al. (BraTS-Africa). "
    "TCGA-LGG: The Cancer Imaging Archive; Buda, Saha and Mazurowski 2019. Research use only."
)
# Each stage goes on from the last: the parts of the split that it learns from, its steps, and its learning rate.
STAGES = ((("training",), 3800, 1.0), (("training", "tuning"), 5000, 0.7), (PARTS, 4000, 0.5))
CLICK_STAGES = (
    (("training",), 2600, 0.8),
    *((("training", "tuning"), steps, rate) for steps, rate in ((1200, 0.45), (3000, 0.5), (4500, 0.3), (1400, 0.2))),
)
HIGH_GRADE = ("brats2018-hgg", "more-hgg", "brats2013")
_EXTRACTOR_STEPS = 2000
CLASSES = (HEALTHY, NECROSIS, OEDEMA, NON_ENHANCING, ENHANCING)


def kept_arrays(path: Path, make: Callable[[], Mapping[str, Array]]) -> dict[str, Array]:
    """The arrays in a file, which is made first if it is not there."""
    if not path.exists():
        arrays = make()
        with atomic_path(path) as unfinished:
            np.savez(unfinished, allow_pickle=False, **arrays)
    with np.load(path) as stored:
        return dict(stored)


def kept_example(source: str, case: Case, work: Path) -> Example:
    """A public patient, prepared once."""
    patient = Patient(case, SOURCES[source], SEQUENCES, CLASSES)
    stored = kept_arrays(work / "examples" / f"{case.name}.npz", lambda: vars(patient.example()))
    return Example(tuple(stored["sequences"].tolist()), stored["volumes"], stored["labels"], stored["allowed"])


def _fit_preparation(data: Path, work: Path) -> None:
    cases = public_cases(data, "training")

    def brain() -> dict[str, Array]:
        # The 2013 copies are on a scale with no true black.
        heads = [
            head for source, case in cases if "2013" not in source for head in heads_of(source, case, work / "masks")
        ]
        network = fit_extractor(heads, _EXTRACTOR_STEPS, work / "brain-checkpoint.npz", _report)
        return {name: weight.astype(np.float16) for name, weight in network.weights.items()}

    def sequences() -> dict[str, Array]:
        return {"weighting": fit_weightings([appearances_of(kept_example(*each, work)) for each in cases])}

    def atlas() -> dict[str, Array]:
        return fit_atlas(data / "atlas-sri24", [case for source, case in cases if SOURCES[source] == "brats2021"])

    # Preparing the examples takes the network, so it is put in place first.
    for name, make in (("brain", brain), ("sequences", sequences), ("atlas", atlas)):
        kept_arrays(work / f"{name}.npz", make)
        _install(work / f"{name}.npz", f"{name}.npz")


def _fit_models(data: Path, work: Path) -> None:
    encoder = Network(Architecture(), {})
    for number, (parts, steps, rate) in enumerate(STAGES, 1):
        cases = public_cases(data, *parts)
        loaders = [partial(kept_example, *each, work) for each in cases]
        checkpoint, path = work / f"encoder-{number}-checkpoint.npz", work / f"default-{number}.btsmodel"
        fit = partial(_encoder_weights, encoder, loaders, steps, seed=number - 1, rate=rate, checkpoint=checkpoint)
        weights = kept_arrays(work / f"encoder-{number}.npz", fit)
        encoder = Network(encoder.architecture, weights)
        if not path.exists():
            _model(fit_default(loaders, SEQUENCES, encoder, Settings(effort=2), _report)).save(path)
    _install(path, "default.btsmodel")


def _fit_paper(data: Path, work: Path) -> None:
    if not (path := work / "paper.btsmodel").exists():
        cases = [each for each in public_cases(data, "training", "tuning") if each[0] in HIGH_GRADE]
        likelihood = fit_paper(
            [partial(kept_example, *each, work) for each in cases], SEQUENCES, Settings("paper"), _report
        )
        _model(likelihood, "Glioma, as in the paper", "paper").save(path)
    _install(path, "paper.btsmodel")


def _fit_clicks(data: Path, work: Path) -> None:
    first = Network(Architecture(), kept_arrays(work / "encoder-1.npz", dict))
    network = from_encoder(first)
    for number, (parts, steps, rate) in enumerate(CLICK_STAGES, 1):
        options = {"seed": number - 1, "rate": rate, "checkpoint": work / f"similarities-{number}-checkpoint.npz"}
        fit = partial(_click_weights, network, public_cases(data, *parts), steps, **options)
        network = Network(network.architecture, kept_arrays(work / f"similarities-{number}.npz", fit))
    weights = {name: weight.astype(np.float16) for name, weight in network.weights.items()}
    with atomic_path(FOLDER / "similarities.npz") as unfinished:
        np.savez(unfinished, allow_pickle=False, features=np.array(FEATURES), **weights)


def _click_weights(
    start: Network, cases: Sequence[tuple[str, Case]], steps: int, **options: Any
) -> Mapping[str, Array]:
    examples = [example for each in cases for example in click_examples(*each)]
    return fit_similarities(start, examples, steps, progress=_report, **options).weights


def _encoder_weights(
    start: Network, loaders: Sequence[Callable[[], Example]], steps: int, **options: Any
) -> Mapping[str, Array]:
    return fit_encoder(start, [load() for load in loaders], CLASSES, steps, progress=_report, **options).weights


def _model(likelihood: ResidualLikelihood, name: str = "Glioma", recipe: str = "default") -> Model:
    return Model(name, recipe, SEQUENCES, CLASSES, classes_of(OUR_CONVENTION), 1.0, CREDITS, likelihood)


def _install(path: Path, name: str) -> None:
    with atomic_path(FOLDER / name) as unfinished:
        shutil.copyfile(path, unfinished)


def _report(fraction: float, message: str) -> None:
    print(f"{fraction:4.0%} {message}", flush=True)


def main() -> None:
    """Run every step that is left."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="one folder a source of public patients")
    parser.add_argument("work", type=Path, help="for prepared patients, checkpoints and each stage's model")
    arguments = parser.parse_args()
    with single_threaded_blas():
        _fit_preparation(arguments.data, arguments.work)
        _fit_models(arguments.data, arguments.work)
        _fit_paper(arguments.data, arguments.work)
        _fit_clicks(arguments.data, arguments.work)


if __name__ == "__main__":
    main()
