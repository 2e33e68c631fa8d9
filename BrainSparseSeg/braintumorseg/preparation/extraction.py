"""Brain extraction: a small network finds the brain in any one sequence, and the sequences' answers are averaged."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from braintumorseg.errors import InputError
from braintumorseg.geometry.arrays import Floats, Mask
from braintumorseg.geometry.boxes import box_at, enclosing, shape_of, start_of
from braintumorseg.geometry.filters import block_means, repeated
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.morphology import dilate, fill_holes, largest_component, share_of
from braintumorseg.geometry.volume import Volume
from braintumorseg.network.architecture import CONTEXT_STEP, Architecture
from braintumorseg.network.network import Network, compressed, scattered
from braintumorseg.preparation.learned import learned
from braintumorseg.preparation.scan import Scan
from braintumorseg.threads import thread_map

EXTRACTOR = Architecture((32, 48, 64), (1, 1, 2), (1, 1), detail_width=16, detail_blocks=2, features=1)
# In log odds. A voxel of 8 mm that is less sure than this lies on the brain's surface, and is looked at closely.
_SURE = 4.0
_SMALLEST_BRAIN_ML = 100
_AGREEMENT, _FEW_VOXELS = 0.94, 50
_CORE_DEPTH_MM, _CRANIUM_MM, _LEAK_ML = 12, 40, 30


def head_grid(scans: Sequence[Scan], lattice: Grid) -> Grid:
    """2 mm voxels around the scans. It starts on a multiple of the network's stride, so cropping changes nothing."""
    halved, stride = lattice.binned(2), EXTRACTOR.stride
    box = enclosing(halved.covering(scan.grid) for scan in scans)
    start = start_of(box) // stride * stride
    return halved.cropped(box_at(start, -((start - start_of(box) - shape_of(box)) // CONTEXT_STEP) * CONTEXT_STEP))


def head_image(scan: Scan, grid: Grid) -> tuple[Floats, Mask]:
    """(z, y, x) from 0 for the darkest to about 1 for tissue, and where the scan reaches."""
    covered, voxels = scan.coverage(grid), scan.binned(2).on(grid)
    sample = voxels[::2, ::2, ::2][covered[::2, ::2, ::2]]
    darkest = np.percentile(sample, 1)
    tissue = sample[sample > sample.mean()].mean() - darkest if np.ptp(sample) else 1
    return (voxels - darkest).clip(0) * covered / np.float32(tissue), covered


def brain_odds(network: Network, image: Floats, covered: Mask) -> Floats:
    """(z, y, x) log odds of brain, from what `head_image` gives."""
    hints = block_means(covered)[None]
    encoding = network.look_at((compressed(2 * image) - covered)[None], hints, hints[0] > 0)
    coarse = scattered(encoding.coarse, -2 * _SURE)[0]
    odds = repeated(np.sign(coarse) * np.float32(2 * _SURE), CONTEXT_STEP, covered.shape)
    surface = dilate(coarse > -_SURE) & dilate(coarse < _SURE) & (block_means(hints[0]) > 0)
    if surface.any():
        fine = encoding.detail(surface)
        odds.ravel()[fine.lattice.flat] = fine.rows[:, 0].clip(-2 * _SURE, 2 * _SURE)
    return odds


def _cranium(odds: Floats) -> Mask:
    """(z, y, x): all but what lies far below the thick middle of the brain.

    A face and a neck within their skin can pass for more brain. Shown the cranium alone, the network is not misled.
    """
    depth = ndimage.distance_transform_edt(np.pad(odds[::2, ::2, ::2] > _SURE, 1), 4)[1:-1, 1:-1, 1:-1]
    if depth.max() <= _CORE_DEPTH_MM:
        return np.ones(odds.shape, bool)
    core = largest_component(depth > _CORE_DEPTH_MM)
    near = ndimage.distance_transform_edt(~core, 4) < _CRANIUM_MM
    near[round(np.nonzero(core)[0].mean()) :] = True
    return repeated(near, 2, odds.shape)


def _agree(two: Sequence[Floats], seen: Mask) -> bool:
    """Whether two scans show one brain, and further scans do not go on where these stop. Those then add little."""
    one, other = ((odds > 0) & own for odds, own in zip(two, seen, strict=False))
    either = one | other
    beyond = dilate(either) & seen[2:].any(axis=0) & ~seen[:2].any(axis=0)
    return bool(share_of(either, one & other) > _AGREEMENT and np.count_nonzero(beyond) < _FEW_VOXELS)


def find_brain(scans: Sequence[Scan], lattice: Grid) -> Volume:
    """Log odds of brain, positive in one piece without holes, at half the resolution of `lattice`.

    The scans have a skull and lie in one space.
    """
    grid, network = head_grid(scans, lattice), Network(EXTRACTOR, learned("brain"))

    images, covered = (
        np.stack(part) for part in zip(*thread_map(lambda scan: head_image(scan, grid), scans), strict=True)
    )

    def look(within: Mask) -> tuple[Floats, Mask]:
        seen = covered & within

        def odds_of(indices: range) -> list[Floats]:
            return thread_map(lambda at: brain_odds(network, images[at] * within, seen[at]), indices)

        odds = odds_of(range(min(len(scans), 2)))
        if len(scans) > 2 and not _agree(odds, seen):
            odds += odds_of(range(2, len(scans)))
        # A voxel just beyond every scan keeps the odds that it was given, or the brain would stop short of their edge.
        weights = seen[: len(odds)] + np.float32(1e-3)
        mean = (odds * weights).sum(axis=0) / weights.sum(axis=0)
        return mean, fill_holes(largest_component((mean > 0) & dilate(seen.max(axis=0))))

    mean, brain = look(np.ones(grid.shape, bool))
    if np.count_nonzero(brain & ~(cranium := _cranium(mean))) * grid.voxel_ml > _LEAK_ML:
        mean, brain = look(cranium)
    if np.count_nonzero(brain) * grid.voxel_ml < _SMALLEST_BRAIN_ML:
        raise InputError("No brain was found in the scans. Check that they show a head, or give a mask.", "brain_mask")
    return Volume(np.where(brain == (mean > 0), mean, np.where(brain, _SURE, -_SURE)).astype(np.float32), grid)
