"""The two recipes: from examples to a likelihood."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from braintumorseg.errors import InputError
from braintumorseg.geometry.arrays import Floats, Indices, Labels, Mask
from braintumorseg.geometry.filters import block_means
from braintumorseg.images.naming import SEQUENCES
from braintumorseg.network.architecture import CONTEXT_STEP
from braintumorseg.network.network import Network
from braintumorseg.preparation.study import PreparedStudy
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.sparse.description import LARGEST_PATCH, DescribedStudy, Descriptions, Descriptor
from braintumorseg.sparse.dictionaries import Dictionaries
from braintumorseg.sparse.likelihood import ResidualLikelihood, code_in_batches, suspects
from braintumorseg.threads import thread_map
from braintumorseg.training.dictionary_learning import Samples, learn_dictionaries, tuned
from braintumorseg.training.patients import NORMAL, OUTSIDE, Example

Loader = Callable[[], Example]

RECIPES = ("default", "paper")
MOST_ATOMS = 512
MOST_PATIENTS = 300
PAPER_SPARSITY, PAPER_ATOMS, PAPER_PATCH, PAPER_TAILS = 0.02, 16, 3, 0.5
# The weight of the constant component, without which a patch's brightness is lost.
_CONSTANT, _OVERSAMPLING = 1.5, 10
# Factors on the prior odds of tumour, which the random field shrinks. The paper's undoes part of the oversampling.
_ODDS, _PAPER_ODDS = 1.5, 0.5
_VIEWS, _SAMPLES, _STEPS = 30, 400_000, 1500


@dataclass(frozen=True)
class Settings:
    """What a user can choose. None stands for the recipe's own value."""

    recipe: str = "default"
    sparsity: float | None = None
    atoms: int | None = None
    patch_size: int | None = None
    voxel_size: int = 1
    effort: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        for sound, message in (
            (self.recipe in RECIPES, f"There is no recipe '{self.recipe}'. Choose from {', '.join(RECIPES)}."),
            (0 < self.effort <= 5, "The effort must be above 0 and at most 5."),
            (self.voxel_size in (1, 2), "The voxel size must be 1 or 2 mm."),
            (self.sparsity is None or 0 < self.sparsity < 1, "The sparsity weight must lie between 0 and 1."),
            (self.atoms in (None, *range(2, MOST_ATOMS + 1)), f"A dictionary must have 2 to {MOST_ATOMS} atoms."),
            (
                self.patch_size in (None, *range(3, LARGEST_PATCH + 1, 2)),
                f"The patch size must be odd, 3 to {LARGEST_PATCH}.",
            ),
            (self.seed >= 0, "The seed must not be negative."),
        ):
            if not sound:
                raise InputError(message)


def fit_default(
    patients: Sequence[Loader],
    sequences: Sequence[str],
    encoder: Network,
    settings: Settings,
    progress: Progress = silent,
) -> ResidualLikelihood:
    """Dictionaries over an encoder's features: first those that choose where to look, then those that decide."""
    known = tuple(name for name in sequences if name in SEQUENCES)
    patched = tuple(name for name in sequences if name not in SEQUENCES)
    descriptor = Descriptor(encoder, known, patched, settings.patch_size or 3, settings.voxel_size)

    def learned(samples: Samples, report: Progress) -> Dictionaries:
        report(0.8, "Learning the dictionaries")
        some = samples.descriptions[::7].astype(np.float32)
        mean, variance = some.mean(axis=0), some.var(axis=0)
        # One scale for the features and one for the patches keeps the encoder's own sense of what matters.
        groups = np.split(variance, [encoder.architecture.features])
        scale = np.concatenate([np.full(len(group), np.sqrt(group.sum() + 1e-6), np.float32) for group in groups])
        first = learn_dictionaries(
            samples, mean, scale, settings.atoms or 6, settings.sparsity or 0.1, 6, settings.seed
        )
        return tuned(first, samples, max(round(_STEPS * settings.effort), 300), settings.seed)

    def at_4_mm(study: PreparedStudy, labels: Labels, count: int, random: Generator) -> tuple[Floats, Labels]:
        lattice, descriptions = DescribedStudy(study, descriptor).coarse()
        # Any voxel inside stands for a cell's label, so cells on an edge are learned as mixtures.
        inside = labels[*(CONTEXT_STEP * lattice.places + random.integers(CONTEXT_STEP, size=(len(lattice), 3))).T]
        rows = random.permutation(len(lattice))[:count]
        return descriptions[rows], inside[rows]

    first, second = part_of(progress, 0, 0.4), part_of(progress, 0.4, 1)
    coarse = learned(draw_samples(patients, at_4_mm, settings, True, part_of(first, 0, 0.8)), first)

    def near_suspects(study: PreparedStudy, labels: Labels, count: int, random: Generator) -> tuple[Floats, Labels]:
        described = DescribedStudy(study, descriptor)
        lattice, descriptions = described.coarse()
        tumour = 1 - code_in_batches(coarse, descriptions.__getitem__, len(lattice))[0]
        tumour += block_means(labels > NORMAL, CONTEXT_STEP).ravel()[lattice.flat]
        tumour[tumour.argmax()] = 1
        return _some(*described.fine(suspects(lattice, tumour)), _thinned(labels, settings), count, random)

    fine = learned(draw_samples(patients, near_suspects, settings, True, part_of(second, 0, 0.8)), second)
    return ResidualLikelihood(descriptor, coarse, fine.favouring_tumour(_ODDS))


