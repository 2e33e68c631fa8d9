"""Telling left from right. Scanner coordinates cannot: their zero is seldom the head's midline."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from braintumorseg.images.grids import Grid, Points
from braintumorseg.reporting.head import Head, anatomical_axes

_LPS_TO_RAS = np.array([-1.0, -1.0, 1.0])
_NARROWEST_HEAD_MM = 110
_LEAST_SHARE_OF_ONE_SIDE = 0.75


@dataclass(frozen=True)
class Midline:
    point: Points
    leftward: Points
    """Both in RAS."""

    def side_of(self, points: Points) -> str:
        offsets = points @ self.leftward - self.point @ self.leftward
        left_share = (1 + np.sign(offsets.round(6)).mean()) / 2
        if max(left_share, 1 - left_share) < _LEAST_SHARE_OF_ONE_SIDE:
            return "both"
        return "left" if left_share > 0.5 else "right"


def find_midline(grid: Grid, brain: sitk.Image | None) -> Midline | None:
    """Through the middle of the brain, else of the grid; None if that is too narrow to hold a whole head."""
    leftward = anatomical_axes(grid if brain is None else Grid.of(brain))[:, 0]
    points = grid.index_to_lps(grid.corners) if brain is None else Head.of(brain).points
    if brain is None and np.ptp(points @ leftward) < _NARROWEST_HEAD_MM:
        return None
    return Midline(points.mean(axis=0) * _LPS_TO_RAS, leftward * _LPS_TO_RAS)
