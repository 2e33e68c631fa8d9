"""Training cubes for the network that answers a click: gliomas, and drawn lesions that stand for every other tumour."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from braintumorseg.fiedler.features import VOXEL_MM
from braintumorseg.geometry.arrays import Floats, Indices
from braintumorseg.geometry.boxes import bounding_box, start_of
from braintumorseg.training import augmentation
from braintumorseg.training.augmentation import blurred, log_uniform, smooth_noise
from braintumorseg.training.click_examples import AROUND_BRAIN, BEYOND, BRAIN, ENHANCING, WHOLE, ClickExample
from braintumorseg.training.head_cubes import drawn_skull

# How often each kind of scan gives a real tumour, and a place for a drawn one. The key is (stripped, sequence).
# Heads have no label for the core, and their T1 would teach a click to take the oedema.
_REAL = {
    (True, "flair"): 21, (True, "t1c"): 28, (True, "t1"): 15, (True, "t2"): 7,
    (False, "flair"): 11,
}  # fmt: skip
_DRAWN = {(True, "t1c"): 2, (True, "t1"): 2, (True, "flair"): 1, (True, "t2"): 1, (False, "t1c"): 4, (False, "t1"): 2}
_DRAWN_SHARE, _PLAIN_SHARE, _SLAB_SHARE = 0.16, 0.09, 0.12
_HALF = (slice(None, None, 2),) * 3


@dataclass(frozen=True)
class ClickCube:
    """One training sample, (z, y, x) at the network's voxel size."""

    image: Tensor
    tissue: Tensor
    target: Tensor
    click: Floats
    """(z, y, x) index."""


def draw_click(examples: Sequence[ClickExample], side: int, random: Generator) -> ClickCube:
    """A cube with a lesion, and a click somewhere near its middle."""
    while True:
        kind = random.random()
        if kind < _PLAIN_SHARE:
            image, tissue, target = _plain_scene(side, random)
        else:
            drawn = kind < _PLAIN_SHARE + _DRAWN_SHARE
            image, tissue, target = _scene(_chosen(examples, _DRAWN if drawn else _REAL, random), drawn, side, random)
        if random.random() < _SLAB_SHARE:
            image, tissue, target = _slab(image, tissue, target, random)
        if (target & tissue)[_HALF].any():
            break
    # Most people click near the middle, and some anywhere.
    voxel = 2 * deep_voxel((target & tissue)[_HALF], 16 if random.random() < 0.55 else 2, random)
    return ClickCube(image, tissue, target & tissue, voxel + random.uniform(-0.5, 0.5, 3))


def deep_voxel(mask: Tensor, power: float, random: Generator) -> Indices:
    """One of a mask's voxels, with odds that are its depth to this power."""
    box = bounding_box(mask.numpy())
    depth = ndimage.distance_transform_edt(np.pad(mask.numpy()[box], 1))
    odds = (depth.ravel() / depth.max()) ** power
    return np.array(np.unravel_index(random.choice(len(odds), p=odds / odds.sum()), depth.shape)) - 1 + start_of(box)


def _chosen(examples: Sequence[ClickExample], shares: dict[tuple[bool, str], int], random: Generator) -> ClickExample:
    kinds = [(each.stripped, each.sequence) for each in examples]
    counts = Counter(kinds)
    odds = np.array([shares.get(kind, 0) / counts[kind] for kind in kinds])
    return examples[random.choice(len(examples), p=odds / odds.sum())]


def _scene(example: ClickExample, drawn: bool, side: int, random: Generator) -> tuple[Tensor, Tensor, Tensor]:
    places = example.places(BRAIN if drawn else example.target)
    if not len(places):
        return torch.zeros((side,) * 3), *torch.zeros((2, *(side,) * 3), dtype=torch.bool)
    around = places[random.integers(len(places), size=1 if drawn else 3)].mean(axis=0)
    zoom = (0.45, 0.8) if random.random() < 0.12 else (0.8, 1.3)
    pose = augmentation.random_pose(random, 24, zoom) * VOXEL_MM
    shift = random.uniform(-1, 1, 3) * side / 8
    (image,), labels = augmentation.cube_of(
        example.image[None], example.labels, around - pose @ shift, (side,) * 3, pose, random.choice([0, 3.0])
    )
    tissue, target = labels != BEYOND, labels >= example.target
    if drawn:
        image, target = _with_lesion(image, labels >= BRAIN, side / 2 + shift, 3.5, random)
        # A drawn lesion that runs into the patient's own has no one right outline.
        target &= not (target & (labels >= WHOLE)).any()
    elif example.sequence in ("flair", "t2") and random.random() < 0.25:
        image = augmentation.faded(image, augmentation.fading(target, VOXEL_MM, random), VOXEL_MM)
    elif example.sequence == "t1c" and random.random() < 0.15:
        image = augmentation.less_enhanced(image, labels == ENHANCING, VOXEL_MM, random)
    if example.stripped:
        outside = labels <= AROUND_BRAIN
        black = float(image[labels == AROUND_BRAIN].median().nan_to_num(-4).clamp(max=-2))
        if random.random() < 0.25:
            image, tissue = _with_skull(image, outside, black * random.uniform(0.6, 1), random)
        else:
            image = augmentation.degraded(image, random, VOXEL_MM)
            return torch.where(labels == AROUND_BRAIN, black * log_uniform(random, 0.7, 1.4), image), tissue, target
    return augmentation.degraded(image, random, VOXEL_MM), tissue, target


