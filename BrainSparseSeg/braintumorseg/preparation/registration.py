"""Rigid registration of one scan to another, by mutual information.

ITK's optimisers take ten times as long here, and stop at a place that shifts with the last digit of a header.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from braintumorseg import itk as sitk
from braintumorseg.errors import InputError
from braintumorseg.geometry.arrays import Floats, Points
from braintumorseg.geometry.boxes import whole_box
from braintumorseg.geometry.filters import gaussian_matrix
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.morphology import dilate, erode, share_of
from braintumorseg.geometry.rigid import degrees_of, rotation_by
from braintumorseg.geometry.volume import Volume
from braintumorseg.preparation.scan import Scan

# A rotation by one radian moves the brain's voxels about this far.
_RADIUS_MM = 60.0
# Smaller motion is within the registration's own error, and correcting it would only blur the scan.
_LEAST_MOTION_MM = 0.6
# Voxel size in millimetres, samples, and the step in millimetres at which the search ends.
_LEVELS = ((8.0, 3000, 0.2), (4.0, 8000, 0.1), (2.0, 24000, 0.01))
_BINS, _MOST_STEPS = 32, 40
_LEAST_OVERLAP = 0.05
# Resampling after stripping leaves each sequence's outline a little different.
_CONTAINED, _ON_RIM = 0.988, 0.55
_CORNERS = np.array(list(product((0, 1), repeat=3)))


@dataclass(frozen=True)
class Motion:
    """How far the head moved between two scans."""

    transform: "sitk.Transform"
    """From the scan's space to the reference's."""
    millimetres: float
    degrees: float


def share_outline(first: Scan, second: Scan) -> bool:
    """Whether two brains were stripped with one mask, which is done only to scans that are aligned."""
    if not (first.stripped and second.stripped) or first.grid.steps_on(second.grid) is None:
        return False
    first, second = sorted((first, second), key=lambda scan: -scan.voxels.size)
    tissue = second.voxels != 0
    inside = Volume(tissue, second.grid).on(first.grid, nearest=True)
    if np.count_nonzero(inside) < _CONTAINED * np.count_nonzero(tissue):
        return False
    one, other = (first.voxels[::2, ::2, ::2] != 0), np.ascontiguousarray(inside[::2, ::2, ::2])
    if np.count_nonzero(one) > np.count_nonzero(other):
        one, other = other, one
    # One field of view may cut the brain, so only the smaller outline counts, and only part of it.
    return share_of(one, other) > _CONTAINED and share_of(one & ~erode(one), other & ~erode(other)) > _ON_RIM


def find_motion(reference: Scan, scan: Scan) -> Motion | None:
    """None if the scan already lies where the reference does."""
    # Only a stripped brain has all its voxels in the other scan too, so it makes the better fixed image.
    backwards = scan.stripped and not reference.stripped
    fixed, moving = (scan, reference) if backwards else (reference, scan)
    centre = _centre(fixed.coarse)
    apart = _centre(moving.coarse) - centre
    # Headers are usually nearly right, but a patient who left the scanner comes back at another origin.
    shifts = [np.zeros(3)] * bool(np.linalg.norm(apart) < 60) + [apart] * bool(np.linalg.norm(apart) > 10)
    poses = [np.column_stack([np.eye(3), shift]) for shift in shifts]
    for voxel_mm, samples, last_step in _LEVELS:
        measure = _MutualInformation(fixed, moving, centre, voxel_mm, samples)
        information, pose = max(
            (_ascend(measure, pose, voxel_mm, last_step) for pose in poses), key=lambda each: each[0]
        )
        poses = [np.asarray(pose, float)]
    if information == -np.inf:
        raise InputError(
            f"{scan.title} could not be aligned with {reference.title}: they hardly overlap. Are they of one head?"
        )
    angle, shift = np.radians(degrees_of(pose)), float(np.linalg.norm(pose[:, 3]))
    if np.hypot(shift, 0.7 * _RADIUS_MM * angle) < _LEAST_MOTION_MM:
        return None
    transform = sitk.Euler3DTransform(centre.tolist(), 0, 0, 0, pose[:, 3].tolist())
    transform.SetMatrix(pose[:, :3].ravel().tolist(), 1e-6)
    return Motion(transform if backwards else transform.GetInverse(), shift, float(np.degrees(angle)))


class _MutualInformation:
    """At fixed points in and around the head. A pose is (3, 4): a rotation about the centre, then a shift."""

    def __init__(self, fixed: Scan, moving: Scan, centre: Points, voxel_mm: float, samples: int) -> None:
        self._centre, self._view = centre, moving.field_of_view
        own, self._moving = (_in_bins(scan.coarse.binned(voxel_mm)) for scan in (fixed, moving))
        # Points between the voxels: on them, interpolation would favour some shifts over others.
        indices = np.random.default_rng(0).random((3, 3 * samples), np.float32) * (np.array(own.grid.size)[:, None] - 1)
        tissue = Volume(np.abs(own.voxels - own.voxels.flat[0]), own.grid)
        near = (
            erode(tissue.voxels > 0)
            if fixed.stripped and not moving.stripped
            else dilate(tissue.voxels > _BINS / 12, 2)
        )
        indices = indices[:, near[*np.rint(indices[::-1]).astype(int)]][:, :samples]
        self._offsets = (own.grid.index_to_lps(indices.T) - centre).T.astype(np.float32)
        self._rows = np.rint(interpolated(own.voxels, indices)[0]).astype(np.intp) * _BINS

    def __call__(self, pose: Points) -> tuple[float, Points]:
        """The information, and the step in turn (radians) and shift that would raise it, by Gauss and Newton."""
        turned, middle = pose[:, :3].astype(np.float32) @ self._offsets, self._centre + pose[:, 3]

        def indices_on(grid: Grid) -> Floats:
            return np.linalg.inv(grid.matrix).astype(np.float32) @ turned + grid.lps_to_index(middle)[:, None].astype(
                np.float32
            )

        # A point fades out at the edge of the field of view, so that the measure has no jumps.
        half = (np.array(self._view.size, np.float32)[:, None] - 1) / 2
        weights = ((half - np.abs(indices_on(self._view) - half)).clip(0, 1)).prod(axis=0)
        if weights.sum() <= _LEAST_OVERLAP * len(weights):
            return -np.inf, np.zeros(6)
        values, slopes = interpolated(self._moving.voxels, indices_on(self._moving.grid))
        lower = values.astype(np.intp)
        cells, upper = self._rows + lower, (values - lower) * weights
        counts = np.bincount(cells, weights - upper, _BINS**2) + np.bincount(cells + 1, upper, _BINS**2)
        smoothing = gaussian_matrix(_BINS, 0.8)
        joint = smoothing @ counts.reshape(_BINS, _BINS) @ smoothing + 1e-2
        joint /= joint.sum()
        pointwise = np.log(joint / joint.sum(axis=0) / joint.sum(axis=1, keepdims=True))
        rise = np.diff(smoothing @ pointwise @ smoothing, axis=1, append=0).astype(np.float32).take(cells) * weights
        by_shift = np.linalg.inv(self._moving.grid.matrix).T.astype(np.float32) @ slopes * rise
        scores = np.vstack([np.cross(turned, by_shift, axis=0) / _RADIUS_MM, by_shift])
        step = np.linalg.solve((scores @ scores.T).astype(float) + 1e-6 * np.eye(6), scores.sum(axis=1, dtype=float))
        return float((joint * pointwise).sum()), step


def _ascend(measure: _MutualInformation, pose: Points, longest_mm: float, last_mm: float) -> tuple[float, Points]:
    (information, step), stretch = measure(pose), 2.0
    for _ in range(_MOST_STEPS):
        length = min(stretch * float(np.linalg.norm(step)), longest_mm)
        if length < last_mm:
            break
        move = step * length / np.linalg.norm(step)
        trial = np.column_stack([rotation_by(move[:3] / _RADIUS_MM) @ pose[:, :3], pose[:, 3] + move[3:]])
        new_information, new_step = measure(trial)
        # Close to the top, the slope is a better guide than the height.
        if new_information < information - 2e-3:
            stretch = length / float(np.linalg.norm(step)) / 3
            continue
        overshoot = float(new_step @ step / (step @ step))
        stretch = min(length / float(np.linalg.norm(step)) / np.clip(1 - overshoot, 0.4, 3), 20)
        pose, information, step = trial, new_information, new_step
    return information, pose


def _in_bins(volume: Volume) -> Volume:
    """Scaled to the bins of the histogram, and at least two voxels thick."""
    grid = volume.grid.cropped(whole_box(np.maximum(volume.grid.shape, 2).tolist()))
    voxels = volume.on(grid) - volume.voxels.min()
    return Volume(np.ascontiguousarray(voxels * np.float32((_BINS - 1.01) / (voxels.max() or 1))).clip(0), grid)


def interpolated(voxels: Floats, indices: Floats) -> tuple[Floats, Floats]:
    """The (points,) values and (3, points) slopes at (3, points) indices, as x, y, z. The edge holds beyond."""
    within = indices.clip(0, np.array(voxels.shape[::-1], np.float32)[:, None] - 1.001)
    lower = within.astype(np.intp)
    x, y, z = within - lower.astype(np.float32)
    strides = np.array(voxels.strides) // voxels.itemsize
    corners = voxels.take((_CORNERS @ strides)[:, None] + (lower[2] * strides[0] + lower[1] * strides[1] + lower[0]))

    def along(pairs: Floats, share: Floats) -> tuple[Floats, Floats]:
        rise = pairs[1::2] - pairs[::2]
        return pairs[::2] + share * rise, rise

    rows, by_x = along(corners, x)
    planes, by_y = along(rows, y)
    values, by_z = along(planes, z)
    return values[0], np.vstack([along(along(by_x, y)[0], z)[0], along(by_y, z)[0], by_z]) * (within == indices)


def _centre(volume: Volume) -> Points:
    sizes = np.abs(volume.voxels[::2, ::2, ::2])
    return volume.grid.index_to_lps(2 * np.argwhere(sizes > 0.1 * sizes.max()).mean(axis=0)[::-1])
