"""Random changes of pose and image quality that every network learns to ignore. Volumes are (channels, z, y, x)."""

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from braintumorseg.geometry.arrays import Array, Floats, Labels

# About where no signal lies, in interquartile ranges from the median.
_BLACK = -3.5


def log_uniform(random: Generator, low: float, high: float) -> float:
    """A factor between two bounds."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def random_pose(random: Generator, degrees: float, zoom: tuple[float, float]) -> Floats:
    """A 3x3 matrix from steps in a cube to steps in its source, both z, y, x. Left and right flip most often."""
    turn = Rotation.from_rotvec(random.normal(0, degrees / 2, 3), degrees=True).as_matrix()
    return turn * random_flips(random) * np.exp(random.normal(0, 0.06, 3)) / log_uniform(random, *zoom)


def random_flips(random: Generator) -> Floats:
    """1 or -1 for each of z, y and x."""
    return np.where(random.random(3) < (0.2, 0.2, 0.5), -1.0, 1.0)


def smooth_noise(channels: int, knots: int, shape: tuple[int, ...]) -> Tensor:
    """Unit Gaussian noise at `knots` places along each axis, and linear between them."""
    field = torch.randn(channels, knots, knots, knots)
    for length in shape:
        field = field.movedim(1, -1) @ _interpolation(knots, length)
    return field


def _interpolation(knots: int, length: int) -> Tensor:
    return (1 - (torch.linspace(0, knots - 1, length) - torch.arange(knots)[:, None]).abs()).clamp(min=0)


def cube_of(
    volumes: Floats,
    labels: Labels,
    centre: Floats,
    shape: tuple[int, ...],
    pose: Floats,
    warp: float = 0,
) -> tuple[Tensor, Tensor]:
    """The volumes, linearly, and the labels around a centre, zero outside. `warp` is an elastic shift in voxels."""
    reach = np.abs(pose) @ shape / 2 + 3 * warp + 1
    low = np.clip(centre - reach, 0, np.array(labels.shape) - 2).astype(int)
    high = np.clip(centre + reach + 1, low + 2, labels.shape).astype(int)
    box = tuple(map(slice, low, high))
    # PyTorch wants x, y, z, from -1 to 1 across the source.
    scale = 2 / (high - low)
    steps = torch.tensor((pose * scale[:, None])[::-1].copy(), dtype=torch.float32)
    z, y, x = (torch.outer(torch.arange(length) - length // 2, steps[:, axis]) for axis, length in enumerate(shape))
    middle = torch.tensor(((centre - low + 0.5) * scale - 1)[::-1].copy(), dtype=torch.float32)
    places = (z[:, None, None] + middle + y[:, None]) + x
    if warp:
        places += smooth_noise(3, 4, shape).movedim(0, -1) * torch.tensor(warp * scale[::-1], dtype=torch.float32)

    def sampled(source: Array, mode: str) -> Tensor:
        voxels = torch.from_numpy(np.array(source)).float()[None]
        return functional.grid_sample(voxels, places[None], mode, align_corners=False)[0]

    exact = not warp and np.array_equal(np.abs(pose), np.eye(3))
    cube = sampled(volumes[:, *box], "nearest" if exact else "bilinear")
    return cube, sampled(labels[None, *box], "nearest")[0].long()


def blurred(volume: Tensor, sigma: float) -> Tensor:
    """A Gaussian over the last three axes. On small cubes a matrix product is the quickest way."""
    for _ in range(3):
        places = torch.arange(volume.shape[-3])
        kernel = torch.exp(-0.5 * ((places[:, None] - places) / sigma).clamp(-8, 8) ** 2)
        volume = volume.movedim(-3, -1) @ (kernel / kernel.sum(0))
    return volume


def thick_sliced(volume: Tensor, axis: int, thickness: float, random: Generator) -> Tensor:
    """As if acquired in slices of this many voxels, and interpolated back."""
    places = torch.arange(volume.shape[axis], dtype=torch.float32)
    middles = torch.arange(-random.uniform(0, thickness), len(places) + thickness, thickness)
    distances = (places[:, None] - middles.clamp(0, len(places) - 1)).abs()
    averaging = (thickness / 2 + 0.5 - distances).clamp(0, 1)
    interpolation = (1 - (places - middles[:, None]).abs() / thickness).clamp(min=0)
    return (volume.movedim(axis, -1) @ (averaging / averaging.sum(0) @ interpolation)).movedim(-1, axis)


def fading(tumour: Tensor, voxel_mm: float, random: Generator) -> Tensor:
    """The share of its brightness that each voxel of a tumour is to lose."""
    return (2.5 * blurred(tumour.float(), 2.5 / voxel_mm)).clamp(max=1) * random.uniform(0.25, 0.8)


def faded(volume: Tensor, share: Tensor, voxel_mm: float) -> Tensor:
    """Faint tumours are rare, and are the ones that get missed."""
    # Only the smooth part fades, or the tumour would give itself away by its lack of noise.
    return volume - share * blurred(volume, 0.8 / voxel_mm).relu()


def less_enhanced(t1c: Tensor, enhancing: Tensor, voxel_mm: float, random: Generator) -> Tensor:
    """As with less contrast agent."""
    share = (2.5 * blurred(enhancing.float(), 1.5 / voxel_mm)).clamp(max=1) * random.uniform(0.2, 0.65)
    return t1c - share * t1c.relu()


def degraded(volume: Tensor, random: Generator, voxel_mm: float = 1) -> Tensor:
    """One sequence, in interquartile ranges from the median, as another scanner might have shown it."""
    if random.random() < 0.5:
        field = smooth_noise(1, int(random.integers(2, 4)), volume.shape)[0] * random.uniform(0, 0.09)
        volume = (volume - _BLACK) * field.exp() + _BLACK
    if random.random() < 0.3:
        volume = torch.where(volume > 0, volume * log_uniform(random, 0.7, 1.4), volume)
    if random.random() < 0.25:
        volume = volume + torch.randn_like(volume) * log_uniform(random, 0.04, 0.3) / voxel_mm
    if random.random() < 0.1:
        axis = int(random.choice(3, p=(0.7, 0.15, 0.15)))
        volume = thick_sliced(volume, axis, random.uniform(2, 7) / voxel_mm, random)
    elif random.random() < 0.06:
        volume = blurred(volume, random.uniform(0.5, 1.1) / voxel_mm)
    return volume * float(np.exp(random.normal(0, 0.16))) + random.normal(0, 0.13)
