"""Examples for preparation's own learned parts: the network that finds the brain, and the classifier of weightings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from braintumorseg.files import atomic_path
from braintumorseg.geometry.arrays import Floats
from braintumorseg.geometry.boxes import bounding_box
from braintumorseg.geometry.morphology import fill_holes
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.cases import Case
from braintumorseg.images.reading import read_into, read_volume
from braintumorseg.preparation.appearance import Appearance, appearances, contrast_features
from braintumorseg.preparation.checks import WEIGHTING_OF
from braintumorseg.preparation.extraction import head_grid, head_image
from braintumorseg.preparation.scan import standardise
from braintumorseg.training.patients import Example

# Whole heads with face and neck are few, and brains with a drawn skull are many.
_WEIGHTS = {"tcga-lgg-heads": 1.0, "heads-without-tumour": 7.0}
_STRIPPED_WEIGHT, _MARGIN_MM = 0.2, 20


@dataclass(frozen=True)
class Head:
    """One scan of one person."""

    volumes: Floats
    """(3, z, y, x): the scan as the network takes it, the share of brain, and the height above the brain in mm."""
    sequence: str
    stripped: bool
    weight: float
    """How often it is drawn, beside the others."""


def deepbet_mask(case: Case, folder: Path) -> Volume:
    """The brain in a head's T1 as deepbet labels it, kept in `folder`. The product itself does not need deepbet."""
    path = folder / f"{case.name}.nii.gz"
    if not path.exists():
        from deepbet.bet import BrainExtraction

        with atomic_path(path) as partial:
            BrainExtraction(no_gpu=True).run(str(case.scans["t1"]), mask_path=str(partial))
    return read_volume(path)


def heads_of(source: str, case: Case, masks: Path) -> Iterator[Head]:
    """One for each sequence. A head's brain is deepbet's mask and the tumour; a stripped scan's is its outline."""
    scans = list(read_into(standardise, case.scans).values())
    if source not in _WEIGHTS:
        brain = Volume(np.pad(fill_holes(scans[-1].voxels != 0), _MARGIN_MM), scans[-1].grid.padded(_MARGIN_MM))
        scans = [replace(scan, voxels=scan.on(brain.grid), grid=brain.grid, field_of_view=brain.grid) for scan in scans]
    elif "t1" in case.scans:
        mask = deepbet_mask(case, masks)
        tumour = 0 if case.labels is None else read_volume(case.labels).on(mask.grid, nearest=True)
        brain = Volume((mask.voxels > 0) | (tumour > 0), mask.grid)
    else:
        return
    for scan in scans:
        grid = head_grid([scan], replace(scan.field_of_view.upright(), spacing=(1.0, 1.0, 1.0)))
        image, covered = head_image(scan, grid)
        share = brain.binned(2).on(grid)
        height = np.clip(ndimage.distance_transform_edt(share < 0.5, 2) - 2 * share - 1, -1, 60)
        volumes = np.stack([image, share, height])[:, *bounding_box(covered)].astype(np.float16)
        yield Head(volumes, scan.name, source not in _WEIGHTS, _WEIGHTS.get(source, _STRIPPED_WEIGHT))


def appearances_of(example: Example) -> dict[str, Appearance]:
    """How each of a patient's sequences looks to the checks."""
    study = example.study(example.sequences)[0]
    return appearances(dict(zip(study.sequences, study.intensities, strict=True)), study.brain)


def fit_weightings(patients: Sequence[Mapping[str, Appearance]]) -> Floats:
    """(weightings, features + 1): a logistic regression, with the intercept last."""
    from sklearn.linear_model import LogisticRegression

    features = np.array([contrast_features(look) for patient in patients for look in patient.values()])
    truth = [WEIGHTING_OF[name] for patient in patients for name in patient]
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    fit = LogisticRegression(max_iter=1000).fit((features - mean) / deviation, truth)
    weights = fit.coef_ / deviation
    return np.column_stack([weights, fit.intercept_ - weights @ mean])
