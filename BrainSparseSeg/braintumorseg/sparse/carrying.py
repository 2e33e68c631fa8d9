"""How far a stroke carries: over tissue that its atoms explain, that joins it, and that was mislabelled alike."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from braintumorseg.geometry.arrays import Box, Floats, Labels, Mask
from braintumorseg.geometry.boxes import bounding_box, reframed, shifted, start_of, whole_box, widened
from braintumorseg.geometry.filters import block_means, upsample
from braintumorseg.geometry.morphology import connected_components, cube_filter, dilate
from braintumorseg.sparse.coding import Coder, clustered_atoms, unit_length
from braintumorseg.sparse.labelling import CodedStudy

_MOST_REACH_MM = 45
# A line points beyond itself and a dab does not: the reach is this much of the length by which it exceeds its width.
_REACH_OF_LINES, _REACH_OF_DABS = 1.5, 0.25
_MOST_CARRIED, _EDGE = 30, 0.8
_ATOMS, _SPARSITY = 4, 0.001
# The constant component of a signal. It is large, so that a residual is close to a plain distance.
_CONSTANT = 6.0
# In interquartile ranges: the least spread that a stroke's tissue is taken to have.
_TOLERANCE = 0.45
# The weight of the model's log probability beside the intensities. What it is surer of than the stroke is unlike it.
_POSTERIOR_WEIGHT = 0.4


@dataclass(frozen=True)
class Stroke:
    """One connected stroke, in the box that it can reach, which has even bounds."""

    box: Box
    painted: Mask
    reach_mm: float


def separate_strokes(painted: Mask, spacing: int) -> Iterator[Stroke]:
    """From a (z, y, x) mask. Dabs a few millimetres apart are one stroke."""
    outer = bounding_box(painted, 3)
    groups = connected_components(dilate(painted[outer], 3, 26), 6)[0] * painted[outer]
    for number, inner in enumerate(ndimage.find_objects(groups), start=1):
        own, place = groups[inner] == number, shifted(inner, start_of(outer))
        points = np.argwhere(own) * spacing
        _, width, length = np.sort(np.ptp(points @ np.linalg.eigh(np.cov(points.T, bias=True))[1], axis=0)) + spacing
        reach = min(max(_REACH_OF_LINES * (length - 1.5 * width), _REACH_OF_DABS * length), _MOST_REACH_MM)
        wide = widened(place, int(reach / spacing) + 2, painted.shape)
        box = tuple(slice(side.start // 2 * 2, (side.stop + 1) // 2 * 2) for side in wide)
        yield Stroke(box, reframed(own, place, box), float(reach))


def distance_from(stroke: Stroke, spacing: int) -> Floats:
    """(z, y, x) of its box, in millimetres."""
    if stroke.reach_mm < 10:
        return ndimage.distance_transform_edt(~stroke.painted, spacing).astype(np.float32)
    halved = ndimage.distance_transform_edt(block_means(stroke.painted) == 0, 2 * spacing).astype(np.float32)
    return upsample(halved, 2, whole_box(stroke.painted.shape))


def _within_reach(pull: Floats, stroke: Stroke, spacing: int) -> Floats:
    """The pull, falling to 0 at the stroke's reach. Tissue that goes on past that has no edge to stop at, so there the
    stroke takes only so many times its own volume."""
    distance, reach = distance_from(stroke, spacing), stroke.reach_mm + 0.01
    taken, most = distance[pull > 0.5], _MOST_CARRIED * np.count_nonzero(stroke.painted)
    if len(taken) > most and taken.max() > _EDGE * reach:
        reach = min(reach, 1.25 * float(np.partition(taken, most)[most]))
    return pull * np.clip(2.5 * (1 - distance / np.float32(reach)), 0, 1)


def influence(coded: CodedStudy, labels: Labels, stroke: Stroke, allowed: Mask) -> Floats:
    """(z, y, x) from 0 to 1. `labels` are those before any stroke, and `allowed` flags the classes that it means."""
    box, painted, spacing = stroke.box, stroke.painted, round(coded.grid.spacing[0])
    overruled = (np.bincount(labels[painted], minlength=len(allowed)) > 0.1 * painted.sum()) & ~allowed
    same_mistake = overruled[labels] & coded.brain[box]
    if not (painted & same_mistake).any():
        return np.zeros(painted.shape, np.float32)
    voxels = coded.indices_in(box)[same_mistake]
    certainty = _POSTERIOR_WEIGHT * np.log(coded.probabilities_at(voxels)[allowed].sum(axis=0) + 1e-3)
    values = np.vstack([coded.intensities(voxels), certainty])
    fine = np.zeros((len(values), *painted.shape), np.float32)
    fine[:, same_mistake] = values
    likeness = _likeness_to(fine[:, painted & same_mistake].T)

    coarse, share = block_means(fine), block_means(same_mistake)
    candidates = share > 0
    passable = np.zeros(candidates.shape, np.float32)
    passable[candidates] = likeness((coarse[:, candidates] / share[candidates]).T)
    carried = (block_means(painted & same_mistake) > 0).astype(np.float32)
    for _ in range(int(stroke.reach_mm / (2 * spacing)) + 1):
        np.maximum(carried, np.minimum(cube_filter(carried, np.maximum), passable), out=carried)
    carried = np.minimum(carried, passable)
    pull, beside = (
        upsample(np.stack([carried, cube_filter(carried, np.maximum)]), 2, whole_box(painted.shape)) * same_mistake
    )
    # Coarse voxels on a sharp edge are mixtures that look like nothing, so there each voxel is judged alone.
    edge = beside > pull + 0.3
    pull[edge] = np.maximum(pull[edge], np.minimum(beside[edge], likeness(fine[:, edge].T)))
    return _within_reach(pull, stroke, spacing)


def _likeness_to(examples: Floats) -> Callable[[Floats], Floats]:
    """The stroke's voxels become atoms for this patient. Others are like them as far as those atoms code them well."""
    centre = examples.mean(axis=0)

    def signals(descriptions: Floats) -> Floats:
        return np.pad(descriptions - centre, [(0, 0), (0, 1)], constant_values=_CONSTANT) / np.float32(_CONSTANT)

    own = signals(examples[:: 1 + len(examples) // 500])
    coder = Coder(clustered_atoms(unit_length(own), _ATOMS, 2000)[None], _SPARSITY, True, 20)

    def residuals(batch: Floats) -> Floats:
        return coder.residuals(batch, coder.encode(batch))[:, 0] * _CONSTANT**2

    spread = 2 * (2 * float(residuals(own).mean()) + _TOLERANCE**2)
    return lambda descriptions: np.exp(-np.minimum(residuals(signals(descriptions)) / spread, 20))


def struck_lesions(labels: Labels, stroke: Stroke, kept: Mask, spacing: int) -> Mask:
    """(z, y, x) of the stroke's box: lesions that a "not tumour" stroke crosses in the middle and reaches all of."""
    struck = np.zeros(labels.shape, bool)
    lesions = connected_components(labels)[0]
    for number in set(lesions[stroke.painted].tolist()) - {0} - set(lesions[kept].tolist()):
        lesion = lesions == number
        if distance_from(stroke, spacing)[lesion].max() <= stroke.reach_mm:
            box = bounding_box(lesion, 1)
            depth = ndimage.distance_transform_edt(lesion[box])
            struck |= lesion & (depth[stroke.painted[box]].max() >= 0.7 * depth.max())
    return struck
