"""Fitting the model of location: the mean shape of a brain, and prototype places for each structure of SRI24."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.cluster.vq import kmeans2

from braintumorseg.geometry.arrays import Array, Mask
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.morphology import dilate, fill_holes
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.cases import Case
from braintumorseg.images.reading import read_volume
from braintumorseg.preparation.atlas import BRATS_GRID, SHAPE_GRID

# By the start of the atlas's names. Ventricles have no place, since a tumour pushes them aside.
_LOBES = {
    "frontal": "Precentral|Frontal|Rolandic|Supp_Motor|Olfactory|Rectus|Cingulum_(Ant|Mid)|Paracentral",
    "parietal": "Postcentral|Parietal|SupraMarginal|Angular|Precuneus|Cingulum_Post",
    "temporal": "Temporal|Heschl|Fusiform|Hippocampus|ParaHippocampal|Amygdala",
    "occipital": "Occipital|Calcarine|Cuneus|Lingual",
    "cerebellum": "Cerebelum|Vermis",
    "brainstem": "Pons",
}
_DEEP = {
    "insula": "Insula",
    "corpus callosum": "CorpusCallosum",
    "basal ganglia": "Caudate|Putamen|Pallidum",
    "thalamus": "Thalamus",
}
STRUCTURES = (*_LOBES, *_DEEP)
_DEEP_REACH_MM, _PROTOTYPES_PER_ROOT_ML = 3, 36


def atlas_structures(folder: Path) -> tuple[Volume, float]:
    """On the BraTS grid, each voxel's place in STRUCTURES from 1, or 0 outside the brain; and the midline's x.

    The atlas labels grey matter. White matter goes to a deep structure if it lies close, and else to the nearest lobe.
    """
    labels = read_volume(folder / "tzo116plus.nii.gz").on(BRATS_GRID, nearest=True)
    lines = (line.split() for line in (folder / "SRI24-tzo116plus.txt").read_text().splitlines())
    names = {int(words[0]): words[1] for words in lines if words}

    def named(pattern: str) -> Mask:
        return np.isin(labels, [value for value, name in names.items() if re.match(pattern, name)])

    def nearest(numbers: Array) -> tuple[Array, Array]:
        distances, places = ndimage.distance_transform_edt(numbers == 0, return_indices=True)
        return numbers[*places], distances

    numbers = np.select([*map(named, (_LOBES | _DEEP).values())], range(1, len(STRUCTURES) + 1)).astype(np.uint8)
    lobe, to_lobe = nearest(numbers * (numbers <= len(_LOBES)))
    deep, to_deep = nearest(numbers * (numbers > len(_LOBES)))
    brain = dilate(read_volume(folder / "tissues.nii.gz").on(BRATS_GRID, nearest=True) > 0, 3)
    left, right = (np.nonzero(named(rf".*_{side}$"))[2].mean() for side in "LR")
    if left < right:
        raise ValueError("The atlas's left is not the patient's.")
    structures = np.where(to_deep <= np.minimum(to_lobe, _DEEP_REACH_MM), deep, lobe) * brain
    return Volume(structures, BRATS_GRID), float(left + right) / 2


def fit_atlas(folder: Path, cases: Sequence[Case]) -> dict[str, Array]:
    """Both hemispheres share one model. The brain's shape is the mean of those patients who lie in SRI24's space."""
    structures, midline = atlas_structures(folder)
    prototypes = []
    for number in range(1, len(STRUCTURES) + 1):
        points = BRATS_GRID.index_to_lps(np.argwhere(structures.voxels == number)[:, ::-1])
        points[:, 0] = np.abs(points[:, 0] - midline)
        count = round(_PROTOTYPES_PER_ROOT_ML * (len(points) / 2000) ** 0.5)
        sample = np.random.default_rng(0).choice(points, 60 * count)
        prototypes.append(kmeans2(sample, sample[:count], 8, minit="matrix")[0])

    scans = (read_volume(case.scans["t1c"]) for case in cases)
    masks = [scan.voxels != 0 for scan in scans if scan.grid.same_as(BRATS_GRID)]
    to_atlas = np.eye(4) - np.diag([midline], 3)
    fine = Grid(tuple(2 * length - 1 for length in SHAPE_GRID.size), (2.0,) * 3, SHAPE_GRID.origin)
    share = Volume(np.mean(masks, axis=0).astype(np.float32), BRATS_GRID.moved(to_atlas)).on(fine)
    brain = fill_holes(share + share[..., ::-1] > 1)
    distances = np.where(
        brain, 1 - ndimage.distance_transform_edt(brain, 2), ndimage.distance_transform_edt(~brain, 2) - 1
    )
    return {
        "structures": np.array(STRUCTURES),
        "structure_of": np.repeat(range(len(STRUCTURES)), list(map(len, prototypes))).astype(np.uint8),
        "prototypes": np.vstack(prototypes).astype(np.float16),
        "midline": np.array([midline], np.float32),
        "centre": fine.index_to_lps(np.argwhere(brain).mean(axis=0)[::-1]).astype(np.float32),
        "distances": (np.round(8 * ndimage.gaussian_filter(distances, 1)[::2, ::2, ::2]) / 8).astype(np.float16),
    }
