"""One stage of the likelihood: choose the open voxels, describe them, code them, read out class probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from braintumorseg.images.grids import Box, bounding_box
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.sparse.brain import Brain
from braintumorseg.sparse.coding import Coder, unit_length
from braintumorseg.sparse.features import Patches, Site, context
from braintumorseg.sparse.filters import Floats, enlarge, spread, whole_box
from braintumorseg.sparse.readout import Readout, softmax
from braintumorseg.sparse.survey import Survey
from braintumorseg.threads import thread_map

# Small enough for a batch's codes to stay in the processor's cache.
BATCH = 1024
_SUSPECT = 0.05
_SETTLED = 0.95


@dataclass(frozen=True)
class Belief:
    """Class probabilities, healthy first, in a box of the grid of that spacing. All beyond the box is healthy."""

    probabilities: Floats
    box: Box
    spacing: int

    def within(self, box: Box) -> Floats:
        result = np.zeros((len(self.probabilities), *(part.stop - part.start for part in box)), np.float32)
        result[0] = 1
        target, source = [], []
        for wanted, held in zip(box, self.box, strict=True):
            start = max(wanted.start, held.start)
            stop = max(min(wanted.stop, held.stop), start)
            target.append(slice(start - wanted.start, stop - wanted.start))
            source.append(slice(start - held.start, stop - held.start))
        result[(..., *target)] = self.probabilities[(..., *source)]
        return result


def open_site(brain: Brain, survey: Survey, spacing: int, belief: Belief | None) -> Site | None:
    """Where a stage has work: the brain at first, then around suspects, at 1 mm only where classes meet."""
    level = brain.at(spacing)
    if belief is None:
        return Site(level, survey, whole_box(level.mask.shape), np.flatnonzero(level.mask), None)
    known = belief.within(whole_box(brain.at(belief.spacing).mask.shape))
    suspect = known[0] < (1 - _SUSPECT if spacing > 1 else 0.7)
    if not suspect.any():
        return None
    factor = belief.spacing // spacing
    margin = (8 if spacing > 1 else 2) // belief.spacing
    # Even bounds let features halve the box.
    box = tuple(slice(factor * p.start // 2 * 2, (factor * p.stop + 1) // 2 * 2) for p in bounding_box(suspect, margin))
    prior = enlarge(known, factor, box)
    chosen = spread(prior[0] < 1 - _SUSPECT, np.maximum) if spacing > 1 else prior.max(axis=0) < _SETTLED
    mask = level.mask[box]
    prior *= mask
    prior[0] += ~mask
    return Site(level, survey, box, np.flatnonzero(chosen & mask), prior)


def describe(site: Site, patch_size: int, with_context: bool) -> Callable[[slice], Floats]:
    """A function from a run of the site's voxels to their vectors, one a row. A patch size of 0 means none."""
    values = site.survey.intensities(site.brain, site.box)
    parts: list[Patches | Floats] = [Patches(values, site.voxels, patch_size)] if patch_size else []
    if with_context:
        parts.append(context(site, values).T)
    return lambda run: np.concatenate([part[run] for part in parts], axis=1)


@dataclass(frozen=True)
class Stage:
    spacing: int
    patch_size: int
    with_context: bool
    mean: Floats
    scale: Floats
    coder: Coder
    readouts: Sequence[Readout]
    """Averaged. With none, the likelihood falls exponentially with each class's residual, as in the paper."""
    residual_weight: float = 0.0

    def standard(self, vectors: Floats) -> Floats:
        result = vectors - self.mean
        result /= self.scale
        return result.clip(-6, 6, out=result)

    def coded(self, vectors: Floats) -> Floats:
        """What the read-out sees: the standard vector, its sparse code, and last each class's residual."""
        standard = self.standard(vectors)
        signals = unit_length(standard)
        codes = self.coder.encode(signals)
        return np.concatenate([standard, 6 * codes, 2 * self.coder.residuals(signals, codes) - 1], axis=1)

    def probabilities(self, vectors: Floats) -> Floats:
        coded = self.coded(vectors)
        if not self.readouts:
            return softmax(-self.residual_weight / 2 * coded[:, -len(self.coder.atoms) :].T, axis=0)
        return np.mean([softmax(readout.scores(coded).T.copy(), axis=0) for readout in self.readouts], axis=0)

    def update(self, site: Site, progress: Progress = silent) -> Belief:
        shape = site.brain.mask[site.box].shape
        if site.belief is None:
            result = np.zeros((len(self.coder.atoms), *shape), np.float32)
            result[0] = 1
        else:
            result = site.belief.copy()
        vectors = describe(site, self.patch_size, self.with_context)
        flat = result.reshape(len(result), -1)

        def solve(start: int) -> None:
            run = slice(start, start + BATCH)
            flat[:, site.voxels[run]] = self.probabilities(vectors(run))

        thread_map(solve, range(0, len(site.voxels), BATCH), progress, f"Sparse coding at {self.spacing} mm")
        return Belief(result, site.box, self.spacing)


def run_stages(stages: Sequence[Stage], brain: Brain, survey: Survey, progress: Progress = silent) -> Belief | None:
    """The last stage's belief; None if there are no stages."""
    belief = None
    for index, stage in enumerate(stages):
        site = open_site(brain, survey, stage.spacing, belief)
        if site is None or not len(site.voxels):
            if site is not None and site.belief is not None:
                belief = Belief(site.belief, site.box, stage.spacing)
                continue
            healthy = np.eye(len(stage.coder.atoms), 1, dtype=np.float32)[..., None, None]
            return Belief(healthy, (slice(0, 1),) * 3, stages[-1].spacing)
        belief = stage.update(site, part_of(progress, index / len(stages), (index + 1) / len(stages)))
    return belief
