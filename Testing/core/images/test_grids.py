import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from braintumorseg.images import masks, rays
from braintumorseg.images.grids import Grid, bounding_box, copy_onto, resample, same_grid
from braintumorseg.images.scan import upright

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
seeds = st.integers(0, 10**6)


def random_image(random):
    turn = sitk.Euler3DTransform((0, 0, 0), *random.uniform(-3, 3, 3))
    size = tuple(random.integers(2, 9, 3).tolist())
    grid = Grid(size, tuple(random.uniform(0.4, 5, 3)), tuple(random.uniform(-90, 90, 3)), turn.GetMatrix())
    return grid.image(random.integers(1, 200, grid.shape).astype(np.int16))


@seeded
@given(seeds)
def test_points_agree_with_itk(seed):
    random = np.random.default_rng(seed)
    image, index = random_image(random), random.uniform(-3, 9, 3)
    left, posterior, superior = image.TransformContinuousIndexToPhysicalPoint(index.tolist())
    assert Grid.of(image).index_to_ras(index) == pytest.approx([-left, -posterior, superior])
    assert Grid.of(image).ras_to_index([-left, -posterior, superior]) == pytest.approx(index)


@seeded
@given(seeds)
def test_copying_equals_itk_resampling(seed):
    random = np.random.default_rng(seed)
    image = random_image(random)
    target = sitk.PermuteAxes(sitk.Flip(image, (random.random(3) < 0.5).tolist()), random.permutation(3).tolist())
    target.SetOrigin(target.TransformIndexToPhysicalPoint(random.integers(-5, 6, 3).tolist()))
    expected = sitk.Resample(image, target, sitk.Transform(), sitk.sitkNearestNeighbor, 7)
    copy = copy_onto(sitk.GetArrayViewFromImage(image), Grid.of(image), Grid.of(target), 7)
    assert np.array_equal(copy, sitk.GetArrayViewFromImage(expected))


@seeded
@given(seeds)
def test_upright_keeps_every_voxel(seed):
    image = random_image(np.random.default_rng(seed))
    grid = upright(Grid.of(image))
    assert min(grid.direction[::4]) > 0
    back = resample(resample(image, grid, labels=True), Grid.of(image), labels=True)
    assert np.array_equal(sitk.GetArrayViewFromImage(back), sitk.GetArrayViewFromImage(image))


@pytest.mark.parametrize(("shift", "same"), [(1e-3, True), (0.4, False)])
def test_same_grid_forgives_only_rounding(shift, same):
    image = sitk.Image(5, 6, 7, sitk.sitkUInt8)
    other = sitk.Image(5, 6, 7, sitk.sitkUInt8)
    other.SetOrigin((shift, 0, 0))
    assert same_grid(image, other) is same


@seeded
@given(seeds)
def test_masks_agree_with_scipy(seed):
    mask = np.pad(np.random.default_rng(seed).random((6, 7, 8)) < 0.7, 2)
    assert bounding_box(mask) == ndimage.find_objects(mask.astype(int))[0]
    assert np.array_equal(masks.grown(mask, 2), ndimage.binary_dilation(mask, iterations=2))
    assert np.array_equal(masks.shrunk(mask), ndimage.binary_erosion(mask))
    assert np.array_equal(masks.filled(mask), ndimage.binary_fill_holes(mask))


def test_rays_recover_an_ellipsoid_off_their_centre():
    grid = Grid((80, 80, 80), (2, 2, 2), (-80, -80, -80), tuple(np.eye(3).ravel()))
    points = grid.index_to_lps(np.moveaxis(np.indices(grid.shape)[::-1], 0, -1))
    solid = (((points - (5, -8, 3)) / (50, 65, 40)) ** 2).sum(axis=-1) < 1
    radii = rays.along_rays(solid.astype(np.float32), grid, np.zeros(3)).sum(axis=-1) - 0.5
    assert rays.centroid(radii) == pytest.approx((5, -8, 3), abs=0.2)
    assert np.count_nonzero(rays.enclosed(radii, np.zeros(3), grid) != solid) < 0.02 * solid.sum()
