"""Telling necrosis from non-enhancing tumour, which only the oldest BraTS editions label apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from braintumorseg.images.grids import Box, bounding_box
from braintumorseg.sparse.brain import Brain
from braintumorseg.sparse.features import enclosure
from braintumorseg.sparse.filters import Floats, Mask, blur
from braintumorseg.sparse.survey import Survey

SPLIT_SEQUENCES = ("flair", "t1c")
SPLIT_FEATURES = 6


def can_split(brain: Brain) -> bool:
    return set(SPLIT_SEQUENCES) <= {name for name, held in zip(brain.sequences, brain.present, strict=True) if held}


def split_features(brain: Brain, survey: Survey, box: Box, unenhanced: Mask, enhancing: Mask) -> Floats:
    """One row for each voxel of `unenhanced`. Both masks lie on `box` of the brain."""
    inner = bounding_box(unenhanced | enhancing, 2)
    region = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(box, inner, strict=True))
    values = survey.intensities(brain, region)[[brain.sequences.index(name) for name in SPLIT_SEQUENCES]]
    rim = enhancing[inner][None].astype(np.float32)
    chosen = unenhanced[inner]
    rays = enclosure(rim, np.flatnonzero(chosen))
    return np.concatenate([blur(values, 1.0)[:, chosen], blur(rim, 3.0)[:, chosen], *rays]).T


@dataclass(frozen=True)
class CoreSplit:
    weights: Floats
    """Logistic regression; the last is the intercept."""

    def is_necrosis(self, features: Floats) -> Mask:
        return features @ self.weights[:-1] + self.weights[-1] > 0


def fit_core_split(patients: Sequence[tuple[Floats, Mask]]) -> CoreSplit:
    """From each patient's features and whether each voxel is necrosis. Every patient weighs the same."""
    from sklearn.linear_model import LogisticRegression

    features, necrosis = (np.concatenate(part) for part in zip(*patients, strict=True))
    weight = np.concatenate([np.full(len(truth), 100 / len(truth)) for _, truth in patients])
    fitted = LogisticRegression().fit(features, necrosis, sample_weight=weight)
    return CoreSplit(np.append(fitted.coef_[0], fitted.intercept_).astype(np.float32))
