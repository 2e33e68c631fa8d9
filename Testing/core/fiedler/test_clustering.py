import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from braintumorseg import InputError
from braintumorseg.fiedler.clustering import cluster
from braintumorseg.fiedler.merging import Regions, merge
from braintumorseg.fiedler.runs import find_runs, window_for
from braintumorseg.fiedler.settings import ClusterSettings
from braintumorseg.fiedler.vectors import LEAST_SIMILARITY
from Testing.benchmarks.spectral_dense import closeness_matrix, dense_fiedler

ONE_MM = np.ones(3)


def same_partition(first, second):
    pairs = np.unique(np.stack([first.ravel(), second.ravel()]), axis=1)
    return pairs.shape[1] == len(np.unique(first)) == len(np.unique(second))


def clusters_of(volume, settings, spacing=ONE_MM):
    result = cluster(volume[None].astype(np.float32), np.ones(volume.shape, bool), spacing, settings)
    return result - 1


def test_runs_are_those_of_a_plain_loop_over_dense_solves():
    rng = np.random.default_rng(1)
    volume = rng.normal(0, 4, (2, 20, 30)) + 60 * (np.indices((2, 20, 30))[1:].sum(axis=0) % 13 > 6)
    window = window_for(volume.shape, ONE_MM, ClusterSettings.paper())
    runs = find_runs(volume[None].astype(np.float32), np.ones(volume.shape, bool), window, 5)
    closeness, numbers, agreeing = closeness_matrix((1, 10, 10), ONE_MM, 1.5), 0, 0
    for z, y, x in np.ndindex(2, 2, 3):
        box = np.s_[z, 10 * y : 10 * y + 10, 10 * x : 10 * x + 10]
        values = volume[box].ravel()
        order = np.argsort(dense_fiedler(values[None], closeness, LEAST_SIMILARITY))
        expected = np.zeros(100, int)
        expected[order[1:]] = np.cumsum(np.abs(np.diff(values[order])) > 5)
        agreeing += same_partition(expected, runs[box])
        numbers += len(np.unique(runs[box]))
    assert agreeing >= 11  # Two all but equal entries of a vector can swap places in single precision.
    assert numbers == len(np.unique(runs))


@pytest.mark.parametrize(
    ("shape", "spacing", "chosen", "expected"),
    [
        ((50, 50, 50), (1, 1, 1), ClusterSettings(), (4, 4, 4)),
        ((50, 50, 50), (2, 1, 1), ClusterSettings(), (2, 4, 4)),
        ((20, 50, 50), (9, 1, 1), ClusterSettings(), (1, 4, 4)),
        ((50, 1, 50), (1, 0.1, 1), ClusterSettings(), (4, 1, 4)),
        ((50, 50, 50), (1, 1, 1), ClusterSettings.paper(), (1, 10, 10)),
        ((50, 50, 20), (1, 1, 5), ClusterSettings.paper(), (10, 10, 1)),
    ],
)
def test_windows_follow_the_spacing(shape, spacing, chosen, expected):
    assert window_for(shape, np.array(spacing, float), chosen).shape == expected


@pytest.mark.parametrize("chosen", [ClusterSettings(), ClusterSettings.paper()])
@pytest.mark.parametrize("objects", [1, 4])
def test_the_number_of_clusters_comes_from_the_image(chosen, objects):
    truth = np.zeros((9, 23, 47), int)
    for number in range(objects):
        truth[2:8, 5:18, 3 + 11 * number : 10 + 11 * number] = number + 1
    volume = 90 * (truth > 0) + np.random.default_rng(0).normal(0, 2, truth.shape)
    assert same_partition(clusters_of(volume, chosen), truth)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.tuples(st.integers(1, 7), st.integers(8, 15), st.integers(8, 15)), st.floats(1, 80), st.integers(0, 99))
def test_clusters_are_connected_and_no_touching_pair_is_left_alike(shape, dif_clusters, seed):
    volume = ndimage.uniform_filter(np.random.default_rng(seed).normal(0, 200, shape), 3)
    clusters = clusters_of(volume, ClusterSettings(dif_clusters=dif_clusters), np.full(3, 2.0))
    numbers = np.arange(clusters.max() + 1)
    assert all(ndimage.label(clusters == number)[1] == 1 for number in numbers)
    means = ndimage.mean(volume, clusters, numbers)[clusters]
    for axis in range(3):
        across = np.diff(clusters, axis=axis) != 0
        assert (np.abs(np.diff(means, axis=axis))[across] > dif_clusters - 1e-3).all()


def test_a_thin_border_does_not_tie_two_tissues_together():
    sizes, means = np.float32([500, 5, 500]), np.float32([[0, 35, 80]])
    chain = Regions(sizes, means, np.int32([0, 1]), np.int32([1, 2]), np.float32([1, 1]))
    assert merge(chain, 50)[1].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    "wrong",
    [{"window": 1}, {"window": 9}, {"window": 3.5}, {"radius": 0}, {"dif_pixels": -1}, {"dif_clusters": np.nan}],
)
def test_settings_out_of_range_are_refused(wrong):
    with pytest.raises(InputError, match="must be"):
        ClusterSettings(**wrong)


def test_too_many_voxels_are_refused_before_any_work():
    shape = (320, 320, 320)
    with pytest.raises(InputError, match="coarser resolution"):
        cluster(np.broadcast_to(np.float32(0), (1, *shape)), np.broadcast_to(True, shape), ONE_MM, ClusterSettings())
