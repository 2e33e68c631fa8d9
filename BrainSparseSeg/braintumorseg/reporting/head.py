"""Where the head lies in a scan, judged from a thin sample of its voxels."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from braintumorseg.images.grids import Grid, Points

_SAMPLES_PER_AXIS = 64
_LEAST_BLANKED_SHARE = 0.15


@dataclass(frozen=True)
class Head:
    points: Points
    """A sample of it, in LPS millimetres."""
    window: tuple[float, float]
    """The intensities to show as black and as white."""

    @classmethod
    def of(cls, scan: sitk.Image) -> "Head":
        """A brain mask serves as well. A blank image is all head."""
        thin = tuple(slice(None, None, max(1, length // _SAMPLES_PER_AXIS)) for length in scan.GetSize()[::-1])
        voxels = np.nan_to_num(sitk.GetArrayViewFromImage(scan)[thin].astype(np.float32), posinf=0, neginf=0)
        background = voxels.flat[0]
        inside = voxels != background
        if inside.mean() > 1 - _LEAST_BLANKED_SHARE:  # The air around the head holds noise.
            inside = voxels > voxels.mean() / 2 + voxels.min() / 2
        if not inside.any():
            inside = ~inside
        darkest, white = np.percentile(voxels[inside], (0.5, 99.7)).tolist()
        black = min(darkest, float(background))
        points = Grid.of(scan).cropped(thin).index_to_lps(np.argwhere(inside)[:, ::-1])
        return cls(points, (black, white if white > black else black + 1))


def anatomical_axes(grid: Grid) -> Points:
    """The grid's directions as columns, ordered and signed to lie nearest to left, posterior and superior."""
    voxel = sitk.Image(1, 1, 1, sitk.sitkUInt8)
    voxel.SetDirection(grid.direction)
    return np.reshape(sitk.DICOMOrient(voxel, "LPS").GetDirection(), (3, 3))
