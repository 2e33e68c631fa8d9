"""One window's eigenproblem written out from the paper and given to SciPy: the oracle, and the speed to beat."""

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist


def closeness_matrix(shape, spacing, radius):
    """1 / distance between the voxels that are joined: those within the radius, and face neighbours."""
    indices = np.indices(shape).reshape(3, -1).T
    places = indices * spacing / min(step for step, side in zip(spacing, shape, strict=True) if side > 1)
    distance = cdist(places, places)
    joined = (distance > 0) & ((distance <= radius + 1e-6) | (cdist(indices, indices, "cityblock") == 1))
    return np.divide(1, distance, out=np.zeros_like(distance), where=joined)


def dense_problem(values, closeness, least=0.0):
    """D - S and D, for values (channel, voxel)."""
    differences = np.abs(values[:, :, None] - values[:, None, :]).max(axis=0)
    similarity = closeness * np.maximum(1 - differences / (differences.max() or 1), least)
    degree = np.diag(similarity.sum(axis=1))
    return degree - similarity, degree


def dense_fiedler(values, closeness, least):
    return linalg.eigh(*dense_problem(values, closeness, least), subset_by_index=[1, 1], check_finite=False)[1][:, 0]
