"""Side, lobe and deep structure. Scanner coordinates cannot tell them: heads lie off centre, and turned."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial import KDTree

from braintumorseg.errors import InputError
from braintumorseg.geometry.arrays import Array, Points
from braintumorseg.geometry.grid import RAS_TO_LPS, Grid
from braintumorseg.geometry.rigid import Matrix, applied
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.placing import is_default, tells_sides
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.measurement.head import Head
from braintumorseg.preparation.alignment import stripped
from braintumorseg.preparation.atlas import BRATS_GRID, atlas_pose, brats_to_atlas
from braintumorseg.preparation.learned import learned
from braintumorseg.tables import Row

PLACE_COLUMNS = ("side", "lobe", "crosses_midline")

_NARROWEST_HEAD_MM = 110
_LEAST_SHARE_OF_ONE_SIDE = 0.75
# The midline is known to a millimetre or two, and a tumour bends it.
_PAST_MIDLINE_MM, _CROSSING_ML, _CROSSING_SHARE = 3.0, 1.0, 0.1
_MOST_POINTS = 2500


@dataclass(frozen=True)
class Anatomy:
    """How a patient's head lies. Points are (voxels, 3) in RAS."""

    to_atlas: Matrix
    registered: bool
    """If not, the matrix only guesses at the midline, from the image's axes."""

    def place_of(self, points: Points, voxel_ml: float) -> Row:
        """PLACE_COLUMNS. The side is "left", "right" or "both"."""
        leftward = points @ (self.to_atlas[0, :3] * RAS_TO_LPS) + self.to_atlas[0, 3]
        left_share = (1 + np.sign(leftward.round(6)).mean()) / 2
        side = (
            "both"
            if max(left_share, 1 - left_share) < _LEAST_SHARE_OF_ONE_SIDE
            else ("right", "left")[int(left_share > 0.5)]
        )
        if not self.registered:
            return dict.fromkeys(PLACE_COLUMNS) | {"side": side}
        across = min(np.count_nonzero(sign * leftward > _PAST_MIDLINE_MM) for sign in (1, -1))
        crosses = bool(across >= min(_CROSSING_ML / voxel_ml, _CROSSING_SHARE * len(points)))
        return dict(zip(PLACE_COLUMNS, (side, next(iter(self.shares(points))), crosses), strict=True))

    def shares(self, points: Points) -> dict[str, float]:
        """From 0 to 1 for each structure that holds any of the points, the largest first."""
        names, structure_of, tree = _model()
        # An odd step, so that it does not fall in with the rows of the image.
        places = applied(self.to_atlas, points[:: len(points) // _MOST_POINTS | 1] * RAS_TO_LPS)
        places[:, 0] = np.abs(places[:, 0])
        counts = np.bincount(structure_of[tree.query(places)[1]])
        return {names[at]: float(counts[at] / counts.sum()) for at in np.argsort(-counts, kind="stable") if counts[at]}


@cache
def _model() -> tuple[list[str], Array, KDTree]:
    atlas = learned("atlas")
    return atlas["structures"].tolist(), atlas["structure_of"], KDTree(atlas["prototypes"])


def knows_sides(grid: Grid, brain: Volume | None) -> bool:
    """Whether the labels' header says which side is left. A default one is believed only beside a scan that has it."""
    return tells_sides(grid) and (tells_sides(brain.grid) if brain is not None else not is_default(grid))


def find_anatomy(tumour: Segmentation, head: Volume | None) -> Anatomy | None:
    """As the labels record it, else from a scan or brain mask, else from the grid, if that can hold a whole head."""
    grid = tumour.reference or tumour.grid
    pose = tumour.registration.to_atlas if tumour.registration else None
    if pose is None and head is not None:
        with suppress(InputError):
            is_mask = len(np.unique(head.voxels[::4, ::4, ::4])) <= 2
            pose = atlas_pose(head if is_mask else stripped(head))
    elif pose is None and grid.upright().same_as(BRATS_GRID):
        pose = brats_to_atlas()
    if pose is not None:
        return Anatomy(pose, True)
    axes = (grid if head is None else head.grid).upright().axes
    points = grid.index_to_lps(grid.corners) if head is None else Head.of(head).points
    if head is None and np.ptp(points @ axes[:, 0]) < _NARROWEST_HEAD_MM:
        return None
    return Anatomy(np.vstack([np.column_stack([axes.T, -points.mean(axis=0) @ axes]), [0, 0, 0, 1]]), False)
