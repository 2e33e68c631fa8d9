"""Fitting the network that finds the brain."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from braintumorseg.network.network import Network, compressed
from braintumorseg.preparation.extraction import EXTRACTOR
from braintumorseg.progress import Progress, silent
from braintumorseg.training.descent import descend, low_precision
from braintumorseg.training.encoder import detail_around, halved
from braintumorseg.training.head_cubes import draw_head
from braintumorseg.training.heads import Head
from braintumorseg.training.torch_layers import TorchLayers


def fit_extractor(
    heads: Sequence[Head], steps: int, checkpoint: Path | None = None, progress: Progress = silent
) -> Network:
    """Train the network from nothing; see `descend`."""
    layers, weights = TorchLayers({}), np.array([head.weight for head in heads])

    def loss(random: Generator, done: float) -> Tensor:
        side = 96 if done > 0.8 else 80
        scan, covered, brain = draw_head(heads[random.choice(len(heads), p=weights / weights.sum())], side, random)
        image, hints = compressed(2 * scan[None]) - covered.float(), halved(covered[None].float())
        layers.activate(hints[0] > 0)
        with low_precision():
            context, coarse = EXTRACTOR.context(layers, torch.cat([halved(image), hints]).movedim(0, -1))
        anywhere = torch.ones(context.shape[:3])
        fine, box = detail_around(EXTRACTOR, layers, image, hints, context, anywhere, 56)
        seen = halved(hints)[0]
        share = halved(halved((brain * covered)[None]))[0] / seen.clamp(min=1e-3)
        entropy = functional.binary_cross_entropy_with_logits
        return 5 * (
            entropy(coarse[..., 0].float(), share.clamp(0, 1), seen)
            + 2 * entropy(fine[..., 0], brain[box].clamp(0, 1), covered[box].float())
        )

    descend(layers, loss, steps, checkpoint=checkpoint, progress=progress)
    return Network(EXTRACTOR, layers.arrays())
