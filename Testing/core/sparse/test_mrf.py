from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from braintumorseg.sparse.mrf import CONTRAST, most_probable_labels

fields = given(
    st.integers(0, 10**6),
    st.sampled_from([(2, 2, 3), (1, 3, 4), (3, 2, 2), (1, 1, 9)]),
    st.tuples(*[st.sampled_from([0.5, 1.0, 4.0])] * 3),
    st.sampled_from([0.0, 0.1, 0.5, 2.0]),
)


def energies(labellings, costs, image, spacing, strength):
    total = np.zeros(len(labellings))
    for voxel in np.ndindex(costs.shape[1:]):
        total += costs[(labellings[(..., *voxel)], *voxel)]
        for axis, distance in enumerate(spacing):
            other = tuple(np.add(voxel, np.eye(3, dtype=int)[axis]))
            if other[axis] < costs.shape[1 + axis]:
                slope = np.linalg.norm(image[(..., *voxel)] - image[(..., *other)]) / distance
                weight = strength / distance * np.exp(-0.5 * (slope / CONTRAST) ** 2)
                total += weight * (labellings[(..., *voxel)] != labellings[(..., *other)])
    return total


def field(seed, classes, shape):
    random = np.random.default_rng(seed)
    return random.exponential(1.5, (classes, *shape)).astype("f"), random.normal(0, 0.2, (2, *shape)).astype("f")


def every_mask(shape):
    return np.array(list(product((0, 1), repeat=int(np.prod(shape))))).reshape(-1, *shape)


@settings(max_examples=60, deadline=None, derandomize=True)
@fields
def test_two_classes_reach_the_minimum_found_by_brute_force(seed, shape, spacing, strength):
    problem = (*field(seed, 2, shape), spacing, strength)
    ours = energies(most_probable_labels(*problem)[None], *problem)[0]
    assert ours <= energies(every_mask(shape), *problem).min() + 1e-5


@settings(max_examples=60, deadline=None, derandomize=True)
@fields
def test_no_expansion_move_improves_five_classes(seed, shape, spacing, strength):
    problem = (*field(seed, 5, shape), spacing, strength)
    labels = most_probable_labels(*problem)
    moves = np.concatenate([np.where(every_mask(shape), alpha, labels) for alpha in range(5)])
    assert energies(labels[None], *problem)[0] <= energies(moves, *problem).min() + 1e-5


def test_thick_slices_bind_less_and_an_edge_not_at_all():
    costs = np.array([[0, 1, 0], [5, 0, 5]], np.float32).reshape(2, 3, 1, 1)
    flat, spot = np.zeros((1, 3, 1, 1), "f"), np.array([0, 9, 0], "f").reshape(1, 3, 1, 1)
    assert most_probable_labels(costs, flat, (1, 1, 1), 1).ravel().tolist() == [0, 0, 0]
    assert most_probable_labels(costs, flat, (5, 1, 1), 1).ravel().tolist() == [0, 1, 0]
    assert most_probable_labels(costs, spot, (1, 1, 1), 1).ravel().tolist() == [0, 1, 0]
