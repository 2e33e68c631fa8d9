"""From class probabilities to labels: the random field's solution, and the judgement of whole lesions."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from braintumorseg.errors import InputError
from braintumorseg.geometry.arrays import Box, Floats, Indices, Labels, Mask
from braintumorseg.geometry.boxes import bounding_box, shape_of, start_of
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.morphology import connected_components
from braintumorseg.labels.classes import ENHANCING, HEALTHY, OEDEMA, REGIONS, lineage
from braintumorseg.sparse.mrf import Field

MOST_SMOOTHNESS = 10
_SPECK_ML, _HARDLY_ML = 1.0, 0.5


@dataclass(frozen=True, kw_only=True)
class CodedStudy:
    """All that is known of a patient once the scans are coded; enough to solve the field again."""

    classes: tuple[str, ...]
    """Healthy first."""
    grid: Grid
    brain: Mask
    box: Box
    voxels: Indices
    """Flat indices of the brain's voxels that were coded, all within the box. The rest is healthy."""
    probabilities: Floats
    """(classes, voxels)"""
    sequences: tuple[str, ...]
    intensities: Callable[[Indices], Floats]
    """Gives (channels, voxels) at flat indices, `sequences` first. The field follows their edges."""
    strength: float
    """Of the field at smoothness 1."""
    prunes: bool
    """Whether weak findings are dropped. The paper's recipe reports everything."""

    cycles = 1
    smallest_lesion_ml, smallest_main_lesion_ml = 0.3, 10.0
    # The mean probability that a finding needs. What is small and faint is more often not a tumour.
    needed_by_main_lesion, needed_by_further_lesions, needed_by_specks = 0.65, 0.83, 0.75
    needed_by_core_islands = 0.7

    def merged(self, reported: list[str]) -> "CodedStudy":
        """With each class taken as the one that it is reported as."""
        classes = tuple(dict.fromkeys([HEALTHY, *reported]))
        if classes == self.classes:
            return self
        merging = np.equal.outer(np.array(classes), np.array(reported)).astype(np.float32)
        return replace(self, classes=classes, probabilities=merging @ self.probabilities)

    def indices_in(self, box: Box) -> Indices:
        """(z, y, x): the flat index of each voxel of a box."""
        z, y, x = np.ogrid[box]
        return (z * self.grid.shape[1] + y) * self.grid.shape[2] + x

    def intensities_in(self, box: Box) -> Floats:
        """(channels, z, y, x)"""
        return self.intensities(self.indices_in(box).ravel()).reshape(-1, *shape_of(box))

    def probabilities_at(self, voxels: Indices) -> Floats:
        """(classes, voxels) at any flat indices."""
        columns = self._column_at.take(voxels)
        found = np.zeros((len(self.classes), len(voxels)), np.float32)
        found[0] = 1
        found[:, columns > 0] = self.probabilities.take(columns[columns > 0] - 1, axis=1)
        return found

    @cached_property
    def _column_at(self) -> Indices:
        columns = np.zeros(self.brain.size, np.int32)
        columns[self.voxels] = np.arange(1, len(self.voxels) + 1)
        return columns

    def costs_of(self, probabilities: Floats) -> Floats:
        """(classes, voxels): minus the log probability, taken down the class hierarchy.

        At each branch a class pays by how far its side falls short of the likeliest side, so that a region does not
        lose voxels for being split into classes.
        """
        paths = [lineage(name)[::-1] for name in self.classes]
        costs = np.zeros_like(probabilities)
        for stem in sorted({tuple(path[:depth]) for path in paths for depth in range(len(path))}):
            sides = defaultdict(list)
            for index, path in enumerate(paths):
                if tuple(path[: len(stem)]) == stem and len(path) > len(stem):
                    sides[path[len(stem)]].append(index)
            logarithms = [np.log(sum(map(probabilities.__getitem__, side), 1e-4)) for side in sides.values()]
            best = reduce(np.maximum, logarithms)
            for side, own in zip(sides.values(), logarithms, strict=True):
                costs[side] += best - own
        return costs

    def field(self, smoothness: float, box: Box) -> Field:
        """The prior over a box."""
        strength = smoothness * self.strength
        return Field(self.grid.shape, box, self.grid.spacing[0], self.intensities, strength, self.cycles)

    def solve(self, smoothness: float) -> Labels:
        """(z, y, x) of the whole grid: indices of `classes`."""
        labels = np.zeros(self.grid.shape, np.uint8)
        self.field(smoothness, self.box).solve(labels.ravel(), self.voxels, self.costs_of(self.probabilities))
        if self.prunes:
            self.drop_weak_findings(labels)
        return labels

    def drop_weak_findings(self, labels: Labels) -> None:
        """Take out, in place, what is too small or too doubtful to report."""
        flat, box = labels.ravel(), bounding_box(labels)
        columns = np.flatnonzero(flat.take(self.voxels))
        if not len(columns):
            return
        voxels, smallest = self.voxels[columns], self.smallest_lesion_ml / self.grid.voxel_ml
        places = np.subtract(np.unravel_index(voxels, labels.shape), start_of(box)[:, None])
        owner = connected_components(labels[box])[0][*places] - 1
        sizes = np.bincount(owner)
        is_main = (sizes == sizes.max()) & (sizes * self.grid.voxel_ml >= self.smallest_main_lesion_ml)
        needed = np.where(is_main, self.needed_by_main_lesion, self.needed_by_further_lesions)
        is_weak = (sizes < smallest) | (1 - np.bincount(owner, self.probabilities[0, columns]) / sizes < needed)
        flat[voxels[is_weak[owner]]] = 0

        self._drop_core_islands(flat, columns, places, shape_of(box))

        # A few doubtful specks must not turn a tumour without enhancement into one with it.
        if ENHANCING in self.classes and len(self.classes) > 2:
            enhancing = self.classes.index(ENHANCING)
            specks = columns[flat.take(voxels) == enhancing]
            there = self.probabilities[:, specks[: int(smallest) + 1]]
            if 0 < len(specks) < smallest and there[enhancing].mean() < self.needed_by_specks:
                there[[0, enhancing]] = -1
                flat[self.voxels[specks]] = there.argmax(axis=0)

    def _drop_core_islands(self, flat: Labels, columns: Indices, places: Indices, shape: tuple[int, ...]) -> None:
        """A doubtful piece of core apart from the largest is more often oedema. `places` are the columns' in a box."""
        is_core = np.array([name in REGIONS["core"] for name in self.classes])
        inside = np.flatnonzero(is_core.take(flat.take(self.voxels[columns])))
        if OEDEMA not in self.classes or not len(inside):
            return
        core = np.zeros(shape, bool)
        core[*places[:, inside]] = True
        owner = connected_components(core)[0][*places[:, inside]] - 1
        sizes, posterior = np.bincount(owner), self.probabilities[is_core][:, columns[inside]].sum(axis=0)
        is_weak = (np.bincount(owner, posterior) / sizes < self.needed_by_core_islands) & (sizes < sizes.max())
        flat[self.voxels[columns[inside[is_weak[owner]]]]] = self.classes.index(OEDEMA)

    def named(self, labels: Labels) -> tuple[Labels, tuple[str, ...]]:
        """The field's labels as they are reported, and the class of each index."""
        return labels, self.classes

    def guesses_core(self, labels: Labels) -> bool:
        """Whether a tumour hardly enhances on T1c. Its core's probabilities then say little of how right it is."""
        if not {OEDEMA, ENHANCING} <= set(self.classes):
            return False
        sizes = np.bincount(labels.ravel().take(self.voxels), minlength=len(self.classes)) * self.grid.voxel_ml
        return bool(sizes[1:].any() and sizes[self.classes.index(ENHANCING)] < _HARDLY_ML)

    def doubt(self, labels: Labels) -> float:
        """One minus the Dice that the probabilities predict. With no tumour, it grows with what was dropped.

        It is the mean over the regions found, in which a speck counts little, or the whole tumour's if that is more.
        A core that is guessed is left out, since it always gets a warning of its own.
        """
        found, totals = labels.ravel().take(self.voxels), self.probabilities.sum(axis=1)
        groups, doubts, weights = [set(self.classes[1:]), *REGIONS.values()], [], []
        for members in dict.fromkeys(tuple(name in group for name in self.classes) for group in groups):
            if count := np.count_nonzero(inside := np.array(members).take(found)):
                shared = np.array(members, np.float32) @ self.probabilities @ inside
                doubts.append(1 - 2 * shared / (count + totals[np.array(members)].sum()))
                weights.append(count / (count + _SPECK_ML / self.grid.voxel_ml))
        if doubts:
            return float(max(doubts[0], 0 if self.guesses_core(labels) else np.average(doubts, weights=weights)))
        return float(min((self.probabilities[0] < 0.5).sum() * self.grid.voxel_ml / 4, 1))


def checked_smoothness(smoothness: float) -> float:
    """The smoothness, if it is within its range."""
    if not 0 <= smoothness <= MOST_SMOOTHNESS:
        raise InputError(f"Smoothness must lie between 0 and {MOST_SMOOTHNESS}.")
    return float(smoothness)
