import numpy as np
import pytest
from scipy.linalg import eigh

from braintumorseg.fiedler import cut
from braintumorseg.fiedler.features import FEATURES, TO_CLICK


@pytest.fixture(params=range(4))
def graph(request):
    random, shape = np.random.default_rng(request.param), (9, 10, 11)
    places = np.indices(np.subtract(shape, 2)).reshape(3, -1) + 1
    features = random.normal(0, 0.6, (places.shape[1], len(FEATURES))).astype(np.float32)
    features[:, TO_CLICK] += 2 * request.param + 2 - 2.5 * np.linalg.norm(places.T - 4.5, axis=1)
    undecided = np.flatnonzero(np.abs(features[:, TO_CLICK]) < cut.CERTAIN)
    return cut.similarity_graph(features, np.ravel_multi_index(places, shape), shape, undecided)


def test_the_vector_is_the_second_of_the_dense_generalised_problem(graph):
    similarity = graph.toarray()
    assert np.allclose(similarity, similarity.T)
    degree = np.diag(similarity.sum(axis=1))
    exact = eigh(degree - similarity, degree)[1][:, 1]
    assert abs(np.corrcoef(exact, cut.fiedler_vector(graph))[0, 1]) > 0.9999


def test_no_level_along_it_has_a_smaller_normalised_cut(graph):
    similarity, vector = graph.toarray(), cut.fiedler_vector(graph)

    def normalised_cut(level):
        inside = np.append([True, False], vector[2:] > level)
        return similarity[inside][:, ~inside].sum() * sum(1 / similarity[side].sum() for side in (inside, ~inside))

    assert normalised_cut(cut.best_cut(graph, vector)) <= min(map(normalised_cut, np.sort(vector[2:])[:-1])) + 1e-9
