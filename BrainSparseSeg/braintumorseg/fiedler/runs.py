"""Cutting a volume into windows, and each window into runs along its sorted Fiedler vector."""

import numpy as np
from numpy.typing import NDArray

from braintumorseg.fiedler.settings import ClusterSettings
from braintumorseg.fiedler.vectors import Window, difference, fiedler_vectors
from braintumorseg.geometry.arrays import Floats, Indices, Mask
from braintumorseg.progress import Progress, silent

_FLOATS_A_BATCH = 1_500_000  # The factors of one batch stay in the processor's cache.


def window_for(shape: tuple[int, ...], spacing: Floats, settings: ClusterSettings) -> Window:
    """As near a cube in millimetres as the spacing allows; slice-wise, one voxel thick across the slices."""
    extended = np.greater(shape, 1)
    if settings.slice_wise and extended.all():
        extended[np.argmax(np.round(spacing / spacing.min(), 1))] = False  # Axial, unless another axis is coarser.
    sides = np.round(settings.window * spacing[extended].min() / spacing)
    return Window.of(tuple(np.where(extended, np.maximum(sides, 1), 1).astype(int)), spacing, settings.radius)


def to_windows(volume: NDArray[np.generic], window: Window) -> NDArray[np.generic]:
    """(channel, z, y, x) to (channel, voxel, window). Windows that overhang the volume repeat its last voxels."""
    overhang = -np.array(volume.shape[1:]) % window.shape
    padded = np.pad(volume, [(0, 0), *((0, extra) for extra in overhang)], mode="edge")
    split = [
        length for total, side in zip(padded.shape[1:], window.shape, strict=True) for length in (total // side, side)
    ]
    return padded.reshape(len(volume), *split).transpose(0, 2, 4, 6, 1, 3, 5).reshape(len(volume), window.size, -1)


def find_runs(
    values: Floats,
    tissue: Mask,
    window: Window,
    dif_pixels: float,
    progress: Progress = silent,
) -> Indices:
    """A number for each voxel that it shares with the others of its run, and with no other run."""
    windows = np.asarray(to_windows(values, window), np.float32)
    count = windows.shape[2]
    runs = np.zeros((window.size, count), np.int32)
    # Air is not wanted, and a window within DifPixels is one run in any order: neither needs solving.
    varied = difference(windows.max(axis=1), windows.min(axis=1)) > dif_pixels
    unsolved = np.flatnonzero(varied & to_windows(tissue[None], window)[0].any(axis=0))
    batch_size = max(_FLOATS_A_BATCH // (window.size * window.bandwidth), 64)
    for start in range(0, len(unsolved), batch_size):
        progress(start / len(unsolved), "Solving windows")
        chosen = unsolved[start : start + batch_size]
        batch = windows.take(chosen, axis=2)
        runs[:, chosen] = cut_into_runs(batch, fiedler_vectors(batch, window), dif_pixels)
    runs += np.arange(count, dtype=np.int32) * window.size

    tiles = -(-np.array(tissue.shape) // window.shape)
    volume = runs.reshape(*window.shape, *tiles).transpose(3, 0, 4, 1, 5, 2).reshape(tiles * window.shape)
    return volume[tuple(slice(length) for length in tissue.shape)]


def cut_into_runs(values: Floats, vectors: Floats, dif_pixels: float) -> Indices:
    """Number the longest runs, along each sorted vector, whose neighbours differ by at most `dif_pixels`."""
    order = np.argsort(vectors, axis=0)
    ordered = np.take_along_axis(values, order[None], axis=1)
    runs = np.zeros(vectors.shape, np.int32)
    breaks = difference(ordered[:, 1:], ordered[:, :-1]) > dif_pixels
    np.put_along_axis(runs, order[1:], np.cumsum(breaks, axis=0, dtype=np.int32), axis=0)
    return runs
