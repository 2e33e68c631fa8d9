"""One stage of the likelihood: choose the open voxels, describe them, code them, read out class probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from braintumorseg.images.grids import Box, bounding_box
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.sparse.brain import Brain
from braintumorseg.sparse.coding import BATCH, Coder, unit_length
from braintumorseg.sparse.features import Site, boundary_context, context
from braintumorseg.sparse.filters import Floats, crop, enlarge, spread, whole_box
from braintumorseg.sparse.patches import Patches
from braintumorseg.sparse.readout import Readout, softmax
from braintumorseg.sparse.recipes import Kind
from braintumorseg.sparse.survey import Survey
from braintumorseg.threads import thread_map

_SUSPECT = 0.05
_SETTLED = 0.9
# The paper's constant: a class's likelihood is exp(-this * its squared residual).
_RESIDUAL_WEIGHT = 10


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
        crop(result, tuple(target))[:] = crop(self.probabilities, tuple(source))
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


def describe(site: Site, kind: Kind, patch_size: int) -> Callable[[slice], Floats]:
    """A function from a run of the site's voxels to their vectors, one a row."""
    values = site.survey.intensities(site.brain, site.box)
    if kind == "patches":
        return Patches(values[: len(site.brain.sequences)], site.voxels, patch_size, centred=False).__getitem__
    if kind == "context":
        return context(site, values).T.__getitem__
    patches, beliefs = Patches(values, site.voxels, patch_size, centred=True), boundary_context(site).T
    return lambda run: np.concatenate([patches[run], beliefs[run]], axis=1)


@dataclass(frozen=True)
class Stage:
    kind: Kind
    spacing: int
    patch_size: int
    carried: float
    """The share of the previous belief that is kept."""
    mean: Floats
    scale: Floats
    coder: Coder
    readouts: Sequence[Readout]
    """Averaged. A stage of patches alone has none."""

    def coded(self, vectors: Floats) -> Floats:
        """What the read-out sees: the standard vector, and what its sparse code says of each class."""
        standard = vectors - self.mean
        standard /= self.scale
        standard.clip(-6, 6, out=standard)
        return np.concatenate([standard, 4 * self.coder.evidence(unit_length(standard)) - 2], axis=1)

    def offsets(self, vectors: Floats) -> Floats:
        """What the read-out's scores are added to. A boundary stage only adjusts the belief it is given."""
        return vectors[:, -len(self.coder.atoms) :] * np.float32(self.kind == "boundary")

    def probabilities(self, vectors: Floats) -> Floats:
        if self.kind == "patches":
            signals = unit_length(vectors)
            return softmax(-_RESIDUAL_WEIGHT * self.coder.residuals(signals, self.coder.encode(signals)).T.copy(), 0)
        coded, offsets = self.coded(vectors), self.offsets(vectors)
        return np.mean([softmax((readout.scores(coded) + offsets).T.copy(), 0) for readout in self.readouts], axis=0)

    def update(self, site: Site, progress: Progress = silent) -> Belief:
        shape = site.brain.mask[site.box].shape
        if site.belief is None:
            result = np.zeros((len(self.coder.atoms), *shape), np.float32)
            result[0] = 1
        else:
            result = site.belief.copy()
        vectors = describe(site, self.kind, self.patch_size)
        flat = result.reshape(len(result), -1)

        def solve(start: int) -> None:
            run = slice(start, start + BATCH)
            voxels = site.voxels[run]
            flat[:, voxels] = self.carried * flat[:, voxels] + (1 - self.carried) * self.probabilities(vectors(run))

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
