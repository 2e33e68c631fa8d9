"""What STAPLE found. It is kept by pattern of votes, and each image is made when first asked for."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from braintumorseg.errors import InputError
from braintumorseg.images.classes import COLOURS, terminology_of
from braintumorseg.images.labels import tag_classes
from braintumorseg.images.segnrrd import Segment, SegmentFile
from braintumorseg.reporting.tables import Row, plain
from braintumorseg.validation.agreement import fleiss_kappas, pair_rows
from braintumorseg.validation.ballot import LABELS, SEPARATE, Ballot
from braintumorseg.validation.boxes import NOWHERE, shape_of
from braintumorseg.validation.cautions import cautions
from braintumorseg.validation.em import Numbers
from braintumorseg.validation.fusion import Fusion
from braintumorseg.validation.matching import FOREGROUND
from braintumorseg.validation.overlap import Mask, scores_from_counts
from braintumorseg.validation.patterns import total
from braintumorseg.validation.placement import full_image


def check_threshold(threshold: float) -> None:
    if not 0 < threshold < 1:
        raise InputError(f"The threshold must lie between 0 and 1, not {threshold:g}.")


@dataclass(frozen=True, repr=False)
class Consensus:
    fusion: Fusion
    judges: list[Fusion]
    """For each source, the estimate that it is judged by."""
    threshold: float
    classes: dict[int, str]
    """What each value of `consensus` means."""
    choices: dict[str, str | float]
    input_notes: list[str]

    def __repr__(self) -> str:
        return f"<Consensus of {len(self.names)} sources on {', '.join(self.structures)}>"

    def at(self, threshold: float) -> "Consensus":
        """The same estimate, cut at another probability."""
        check_threshold(threshold)
        return replace(self, threshold=threshold)

    @property
    def ballot(self) -> Ballot:
        return self.fusion.ballot

    @property
    def names(self) -> list[str]:
        return self.ballot.names

    @property
    def structures(self) -> list[str]:
        return [structure.name for structure in self.ballot.structures]

    @property
    def iterations(self) -> int:
        return max(answer.estimate.iterations for answer in self.fusion.answers)

    @property
    def converged(self) -> bool:
        return all(answer.estimate.converged for answer in self.fusion.answers)

    @property
    def settings(self) -> dict[str, str | float]:
        outcome = {"threshold": self.threshold, "iterations": self.iterations, "converged": self.converged}
        return self.choices | outcome

    @cached_property
    def notes(self) -> list[str]:
        notes = [*self.input_notes, *cautions(self.fusion, self.judges, self.decided, self._performance)]
        if self.ballot.mode == SEPARATE and self.decided.sum(axis=0).max() > 1:
            notes.append("Structures overlap. A segmentation keeps them all; a label map shows the smaller on top.")
        return notes

    @property
    def sensitivity(self) -> list[Any]:
        """One a source; for several structures, a list for each source. NaN where it cannot be estimated."""
        return self._by_source(self._performance[:, 0])

    @property
    def specificity(self) -> list[Any]:
        return self._by_source(self._performance[:, 1])

    @cached_property
    def confusion(self) -> Numbers | None:
        """By source, true class and class drawn, the background first. None where structures were estimated singly."""
        if len(self.fusion.answers) > 1:
            return None
        joint = np.array([judge.answers[0].joint[source] for source, judge in enumerate(self.judges)])
        totals = joint.sum(axis=2, keepdims=True)
        known = (totals > 1e-200) & self.fusion.answers[0].question.rated[:, :, None]
        return np.divide(joint, totals, out=np.full(joint.shape, np.nan), where=known)

    @cached_property
    def rows(self) -> list[Row]:
        """One for each structure and source that rated it. Dice is against the consensus that judges the source."""
        ballot, rows = self.ballot, []
        for index, structure in enumerate(self.structures):
            drawn = ballot.drawn(index)
            for source in np.flatnonzero(ballot.rated[:, index]):
                own, truth = drawn[source], self.truths[source][index]
                counts = [total(ballot.counted, mask) for mask in (own & truth, truth, own)]
                sensitivity, specificity = self._performance[source, :, index]
                rows.append(
                    {
                        "region": structure,
                        "source": self.names[source],
                        "sensitivity": sensitivity,
                        "specificity": specificity,
                        "dice": scores_from_counts(*counts, ballot.counted.sum())["dice"],
                        "volume_ml": total(ballot.counts, own) * ballot.grid.voxel_ml,
                    }
                )
        return plain(rows)

    @cached_property
    def summary(self) -> list[Row]:
        """One row a structure."""
        voxel_ml = self.ballot.counts * self.ballot.grid.voxel_ml
        kappas, by_majority = self.fleiss_kappa, self._by_majority
        rows: list[Row] = [
            {
                "region": name,
                "consensus_ml": total(voxel_ml, own),
                "majority_ml": total(voxel_ml, most),
                "fleiss_kappa": kappas.get(name),
            }
            for name, own, most in zip(self.structures, self.decided, by_majority, strict=True)
        ]
        return plain(
            rows + [{"region": name, "fleiss_kappa": kappas[name]} for name in kappas.keys() - self.structures]
        )

    @cached_property
    def agreement(self) -> list[Row]:
        """Dice and Cohen's kappa for each pair of sources."""
        return pair_rows(self.ballot)

    @cached_property
    def fleiss_kappa(self) -> dict[str, float]:
        return fleiss_kappas(self.ballot)

    @cached_property
    def consensus(self) -> sitk.Image:
        return self._label_image(self.decided)

    @cached_property
    def majority(self) -> sitk.Image:
        return self._label_image(self._by_majority)

    @cached_property
    def probability(self) -> sitk.Image:
        return self.probability_of(None)

    @cached_property
    def disagreement(self) -> sitk.Image:
        """The share of voters who differ from the commonest vote."""
        return self.image_of(self.fusion.disagreement())

    def probability_of(self, structure: str | None) -> sitk.Image:
        """With None, that a voxel is in any structure."""
        return self.image_of(self.fusion.probability(None if structure is None else self._index(structure)))

    def mask_of(self, structure: str) -> sitk.Image:
        return self.image_of(self.decided[self._index(structure)])

    def segments(self, by_majority: bool = False) -> SegmentFile:
        """Layers cropped to the labelled box; structures that overlap are kept whole, in different layers."""
        ballot, decided = self.ballot, self._by_majority if by_majority else self.decided
        layers, segments = [self.values_of(decided)], []
        if ballot.mode == SEPARATE:
            layers[0][:] = 0
        for structure, inside, (value, name) in zip(ballot.structures, decided, self.classes.items(), strict=False):
            layer = 0
            if ballot.mode == SEPARATE:
                layer = next((at for at, taken in enumerate(layers) if not taken[inside].any()), len(layers))
                if layer == len(layers):
                    layers.append(np.zeros_like(layers[0]))
                layers[layer][inside] = value
            terminology = structure.terminology if ballot.mode in (LABELS, SEPARATE) else ""
            terminology = terminology or (terminology_of(name) if name in COLOURS else "")
            segments.append(Segment(name, layer, value, structure.colour, terminology))
        box = (slice(0, 1),) * 3 if ballot.box == NOWHERE else ballot.box
        arrays = (np.zeros((1, 1, 1), np.uint8) if ballot.box == NOWHERE else self.in_box(layer) for layer in layers)
        return SegmentFile([ballot.grid.cropped(box).image(array) for array in arrays], segments, ballot.grid)

    @cached_property
    def decided(self) -> Mask:
        """By structure and pattern."""
        return self.fusion.decide(self.threshold)

    @cached_property
    def truths(self) -> list[Mask]:
        """For each source, the decision that it is judged by."""
        return [self.decided if judge is self.fusion else judge.decide(self.threshold) for judge in self.judges]

    def in_box(self, by_pattern: NDArray[Any]) -> NDArray[Any]:
        return self.ballot.patterns.spread(by_pattern).reshape(shape_of(self.ballot.box))

    def image_of(self, by_pattern: NDArray[Any]) -> sitk.Image:
        values = by_pattern.astype(np.float32) if by_pattern.dtype.kind == "f" else by_pattern
        return full_image(self.ballot.grid, self.ballot.box, self.in_box(values), values[0])

    def centre(self) -> list[float] | None:
        """A point (RAS) in the consensus's largest slice; if it is empty, in that of the votes."""
        for marks in (self.decided, self.ballot.patterns.votes):
            if (inside := self.in_box(marks.max(axis=0))).any():
                largest = np.count_nonzero(inside, axis=(1, 2)).argmax()
                places = np.argwhere(inside[largest])
                row, column = places[((places - places.mean(axis=0)) ** 2).sum(axis=1).argmin()]
                return self.ballot.grid.cropped(self.ballot.box).index_to_ras([column, row, largest]).tolist()
        return None

    def _label_image(self, decided: Mask) -> sitk.Image:
        image = self.image_of(self.values_of(decided))
        names = list(self.classes.values())
        numbered = any(name in (FOREGROUND, f"label {value}") for value, name in self.classes.items())
        return image if numbered or (len(names) == 1 and names[0] not in COLOURS) else tag_classes(image, self.classes)

    @cached_property
    def _by_majority(self) -> Mask:
        return self.fusion.decide(0.5, by_majority=True)

    @cached_property
    def _performance(self) -> Numbers:
        return np.array([judge.performance(source) for source, judge in enumerate(self.judges)])

    def _by_source(self, table: Numbers) -> list[Any]:
        return (table[:, 0] if table.shape[1] == 1 else table).tolist()

    def values_of(self, decided: Mask) -> NDArray[Any]:
        values = list(self.classes)
        result = np.zeros(decided.shape[1], np.min_scalar_type(max(values)))
        for index in np.argsort([-total(self.ballot.counts, row) for row in decided], kind="stable"):
            result[decided[index]] = values[index]
        return result

    def _index(self, structure: str) -> int:
        if structure not in self.structures:
            raise InputError(f"There is no structure '{structure}'. Choose from {', '.join(self.structures)}.")
        return self.structures.index(structure)
