"""Laying scans over labels, and one visit over another. Nothing is resampled: only grids move."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from braintumorseg.errors import InputError
from braintumorseg.geometry.arrays import Floats
from braintumorseg.geometry.boxes import bounding_box
from braintumorseg.geometry.filters import blur
from braintumorseg.geometry.morphology import erode
from braintumorseg.geometry.rigid import Matrix, degrees_of, matrix_of
from braintumorseg.geometry.volume import Volume
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.preparation.atlas import atlas_pose
from braintumorseg.preparation.extraction import find_brain
from braintumorseg.preparation.registration import find_motion, share_outline
from braintumorseg.preparation.scan import COARSE_MM, Scan, standardise
from braintumorseg.threads import thread_map

# Registration finds its own way from a head that is turned by less.
_FAR_DEGREES = 12
# The correlation of fine detail between two scans of one sequence. One head gives over 0.6, and two under 0.2.
_ONE_HEAD = 0.3


def own_sequence(tumour: Segmentation, scans: Mapping[str, Volume]) -> str:
    """The name of the scan that the labels were most likely drawn on."""
    grid = (tumour.reference or tumour.grid).upright()
    return min(scans, key=lambda name: (not scans[name].grid.upright().same_as(grid), name != "t1c"))


def aligned_scans(tumour: Segmentation, scans: Mapping[str, Volume]) -> dict[str, Volume]:
    """The scans, moved to lie under the labels: as the labels record, or else by registration to their own scan."""
    registration, grid = tumour.registration, (tumour.reference or tumour.grid).upright()
    known = {
        name: found.to_labels for name, scan in scans.items() if registration and (found := registration.scan_of(scan))
    }
    # Whatever else lies on the labels' grid is taken to be aligned with them already.
    known |= {name: np.eye(4) for name in scans.keys() - known.keys() if scans[name].grid.upright().same_as(grid)}
    placed = {name: moved(scans[name], motion) for name, motion in known.items()}
    if placed and (loose := [name for name in scans if name not in placed]):
        with suppress(InputError):  # What is no scan of a head stays where its header puts it.
            reference = standardise("scan", placed[own_sequence(tumour, placed)], force=True)
            placed |= dict(zip(loose, thread_map(lambda name: _onto(reference, scans[name]), loose), strict=True))
    return dict(scans) | placed


def moved(volume: Volume, motion: Matrix) -> Volume:
    """The same voxels in another place."""
    return replace(volume, grid=volume.grid.moved(motion))


def _onto(reference: Scan, volume: Volume) -> Volume:
    with suppress(InputError):
        scan = standardise("scan", volume, force=True)
        if not share_outline(reference, scan) and (motion := find_motion(reference, scan)):
            return moved(volume, matrix_of(motion.transform))
    return volume


def stripped(volume: Volume, brain: Volume | None = None) -> Volume:
    """A scan in voxels of about 2 mm, and zero outside the brain, which is found unless it is given."""
    scan = standardise("scan", volume.binned(COARSE_MM), force=True)
    if brain is None and not scan.stripped:
        odds = find_brain([scan], replace(scan.field_of_view.upright(), spacing=(1.0, 1.0, 1.0)))
        brain = Volume(odds.voxels > 0, odds.grid)
    voxels = scan.voxels if brain is None else scan.voxels * brain.on(scan.grid, nearest=True)
    return Volume(voxels, scan.grid).cropped(bounding_box(voxels, 1))


class StrippedScans:
    """One visit's aligned scans, each `stripped` when it is first wanted."""

    def __init__(self, scans: Mapping[str, Volume], brain: Volume | None = None) -> None:
        self.names = list(scans)
        self.of = cache(lambda name: stripped(scans[name], brain))


def visit_motion(baseline: StrippedScans, visit: StrippedScans, force: bool = False) -> Matrix:
    """The rigid transform from a visit to the baseline, by the best sequence that both have."""
    shared = next(
        (name for name in ("t1c", "t1", "flair", "t2") if name in baseline.names and name in visit.names), None
    )
    first, second = thread_map(lambda each: each.of(shared or each.names[0]), (baseline, visit))
    poses, start = [atlas_pose(first), atlas_pose(second)], np.eye(4)
    if poses[0] is not None and poses[1] is not None:
        between = np.linalg.solve(poses[0], poses[1])
        left, _, right = np.linalg.svd(between[:3, :3])
        if degrees_of(left @ right) > _FAR_DEGREES:
            middle = second.grid.index_to_lps(np.array(second.grid.size) / 2)
            start[:3] = np.column_stack([left @ right, between[:3] @ [*middle, 1] - left @ right @ middle])
    fixed, moving = (
        Scan(volume.voxels, volume.grid, name, volume.grid, True, ())
        for name, volume in (("The baseline", first), ("This visit", moved(second, start)))
    )
    found = find_motion(fixed, moving)
    motion = matrix_of(found.transform) @ start if found else start
    if shared and not force and likeness(first, moved(second, motion)) < _ONE_HEAD:
        raise InputError(
            "The two visits do not match: they may be of different people, or could not be aligned.", "force"
        )
    return motion


def likeness(first: Volume, second: Volume) -> float:
    """The correlation of fine detail, deep in the brain that both `stripped` scans show."""
    other = second.on(first.grid)
    shared = erode((first.voxels != 0) & (other != 0), 3)
    if shared.sum() < 1000:
        return 0.0

    def detail(voxels: Floats) -> Floats:
        own = (blur(voxels, 0.6) - blur(voxels, 1.5))[shared]
        # A tumour's edges would outweigh all the anatomy.
        return np.tanh(own / (2 * np.median(np.abs(own)) + 1e-20))

    return float(np.nan_to_num(np.corrcoef(detail(first.voxels), detail(other))[0, 1]))