def fit_paper(
    patients: Sequence[Loader], sequences: Sequence[str], settings: Settings, progress: Progress = silent
) -> ResidualLikelihood:
    """Dictionaries of plain patches."""
    descriptor = Descriptor(
        None, (), tuple(sequences), settings.patch_size or PAPER_PATCH, settings.voxel_size, PAPER_TAILS
    )
    samples = patch_samples(patients, descriptor, settings, part_of(progress, 0, 0.7))
    progress(0.7, "Learning the dictionaries")
    return ResidualLikelihood(descriptor, None, patch_dictionaries(samples, settings))


def patch_samples(
    patients: Sequence[Loader], descriptor: Descriptor, settings: Settings, progress: Progress = silent
) -> Samples:
    """Patches from all over the brain, tumour ten times as often as its share, since it is too rare to learn from."""

    def anywhere(study: PreparedStudy, labels: Labels, count: int, random: Generator) -> tuple[Floats, Labels]:
        labels = _thinned(labels, settings)
        odds = random.random(labels.shape, np.float32) * np.where(labels > NORMAL, 1, _OVERSAMPLING)
        voxels = np.flatnonzero(labels)
        voxels = voxels[np.argpartition(odds.ravel()[voxels], min(count, len(voxels) - 1))[:count]]
        return DescribedStudy(study, descriptor).patches(descriptor.spacing, voxels)[:], labels.ravel()[voxels]

    return draw_samples(patients, anywhere, settings, False, progress)


def patch_dictionaries(samples: Samples, settings: Settings) -> Dictionaries:
    """Learned online. Only the priors and the constant c are tuned."""
    length = samples.descriptions.shape[1]
    mean, scale = np.zeros(length, np.float32), np.full(length, _CONSTANT * length**0.5, np.float32)
    options = settings.atoms or PAPER_ATOMS, settings.sparsity or PAPER_SPARSITY, 10, settings.seed
    learned, allowed = learn_dictionaries(samples, mean, scale, *options), samples.allowed.copy()
    if len(vague := np.flatnonzero(allowed.sum(axis=1) > 1)):
        # Most patients' labels leave some classes open. Each such voxel then teaches the one that it fits best.
        odds = code_in_batches(learned, lambda run: samples.descriptions[vague[run]], len(vague)).T * allowed[vague]
        allowed[vague] = odds == odds.max(axis=1, keepdims=True)
        learned = learn_dictionaries(replace(samples, allowed=allowed), mean, scale, *options)
    return tuned(learned, samples, 300, settings.seed, atoms=False).favouring_tumour(_PAPER_ODDS)


def _thinned(labels: Labels, settings: Settings) -> Labels:
    step = settings.voxel_size
    return np.ascontiguousarray(labels[::step, ::step, ::step])


def _some(
    voxels: Indices, described: Descriptions, labels: Labels, count: int, random: Generator
) -> tuple[Floats, Labels]:
    every = 1 + len(voxels) // count
    # An odd step, or the same corner of each cell would always be drawn.
    run = slice(int(random.integers(every)), None, every | 1)
    return described(run), labels.ravel()[voxels[run]]


def draw_samples(
    patients: Sequence[Loader],
    draw: Callable[[PreparedStudy, Labels, int, Generator], tuple[Floats, Labels]],
    settings: Settings,
    varied: bool,
    progress: Progress,
) -> Samples:
    """A fixed number of voxels from views of the patients, so that memory does not grow with the data.

    If `varied`, views lack sequences and differ in contrast.
    """
    chosen = np.random.default_rng(settings.seed).permutation(len(patients))[:MOST_PATIENTS]
    views = max(round(_VIEWS * settings.effort / len(chosen)), 2) if varied else 1
    total = _SAMPLES * min(max(settings.effort, 0.05), 2) * min((3 / (settings.patch_size or 3)) ** 3, 1)
    count = int(total / len(chosen) / views) + 1

    def from_patient(index: int) -> Iterator[tuple[Floats, Mask]]:
        example, random = patients[index](), np.random.default_rng([settings.seed, index])
        for view in range(views):
            kept = [name for name in example.sequences if not view % 2 or random.random() < 0.6] or example.sequences
            study, labels = example.study(kept, mirrored=bool(random.integers(2)))
            for volume in study.intensities if varied else ():
                volume *= np.float32(np.exp(random.normal(0, 0.12)))
                volume += np.float32(random.normal(0, 0.1))
            descriptions, found = draw(study, labels, count, random)
            yield descriptions[found != OUTSIDE].astype(np.float16), example.allowed[found[found != OUTSIDE]]

    parts = [
        part
        for own in thread_map(lambda at: list(from_patient(at)), chosen, progress, "Drawing voxels")
        for part in own
    ]
    samples = Samples(*(np.concatenate(column) for column in zip(*parts, strict=True)))
    if samples.allowed[:, 0].all():
        raise InputError("No tumour could be learned from these patients. Check that the labels match the scans.")
    return samples
