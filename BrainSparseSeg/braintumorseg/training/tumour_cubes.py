"""Training cubes for the tumour encoder: altered patients, with the classes that each voxel may have."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from braintumorseg.geometry.arrays import Mask
from braintumorseg.images.naming import SEQUENCES
from braintumorseg.training import augmentation
from braintumorseg.training.patients import NORMAL, OUTSIDE, Example

FLAIR, T1, T1C, T2 = range(len(SEQUENCES))


@dataclass(frozen=True)
class Cube:
    """One training sample."""

    image: Tensor
    """(sequences, z, y, x), zero where `coverage` is."""
    coverage: Tensor
    labels: Tensor
    allowed: Tensor


def draw_cube(example: Example, side: int, regions: Mask, random: Generator) -> Cube:
    """`regions` is (3, classes): whole tumour, core and enhancing."""
    present = tuple(SEQUENCES.index(name) for name in example.sequences if name in SEQUENCES)
    sequences = _chosen_sequences(present, random)
    tumour = [value for value in example.places if value != NORMAL]
    places = example.places[random.choice(tumour) if tumour and random.random() < 0.72 else NORMAL]
    centre = places[random.integers(len(places))] + random.integers(-side // 5, side // 5 + 1, 3)
    # A cube that is mostly air teaches little.
    size = np.array(example.labels.shape)
    centre = np.clip(centre, np.minimum(side * 0.4, size / 2), np.maximum(size - side * 0.4, size / 2)).round()
    if random.random() < 0.3:
        pose, warp = np.diag(augmentation.random_flips(random)), 0.0
    else:
        zoom = (0.55, 0.8) if random.random() < 0.12 else (0.78, 1.28)
        pose, warp = augmentation.random_pose(random, 24, zoom), random.choice([0, 3.0])
    rows = [example.sequences.index(SEQUENCES[sequence]) for sequence in sequences]
    stack, labels = augmentation.cube_of(example.volumes[rows], example.labels, centre, (side,) * 3, pose, warp)
    volumes = dict(zip(sequences, stack.nan_to_num(), strict=True))
    acquired = dict(zip(sequences, (stack == stack) & (labels != OUTSIDE), strict=True))
    allowed = example.allowed.copy()
    if T1 in volumes and random.random() < (0.04 if T1C in volumes else 0.3):
        # A plain T1 is sometimes given as T1c.
        volumes[T1C], acquired[T1C] = volumes.pop(T1), acquired[T1]
        sequences = [sequence for sequence in sequences if sequence != T1C]
    if T1C not in sequences:
        allowed[(allowed & regions[1]).any(axis=1)] |= regions[1]
    if random.random() < 0.3:
        share = augmentation.fading(labels > NORMAL, 1, random)
        for sequence in volumes.keys() & {FLAIR, T2}:
            volumes[sequence] = augmentation.faded(volumes[sequence], share, 1)
    if T1C in volumes and random.random() < 0.15:
        enhancing = torch.from_numpy(~(allowed & ~regions[2]).any(axis=1))[labels]
        volumes[T1C] = augmentation.less_enhanced(volumes[T1C], enhancing, 1, random)
    if random.random() < 0.22:
        _add_white_matter_lesions(volumes, labels, random)

    image, coverage = torch.zeros(2, len(SEQUENCES), *labels.shape)
    for sequence, volume in volumes.items():
        if sequence != T1C and len(volumes) > 1 and random.random() < 0.08:
            volume = volume.roll(random.integers(-1, 2, 3).tolist(), (0, 1, 2))
        coverage[sequence] = acquired[sequence]
        if len(volumes) > 2 and sequence in (T1, T2) and random.random() < 0.04:
            coverage[sequence, : random.integers(side // 2)] = 0
        image[sequence] = augmentation.degraded(volume, random) * coverage[sequence]
    return Cube(image, coverage, labels, torch.from_numpy(allowed))


def _chosen_sequences(present: tuple[int, ...], random: Generator) -> list[int]:
    draw = random.random()
    if draw < 0.55:
        return list(present)
    wanted = (FLAIR, T1C) if draw < 0.76 else np.flatnonzero(random.random(4) < (0.6, 0.45, 0.6, 0.5))
    return [sequence for sequence in present if sequence in wanted] or [present[random.integers(len(present))]]


def _add_white_matter_lesions(volumes: dict[int, Tensor], labels: Tensor, random: Generator) -> None:
    """Plaques and periventricular bands, as in multiple sclerosis and small vessel disease. They are no tumour."""
    halved = (slice(None, None, 2),) * 3
    deep = (augmentation.blurred((labels[halved] != OUTSIDE).float(), 5) - 0.93).clamp(0, 0.05) / 0.05
    clear = (1 - 12 * augmentation.blurred((labels[halved] > NORMAL).float(), 3)).relu()
    sequence = min(volumes)
    fluid = volumes[sequence][halved] * (-1 if sequence == T2 else 1) < -1.3
    ventricles = augmentation.blurred((augmentation.blurred(fluid.float(), 1.2) > 0.7) * deep, 2.5)
    shape = fluid.shape
    field = augmentation.blurred(torch.randn(shape), random.uniform(1.1, 2.2))
    field = field / field[4:-4, 4:-4, 4:-4].std() + 0.5 * augmentation.smooth_noise(1, 4, shape)[0]
    field = field + (8 * ventricles).clamp(max=1.4) * random.uniform(0.3, 2) - random.uniform(1.9, 3)
    share = (field * random.uniform(1.2, 3)).clamp(0, 1) * deep * clear
    share = torch.nn.functional.interpolate(share[None, None], scale_factor=2, mode="trilinear")[0, 0]
    share = share * (volumes[sequence] * (-1 if sequence == T2 else 1) + 1.6).clamp(0, 1)
    bright, dark = random.uniform(1.2, 4), -random.uniform(0.1, 1.1)
    for sequence, level in ((FLAIR, bright), (T2, random.uniform(0.8, 2.2)), (T1, dark), (T1C, dark)):
        if sequence in volumes:
            volumes[sequence] = volumes[sequence] + share * (level - 0.5 * volumes[sequence])
