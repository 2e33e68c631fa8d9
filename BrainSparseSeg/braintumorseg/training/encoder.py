"""Fitting the tumour encoder. A linear head stands in for the dictionaries meanwhile, and is then dropped."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from braintumorseg.geometry.arrays import Box, Mask
from braintumorseg.labels.classes import HEALTHY, REGIONS
from braintumorseg.network.architecture import CONTEXT_STEP, Architecture
from braintumorseg.network.network import Network, compressed
from braintumorseg.progress import Progress, silent
from braintumorseg.training.descent import Loss, descend, low_precision
from braintumorseg.training.patients import NORMAL, OUTSIDE, Example
from braintumorseg.training.torch_layers import TorchLayers
from braintumorseg.training.tumour_cubes import draw_cube

_COARSE_WEIGHT = 0.5


def halved(volume: Tensor) -> Tensor:
    """(channels, z, y, x) averaged to half the resolution."""
    volume = volume[:, ::2] + volume[:, 1::2]
    volume = volume[:, :, ::2] + volume[:, :, 1::2]
    return (volume[..., ::2] + volume[..., 1::2]) / 8


def detail_around(
    architecture: Architecture,
    layers: TorchLayers,
    image: Tensor,
    hints: Tensor,
    context: Tensor,
    odds: Tensor,
    side: int,
) -> tuple[Tensor, Box]:
    """The detail half's features in a cube around one voxel of context, drawn with these odds, and that cube's box."""
    middle = np.array(np.unravel_index(int(torch.multinomial(odds.flatten(), 1)), context.shape[:3]))
    length = side // CONTEXT_STEP
    start = np.clip(middle - length // 2, 0, len(context) - length)
    coarse_box, half_box, box = (tuple(map(slice, start * step, (start + length) * step)) for step in (1, 2, 4))
    layers.activate(None)
    folded = layers.join(layers.fold(image[:, *box].movedim(0, -1)), hints[:, *half_box].movedim(0, -1))
    with low_precision():
        return architecture.detail(layers, folded, context[coarse_box]).float(), box


def fit_encoder(
    start: Network,
    examples: Sequence[Example],
    classes: Sequence[str],
    steps: int,
    *,
    seed: int = 0,
    rate: float = 1,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> Network:
    """Train an encoder on from `start`, whose weights may be none. The other keywords are those of `descend`."""
    layers = TorchLayers(start.weights)
    regions = np.array(
        [
            [name != HEALTHY if region == "whole" else name in members for name in classes]
            for region, members in REGIONS.items()
        ]
    )
    loss = _tumour_loss(start.architecture, layers, examples, regions)
    descend(layers, loss, steps, seed=seed, rate=rate, checkpoint=checkpoint, progress=progress)
    return Network(start.architecture, layers.arrays())


def _tumour_loss(architecture: Architecture, layers: TorchLayers, examples: Sequence[Example], regions: Mask) -> Loss:
    # Patients with only the whole tumour outlined teach less.
    weights = np.array([0.55 if (each.allowed.sum(axis=1) == regions[0].sum()).any() else 1 for each in examples])
    classes, members = regions.shape[1], torch.from_numpy(regions)

    def loss(random: Generator, done: float) -> Tensor:
        example = examples[random.choice(len(examples), p=weights / weights.sum())]
        # Small cubes teach more for their cost, but the network must also get used to seeing far.
        side, detail_side = (112, 56) if random.random() < (0.5 if done > 0.8 else 0.1) else (80, 48)
        cube = draw_cube(example, side, regions, random)
        image, hints = compressed(cube.image), halved(cube.coverage)
        layers.activate(hints.amax(0) > 0)
        with low_precision():
            context, coarse = architecture.context(layers, torch.cat([halved(image), hints]).movedim(0, -1))
        logits = layers.dense("coarse head", coarse.float(), classes)
        corner = random.integers(2, size=3)
        labels = layers.fold(cube.labels[corner[0] :: 2, corner[1] :: 2, corner[2] :: 2, None]).flatten(0, 2)
        total = _COARSE_WEIGHT * partial_label_loss(logits.flatten(0, 2), labels, cube.allowed, members, 8)

        # The detail half runs where it will when segmenting: around tumour, and whatever is taken for tumour.
        suspicion = (1 - logits.detach().softmax(-1)[..., 0]).flatten() * (labels != OUTSIDE).any(-1)
        suspicion = suspicion * (suspicion > 0.1) + (labels > NORMAL).float().mean(-1)
        if suspicion.sum() < 3:
            return total
        features, box = detail_around(architecture, layers, image, hints, context, suspicion, detail_side)
        logits = layers.dense("fine head", features, classes).flatten(0, 2)
        return total + partial_label_loss(logits, cube.labels[box].reshape(-1, 1), cube.allowed, members, 1)

    return loss


def partial_label_loss(logits: Tensor, labels: Tensor, allowed: Tensor, regions: Tensor, voxel_mm3: float) -> Tensor:
    """Cross-entropy of the allowed classes together, plus the Dice loss of each region where the labels decide it.

    `logits` is (voxels, classes), and `labels` (voxels, samples) holds the labels within each voxel.
    """
    counts = torch.zeros(len(allowed), len(labels)).scatter_add_(0, labels.T, torch.ones(labels.T.shape))
    counts[OUTSIDE] = 0
    posterior = functional.softmax(logits.T.contiguous(), 0)
    entropy = -(counts * (allowed.float() @ posterior + 1e-7).log()).sum() / counts.sum().clamp(min=1000)
    inside = ~(allowed & ~regions[:, None]).any(-1)
    decided = inside | ~(allowed & regions[:, None]).any(-1)
    # (regions, labels): how much of each label is put in each region.
    found = regions.float() @ (posterior @ counts.T)
    truth = inside.float() @ counts.sum(1)
    slack = 150 / voxel_mm3
    dice = (2 * (found * inside).sum(1) + slack) / ((found * decided).sum(1) + truth + slack)
    return 1.5 * entropy + (1 - dice).mean() * 1.0
