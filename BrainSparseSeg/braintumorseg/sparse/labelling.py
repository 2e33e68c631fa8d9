"""From class probabilities to labels: the random field's solution, and the judgement of whole lesions."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from braintumorseg.errors import InputError
from braintumorseg.images.grids import Box, Grid
from braintumorseg.sparse.brain import Brain
from braintumorseg.sparse.filters import Floats, Mask
from braintumorseg.sparse.model import Model
from braintumorseg.sparse.mrf import Labels, most_probable_labels
from braintumorseg.sparse.stage import Belief
from braintumorseg.sparse.survey import Survey

MOST_SMOOTHNESS = 10
# A cost that no neighbourhood can outweigh.
FORBIDDEN = 1e4
# The field's strength at smoothness 1. Residuals alone are far noisier than a learned read-out.
_STRENGTH = {"default": 0.4, "paper": 10.0}
_SMALLEST_LESION_ML = 0.3
# The mean belief that a lesion needs. Missing the only one costs more than missing a second.
_FOR_MAIN_LESION, _FOR_FURTHER_LESIONS = 0.65, 0.75
TOUCHING = np.ones((3, 3, 3), bool)


@dataclass(frozen=True)
class Evidence:
    """All that is known of a patient once the scans are coded; enough to solve the field again."""

    model: Model
    brain: Brain
    survey: Survey
    classes: tuple[str, ...]
    """Those that the given sequences can show, healthy first."""
    belief: Belief
    grid: Grid
    """Of the brain's arrays."""

    def costs(self, box: Box) -> Floats:
        costs = self.belief.within(box)
        costs += 1e-4
        np.negative(np.log(costs, out=costs), out=costs)
        np.copyto(costs[1:], FORBIDDEN, where=~self.brain.mask[box])
        return costs


def checked_smoothness(smoothness: float) -> float:
    if not 0 <= smoothness <= MOST_SMOOTHNESS:
        raise InputError(f"Smoothness must lie between 0 and {MOST_SMOOTHNESS}.")
    return float(smoothness)


def solve(evidence: Evidence, box: Box, costs: Floats, smoothness: float) -> Labels:
    brain = evidence.brain
    strength = smoothness * _STRENGTH[evidence.model.recipe]
    return most_probable_labels(costs, evidence.survey.intensities(brain, box), (brain.spacing,) * 3, strength)


def weak_lesions(evidence: Evidence, box: Box, labels: Labels, vouched: Mask | None = None) -> Mask:
    """The lesions too small or too doubtful to report. The paper's recipe reports everything."""
    weak = np.zeros(labels.shape, bool)
    if evidence.model.recipe == "paper" or not labels.any():
        return weak
    inside = labels > 0
    owner = ndimage.label(inside, TOUCHING)[0][inside] - 1
    sizes = np.bincount(owner)
    belief = 1 - np.bincount(owner, evidence.belief.within(box)[0][inside]) / sizes
    needed = np.where(sizes == sizes.max(), _FOR_MAIN_LESION, _FOR_FURTHER_LESIONS)
    is_weak = (sizes * evidence.grid.voxel_ml < _SMALLEST_LESION_ML) | (belief < needed)
    if vouched is not None:
        is_weak[owner[vouched[inside]]] = False
    weak[inside] = is_weak[owner]
    return weak
