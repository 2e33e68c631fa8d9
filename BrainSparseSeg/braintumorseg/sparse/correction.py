"""`correct`: solve the random field again with painted strokes as hard constraints."""

from collections.abc import Mapping

import numpy as np
import SimpleITK as sitk
from threadpoolctl import threadpool_limits

from braintumorseg.errors import InputError
from braintumorseg.images.classes import HEALTHY, NECROSIS, NON_ENHANCING, UNENHANCED_CORE, class_named
from braintumorseg.images.grids import Box, Grid, bounding_box, resample
from braintumorseg.images.labels import LabelMap, tag_classes
from braintumorseg.images.reading import ImageSource, read_image
from braintumorseg.progress import Progress, silent
from braintumorseg.sparse.carrying import influence, separate_strokes, struck_lesions
from braintumorseg.sparse.filters import Mask
from braintumorseg.sparse.labelling import FORBIDDEN, Evidence, checked_smoothness, drop_weak_findings, solve
from braintumorseg.sparse.mrf import Labels
from braintumorseg.sparse.result import Segmentation, doubt_of, named_labels, output_labels, result_of

# In log odds: how far past a tie a stroke pushes tissue just like its own.
_PERSUASION = 2.0
_SURE = 3.0


def correct(
    result: Segmentation,
    strokes: Mapping[str, ImageSource] | None = None,
    *,
    smoothness: float | None = None,
    progress: Progress = silent,
) -> Segmentation:
    """A new result that obeys `strokes`, a mask for each class name, "healthy" for not tumour.

    It starts from the model's own answer, so pass all strokes so far. Where they overlap, the last wins.
    """
    origin, evidence = result.origin, result.origin.evidence
    smoothness = checked_smoothness(result.smoothness if smoothness is None else smoothness)
    values = {HEALTHY: 0} | {name: value for value, name in result.classes.items()}
    images = [(_class_of(name, values), read_image(source)) for name, source in (strokes or {}).items()]
    progress(0, "Following the strokes")
    with threadpool_limits(1, "blas"):
        masks = [(name, _mask_on(image, evidence.grid)) for name, image in images]
        box, found, spans = _relabel(evidence, result.origin.first_labels, masks, smoothness, progress)
        volume, names = named_labels(evidence, box, found)
        if NON_ENHANCING in names and UNENHANCED_CORE in evidence.classes:
            halves = [names.index(NECROSIS), names.index(NON_ENHANCING)]
            for name, span, reached in spans:
                if name in (NECROSIS, NON_ENHANCING):
                    volume[span][reached & np.isin(volume[span], halves)] = names.index(name)
        output = output_labels(origin, volume, names)

    # Again on the output's own grid, where a stroke may be finer than ours or lie outside the brain.
    voxels = sitk.GetArrayFromImage(output.image)
    for name, image in images:
        painted = _mask_on(image, origin.reference)
        if not painted.any() and sitk.GetArrayViewFromImage(image).any():
            raise InputError(f"The strokes of {name} lie outside the scan.")
        voxels[painted] = values[name]
    output = LabelMap(tag_classes(origin.reference.image(voxels), output.classes), output.classes)
    progress(1, "Done")
    return result_of(origin, output, bool(voxels.any()), doubt_of(evidence, box, found), smoothness)


def _class_of(name: str, values: Mapping[str, int]) -> str:
    known = name if name in values else class_named(name)
    if known is None or known not in values:
        raise InputError(f"This result has no class '{name}'. Paint one of: {', '.join(values)}.")
    return known


def _mask_on(image: sitk.Image, grid: Grid) -> Mask:
    on_grid = resample(image, grid, labels=True)
    return sitk.GetArrayViewFromImage(on_grid) > 0


def _label_of(name: str, classes: tuple[str, ...]) -> int:
    """The field's label for a class of the output, which may be finer or, in another convention, coarser."""
    return classes.index(next((each for each in (name, UNENHANCED_CORE) if each in classes), classes[-1]))


def _relabel(
    evidence: Evidence, first: Labels, masks: list[tuple[str, Mask]], smoothness: float, progress: Progress
) -> tuple[Box, Labels, list[tuple[str, Box, Mask]]]:
    """The box that was solved, its labels, and where each stroke carried."""
    before = np.zeros(evidence.grid.shape, np.uint8)
    before[evidence.belief.box] = first
    painted = np.full(evidence.grid.shape, -1, np.int8)
    affected = np.zeros(evidence.grid.shape, bool)
    affected[evidence.belief.box] = True
    pulls = []
    for name, mask in masks:
        label = _label_of(name, evidence.classes)
        painted[mask] = label
        for span, stroke in separate_strokes(mask, evidence.brain.spacing) if mask.any() else ():
            progress(0.2, "Following the strokes")
            pull = influence(evidence, before[span], span, stroke, label)
            affected[span] |= stroke | (pull > 0.05)
            pulls.append((name, label, span, stroke, pull))

    progress(0.5, "Cutting the graph")
    box = bounding_box(affected)
    costs = evidence.costs(box)
    for _, label, span, stroke, pull in pulls:
        chosen = np.nonzero(pull > 0.05)
        if len(chosen[0]):
            at = tuple(along + part.start - outer.start for along, part, outer in zip(chosen, span, box, strict=True))
            shortfall = (costs[label][at] - costs[(slice(None), *at)].min(axis=0))[stroke[chosen]]
            needed = np.quantile(shortfall, 0.8) if len(shortfall) else 0
            # A model that was sure and wrong has missed the thing altogether, so its belief counts for less.
            costs[label][at] -= (needed + max(_PERSUASION, 2 * (needed - _SURE))) * pull[chosen]

    painted = painted[box]
    is_painted, is_tumour = painted >= 0, painted > 0
    painted[struck_lesions(before[box], painted == 0, is_tumour, evidence.brain.spacing) & ~is_painted] = 0
    fixed = painted >= 0
    costs[:, fixed] = FORBIDDEN * (np.arange(len(costs))[:, None] != painted[fixed])
    found = solve(evidence, box, costs, smoothness)
    drop_weak_findings(evidence, box, found, is_tumour)
    return box, found, [(name, span, pull > 0.5) for name, _, span, _, pull in pulls]
