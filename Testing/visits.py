"""Simulated return visits of a real patient."""

import numpy as np
import SimpleITK as sitk

from braintumorseg.geometry.boxes import bounding_box
from braintumorseg.geometry.grid import Grid
from Testing import raw_study

_FADING_MM = 35


def growth(labels, factor):
    """From the grown head to the present one: the tumour's volume is multiplied, and the brain around it gives way."""
    grid = Grid.of(labels)
    points = grid.index_to_lps(np.argwhere(sitk.GetArrayViewFromImage(labels))[::7, ::-1])
    centre, coarse = points.mean(axis=0), grid.binned(np.ceil(4 / np.array(grid.spacing[::-1])).astype(int))
    radius = np.percentile(np.linalg.norm(points - centre, axis=1), 95)
    offsets = coarse.index_to_lps(np.indices(coarse.shape)[::-1].transpose(1, 2, 3, 0)) - centre
    share = np.clip(1 - (np.linalg.norm(offsets, axis=-1, keepdims=True) - radius) / _FADING_MM, 0, 1)
    field = sitk.GetImageFromArray(offsets * share * (factor ** (-1 / 3) - 1), isVector=True)
    field.CopyInformation(coarse.image(np.zeros(coarse.shape, np.uint8)))
    return sitk.DisplacementFieldTransform(field)


def revisit(scans, labels, random, factor=1.0, degrees=12, noise=0.02):
    """The scans and labels of another day: the head lies otherwise, with new bias and noise. Slices keep their grid."""
    motion = raw_study.random_motion(Grid.of(labels), random, 10, degrees).GetInverse()
    back = motion if factor == 1 else sitk.CompositeTransform([growth(labels, factor), motion])
    later = {}
    for name, scan in scans.items():
        grid = Grid.of(scan)
        margin = np.ceil(24 / np.array(grid.spacing[::-1]))
        frame = scan[bounding_box(sitk.GetArrayViewFromImage(scans["flair"]), margin)[::-1]]
        placed = sitk.Resample(scan, frame, back, sitk.sitkLinear, 0, sitk.sitkFloat32)
        later[name] = sitk.Mask(raw_study.with_bias_and_noise(placed, random, 0.04, noise), placed != 0)
    return later, sitk.Resample(labels, frame, back, sitk.sitkNearestNeighbor)
