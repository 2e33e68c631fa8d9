"""What STAPLE found. It is kept by pattern of votes, and each image is made when first asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from braintumorseg import itk as sitk
from braintumorseg.consensus.agreement import fleiss_rows, pair_rows
from braintumorseg.consensus.cautions import cautions
from braintumorseg.consensus.em import TOLERANCE
from braintumorseg.consensus.fusion import Fusion, ratio
from braintumorseg.consensus.votes import NESTED, SEPARATE, Votes
from braintumorseg.display import Displayed
from braintumorseg.errors import Caution, InputError
from braintumorseg.files import PathLike
from braintumorseg.geometry.arrays import Array, Floats, Mask
from braintumorseg.geometry.boxes import shape_of
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.own_files import refuse_replacing
from braintumorseg.images.writing import write_image
from braintumorseg.labels.patterns import find_patterns, total
from braintumorseg.labels.segment import Segment
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.tables import Row, plain
from braintumorseg.threads import thread_count, thread_map


def check_threshold(threshold: float) -> None:
    """Refuse one that is not a probability."""
    if not 0 < threshold < 1:
        raise InputError(f"The threshold must lie between 0 and 1, not {threshold:g}.")


@dataclass(frozen=True, repr=False)
class Consensus(Displayed):
    """A STAPLE estimate: the consensus, its probability, and how well each source did."""

    fusion: Fusion
    references: list[Fusion]
    """For each source, the estimate that it is scored against: `fusion`, or one without its own vote."""
    threshold: float
    classes: dict[int, str]
    """What each value of `consensus` means."""
    options: dict[str, str | float]
    input_notes: list[str]

    def _summary(self) -> str:
        return f"{len(self.names)} sources on {', '.join(self.structures)}"

    def at(self, threshold: float) -> Consensus:
        """The same estimate, cut at another probability."""
        check_threshold(threshold)
        return replace(self, threshold=threshold)

    @property
    def votes(self) -> Votes:
        return self.fusion.votes

    @property
    def names(self) -> list[str]:
        return self.votes.names

    @property
    def voters(self) -> list[str]:
        """The names of the sources that the consensus was estimated from."""
        return [self.names[voter] for voter in self.fusion.voters]

    @property
    def structures(self) -> list[str]:
        return [structure.name for structure in self.votes.structures]

    @property
    def iterations(self) -> int:
        return max(solution.fit.iterations for solution in self.fusion.solutions)

    @property
    def converged(self) -> bool:
        return all(solution.fit.converged for solution in self.fusion.solutions)

    @property
    def settings(self) -> dict[str, str | float]:
        outcome = {"threshold": self.threshold, "iterations": self.iterations, "converged": self.converged}
        return self.options | outcome

    @cached_property
    def notes(self) -> list[str]:
        """What was assumed, and any `Caution`."""
        notes = [
            *self.input_notes,
            *map(Caution, cautions(self.fusion, self.references, self.masks, self._performance)),
        ]
        if self.votes.mode == SEPARATE and self.masks.sum(axis=0).max() > 1:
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
    def confusion(self) -> Floats | None:
        """(sources, true classes, classes voted), the background first. None if structures were estimated singly."""
        if len(self.fusion.solutions) > 1:
            return None
        joint = np.array([each.solutions[0].joint_counts[source] for source, each in enumerate(self.references)])
        return ratio(joint, joint.sum(axis=2, keepdims=True), self.fusion.solutions[0].problem.rated[:, :, None])

    @cached_property
    def rows(self) -> list[Row]:
        """One for each structure and source that rated it. Dice is against the source's entry in `references`."""
        votes, voxel_ml, rows = self.votes, self.votes.grid.voxel_ml, []
        for index, structure in enumerate(self.structures):
            masks = votes.masks(index)
            for source in np.flatnonzero(votes.rated[:, index]):
                sensitivity, specificity = plain(self._performance[source, :, index])
                rows.append(
                    {
                        "region": structure,
                        "source": self.names[source],
                        "sensitivity": sensitivity,
                        "specificity": specificity,
                        "dice": votes.overlap(self.reference_masks[source][index], masks[source])["dice"],
                        "volume_ml": total(votes.counts, masks[source]) * voxel_ml,
                    }
                )
        return rows

    @cached_property
    def summary(self) -> list[Row]:
        """One row a structure: its volumes, and Fleiss' kappa among the voters, whom `kappa_of` names."""
        millilitres = self.votes.counts * self.votes.grid.voxel_ml
        rows: dict[str, Row] = {
            name: {
                "region": name,
                "consensus_ml": total(millilitres, consensus),
                "majority_ml": total(millilitres, majority),
                "fleiss_kappa": None,
                "kappa_of": None,
            }
            for name, consensus, majority in zip(self.structures, self.masks, self._majority_masks, strict=True)
        }
        for row in fleiss_rows(self.votes, self.fusion.voters):
            rows.setdefault(row["region"], {}).update(row)
        return list(rows.values())

    @cached_property
    def agreement(self) -> list[Row]:
        """Dice and Cohen's kappa for each pair of sources."""
        return pair_rows(self.votes)

    @cached_property
    def fleiss_kappa(self) -> dict[str, float]:
        """Among the voters, by structure."""
        return {row["region"]: row["fleiss_kappa"] for row in self.summary if row["fleiss_kappa"] is not None}

    @cached_property
    def consensus(self) -> sitk.Image:
        return self.segmentation().labels

    @cached_property
    def majority(self) -> sitk.Image:
        return self.segmentation(by_majority=True).labels

    @cached_property
    def probability(self) -> sitk.Image:
        return self.probability_of(None)

    @cached_property
    def disagreement(self) -> sitk.Image:
        """The fraction of voters who differ from the commonest vote."""
        return self.image_of(self.fusion.disagreement())

    def probability_of(self, structure: str | None) -> sitk.Image:
        """With None, that a voxel is in any structure."""
        return self.image_of(self._probability(structure))

    def save_map(self, kind: Literal["probability", "disagreement"], path: PathLike) -> None:
        """Write one of those two images, on the grid as its header had it."""
        refuse_replacing(path)
        voxels = np.empty(self.votes.grid.shape, np.float32)
        self.fill_map(voxels, kind)
        write_image(Volume(voxels, self.votes.grid), path)

    def fill_map(
        self, target: Array, kind: Literal["probability", "disagreement"], structure: str | None = None
    ) -> None:
        """Write one of those two images into a (z, y, x) array of the whole grid, which spares a copy."""
        values = (self._probability(structure) if kind == "probability" else self.fusion.disagreement()).astype("f4")
        # Most of the time goes on touching new memory, which threads can share.
        thread_map(lambda part: part.fill(values[0]), np.array_split(target, thread_count()))
        target[self.votes.box] = self.in_box(values)

    def mask_of(self, structure: str) -> sitk.Image:
        """One structure of the consensus, as 0 and 1."""
        return self.image_of(self.masks[self._index(structure)])

    def segmentation(self, by_majority: bool = False) -> Segmentation:
        """The consensus or the majority vote. Structures that were estimated separately may overlap."""
        votes, masks = self.votes, self._majority_masks if by_majority else self.masks
        if votes.mode == NESTED:
            masks = masks & ~np.vstack([masks[1:], np.zeros_like(masks[:1])])
        segments = [Segment.of_class(value, name) for value, name in self.classes.items()]
        for at, (structure, own) in enumerate(zip(votes.structures, segments, strict=False)):
            terminology = structure.terminology or (own.terminology if own.is_known else "")
            # A structure that only has a number must not pass for a class of that name.
            name = "" if own.name == f"label {own.value}" else own.name
            segments[at] = Segment(own.value, name, structure.colour, terminology, made_for=name * own.is_known)
        overlaps = find_patterns([np.append(np.uint8(0), row.view(np.uint8)) for row in masks], [2] * len(masks))
        numbers = np.arange(len(overlaps.counts), dtype=np.min_scalar_type(len(overlaps.counts)))
        holds = np.pad(overlaps.votes.T.astype(bool), [(0, 0), (0, len(segments) - len(masks))])
        code_of, box = overlaps.spread(numbers)[1:], votes.box
        return Segmentation(grid=votes.grid, box=box, codes=self.in_box(code_of), segments=segments, holds=holds)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the consensus as a label map or, if the name ends in .seg.nrrd, as segments, which may overlap."""
        self.segmentation().save(path, overwrite=overwrite)

    @cached_property
    def masks(self) -> Mask:
        """The consensus, (structures, patterns)."""
        return self.fusion.masks(self.threshold)

    @cached_property
    def reference_masks(self) -> list[Mask]:
        """For each source, the consensus that it is scored against, (structures, patterns)."""
        return [self.masks if each is self.fusion else each.masks(self.threshold) for each in self.references]

    def in_box(self, by_pattern: Array) -> Array:
        """(z, y, x) of the votes' box, from (patterns,)."""
        return self.votes.patterns.spread(by_pattern).reshape(shape_of(self.votes.box))

    def image_of(self, by_pattern: Array) -> sitk.Image:
        """An image on the whole grid, from (patterns,)."""
        values = by_pattern.astype(np.float32) if by_pattern.dtype.kind == "f" else by_pattern
        return self.votes.grid.pasted(self.votes.box, self.in_box(values), values[0])

    def centre(self) -> list[float] | None:
        """A point (RAS) in the consensus's largest slice; if it is empty, in that of the votes."""
        for marks in (self.masks, self.votes.patterns.votes):
            if (inside := self.in_box(marks.max(axis=0))).any():
                largest = np.count_nonzero(inside, axis=(1, 2)).argmax()
                places = np.argwhere(inside[largest])
                row, column = places[((places - places.mean(axis=0)) ** 2).sum(axis=1).argmin()]
                return self.votes.grid.cropped(self.votes.box).index_to_ras([column, row, largest]).tolist()
        return None

    @cached_property
    def _majority_masks(self) -> Mask:
        return self.fusion.masks(0.5, by_majority=True)

    @cached_property
    def _performance(self) -> Floats:
        return np.array([each.performance[source] for source, each in enumerate(self.references)])

    def _probability(self, structure: str | None) -> Floats:
        probability = self.fusion.probability(None if structure is None else self._index(structure))
        # Below the estimate's tolerance, an exact 0 serves as well and spares filling the whole background.
        return np.where(probability < TOLERANCE, 0, probability)

    def _by_source(self, table: Floats) -> list[Any]:
        return (table[:, 0] if table.shape[1] == 1 else table).tolist()

    def _index(self, structure: str) -> int:
        if structure not in self.structures:
            raise InputError(f"There is no structure '{structure}'. Choose from {', '.join(self.structures)}.")
        return self.structures.index(structure)
