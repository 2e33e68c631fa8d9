"""From a prepared study to class probabilities, by class residuals alone."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from braintumorseg.geometry.arrays import Array, Floats, Mask
from braintumorseg.geometry.boxes import whole_box
from braintumorseg.geometry.filters import block_means
from braintumorseg.geometry.morphology import dilate
from braintumorseg.network.architecture import CONTEXT_STEP, Architecture
from braintumorseg.network.lattice import Lattice
from braintumorseg.network.network import Network
from braintumorseg.preparation.study import PreparedStudy
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.sparse.coding import BATCH
from braintumorseg.sparse.description import LARGEST_PATCH, DescribedStudy, Descriptions, Descriptor
from braintumorseg.sparse.dictionaries import Dictionaries
from braintumorseg.sparse.labelling import CodedStudy
from braintumorseg.threads import thread_map

# A voxel of 4 mm is looked at closely if it or a neighbour has this probability of tumour.
_SUSPECT = 0.1
_STRENGTH, _PAPER_STRENGTH = 0.4, 2.0


def suspects(lattice: Lattice, tumour: Floats) -> Mask:
    """(z, y, x) at 4 mm, from the probability of tumour at each of a lattice's voxels."""
    active, suspect = np.zeros((2, *lattice.shape), bool)
    active.flat[lattice.flat], suspect.flat[lattice.flat] = True, tumour > _SUSPECT
    return dilate(suspect) & active


def code_in_batches(
    dictionaries: Dictionaries, described: Descriptions, count: int, progress: Progress = silent
) -> Floats:
    """(classes, voxels) probabilities, on every core."""
    runs = [slice(start, start + BATCH) for start in range(0, count, BATCH)]
    return np.hstack(
        thread_map(lambda run: dictionaries.probabilities(described(run)), runs, progress, "Sparse coding")
    )


@dataclass(frozen=True)
class ResidualLikelihood:
    """That of models in format 2."""

    descriptor: Descriptor
    coarse: Dictionaries | None
    """For voxels of 4 mm, which only choose where to look closely."""
    fine: Dictionaries

    def code(self, study: PreparedStudy, classes: tuple[str, ...], progress: Progress = silent) -> CodedStudy:
        """Describe and code the voxels of one patient."""
        spacing, described, chosen = self.descriptor.spacing, DescribedStudy(study, self.descriptor), None
        progress(0, "Describing the voxels")
        if self.coarse is not None:
            lattice, descriptions = described.coarse()
            chosen = suspects(lattice, 1 - code_in_batches(self.coarse, descriptions.__getitem__, len(lattice))[0])
        voxels, probabilities, box = (
            np.zeros(0, np.intp),
            np.zeros((len(classes), 0), np.float32),
            whole_box(described.brain.shape),
        )
        if chosen is None or chosen.any():
            progress(0.4, "Describing the voxels")
            voxels, fine = described.fine(chosen)
            probabilities = code_in_batches(self.fine, fine, len(voxels), part_of(progress, 0.6, 1))
        paper = self.descriptor.encoder is None
        return CodedStudy(
            classes=classes,
            box=box,
            voxels=voxels,
            probabilities=probabilities,
            grid=study.grid.binned(spacing),
            brain=described.brain,
            sequences=described.sequences,
            intensities=described.intensities(),
            strength=_PAPER_STRENGTH if paper else _STRENGTH,
            prunes=not paper,
        )

    def stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The header's entries and the arrays of a model file. Half precision is plenty for the encoder."""
        descriptor, encoder = self.descriptor, self.descriptor.encoder
        header = {name: getattr(descriptor, name) for name in ("encoded", "patched", "patch_size", "spacing", "tails")}
        weights = encoder.weights if encoder else {}
        groups = {
            "encoder": {name: weight.astype(np.float16) for name, weight in weights.items() if " head" not in name},
            "coarse": self.coarse.arrays() if self.coarse else {},
            "fine": self.fine.arrays(),
        }
        arrays = {f"{group}/{name}": array for group, members in groups.items() for name, array in members.items()}
        return header | {"architecture": encoder and asdict(encoder.architecture)}, arrays

    @classmethod
    def of_stored(cls, header: Mapping[str, Any], arrays: Mapping[str, Floats]) -> "ResidualLikelihood":
        """The inverse of `stored`."""

        def group(name: str) -> dict[str, Floats]:
            return {key.partition("/")[2]: array for key, array in arrays.items() if key.startswith(f"{name}/")}

        encoder = Network(Architecture(**header["architecture"]), group("encoder")) if header["architecture"] else None
        patch_size, spacing, tails = int(header["patch_size"]), int(header["spacing"]), float(header.get("tails", 0))
        if patch_size not in range(1, LARGEST_PATCH + 1, 2) or spacing not in (1, 2) or not 0 <= tails <= 1:
            raise ValueError("impossible settings")
        descriptor = Descriptor(encoder, tuple(header["encoded"]), tuple(header["patched"]), patch_size, spacing, tails)
        return cls(
            descriptor,
            Dictionaries.of_arrays(group("coarse")) if encoder else None,
            Dictionaries.of_arrays(group("fine")),
        )

    def rehearse(self, study: PreparedStudy) -> set[int]:
        """Run every part on a few voxels, and give the numbers of classes that come out."""
        described, counts = DescribedStudy(study, self.descriptor), set()
        if self.coarse is not None:
            counts.add(len(self.coarse.probabilities(described.coarse()[1])))
        chosen = None if self.coarse is None else block_means(study.brain, CONTEXT_STEP) > 0
        return counts | {len(self.fine.probabilities(described.fine(chosen)[1](slice(8))))}
