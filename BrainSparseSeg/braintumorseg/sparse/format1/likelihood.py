"""A model of format 1: stages of hand-made features, each with a read-out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from braintumorseg.geometry.arrays import Array, Floats, Labels
from braintumorseg.geometry.boxes import bounding_box, start_of
from braintumorseg.geometry.filters import blur
from braintumorseg.labels.classes import ENHANCING, NECROSIS, NON_ENHANCING, UNENHANCED_CORE
from braintumorseg.preparation.study import PreparedStudy
from braintumorseg.progress import Progress, silent
from braintumorseg.sparse.coding import Coder
from braintumorseg.sparse.description import LARGEST_PATCH
from braintumorseg.sparse.format1.brain import brain_of
from braintumorseg.sparse.format1.features import Site, enclosure
from braintumorseg.sparse.format1.stage import Stage, run_stages
from braintumorseg.sparse.format1.survey import survey_brain
from braintumorseg.sparse.labelling import CodedStudy

# Residuals alone are far noisier than a learned read-out.
_STRENGTH = {"default": 0.4, "paper": 10.0}


@dataclass(frozen=True, kw_only=True)
class StagedStudy(CodedStudy):
    """Its field has a single class for the unenhanced core, which a logistic regression splits afterwards."""

    core_split: Floats | None
    """The weights of T1c and of enclosure by enhancement, and the intercept."""

    cycles, smallest_lesion_ml = 4, 0.3
    smallest_main_lesion_ml = needed_by_core_islands = 0.0
    needed_by_main_lesion, needed_by_further_lesions, needed_by_specks = 0.65, 0.75, 0.75

    def costs_of(self, probabilities: Floats) -> Floats:
        return -np.log(probabilities + np.float32(1e-4))

    def named(self, labels: Labels) -> tuple[Labels, tuple[str, ...]]:
        if self.core_split is None or UNENHANCED_CORE not in self.classes:
            return labels, self.classes
        merged, labels = self.classes.index(UNENHANCED_CORE), labels.copy()
        if (core := labels == merged).any():
            enhancing = labels == self.classes.index(ENHANCING)
            inner = bounding_box(core | enhancing, 2)
            brightness = blur(self.intensities_in(inner)[self.sequences.index("t1c")], 1.0)
            enclosed = next(enclosure(enhancing[inner][None].astype(np.float32), np.flatnonzero(core[inner])))
            odds = np.column_stack([brightness[core[inner]], enclosed[0]]) @ self.core_split[:-1] + self.core_split[-1]
            labels[core] = np.where(odds > 0, merged, len(self.classes))
        return labels, (*self.classes[:merged], NECROSIS, *self.classes[merged + 1 :], NON_ENHANCING)


class StagedLikelihood:
    """It keeps what it was read from, so saving it writes format 1 again."""

    def __init__(self, header: Mapping[str, Any], arrays: Mapping[str, Floats]) -> None:
        self._header, self._arrays = dict(header), dict(arrays)
        stages = [_stage(index, stage, arrays) for index, stage in enumerate(header["stages"])]
        lacking = [bool(stage.get("incomplete")) for stage in header["stages"]]
        self._complete = [stage for stage, flag in zip(stages, lacking, strict=True) if not flag]
        # These replace as many of the first stages when a sequence is missing.
        others = [stage for stage, flag in zip(stages, lacking, strict=True) if flag]
        self._incomplete = [*others, *self._complete[len(others) :]]
        self._core_split = arrays["core_split"].reshape(3) if "core_split" in arrays else None
        self._sequences, self._strength = tuple(header["sequences"]), _STRENGTH[header["recipe"]]

    def code(self, study: PreparedStudy, classes: tuple[str, ...], progress: Progress = silent) -> CodedStudy:
        """Run the stages on one patient."""
        brain = brain_of(study, self._sequences)
        survey = survey_brain(brain)
        posterior = run_stages(self._complete if brain.present.all() else self._incomplete, brain, survey, progress)
        brain = brain.at(posterior.spacing)
        inside = brain.mask[posterior.box]
        return StagedStudy(
            classes=classes,
            box=posterior.box,
            voxels=np.ravel_multi_index(
                tuple(np.argwhere(inside).T + start_of(posterior.box)[:, None]), brain.mask.shape
            ),
            probabilities=posterior.probabilities[:, inside],
            grid=study.grid.binned(posterior.spacing),
            brain=brain.mask,
            sequences=self._sequences,
            intensities=partial(survey.intensities_at, brain),
            strength=self._strength,
            prunes=self._header["recipe"] != "paper",
            core_split=self._core_split,
        )

    def stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The header's entries and the arrays of a model file."""
        return {"format_version": 1, "stages": self._header["stages"]}, self._arrays

    def rehearse(self, study: PreparedStudy) -> set[int]:
        """Run each stage on one voxel, and give the numbers of classes that come out."""
        brain, counts = brain_of(study, self._sequences), set()
        survey = survey_brain(brain)
        for stages in (self._complete, self._incomplete):
            _check(stages)
            posterior = None
            for stage in stages:
                site = Site(brain.at(stage.spacing), survey, (slice(0, 4),) * 3, np.arange(1), posterior)
                posterior = stage.update(site).probabilities
                counts.add(len(posterior))
        return counts


def _stage(index: int, stage: Mapping[str, Any], arrays: Mapping[str, Floats]) -> Stage:
    readouts = [
        [arrays[f"{index}.readout.{member}.{layer}"] for layer in range(depth)]
        for member, depth in enumerate(stage["readout_depths"])
    ]
    coder = Coder(
        arrays[f"{index}.atoms"], float(stage["sparsity"]), stage["kind"] != "patches", int(stage["iterations"])
    )
    sizes = int(stage["spacing"]), int(stage["patch_size"])
    return Stage(
        stage["kind"],
        *sizes,
        float(stage["carried"]),
        arrays[f"{index}.mean"],
        arrays[f"{index}.scale"],
        coder,
        readouts,
    )


def _check(stages: Sequence[Stage]) -> None:
    spacings = [stage.spacing for stage in stages]
    if not (
        0 < len(stages) <= 8
        and spacings == sorted(spacings, reverse=True)
        and stages[0].kind != "boundary"
        and set(spacings) <= {1, 2, 4}
        and all(stage.patch_size <= LARGEST_PATCH and (stage.scale > 0).all() for stage in stages)
    ):
        raise ValueError("impossible settings")
