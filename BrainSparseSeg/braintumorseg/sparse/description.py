"""What is coded for each voxel: the encoder's features, and patches of the sequences that it does not read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from braintumorseg.geometry.arrays import Floats, Indices, Mask
from braintumorseg.geometry.filters import block_means
from braintumorseg.images.naming import SEQUENCES
from braintumorseg.network.architecture import CONTEXT_STEP
from braintumorseg.network.lattice import Lattice
from braintumorseg.network.network import Encoding, Network, compressed
from braintumorseg.preparation.study import PreparedStudy
from braintumorseg.sparse.patches import Patches
from braintumorseg.threads import thread_map

Descriptions = Callable[[slice], Floats]
"""Gives (voxels, length) for a run of the voxels that were asked for."""

LARGEST_PATCH = 7
# Percentiles of a brain, and where they usually lie in interquartile ranges from its median.
_TAIL_PERCENTILES, _USUAL_TAILS = (1, 99.8), (-2.5, 4.0)


@dataclass(frozen=True)
class Descriptor:
    """How a model describes voxels. With an encoder it works coarse to fine; without, on patches alone."""

    encoder: Network | None
    encoded: tuple[str, ...]
    """The sequences that the encoder is given."""
    patched: tuple[str, ...]
    patch_size: int
    spacing: int
    """Of the finest grid: 1 or 2 mm."""
    tails: float = 0
    """From 0 to 1: how far each scan's darkest and brightest values are brought to a common level."""


class DescribedStudy:
    """One patient under one descriptor."""

    def __init__(self, study: PreparedStudy, descriptor: Descriptor) -> None:
        self._study, self._descriptor = study, descriptor
        self.brain = study.brain if descriptor.spacing == 1 else block_means(study.brain) > 0
        # The encoder has a place for each of the usual sequences, whether or not it is given.
        slots = SEQUENCES if descriptor.encoder else ()
        self.sequences = (*(name if name in descriptor.encoded else "" for name in slots), *descriptor.patched)
        self._image = np.zeros((len(self.sequences), *study.brain.shape), np.float32)
        self._encoded, self._patched = self._image[: len(slots)], self._image[len(slots) :]
        thread_map(self._fill, [name for name in self.sequences if name in study.sequences])

    def intensities(self) -> Callable[[Indices], Floats]:
        """Gives (sequences, voxels) at flat indices of the finest grid."""
        image = self._image if self._descriptor.spacing == 1 else block_means(self._image)
        return lambda voxels: image.reshape(len(image), -1).take(voxels, axis=1)

    def coarse(self) -> tuple[Lattice, Floats]:
        """The brain's voxels at 4 mm, and (voxels, length) descriptions."""
        features = self._encoding.coarse
        return features.lattice, np.hstack([features.rows, self.patches(CONTEXT_STEP, features.lattice.flat)[:]])

    def fine(self, chosen: Mask | None) -> tuple[Indices, Descriptions]:
        """Flat indices into the finest grid, and their descriptions: within chosen voxels of 4 mm, or everywhere."""
        spacing = self._descriptor.spacing
        if chosen is None:
            voxels = np.flatnonzero(self.brain)
            return voxels, self.patches(spacing, voxels).__getitem__
        features = self._encoding.detail(chosen)
        rows, lattice, cells = features.rows, features.lattice, Lattice.of(chosen)
        if spacing == 2:
            rows, lattice = rows.reshape(-1, 8, rows.shape[1]).mean(axis=1), cells.finer
        kept = np.flatnonzero(self.brain.take(lattice.flat))
        voxels = lattice.flat[kept]
        if not self._descriptor.patched:
            return voxels, lambda run: rows.take(kept[run], axis=0)
        near, wide = (
            self.patches(spacing, voxels),
            self.patches(CONTEXT_STEP, cells.flat[kept // (CONTEXT_STEP // spacing) ** 3]),
        )
        return voxels, lambda run: np.hstack([rows.take(kept[run], axis=0), near[run], wide[run]])

    def _fill(self, name: str) -> None:
        index = self._study.sequences.index(name)
        volume = self._study.intensities[index]
        if self._descriptor.tails:
            sample = volume[::3, ::3, ::3][self._study.brain[::3, ::3, ::3]]
            ratios = np.maximum(np.percentile(sample, _TAIL_PERCENTILES) / _USUAL_TAILS, 0.1)
            dark, bright = (ratios**-self._descriptor.tails).astype(np.float32)
            volume = volume * np.where(volume > 0, bright, dark)
        rows = zip(
            volume,
            self._study.coverage[index],
            self._image[self.sequences.index(name)],
            strict=True,
        )
        for values, covered, target in rows:  # A slice stays in the cache through all the steps.
            np.multiply(compressed(values), covered, out=target)

    @cached_property
    def _encoding(self) -> Encoding:
        study, encoder = self._study, self._descriptor.encoder
        assert encoder is not None
        hints = np.zeros((len(SEQUENCES), *(length // 2 for length in study.brain.shape)), np.float32)
        for name in set(self._descriptor.encoded) & set(study.sequences):
            hints[SEQUENCES.index(name)] = block_means(study.coverage[study.sequences.index(name)])
        return encoder.look_at(self._encoded, hints, block_means(study.brain) > 0)

    def patches(self, spacing: int, voxels: Indices) -> Patches:
        """Around these flat indices into the grid of that spacing."""
        image = self._patched if spacing == 1 else block_means(self._patched, spacing)
        return Patches(image, voxels, self._descriptor.patch_size, centred=False)
