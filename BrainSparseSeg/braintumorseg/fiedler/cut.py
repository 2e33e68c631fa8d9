"""The graph around a click, its Fiedler vector, and the best normalised cut along that (Shi and Malik 2000).

Each voxel is joined to its six neighbours, to the click, and to one node for the rest of the head. Voxels that are all
but certain are merged into those two nodes, which keeps the graph small and leaves its cuts as they are.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import expit, logit

from braintumorseg.fiedler.features import EDGE, SUREST, TO_CLICK, VOXEL_MM, neighbour_similarity
from braintumorseg.geometry.arrays import Floats, Indices

CLICK, REST = 0, 1
CERTAIN = 4.5
"""In log odds."""
_NEIGHBOUR_WEIGHT = 0.15
_HEAD_VOXELS = 1.5e6 / VOXEL_MM**3


def cut_scores(features: Floats, flat: Indices, shape: tuple[int, ...]) -> Floats:
    """Each voxel's place along the Fiedler vector, on the scale of log odds, with 0 at the best cut.

    `features` is (voxels, FEATURES). `flat` places the voxels in an array of that shape, none of them on its faces.
    """
    scores = np.clip(features[:, TO_CLICK], -SUREST, SUREST)
    undecided = np.flatnonzero(np.abs(scores) < CERTAIN)
    if len(undecided) > 8:
        graph = similarity_graph(features, flat, shape, undecided)
        vector = fiedler_vector(graph)
        vector -= vector[REST]
        vector = np.clip(vector / max(vector.max(), 1e-30), 1e-4, 1 - 1e-4)
        scores[undecided] = np.clip(logit(vector[2:]) - logit(best_cut(graph, vector)), -CERTAIN, CERTAIN)
    return scores


def similarity_graph(features: Floats, flat: Indices, shape: tuple[int, ...], undecided: Indices) -> sparse.csr_array:
    """The symmetric matrix S over CLICK, REST and the undecided voxels."""
    count, inside = len(undecided), features[:, TO_CLICK] > 0
    node_of = np.append(np.where(inside, CLICK, REST), REST).astype(np.int32)
    node_of[undecided] = 2 + np.arange(count)
    row_at = np.full(np.prod(shape), len(flat), np.int32)
    row_at[flat] = np.arange(len(flat))
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    beside = row_at.take(flat[undecided, None] + np.append(strides, -strides))
    edges = np.ascontiguousarray(features[:, EDGE].T)
    alike = neighbour_similarity(edges[:, undecided, None], edges.take(beside, axis=1, mode="clip"))
    to_click = expit(features[undecided, TO_CLICK])

    weights = np.column_stack([to_click, 1 - to_click, _NEIGHBOUR_WEIGHT * alike * (beside < len(flat))])
    others = np.column_stack([np.full((count, 2), (CLICK, REST), np.int32), node_of.take(beside)])
    # The two nodes' rows mirror their columns. Their loops hold the edges among the voxels that they stand for.
    loops = np.array([(node_of == CLICK).sum(), _HEAD_VOXELS]) * (2 + 6 * _NEIGHBOUR_WEIGHT)
    tied = [np.einsum("ij,ij->i", weights, others == node) for node in (CLICK, REST)]
    first_rows = np.hstack([np.diag(loops), tied]).ravel()
    columns = np.concatenate([np.tile(np.arange(count + 2, dtype=np.int32), 2), others.ravel()])
    starts = np.append([0, count + 2], 2 * (count + 2) + 8 * np.arange(count + 1))
    return sparse.csr_array((np.append(first_rows, weights), columns, starts), shape=(count + 2, count + 2))


def fiedler_vector(graph: sparse.csr_array) -> Floats:
    """The second eigenvector y of (D - S) y = lambda D y, with the click above the rest."""
    root = np.sqrt(graph @ np.ones(graph.shape[0]))
    first = root / np.linalg.norm(root)

    def without_first(vector: Floats) -> Floats:
        return graph @ (vector / root) / root - first * (first @ vector)

    start = graph[[CLICK]].toarray()[0] / root
    operator = LinearOperator(graph.shape, without_first, dtype=float)
    vector = eigsh(operator, 1, which="LA", v0=start, ncv=8, tol=1e-4)[1][:, 0] / root
    return vector if vector[CLICK] > vector[REST] else -vector


def best_cut(graph: sparse.csr_array, vector: Floats) -> float:
    """The level between two of the sorted vector's values at which the normalised cut is least."""
    order = np.concatenate([[CLICK], 2 + np.argsort(-vector[2:]), [REST]])
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order))
    starts = graph.indptr[:-1]
    # Taking a node in cuts its edges to those after it, and mends its edges to those before.
    ahead = np.sign(rank.take(graph.indices) - np.repeat(rank, np.diff(graph.indptr)))
    cut = np.cumsum(np.add.reduceat(graph.data * ahead, starts)[order])[1:-2]
    volume = np.cumsum(np.add.reduceat(graph.data, starts)[order])
    last = 1 + np.argmin(cut / volume[1:-2] + cut / (volume[-1] - volume[1:-2]))
    return float(vector[order[last : last + 2]].mean())