def _with_skull(image: Tensor, outside: Tensor, black: float, random: Generator) -> tuple[Tensor, Tensor]:
    coarse = torch.from_numpy(ndimage.distance_transform_edt(outside[_HALF].numpy(), 2 * VOXEL_MM)).float()
    height = functional.interpolate(coarse[None, None], scale_factor=2, mode="trilinear")[0, 0] - VOXEL_MM
    skull = drawn_skull(height, -black, random) + black
    return torch.where(outside, skull, image) * random.uniform(0.6, 1), height < 22


def _radii(shape: tuple[int, ...], middle: Floats, radius_mm: float, random: Generator) -> Tensor:
    """1 on the surface of a lumpy ellipsoid, and 0 in its middle."""
    axes = radius_mm / VOXEL_MM * np.exp(random.normal(0, 0.16, 3))
    z, y, x = (((torch.arange(n) - at) / axis) ** 2 for n, at, axis in zip(shape, middle, axes, strict=True))
    lumps = smooth_noise(1, int(random.integers(5, 14)), shape)[0] * random.uniform(0, 0.18)
    return (z[:, None, None] + y[:, None] + x).sqrt() * (1 + lumps)


def _with_lesion(
    image: Tensor, brain: Tensor, middle: Floats, contrast: float, random: Generator
) -> tuple[Tensor, Tensor]:
    """Solid like a meningioma or ringed like a metastasis, of any brightness. It may lie flat against the skull."""
    radius = log_uniform(random, 3.5, 30)
    radii, softness = _radii(image.shape, middle, radius, random), random.uniform(0.7, 1.8)

    def within(edge: float, radii: Tensor = radii) -> Tensor:
        return (0.5 + (edge - radii) * radius / (VOXEL_MM * softness)).clamp(0, 1) * brain

    level = log_uniform(random, 0.3, 1.6) * contrast * (1 if random.random() < 0.62 else -0.6)
    if random.random() < 0.25:
        image = image - within(random.uniform(1.2, 2)) * random.uniform(0.3, 1)  # Oedema, as T1 shows it.
    mottle = blurred(torch.randn(image.shape), random.uniform(0.7, 2.5))
    inside = level + mottle / mottle.std() * log_uniform(random, 0.01, 0.25) * abs(level)
    if level > 0 and random.random() < 0.4:
        inside = inside - within(random.uniform(0.3, 0.85)) * (level + random.uniform(0, 0.6) * contrast)
    target = radii < 1
    if radius > 8 and random.random() < 0.3:
        # A lobe that may or may not be meant, which only a further point can settle.
        heading = random.standard_normal(3)
        place = middle + heading / np.linalg.norm(heading) * radius / VOXEL_MM * random.uniform(1.1, 1.5)
        lobe = _radii(image.shape, place, radius * random.uniform(0.45, 0.8), random)
        image = torch.lerp(image, torch.tensor(level * random.uniform(0.6, 1.1)), within(1, lobe))
        target = target | ((lobe < 1) & bool(random.random() < 0.6))
    return torch.lerp(image, inside, within(1)), target & brain


def _plain_scene(side: int, random: Generator) -> tuple[Tensor, Tensor, Tensor]:
    """Phantoms and test objects: even tissue, perhaps with a skull, a vessel and a ventricle."""
    shape, contrast = (side,) * 3, log_uniform(random, 2.5, 14)
    middle = side / 2 + random.uniform(-1, 1, 3) * side / 8
    image, brain = torch.zeros(shape), torch.ones(shape, dtype=torch.bool)
    tissue = brain
    if random.random() < 0.6:
        head = _radii(shape, middle + random.normal(0, 14, 3), 62, random)
        image = torch.where(head < 1, 0, torch.where((head > 1.08) & (head < 1.2), 1.2 * contrast, -contrast))
        brain, tissue = head < 1, head < 1.3
    if random.random() < 0.6:
        ventricle = _radii(shape, middle + random.normal(0, 9, 3), random.uniform(8, 16), random) < 1
        image[ventricle & brain] = -contrast * random.uniform(0.8, 1.3)
    if random.random() < 0.4:
        vessel = [slice(int(at), int(at) + int(random.integers(1, 4))) for at in middle + random.normal(0, 1.5, 3)]
        vessel[random.integers(3)] = slice(None)
        image[*vessel] = torch.where(brain[*vessel], contrast, image[*vessel])
    image, target = _with_lesion(blurred(image, 0.5), brain, middle, contrast, random)
    if random.random() < 0.2:
        image = augmentation.thick_sliced(image, 0, random.uniform(2, 4.5), random)
    return image.clamp(min=-12) + torch.randn(shape) * random.choice([0, 0.3, 0.6]), tissue, target


def _slab(image: Tensor, tissue: Tensor, target: Tensor, random: Generator) -> tuple[Tensor, Tensor, Tensor]:
    """A few slices through the lesion, or a single one, which the network sees repeated."""
    axis = int(random.choice(3, p=(0.6, 0.2, 0.2)))
    through = int(target.sum([other for other in range(3) if other != axis]).argmax())
    distance = (torch.arange(len(image)) - through).abs().view([-1 if each == axis else 1 for each in range(3)])
    reach = int(log_uniform(random, 1, 16))
    if random.random() < 0.4:
        image, tissue, target = (each.narrow(axis, through, 1).expand_as(each) for each in (image, tissue, target))
        reach = 8
    return image * (distance <= reach), tissue & (distance <= reach), target
