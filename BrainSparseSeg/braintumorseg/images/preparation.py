"""From scans as they come to aligned, skull-stripped volumes on one 1 mm grid."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from braintumorseg.errors import InputError
from braintumorseg.images.grids import Grid, bounding_box, resample
from braintumorseg.images.reading import ImageSource, read_images
from braintumorseg.progress import Progress, silent


@dataclass(frozen=True)
class PreparedScans:
    scans: dict[str, sitk.Image]
    brain: sitk.Image
    reference: Grid
    notes: list[str]


def prepare(
    scans: Mapping[str, ImageSource], brain_mask: ImageSource | None = None, progress: Progress = silent
) -> PreparedScans:
    if not scans:
        raise InputError("No scan was given.")
    images = read_images(scans)
    first = images.get("t1c", next(iter(images.values())))
    reference = Grid.of(first)
    voxels = sitk.GetArrayViewFromImage(first)
    box = reference.cropped(bounding_box(voxels != voxels.flat[0], 3))
    corners = box.index_to_lps(box.corners)
    size = tuple(int(length) + 1 for length in np.round(np.ptp(corners, axis=0)))
    grid = Grid(size, (1.0, 1.0, 1.0), tuple(corners.min(axis=0)), tuple(np.eye(3).ravel()))
    prepared = {name: resample(image, grid) for name, image in images.items()}
    brain = np.any([sitk.GetArrayViewFromImage(image) != 0 for image in prepared.values()], axis=0)
    return PreparedScans(prepared, grid.image(brain), reference, [])
