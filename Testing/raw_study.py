"""Making skull-stripped scans look like a study from the scanner, so that raw input has a ground truth."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from braintumorseg.geometry.boxes import bounding_box
from braintumorseg.geometry.grid import Grid
from Testing.images import resample

# FLAIR, T1, T1c and T2 as multiples of the brain's median.
TISSUES = {
    "fluid": (0.2, 0.4, 0.5, 2.3),
    "bone": (0.12, 0.2, 0.25, 0.15),
    "marrow": (0.7, 1.3, 1.3, 0.8),
    "muscle": (0.55, 0.85, 1.0, 0.45),
    "fat": (1.5, 2.6, 2.3, 1.9),
}
COLUMN = {"flair": 0, "t1": 1, "t1c": 2, "t2": 3}


def smooth_noise(shape, knots, random):
    field = random.standard_normal((knots,) * 3).astype(np.float32)
    for length in shape:
        weights = np.exp(-((np.linspace(0, knots - 1, length)[:, None] - np.arange(knots)) ** 2))
        field = np.tensordot(field, (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype("f4"), (0, 1))
    return field


def brain_of(scans):
    return np.any([sitk.GetArrayViewFromImage(scan) != 0 for scan in scans.values()], axis=0)


def with_skull(scans, random):
    """Fluid, two tables of bone with marrow between, muscle and fat around the brain, and a neck under it.

    The scans must share one 1 mm axial grid. The layers vary in thickness, and the fluid vanishes in places.
    """
    original = Grid.of(next(iter(scans.values())))
    tight = original.cropped(bounding_box(brain_of(scans)))
    size, origin = np.add(tight.size, (48, 48, 56)) // 2 * 2, tight.index_to_lps((-24, -24, -32))
    grid = Grid(tuple(size.tolist()), tight.spacing, tuple(origin), tight.direction)
    scans = {name: resample(scan, grid) for name, scan in scans.items()}
    brain = brain_of(scans)

    half = replace(grid.binned(2), origin=grid.origin)
    outside = ndimage.distance_transform_edt(~brain[::2, ::2, ::2], 2) - 1
    height = sitk.GetArrayFromImage(resample(half.image(ndimage.gaussian_filter(outside, 0.7)), grid, outside=99))
    fluid = np.clip(1.2 + 0.8 * smooth_noise(grid.shape, 8, random), 0, 3)
    bone = np.clip(random.uniform(5, 7.5) + smooth_noise(grid.shape, 6, random), 3.5, 10)
    depth = height - fluid
    z, y, x = np.ogrid[tuple(slice(-1, 1, length * 1j) for length in grid.shape)]
    neck = (z < -0.15) & ((x / 0.68) ** 2 + (y / 0.8) ** 2 < 1)
    mottle = smooth_noise(grid.shape, 24, random)
    layers = [
        ("muscle", neck),
        ("fat", neck & (mottle > 0.7)),
        ("bone", neck & (mottle < -1)),
        ("fat", ~neck & (depth < bone + random.uniform(5, 8))),
        ("muscle", depth < bone + 2),
        ("bone", depth < bone),
        ("marrow", (depth > 2) & (depth < bone - 1.5)),
        ("fluid", depth < 0),
    ]
    kinds = np.zeros(grid.shape, np.uint8)
    for tissue, where in layers:
        kinds[where] = 1 + list(TISSUES).index(tissue)
    heads = {}
    for name, scan in scans.items():
        voxels = sitk.GetArrayViewFromImage(scan)
        levels = np.array([0, *(row[COLUMN[name]] for row in TISSUES.values())], np.float32)
        around = ndimage.uniform_filter(levels[kinds], 2) * (1 + 0.08 * mottle) * np.median(voxels[voxels != 0][::9])
        heads[name] = grid.image(np.where(brain, voxels, around))
    return heads


def random_motion(grid, random, millimetres, degrees):
    """A shift and a turn by half to all of these amounts."""
    axis, heading = (vector / np.linalg.norm(vector) for vector in random.standard_normal((2, 3)))
    motion = sitk.VersorRigid3DTransform()
    motion.SetCenter(grid.index_to_lps(np.array(grid.size) / 2).tolist())
    motion.SetRotation(axis.tolist(), np.radians(degrees) * random.uniform(0.5, 1))
    motion.SetTranslation((heading * millimetres * random.uniform(0.5, 1)).tolist())
    return motion


def moved(scan, random, millimetres=10, degrees=10):
    """The head in another place, and the transform from its old place to its new."""
    motion = random_motion(Grid.of(scan), random, millimetres, degrees)
    return sitk.Resample(scan, motion.GetInverse(), sitk.sitkLinear, 0, sitk.sitkFloat32), motion


def thick_sliced(scan, millimetres=5):
    return sitk.BinShrink(sitk.Cast(scan, sitk.sitkFloat32), [1, 1, round(millimetres / scan.GetSpacing()[2])])


def with_bias_and_noise(scan, random, bias=0.12, noise=0.03):
    """A smooth gain whose logarithm has the deviation `bias`, and Rician noise as a share of the median."""
    voxels = sitk.GetArrayViewFromImage(scan)
    deviation = np.float32(noise * np.median(voxels[voxels > 0][::9]))
    real, imaginary = deviation * random.standard_normal((2, *voxels.shape), np.float32)
    return Grid.of(scan).image(
        np.hypot(voxels * np.exp(bias * smooth_noise(voxels.shape, 3, random)) + real, imaginary)
    )


def reoriented(scan, random):
    """The same voxels in another order and on another scale."""
    flipped = sitk.Flip(sitk.Cast(scan, sitk.sitkFloat32), (random.random(3) < 0.5).tolist())
    return sitk.PermuteAxes(flipped, random.permutation(3).tolist()) * float(10 ** random.uniform(-3, 2))


def raw_study(scans, random):
    """Everything at once: a skull, motion against T1c, FLAIR and T2 at 5 mm, bias and noise."""
    study = {}
    for name, head in with_skull(scans, random).items():
        head = head if name == "t1c" else moved(head, random)[0]
        study[name] = with_bias_and_noise(thick_sliced(head) if name in ("flair", "t2") else head, random)
    return study


def distances_from_published(ms_head, transforms):
    """For T1 and T2 of the real MS head, how far our registration to FLAIR is from the publishers' over the brain."""
    mask = sitk.ReadImage(ms_head / "brain_mask_on_flair.nii.gz")
    points = Grid.of(mask).index_to_lps(np.argwhere(sitk.GetArrayViewFromImage(mask))[::301, ::-1])
    distances = {}
    for name in ("t1", "t2"):
        theirs, ours = sitk.ReadTransform(ms_head / f"{name}_to_flair.tfm"), transforms.get(name, sitk.Transform())
        returned = [ours.TransformPoint(theirs.TransformPoint(point)) for point in points.tolist()]
        distances[name] = np.linalg.norm(returned - points, axis=1)
    return distances
