"""Voxels and their place in RAS space, as SimpleITK images, which are LPS."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

_FLIP_RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def index_to_ras(image: sitk.Image) -> Matrix:
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    matrix[:3, 3] = image.GetOrigin()
    return _FLIP_RAS_LPS @ matrix


@dataclass(frozen=True)
class Voxels:
    """May be a view of a node's own memory, which then goes into the worker's pipe without being copied first."""

    array: NDArray[Any]
    to_ras: Matrix

    def image(self) -> sitk.Image:
        matrix = _FLIP_RAS_LPS @ self.to_ras
        spacing = np.linalg.norm(matrix[:3, :3], axis=0)
        image = sitk.GetImageFromArray(self.array, isVector=False)
        image.SetSpacing(spacing.tolist())
        image.SetDirection((matrix[:3, :3] / spacing).ravel().tolist())
        image.SetOrigin(matrix[:3, 3].tolist())
        return image
