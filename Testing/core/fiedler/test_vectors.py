import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg

from braintumorseg.fiedler.vectors import LEAST_SIMILARITY, Window, fiedler_vectors
from Testing.benchmarks.spectral_dense import closeness_matrix, dense_problem

WINDOWS = [
    ((1, 10, 10), (5, 1, 1), 1.5),
    ((1, 10, 10), (1, 1, 1), 3),
    ((1, 2, 2), (1, 1, 1), 1),
    ((4, 4, 4), (1, 1, 1), 1),
    ((4, 4, 4), (1, 1, 1), 1.8),
    ((2, 6, 5), (3, 1, 1.2), 2),
]


def solved(values, shape, spacing, radius):
    return fiedler_vectors(values.astype(np.float32), Window.of(shape, np.array(spacing, float), radius))


def assert_is_fiedler(vector, values, window):
    laplacian, degree = dense_problem(values, closeness_matrix(*window), LEAST_SIMILARITY)
    eigenvalues, eigenvectors = linalg.eigh(laplacian, degree)
    assert vector @ degree @ vector == pytest.approx(1, abs=1e-3)
    assert abs(eigenvectors[:, 0] @ degree @ vector) < 1e-3
    assert vector @ laplacian @ vector == pytest.approx(eigenvalues[1], rel=0.01, abs=1e-4)
    # Where eigenvalues nearly coincide, any mixture of their vectors is as good an answer.
    alike = np.flatnonzero(eigenvalues <= 1.05 * eigenvalues[1] + 1e-3)[1:]
    assert np.linalg.norm(eigenvectors[:, alike].T @ degree @ vector) > 0.999


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sampled_from(WINDOWS), st.integers(1, 3), st.sampled_from([0, 3, 30]), st.integers(0, 1000))
def test_batches_agree_with_scipys_dense_solver(window, channels, edge, seed):
    rng = np.random.default_rng(seed)
    places = np.indices(window[0]).reshape(3, -1).T
    sides = (places - places.mean(axis=0)) @ rng.normal(size=(3, 5)) > 0
    values = rng.normal(size=(channels, len(places), 5)) + edge * sides
    vectors = solved(values, *window)
    for number in range(5):
        assert_is_fiedler(vectors[:, number], values[:, :, number], window)


@pytest.mark.parametrize("window", WINDOWS)
def test_flat_and_disconnected_windows(window):
    places = np.indices(window[0]).reshape(3, -1).T
    halves, speck, chequers = places[:, 2] >= 1, np.arange(len(places)) == 3, places.sum(axis=1) % 2
    values = np.stack([np.full(len(places), 7), halves, speck, chequers], axis=1)[None] * 100.0
    vectors = solved(values, *window)
    for number in range(4):
        assert_is_fiedler(vectors[:, number], values[:, :, number], window)
    assert np.array_equal(vectors[:, 1] * vectors[-1, 1] > 0, halves)


def test_the_weak_tie_picks_an_eigenvector_of_the_untouched_problem():
    window = WINDOWS[0]
    values = (np.indices(window[0])[2].reshape(1, -1, 1) > 3) * 100.0
    laplacian, _ = dense_problem(values[:, :, 0], closeness_matrix(*window))
    assert np.abs(laplacian @ solved(values, *window)[:, 0]).max() < 1e-4
