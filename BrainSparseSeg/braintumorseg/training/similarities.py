"""Fitting the network whose features are the similarities of the graph around a click."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from braintumorseg.fiedler import features as learned
from braintumorseg.fiedler.features import ARCHITECTURE, EDGE, STRUCTURE, SUREST, TO_CLICK, VOXEL_MM
from braintumorseg.geometry.arrays import Floats
from braintumorseg.images.naming import SEQUENCES
from braintumorseg.network.architecture import CONTEXT_STEP
from braintumorseg.network.network import Network, compressed
from braintumorseg.progress import Progress, silent
from braintumorseg.training.click_cubes import deep_voxel, draw_click
from braintumorseg.training.click_examples import ClickExample
from braintumorseg.training.descent import descend, low_precision
from braintumorseg.training.encoder import detail_around, halved
from braintumorseg.training.torch_layers import TorchLayers

_HINTS, _DETAIL_SIDE, _FURTHER_POINTS = 5, 48, 4


def from_encoder(encoder: Network) -> Network:
    """A start from the tumour encoder, which is shown the one scan as both FLAIR and T1c."""
    count, random = len(SEQUENCES), np.random.default_rng(0)

    def merged(columns: Floats) -> Floats:
        return 0.7 * columns[..., [SEQUENCES.index("flair"), SEQUENCES.index("t1c")]].sum(-1, keepdims=True)

    def narrowed(columns: Floats) -> Floats:
        """(..., voxels x sequences + sequences) as (..., voxels + hints)."""
        image = merged(columns[..., :-count].reshape(*columns.shape[:-1], -1, count))[..., 0]
        click = random.normal(0, 0.05, (*columns.shape[:-1], _HINTS - 1))
        return np.concatenate([image, merged(columns[..., -count:]), click], -1)

    weights = {name: weight for name, weight in encoder.weights.items() if "head" not in name}
    width = ARCHITECTURE.detail_width
    weights["down0"] = narrowed(weights["down0"].reshape(-1, 8, 2 * count)).reshape(len(weights["down0"]), -1)
    weights["detail"] = narrowed(weights["detail"])
    weights["hidden"] = np.hstack([weights["hidden"][:, :width], narrowed(weights["hidden"][:, width:])])
    for name in ("coarse", "fine"):
        weights[name], weights[f"{name}.bias"] = 0.03 * weights[name], 0 * weights[f"{name}.bias"]
    return Network(ARCHITECTURE, weights)


def fit_similarities(
    start: Network,
    examples: Sequence[ClickExample],
    steps: int,
    *,
    seed: int = 0,
    rate: float = 1,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> Network:
    """Train on from `start`. The other keywords are those of `descend`."""
    layers = TorchLayers(start.weights)

    def loss(random: Generator, done: float) -> Tensor:
        side = int(random.choice([64, 80, 112], p=(0.3, 0.4, 0.3) if done > 0.85 else (0.62, 0.34, 0.04)))
        cube = draw_click(examples, side, random)
        image, active = compressed(cube.image)[None], halved(cube.tissue[None].float())[0] > 0.4
        small, at = halved(image)[0], (cube.click - 0.5) / 2
        at_click = float(small[*at.round().astype(int).clip(0, side // 2 - 1)])
        distance = 2 * VOXEL_MM * _distances(small.shape, at)
        hints = torch.stack(learned.click_hints(small, active.float(), distance, at_click))
        layers.activate(active)
        with low_precision():
            context, coarse = ARCHITECTURE.context(layers, torch.cat([small[None], hints]).movedim(0, -1))
        share, seen = halved(halved(torch.stack([cube.target, cube.tissue]).float()))
        score = coarse[..., TO_CLICK].float()
        total = 0.5 * _outline_loss(score, share, (seen > 0.3).float(), (CONTEXT_STEP * VOXEL_MM) ** 3)

        suspicion = score.detach().sigmoid() * (score > -2) * seen + share
        features, box = detail_around(ARCHITECTURE, layers, image, hints, context, suspicion, _DETAIL_SIDE)
        target, tissue = cube.target[box], cube.tissue[box].float()
        total += _outline_loss(features[..., TO_CLICK], target.float(), tissue, VOXEL_MM**3)
        total += 0.3 * _edge_loss(features[..., EDGE], target, int(random.integers(3)))
        thinned = tuple(slice(first, None, 2) for first in random.integers(2, size=3))
        return total + _points_loss(features[thinned], target[thinned], tissue[thinned], random)

    descend(layers, loss, steps, seed=seed, rate=rate, checkpoint=checkpoint, progress=progress)
    return Network(ARCHITECTURE, layers.arrays())


def _distances(shape: Sequence[int], place: Floats) -> Tensor:
    z, y, x = ((torch.arange(length) - float(at)) ** 2 for length, at in zip(shape, place, strict=True))
    return (z[:, None, None] + y[:, None] + x).sqrt()


def _outline_loss(score: Tensor, target: Tensor, tissue: Tensor, voxel_mm3: float) -> Tensor:
    """Dice, and the cross-entropy for each voxel of the lesion, so that small lesions count as much as large ones."""
    size = target.sum() + 15_000 / voxel_mm3
    entropy = functional.binary_cross_entropy_with_logits(score, target, tissue, reduction="sum") / size
    return 0.6 * entropy + _dice_loss(score.sigmoid() * tissue, target, voxel_mm3)


def _dice_loss(found: Tensor, target: Tensor, voxel_mm3: float) -> Tensor:
    slack = 100 / voxel_mm3
    return 1 - (2 * (found * target).sum() + slack) / (found.sum() + target.sum() + slack)


def _edge_loss(edges: Tensor, target: Tensor, axis: int) -> Tensor:
    """Neighbours should be alike unless the outline runs between them. Pairs far from it are many, and weigh little."""
    edges, target = edges.movedim(axis, 0).movedim(-1, 0), target.movedim(axis, 0)
    alike, apart = learned.neighbour_similarity(edges[:, 1:], edges[:, :-1]), target[1:] != target[:-1]
    entropy = -torch.where(apart, (1.001 - alike).log(), 0.3 * (alike + 0.001).log())
    return entropy.sum() / (4 * apart.sum() + 500)


def _points_loss(features: Tensor, target: Tensor, tissue: Tensor, random: Generator) -> Tensor:
    """Correct points, mostly in the largest error. Each should gain, and a loss counts several times over."""
    voxel_mm = 2 * VOXEL_MM
    first = features[..., TO_CLICK].detach().clamp(-SUREST, SUREST)
    structure = features[..., STRUCTURE].flatten(0, 2).T.contiguous()

    def missed(score: Tensor) -> Tensor:
        return _dice_loss((2 * score).sigmoid() * tissue, target.float(), voxel_mm**3)

    score, before, points, total = first, missed(first), [], torch.zeros(())
    for _ in range(_FURTHER_POINTS):
        wrong, draw = ((score > 0) != target) & (tissue > 0), random.random()
        if draw < 0.1:
            wrong = (first > -4) | target  # Also where the outline is right already.
        sides = [wrong & ~target, wrong & target]
        if not wrong.any():
            break
        sizes = np.array([float(side.sum()) for side in sides]) ** 2
        inside = bool(random.random() < sizes[1] / sizes.sum())
        voxel = deep_voxel(sides[inside], 1 if draw < 0.25 else 12, random)
        own, distance = features[*voxel], voxel_mm * _distances(first.shape, voxel.astype(float))
        effect = learned.point_effect(structure, own, distance.flatten(), inside).view(first.shape)
        points.append((inside, learned.point_strength(first[*voxel], own, inside), effect))
        score = learned.constrained(first, points)
        after = missed(score)
        entropy = _outline_loss(score, target.float(), tissue, voxel_mm**3)
        total = total + after + 0.3 * entropy + 3 * (after - before.detach()).relu()
        before = after
    return 1.5 * total / _FURTHER_POINTS
