"""Training cubes for brain extraction: heads at 2 mm, altered far enough to stand for any sequence."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from braintumorseg.training import augmentation
from braintumorseg.training.augmentation import blurred, log_uniform, smooth_noise
from braintumorseg.training.heads import Head


def draw_head(head: Head, side: int, random: Generator) -> tuple[Tensor, Tensor, Tensor]:
    """The (z, y, x) scan, where it was acquired, and the share of brain in each voxel."""
    size = np.array(head.volumes.shape[1:])
    centre = size / 2 + random.uniform(-1, 1, 3) * np.maximum((size - side) / 2, 10)
    pose = augmentation.random_pose(random, 30, (0.78, 1.25))
    acquired = np.ones(size, np.uint8)
    (scan, brain, height), inside = augmentation.cube_of(head.volumes, acquired, centre, (side,) * 3, pose, 3)
    covered = inside > 0
    level = float((scan * brain).sum() / (brain.sum() + 1)) or 0.8
    if head.stripped:
        scan = scan + (1 - brain) * drawn_skull(height, level, random) * covered
    elif head.sequence != "t2" and random.random() < 0.25:
        scan = _like_t2(scan, brain, level, random)
    if random.random() < 0.4:
        scan = _with_lesion(scan, brain, level, random)
    if random.random() < 0.35:
        # Most heads end at the skull base, but many scans go on through the face and neck.
        beyond = ~covered | (height > 24)
        clutter = _texture(scan.shape, random) * level * (smooth_noise(1, 3, scan.shape)[0] > random.uniform(-1, 0.3))
        scan, covered = torch.where(beyond, clutter, scan), covered | beyond
    if random.random() < 0.3:
        axis, cut = int(random.choice(3, p=(0.7, 0.15, 0.15))), int(random.integers(side // 2))
        covered.narrow(axis, random.choice([0, side - cut]), cut).zero_()
    scan = level * (scan.relu() / level) ** log_uniform(random, 0.65, 1.5)
    scan = scan * (smooth_noise(1, 3, scan.shape)[0] * random.uniform(0, 0.3)).exp()
    if random.random() < 0.25:
        scan = augmentation.thick_sliced(scan, int(random.integers(3)), random.uniform(1.5, 3.5), random)
    if random.random() < 0.5:
        scan = (scan + torch.randn_like(scan) * log_uniform(random, 0.01, 0.15)).abs()
    if random.random() < 0.15:
        scan = scan + random.uniform(0, 0.6)
    return scan * log_uniform(random, 0.7, 1.4) * covered, covered, brain


def _texture(shape: tuple[int, ...], random: Generator) -> Tensor:
    field = blurred(torch.randn(shape), random.uniform(1, 3))
    return (random.uniform(0.4, 1) + random.uniform(0.2, 0.7) * field / field.std()).relu()


def drawn_skull(height: Tensor, level: float, random: Generator) -> Tensor:
    """Fluid, two tables of bone with marrow between, muscle and fat, for a brain that came without them."""
    if random.random() < 0.1:
        return torch.zeros_like(height)
    wobble = smooth_noise(3, 6, height.shape)
    edge, result = torch.zeros_like(height), torch.zeros_like(height)
    thickness = (random.uniform(0, 2.5), 2, random.uniform(1, 4), 1.5, random.uniform(1, 4), random.uniform(2, 6))
    signal = (log_uniform(random, 0.15, 2.5), 0.15, random.uniform(0.3, 1.6), 0.15, 0.7, random.uniform(0.6, 2.8))
    before = torch.ones_like(height)
    for index, (millimetres, brightness) in enumerate(zip(thickness, signal, strict=True)):
        edge = edge + (millimetres * (1 + 0.5 * wobble[index % 3])).relu()
        beyond = (0.5 + (height - edge) / 2).clamp(0, 1)
        result, before = result + (before - beyond) * brightness, beyond
    return result * level * (0.7 + 0.4 * _texture(height.shape, random))


def _like_t2(scan: Tensor, brain: Tensor, level: float, random: Generator) -> Tensor:
    """Bright fluid. Few heads come with a T2."""
    within = (blurred(brain, 0.7) * random.uniform(1, 2)).clamp(max=1)
    local = blurred(scan * brain, 8) / (blurred(brain, 8) + 1e-3) + 0.05
    inverted = level * (0.7 + random.uniform(1.5, 3.5) * (1.1 - scan / local).clamp(0, 0.7))
    return torch.lerp(scan * random.uniform(0.5, 1.2), inverted, within)


def _with_lesion(scan: Tensor, brain: Tensor, level: float, random: Generator) -> Tensor:
    """A mass with a rim and a halo, of any brightness. It often reaches the surface, and is brain all the same."""
    middle = random.uniform(0.2, 0.8, 3) * scan.shape
    z, y, x = (((torch.arange(n) - at) / random.uniform(7, 18)) ** 2 for n, at in zip(scan.shape, middle, strict=True))
    radius = (z[:, None, None] + y[:, None] + x).sqrt() + 0.15 * smooth_noise(1, 9, scan.shape)[0]
    for edge in (1.4, 1, random.uniform(0.3, 0.9)):
        share = ((edge - radius) * 12).clamp(0, 1) * brain * random.uniform(0.5, 1)
        scan = scan + share * (level * log_uniform(random, 0.25, 2.6) - scan)
    return scan
