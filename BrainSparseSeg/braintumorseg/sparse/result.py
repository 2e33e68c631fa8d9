"""What `segment` and `correct` return."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from braintumorseg.images.classes import ENHANCING, NECROSIS, NON_ENHANCING, REGIONS, UNENHANCED_CORE
from braintumorseg.images.grids import Box, Grid, resample
from braintumorseg.images.labels import LabelMap, tag_classes
from braintumorseg.sparse.core_split import split_features
from braintumorseg.sparse.labelling import Evidence
from braintumorseg.sparse.mrf import Labels
from braintumorseg.sparse.numbering import numbering

DOUBTFUL_ABOVE = 0.25
NO_TUMOUR = "No tumour was found."


@dataclass(frozen=True)
class Origin:
    """What a result keeps from the run that coded the scans."""

    evidence: Evidence
    first_labels: Labels
    """The field's solution before any stroke, on the belief's box."""
    reference: Grid
    convention: str | None
    sequences: tuple[str, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Segmentation:
    labels: sitk.Image = field(repr=False)
    classes: dict[int, str]
    doubt: float
    """One minus the Dice that the model expects of this result, averaged over the regions found."""
    notes: list[str]
    smoothness: float
    origin: Origin = field(repr=False)

    @property
    def sequences(self) -> tuple[str, ...]:
        return self.origin.sequences

    @property
    def doubtful(self) -> bool:
        return self.doubt > DOUBTFUL_ABOVE

    @property
    def settings(self) -> dict[str, str | float]:
        model = self.origin.evidence.model
        used = ", ".join(self.sequences)
        return {"model": model.name, "recipe": model.recipe, "sequences": used, "smoothness": self.smoothness}

    @cached_property
    def brain_mask(self) -> sitk.Image:
        evidence = self.origin.evidence
        return resample(evidence.grid.image(evidence.brain.mask), self.origin.reference, labels=True)

    @cached_property
    def uncertainty(self) -> sitk.Image:
        """0 where the model is sure of one class, 1 where none has more than half its belief."""
        evidence = self.origin.evidence
        volume = np.zeros(evidence.grid.shape, np.float32)
        volume[evidence.belief.box] = np.clip(2 - 2 * evidence.belief.probabilities.max(axis=0), 0, 1)
        return resample(evidence.grid.image(volume), self.origin.reference)


def doubt_of(evidence: Evidence, box: Box, labels: Labels) -> float:
    probabilities = evidence.belief.within(box).reshape(len(evidence.classes), -1)
    chosen = np.flatnonzero(labels)
    if not len(chosen):
        return float(min((probabilities[0] < 0.5).sum() * evidence.grid.voxel_ml / 10, 1))
    totals, own, found = probabilities.sum(axis=1), probabilities[:, chosen], labels.ravel()[chosen]
    groups = [*REGIONS.values(), set(evidence.classes[1:])]
    expected = []
    for members in {tuple(i for i, name in enumerate(evidence.classes) if name in group) for group in groups}:
        if (inside := np.isin(found, members)).any():
            expected.append(2 * own[list(members)][:, inside].sum() / (inside.sum() + totals[list(members)].sum()))
    return float(1 - np.mean(expected))


def named_labels(evidence: Evidence, box: Box, labels: Labels) -> tuple[Labels, list[str]]:
    """The labels on the whole grid and the class of each index, with the unenhanced core split where possible."""
    volume = np.zeros(evidence.grid.shape, np.uint8)
    volume[box] = labels
    names = list(evidence.classes)
    split = evidence.model.core_split
    if split and UNENHANCED_CORE in names:
        merged = names.index(UNENHANCED_CORE)
        if (core := labels == merged).any():
            features = split_features(evidence.brain, evidence.survey, box, core, labels == names.index(ENHANCING))
            volume[box][core] = np.where(split.is_necrosis(features), merged, len(names))
        names[merged] = NECROSIS
        names.append(NON_ENHANCING)
    return volume, names


def output_labels(origin: Origin, volume: Labels, names: list[str]) -> LabelMap:
    evidence = origin.evidence
    numbers, classes = numbering(names[1:], evidence.model.values, origin.convention)
    table = np.array([0, *numbers.values()], np.min_scalar_type(max(classes, default=0)))
    image = resample(evidence.grid.image(table[volume]), origin.reference, labels=True)
    return LabelMap(tag_classes(image, classes), classes)


def result_of(origin: Origin, output: LabelMap, found: bool, doubt: float, smoothness: float) -> Segmentation:
    notes = [*origin.notes, *([] if found else [NO_TUMOUR])]
    if doubt > DOUBTFUL_ABOVE:
        notes.append("The model doubts this result. Check it against the uncertainty volume.")
    return Segmentation(output.image, output.classes, doubt, notes, smoothness, origin)
