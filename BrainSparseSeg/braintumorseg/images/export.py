"""Writing a segmentation in any label convention, as a label image or as Slicer's .seg.nrrd."""

import numpy as np
import SimpleITK as sitk

from braintumorseg.errors import InputError
from braintumorseg.files import PathLike
from braintumorseg.images.conversion import convert as convert
from braintumorseg.images.grids import Grid, bounding_box, resample, same_grid
from braintumorseg.images.labels import Convention, LabelMap, colour_of, tag_classes, terminology_of
from braintumorseg.images.limits import refuse_oversized
from braintumorseg.images.reading import ImageSource, read_volumes, write_image
from braintumorseg.images.segmentations import SegmentationSource, Segmented, read_segmentation
from braintumorseg.images.segnrrd import Segment, names_segments, write_segments
from braintumorseg.overwriting import refuse_overwriting


def export(
    source: SegmentationSource | Segmented,
    output: PathLike | None = None,
    *,
    to: Convention | None = None,
    convention: Convention | None = None,
    reference: ImageSource | None = None,
) -> LabelMap:
    """The segmentation in the convention `to`, on the full grid of `reference` or else of the image it was drawn on.

    `convention` says what the source's values mean, where it does not say so itself.
    """
    refuse_overwriting(output, [source, reference])
    segmented = read_segmentation(source, convention)
    label_map = segmented.label_map if to is None else convert(segmented.label_map, to)
    label_map = _on_grid(label_map, segmented.full_grid if reference is None else Grid.of(read_volumes(reference)[0]))
    if output is not None:
        write_labels(label_map, output)
    return label_map


def write_labels(label_map: LabelMap, path: PathLike) -> None:
    """Atomic. A name that ends in .seg.nrrd gets one named, coloured, terminology-tagged segment a class."""
    # sitk.Image(image) would not do: erasing metadata from such a copy erases it from the original.
    image = Grid.of(label_map.image).image(sitk.GetArrayViewFromImage(label_map.image))
    if names_segments(path):
        classes = label_map.classes.items()
        segments = [Segment(name, 0, value, colour_of(name), terminology_of(name)) for value, name in classes]
        write_segments([image], segments, path)
    else:
        write_image(tag_classes(image, label_map.classes), path)


def _on_grid(label_map: LabelMap, grid: Grid) -> LabelMap:
    own = Grid.of(label_map.image)
    if not same_grid(own, grid):
        refuse_oversized(grid.size, 1, "The reference grid")
        voxels = sitk.GetArrayViewFromImage(label_map.image)
        box = bounding_box(voxels)
        indices = grid.lps_to_index(own.cropped(box).index_to_lps(np.argwhere(voxels[box])[:, ::-1]))
        if lost := np.count_nonzero(np.any((indices < -0.5) | (indices > np.subtract(grid.size, 0.5)), axis=1)):
            raise InputError(
                f"{lost * own.voxel_ml:.3f} mL of the segmentation lies outside the reference image and would be lost. "
                "Give the scan that it was drawn on as the reference."
            )
    elif own == grid:
        return label_map
    return LabelMap(resample(label_map.image, grid, labels=True), label_map.classes)
