"""Registering a brain to the atlas by its outline, which no tumour changes.

The atlas's space has SRI24's axes, with x = 0 on the midline.
"""

import numpy as np

from braintumorseg.geometry.arrays import Points
from braintumorseg.geometry.boxes import bounding_box
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.morphology import erode, fill_holes
from braintumorseg.geometry.rigid import Matrix, applied, degrees_of, rotation_by
from braintumorseg.geometry.volume import Volume
from braintumorseg.preparation.learned import learned
from braintumorseg.preparation.registration import interpolated

BRATS_GRID = Grid((240, 240, 155), origin=(0.0, -239.0, 0.0))
"""Images on it have been registered to SRI24."""
SHAPE_GRID = Grid((49, 60, 50), (4.0,) * 3, (-96.0, -236.0, -20.0))
"""That of the mean brain's signed distances."""

_SAMPLE_MM, _POINTS = 3.0, 1600
# Less than half a brain has no outline to go by.
_LEAST_BRAIN_ML, _MOST_BRAIN_ML = 500, 2500
_STARTS = np.radians(40) * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
# What a point's distance, a brain's size and a head's turn usually come to. They weigh these against each other.
_DISTANCE_MM, _LOG_SCALE, _DEGREES = 2.5, 0.008, 150
_GOOD_FIT_MM, _WORST_FIT_MM, _USUAL_DEGREES = 2.2, 4.0, 25


def brats_to_atlas() -> Matrix:
    """For images on `BRATS_GRID`."""
    return np.eye(4) - np.diag(learned("atlas")["midline"], 3)


def atlas_pose(brain: Volume) -> Matrix | None:
    """The turn, shift and three scales that lay what is not zero on the mean brain; None if it is no brain."""
    brain = brain.upright()
    steps = np.maximum(np.round(_SAMPLE_MM / np.array(brain.grid.spacing[::-1])), 1).astype(int)
    mask = fill_holes(brain.voxels[:: steps[0], :: steps[1], :: steps[2]] != 0)
    if not _LEAST_BRAIN_ML < mask.sum() * steps.prod() * brain.grid.voxel_ml < _MOST_BRAIN_ML:
        return None
    # Where the scan stops, the brain ends in a flat face that is no part of its outline.
    box, surface = bounding_box(mask), np.zeros_like(mask)
    surface[box] = mask[box] & ~erode(mask[box])
    points = brain.grid.index_to_lps((np.argwhere(surface) * steps)[:, ::-1])
    if len(points) < _POINTS // 8:
        return None
    points = points[np.random.default_rng(0).permutation(len(points))[:_POINTS]]
    middle = brain.grid.index_to_lps((np.argwhere(mask).mean(axis=0) * steps)[::-1])

    def start(turn: Points) -> Matrix:
        pose = np.eye(4)
        pose[:3, :3] = rotation_by(turn)
        pose[:3, 3] = learned("atlas")["centre"] - pose[:3, :3] @ middle
        return pose

    def tried(turn: Points) -> tuple[float, Matrix]:
        return _fitted(points[: _POINTS // 6], start(turn), 7, scaled=False)

    distance, pose = _fitted(points, tried(np.zeros(3))[1], 8, scaled=True)
    if distance > _GOOD_FIT_MM or degrees_of(pose) > _USUAL_DEGREES:
        best = min(map(tried, _STARTS), key=lambda each: each[0] * (1 + (degrees_of(each[1]) / _DEGREES) ** 2))
        distance, pose = _fitted(points, best[1], 10, scaled=True)
    return pose if distance < _WORST_FIT_MM else None


def _fitted(points: Points, rigid: Matrix, rounds: int, *, scaled: bool) -> tuple[float, Matrix]:
    """By Gauss and Newton, with far points counting less. Gives their typical distance too."""
    atlas, log_scales = learned("atlas"), np.zeros(3)
    centre, rigid = atlas["centre"].astype(float), rigid.copy()
    stiffness = np.diag([1e-6] * 6 + [(_DISTANCE_MM / _LOG_SCALE) ** 2 if scaled else 1e12] * 3)
    for _ in range(rounds):
        offsets = (applied(rigid, points) - centre) * np.exp(log_scales)
        distances, slopes = interpolated(atlas["distances"], SHAPE_GRID.lps_to_index(offsets + centre).T)
        # The outermost voxels' centres lie a little under the surface.
        distances, slopes = distances + _SAMPLE_MM / 2.5, slopes.T / SHAPE_GRID.spacing
        weights = 1 / (1 + (distances / (_DISTANCE_MM if scaled else 3 * _DISTANCE_MM)) ** 2)
        rates = np.hstack([np.cross(offsets, slopes), slopes, offsets * slopes])
        pull = rates.T @ (weights * distances) + stiffness @ np.append(np.zeros(6), log_scales)
        turn, shift, growth = -np.linalg.solve(rates.T * weights @ rates + stiffness, pull).reshape(3, 3)
        rotation = rotation_by(turn / max(1, 4 * np.linalg.norm(turn)))
        rigid[:3] = rotation @ rigid[:3]
        rigid[:3, 3] += centre - rotation @ centre + shift.clip(-15, 15)
        log_scales += growth
    scaling = np.diag([*np.exp(log_scales), 1])
    scaling[:3, 3] = centre * (1 - np.exp(log_scales))
    return float(np.minimum(np.abs(distances), 10).mean()), scaling @ rigid
