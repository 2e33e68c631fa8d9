"""A skull-stripped brain as arrays, on grids of 1, 2 and 4 mm that nest."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from braintumorseg.images.preparation import PreparedScans
from braintumorseg.sparse.filters import Floats, Mask, halve
from braintumorseg.threads import thread_map

COARSEST_MM = 4
# In interquartile ranges from the median: beyond these, values are artefacts.
DARKEST, BRIGHTEST = -8.0, 24.0


@dataclass(frozen=True)
class Brain:
    intensities: Floats
    """Sequences x z x y x x, on a standard scale; zero outside the mask and for a missing sequence."""
    mask: Mask
    present: Mask
    """One flag a sequence."""
    spacing: int
    sequences: tuple[str, ...]

    @property
    def contrast_pair(self) -> tuple[int, int] | None:
        """Where T1 and T1c are among the sequences, present or not."""
        if {"t1", "t1c"} <= set(self.sequences):
            return self.sequences.index("t1"), self.sequences.index("t1c")
        return None

    def at(self, spacing: int) -> "Brain":
        return self if spacing <= self.spacing else self._halved.at(spacing)

    @cached_property
    def _halved(self) -> "Brain":
        share = halve(self.mask.astype(np.float32))
        intensities = halve(self.intensities) / np.maximum(share, 1e-3)
        return replace(self, intensities=intensities, mask=share > 0, spacing=2 * self.spacing)


def centre_and_scale(values: NDArray[np.floating]) -> tuple[float, float]:
    """Median and interquartile range, each averaged over nearby quantiles so that rounded values do not shift them."""
    ordered = np.sort(values[:: 1 + len(values) // 60_000])
    low, middle, high = (
        float(ordered[int(start * len(ordered)) : int((start + 0.2) * len(ordered)) + 1].mean(dtype=np.float64))
        for start in (0.15, 0.4, 0.65)
    )
    return middle, (high - low) or float(ordered[-1] - ordered[0]) or 1.0


def padded(volume: NDArray[Any]) -> NDArray[Any]:
    return np.pad(volume, [(0, -length % COARSEST_MM) for length in volume.shape])


def _standardise(scan: Floats, mask: Mask, target: Floats) -> None:
    values = scan[::2, ::2, ::2][mask[::2, ::2, ::2]]
    # Where a scan's field of view cuts the brain, the rest holds its background value.
    covered = values[values != scan.flat[0]]
    centre, scale = centre_and_scale(covered if len(covered) > len(values) / 4 else values)
    standard = (scan - centre) / scale
    np.multiply(standard.clip(DARKEST, BRIGHTEST, out=standard), mask, out=target[tuple(map(slice, mask.shape))])


def brain_of(prepared: PreparedScans, sequences: tuple[str, ...]) -> Brain:
    """With one channel for each of `sequences`, whether or not it was scanned."""
    mask = sitk.GetArrayViewFromImage(prepared.brain) != 0
    padded_mask = padded(mask)
    intensities = np.zeros((len(sequences), *padded_mask.shape), np.float32)
    scans = {sequences.index(name): sitk.GetArrayViewFromImage(scan) for name, scan in prepared.scans.items()}
    thread_map(lambda index: _standardise(scans[index], mask, intensities[index]), scans)
    return Brain(intensities, padded_mask, np.array([name in prepared.scans for name in sequences]), 1, sequences)
