"""`correct`: solve the random field again with painted strokes as hard constraints."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from braintumorseg.errors import InputError
from braintumorseg.geometry.arrays import Indices, Labels, Mask
from braintumorseg.geometry.boxes import bounding_box, enclosing, reframed, whole_box, widened
from braintumorseg.geometry.morphology import dilate
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.placing import refuse_unplaced
from braintumorseg.images.reading import ImageSource, read_volume
from braintumorseg.labels.classes import HEALTHY, OEDEMA, kinds_of, lineage
from braintumorseg.labels.conventions import value_in
from braintumorseg.labels.names import class_named
from braintumorseg.progress import Progress, silent
from braintumorseg.sparse.carrying import Stroke, influence, separate_strokes, struck_lesions
from braintumorseg.sparse.labelling import checked_smoothness
from braintumorseg.sparse.result import Origin, SegmentationResult, output_labels, result_of
from braintumorseg.threads import single_threaded_blas

# In log odds: how far past a tie a stroke pushes tissue just like its own.
_PERSUASION = 2.0
_SURE = 3.0
_LEAST_PULL = 0.05
# A cost that no neighbourhood can outweigh.
_FORBIDDEN = 1e4


def correct(
    result: SegmentationResult,
    strokes: Mapping[str, ImageSource] | None = None,
    *,
    smoothness: float | None = None,
    progress: Progress = silent,
) -> SegmentationResult:
    """A new result that obeys painted strokes.

    Args:
        result: What `segment` or `correct` returned. It starts from the model's own answer, so pass all strokes so far.
        strokes: A mask for each class name, "healthy" for not tumour. Where they overlap, the last wins.
        smoothness: From 0 to 10; by default that of `result`.

    Example:
        >>> fixed = bts.correct(result, {"healthy": "not-tumour.nii.gz"})
    """
    origin, coded = result.origin, result.origin.coded
    smoothness = checked_smoothness(result.settings["smoothness"] if smoothness is None else smoothness)
    values = {HEALTHY: 0} | {name: value for value, name in result.classes.items()}
    painted = [(_class_of(name, values), _painted(name, source, result)) for name, source in (strokes or {}).items()]
    painted = [(name, stroke) for name, stroke in painted if stroke.voxels.size]
    progress(0, "Following the strokes")
    with single_threaded_blas():
        masks = [(_classes_meant(name, result), stroke.on(coded.grid, nearest=True)) for name, stroke in painted]
        found = _relabel(origin, masks, smoothness, progress)
        labels, classes = output_labels(origin, found)

    # Again on the output's own grid, where a stroke may be finer than ours or lie outside the brain.
    reach = enclosing(origin.reference.covering(part.grid) for part in (labels, *(stroke for _, stroke in painted)))
    grid = origin.reference.cropped(widened(reach, 0, origin.reference.shape))
    voxels = reframed(labels.voxels, grid.covering(labels.grid), whole_box(grid.shape)).copy()
    for name, stroke in painted:
        if not voxels.size or not (inside := stroke.on(grid, nearest=True)).any():
            raise InputError(f"The strokes of {name} lie outside the scan.")
        voxels[inside] = values[name]
    progress(1, "Done")
    corrected = result_of(origin, Volume(voxels, grid), classes, found, smoothness)
    # Strokes are a person's work, which no later run of the model may replace.
    return replace(corrected, provenance=replace(corrected.provenance, edited=bool(painted)))


def _painted(name: str, source: ImageSource, result: SegmentationResult) -> Volume:
    volume = read_volume(source)
    refuse_unplaced([(f"{name} strokes", volume.grid), ("the scan", result.grid)])
    volume = volume.cropped(bounding_box(volume.voxels))
    return Volume(volume.voxels > 0, volume.grid)


def _class_of(name: str, values: Mapping[str, int]) -> str:
    known = name if name in values else class_named(name)
    if known in kinds_of(OEDEMA):
        known = next((own for own in values if own in kinds_of(OEDEMA)), None)
    if known is None or known not in values:
        raise InputError(f"This result has no class '{name}'. Paint one of: {', '.join(values)}.")
    return known


def _classes_meant(name: str, result: SegmentationResult) -> Mask:
    """A flag for each of the field's classes, which may be finer than the output's or, in format 1, coarser."""
    classes, written = result.origin.coded.classes, {0: HEALTHY} | result.classes
    meant = np.array(
        [written.get(value_in(written, own) or 0) == name and value_in(written, own) is not None for own in classes]
    )
    return meant if meant.any() else np.array([own in lineage(name) for own in classes])


def _relabel(origin: Origin, masks: list[tuple[Mask, Mask]], smoothness: float, progress: Progress) -> Labels:
    """(z, y, x) of the model's grid. What no stroke reaches stays, so the field is solved only around them."""
    coded, spacing = origin.coded, round(origin.coded.grid.spacing[0])
    before = origin.first_labels if smoothness == origin.first_smoothness else coded.solve(smoothness)
    strokes = [(allowed, stroke) for allowed, mask in masks if mask.any() for stroke in separate_strokes(mask, spacing)]
    is_open, is_tumour = np.zeros((2, *before.shape), bool)
    for allowed, stroke in strokes:
        is_tumour[stroke.box] |= stroke.painted & ~allowed[0]
    effects = []
    for allowed, stroke in strokes:
        progress(0.2, "Following the strokes")
        box, pull = stroke.box, influence(coded, before[stroke.box], stroke, allowed)
        struck = (
            struck_lesions(before[box], stroke, is_tumour[box], spacing)
            if allowed[0]
            else np.zeros_like(stroke.painted)
        )
        is_open[box] |= (dilate(pull > _LEAST_PULL) & coded.brain[box]) | stroke.painted | struck
        effects.append((allowed, stroke, pull, struck))

    progress(0.5, "Cutting the graph")
    voxels = np.flatnonzero(is_open)
    costs = coded.costs_of(coded.probabilities_at(voxels))

    def columns(stroke: Stroke, where: Mask) -> Indices:
        return np.searchsorted(voxels, coded.indices_in(stroke.box)[where])

    for allowed, stroke, pull, struck in effects:
        if (overruled := (pull > _LEAST_PULL) & stroke.painted).any():
            there = costs[:, columns(stroke, overruled)]
            needed = np.quantile(there[allowed].min(axis=0) - there.min(axis=0), 0.8)
            # A model that was sure and wrong has missed the thing altogether, so its opinion counts for less.
            push = (needed + max(_PERSUASION, 2 * (needed - _SURE))) * pull[pull > _LEAST_PULL]
            costs[np.ix_(allowed, columns(stroke, pull > _LEAST_PULL))] -= push
        costs[1:, columns(stroke, struck)] = _FORBIDDEN
    for allowed, stroke, _, _ in effects:
        painted = columns(stroke, stroke.painted)
        costs[:, painted] = np.where(allowed[:, None], costs[:, painted].clip(-100, 100), _FORBIDDEN)
    found = before.copy()
    coded.field(smoothness, whole_box(found.shape)).solve(found.ravel(), voxels, costs)
    return found
