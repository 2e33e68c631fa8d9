"""The patients, simulated clicks and Grow from seeds, shared by the SpectralTumorSeg benchmarks."""

import time

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from braintumorseg.geometry.boxes import bounding_box, reframed, start_of, whole_box
from braintumorseg.images.reading import read_volume
from braintumorseg.labels.classes import REGIONS

TASKS = {"flair": "whole", "t1c": "core"}
_TOUCHING = np.ones((3, 3, 3))


def region_mask(labels, region):
    """On the whole grid."""
    return reframed(labels.mask(REGIONS[region]), labels.box, whole_box(labels.grid.shape))


def mask_of(outline):
    return region_mask(outline, "whole")


def depth_in_largest(mask, spacing=None):
    """The largest connected piece's voxels as rows of z, y, x, and the depth of each."""
    box = bounding_box(mask, 1)
    pieces, _ = ndimage.label(mask[box], _TOUCHING)
    largest = pieces == np.bincount(pieces.ravel())[1:].argmax() + 1
    inner = bounding_box(largest, 1)
    depth, largest = ndimage.distance_transform_edt(largest[inner], spacing), largest[inner]
    return np.argwhere(largest) + start_of(box) + start_of(inner), depth[largest]


def deepest(mask, spacing=None):
    voxels, depth = depth_in_largest(mask, spacing)
    return voxels[depth.argmax()]


def ras_of(voxel, image):
    return read_volume(image).grid.index_to_ras(voxel[::-1])


def largest_error(truth, found, spacing=None):
    """The deepest voxel of the largest connected error, and whether it should be inside."""
    errors = [
        (*depth_in_largest(error, spacing), inside)
        for error, inside in ((truth & ~found, True), (found & ~truth, False))
        if error.any()
    ]
    voxels, depth, inside = max(errors, key=lambda error: len(error[0]))
    return voxels[depth.argmax()], inside


def grow_from_seeds(image, truth, stroke=False):
    """Slicer's filter, with background seeds on a box 8 mm outside the tumour. Returns its mask and seconds.

    The tumour seeds are a dab of radius 3 mm at the deepest point, or a stroke along the longest diameter of its slice.
    """
    import slicer
    import vtk

    from braintumorseg_slicer.space import fill_vtk_image, voxels_of

    box = bounding_box(truth, 9)  # The filter ignores the outermost voxels.
    tumour = truth[box]
    centre = deepest(truth) - [side.start for side in box]
    path = centre[None]
    if stroke:
        pieces, _ = ndimage.label(tumour[centre[0]])
        outline = np.argwhere(pieces == pieces[tuple(centre[1:])])[::3]
        ends = outline[list(np.unravel_index(cdist(outline, outline).argmax(), (len(outline),) * 2))]
        along = ends[0] + np.linspace(0.1, 0.9, 100)[:, None] * (ends[1] - ends[0])
        path = np.vstack([path, np.insert(along.round().astype(int), 0, centre[0], axis=1)])
    brush = np.ones(tumour.shape, bool)
    brush[tuple(path.T)] = False
    seeds = np.full(tumour.shape, 2, np.int16)
    seeds[2:-2, 2:-2, 2:-2] = 0
    seeds[tumour & (ndimage.distance_transform_edt(brush) <= 3)] = 1

    grower = slicer.vtkImageGrowCutSegment()
    grower.SetIntensityVolume(fill_vtk_image(vtk.vtkImageData(), read_volume(image).voxels[box]))
    grower.SetSeedLabelVolume(fill_vtk_image(vtk.vtkImageData(), seeds))
    start = time.perf_counter()
    grower.Update()
    seconds = time.perf_counter() - start
    found = np.zeros_like(truth)
    found[box] = voxels_of(grower.GetOutput()) == 1
    return found, seconds
