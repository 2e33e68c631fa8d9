"""What `segment` and `correct` return."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import SimpleITK as sitk

from braintumorseg.errors import Caution
from braintumorseg.files import PathLike
from braintumorseg.geometry.arrays import Labels
from braintumorseg.geometry.boxes import bounding_box, whole_box, widened
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.rigid import rigid_transform
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.reading import ImageSource, read_scans
from braintumorseg.labels.edges import CUT_OFF, is_cut_off
from braintumorseg.labels.patterns import looked_up
from braintumorseg.labels.record import Provenance
from braintumorseg.labels.registration import Registration
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.preparation.aligned_files import write_aligned
from braintumorseg.preparation.alignment import moved
from braintumorseg.sparse.labelling import CodedStudy
from braintumorseg.sparse.model import Model
from braintumorseg.sparse.numbering import numbering
from braintumorseg.sparse.visibility import unseen_regions
from braintumorseg.threads import thread_map

DOUBTFUL_ABOVE = 0.25
NO_TUMOUR = "No tumour was found."
GUESSED_CORE = Caution("The tumour hardly enhances, so the extent of its core is a guess. Use the whole tumour.")


@dataclass(frozen=True)
class Origin:
    """What a result keeps from the run that coded the scans."""

    model: Model
    coded: CodedStudy
    first_labels: Labels
    """The field's solution before any stroke."""
    first_smoothness: float
    reference: Grid
    convention: str | None
    sequences: tuple[str, ...]
    notes: tuple[str, ...]
    sources: Mapping[str, ImageSource]
    registration: Registration


@dataclass(frozen=True, repr=False, kw_only=True)
class SegmentationResult(Segmentation):
    """A segmentation that a model made, with what `correct` needs to solve it again."""

    origin: Origin

    @property
    def doubt(self) -> float:
        """One minus the Dice that the model expects of this result."""
        return self.provenance.doubt or 0.0

    @property
    def doubtful(self) -> bool:
        """Whether the doubt is high enough for a warning."""
        return self.provenance.doubtful

    @property
    def sequences(self) -> tuple[str, ...]:
        """Those that were used."""
        return self.origin.sequences

    @property
    def settings(self) -> dict[str, Any]:
        """The model, recipe, sequences and smoothness."""
        return self.provenance.settings

    @cached_property
    def brain_mask(self) -> sitk.Image:
        """On the grid of `labels`."""
        return self.grid.image(self.brain.on(self.grid, nearest=True))

    @property
    def sources(self) -> dict[str, ImageSource]:
        """The scans as they were given, by sequence."""
        return dict(self.origin.sources)

    @property
    def transforms(self) -> dict[str, sitk.Transform]:
        """For each scan, what `sitk.Resample` takes to put it under the labels: from their space to its own."""
        return {
            scan.sequence: rigid_transform(np.linalg.inv(scan.to_labels)) for scan in self.origin.registration.scans
        }

    @cached_property
    def aligned(self) -> dict[str, sitk.Image]:
        """Each scan on the grid of `labels`, with its own intensities and its skull. Files are read again for this."""
        scans, motions = (
            read_scans(self.sources),
            {each.sequence: each.to_labels for each in self.origin.registration.scans},
        )
        images = thread_map(lambda name: self.grid.image(moved(scans[name], motions[name]).on(self.grid)), scans)
        return dict(zip(scans, images, strict=True))

    def save_aligned(self, folder: PathLike) -> None:
        """Write `aligned` as SEQUENCE.nii.gz and `transforms` as SEQUENCE.tfm. Only our own files are replaced."""
        write_aligned(folder, self.aligned, self.transforms, self.grid, self.sources.values())

    @property
    def brain(self) -> Volume:
        """The brain mask on the model's own grid."""
        return Volume(self.origin.coded.brain, self.origin.coded.grid)

    @property
    def scan(self) -> Volume:
        """T1c, else the first sequence used, as the model saw it."""
        coded, name = self.origin.coded, "t1c" if "t1c" in self.sequences else self.sequences[0]
        voxels = coded.intensities_in(whole_box(coded.grid.shape))[coded.sequences.index(name)]
        return Volume((voxels + 2.2).clip(0.01) * coded.brain, coded.grid)

    @cached_property
    def uncertainty(self) -> sitk.Image:
        """0 where the model is sure of one class, 1 where none has a probability above a half."""
        coded = self.origin.coded
        unsure = np.zeros(coded.grid.shape, np.float32)
        unsure.ravel()[coded.voxels] = np.clip(2 - 2 * coded.probabilities.max(axis=0), 0, 1)
        return self.grid.image(Volume(unsure, coded.grid).on(self.grid))


def output_labels(origin: Origin, labels: Labels) -> tuple[Volume, dict[int, str]]:
    """From the field's labels: the output's values in a box of the reference's grid, and their classes."""
    labels, names = origin.coded.named(labels)
    numbers, classes = numbering(names[1:], origin.model.values, origin.convention)
    table = np.array([0, *numbers.values()], np.min_scalar_type(max(classes, default=0)))
    box = bounding_box(labels)
    found = Volume(looked_up(table, labels[box]), origin.coded.grid.cropped(box))
    grid = origin.reference.cropped(widened(origin.reference.covering(found.grid), 0, origin.reference.shape))
    return Volume(found.on(grid, nearest=True) if all(grid.size) else np.zeros(grid.shape, table.dtype), grid), classes


def result_of(
    origin: Origin, labels: Volume, classes: dict[int, str], found: Labels, smoothness: float
) -> SegmentationResult:
    """With its notes and provenance. `found` are the field's labels, from which `labels` were made."""
    doubt = origin.coded.doubt(found)
    model, notes = origin.model, [*origin.notes, *([] if labels.voxels.any() else [Caution(NO_TUMOUR)])]
    unseen = unseen_regions(model.classes, origin.coded.classes)
    if "whole" in unseen and not labels.voxels.any():
        doubt = 1.0
        notes.append(Caution("A tumour that does not enhance may not show without FLAIR or T2."))
    elif doubt > DOUBTFUL_ABOVE:
        notes.append(Caution("The model doubts this result. Check it against the uncertainty volume."))
    if origin.coded.guesses_core(found):
        notes.append(GUESSED_CORE)
    if is_cut_off(labels, origin.reference, Volume(origin.coded.brain, origin.coded.grid)):
        notes.append(CUT_OFF)
    settings = {"model": model.name, "recipe": model.recipe, "sequences": ", ".join(origin.sequences)}
    made = Provenance(
        settings | {"smoothness": smoothness},
        doubt,
        doubt > DOUBTFUL_ABOVE,
        tuple(notes),
        unseen,
        False,
        origin.registration,
    )
    return SegmentationResult.of_labels(labels, classes, origin.reference, provenance=made, origin=origin)
