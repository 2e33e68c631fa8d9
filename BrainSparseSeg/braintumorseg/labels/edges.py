"""Noticing a tumour that runs on beyond its scans."""

import numpy as np

from braintumorseg.errors import Caution
from braintumorseg.geometry.arrays import Mask, Points
from braintumorseg.geometry.boxes import NOWHERE, bounding_box
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.volume import Volume

CUT_OFF = Caution("The tumour reaches the edge of the scans and is cut off there, so its size is a lower bound.")

# A whole brain ends in a cap of a few square centimetres. A face larger than this is where the scans stop.
_FLAT_FACE_MM2 = 1500
# A model's outline tends to stop a little short of the edge.
_NEAR_MM = 2.0


def is_cut_off(tumour: Volume, scanned: Grid, brain: Volume | None = None) -> bool:
    """Whether what is not zero in `tumour` touches a face of the grid that was scanned, or a flat end of the brain.

    The brain, which is not zero in `brain`, ends flat where scans were padded or resampled after they were cut.
    """
    box = bounding_box(tumour.voxels)
    if box == NOWHERE:
        return False
    # What reaches farthest in any direction is the first or the last voxel of a row.
    inside = tumour.voxels[box] != 0
    z, y = np.nonzero(inside.any(axis=2))
    ends = inside.argmax(axis=2)[z, y], inside.shape[2] - 1 - inside[..., ::-1].argmax(axis=2)[z, y]
    points = tumour.grid.cropped(box).index_to_lps(np.vstack([np.column_stack([x, y, z]) for x in ends]))
    if _faces_touched(points, scanned, 0).any():
        return True
    if brain is None or (box := bounding_box(brain.voxels)) == NOWHERE:
        return False
    inside, grid = brain.voxels[box], brain.grid.cropped(box)
    touched = _faces_touched(points, grid, _NEAR_MM)
    areas = [np.count_nonzero(inside.take(-end, 2 - axis)) / grid.spacing[axis] for end, axis in np.argwhere(touched)]
    return 1000 * grid.voxel_ml * max(areas, default=0) > _FLAT_FACE_MM2


def is_cropped_around(tumour: Volume, grid: Grid) -> bool:
    """Whether the grid is no larger than the box around the labels, as some programs save labels, and so no scan's."""
    box = grid.covering(tumour.grid)
    return all(side.start <= 0 and side.stop >= length for side, length in zip(box, grid.shape, strict=True))


def _faces_touched(points: Points, grid: Grid, margin_mm: float) -> Mask:
    """(2, 3): the first and the last face along x, y and z. An axis of one voxel has none."""
    indices, size = grid.lps_to_index(points), np.array(grid.size)
    depths = np.array([indices.min(axis=0), size - 1 - indices.max(axis=0)])
    return (depths < 0.5 + margin_mm / np.array(grid.spacing)) & (size > 1)
