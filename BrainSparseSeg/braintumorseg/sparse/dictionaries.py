"""The paper's decision rule: a voxel is coded against all classes' atoms, and each class is judged by its residual."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from braintumorseg.geometry.arrays import Floats
from braintumorseg.sparse.coding import Coder, softmax, unit_length


@dataclass(frozen=True)
class Dictionaries:
    """One dictionary a class, and how a voxel's description becomes the signal that is coded."""

    mean: Floats
    scale: Floats
    coder: Coder
    sharpness: float
    """The paper's constant c."""
    priors: Floats
    """(classes,) logarithms."""

    def signals(self, descriptions: Floats) -> Floats:
        """(voxels, length + 1) of unit length. The constant component keeps the strength that scaling would lose."""
        signals = np.ones((len(descriptions), len(self.mean) + 1), np.float32)
        np.multiply(descriptions - self.mean, 1 / self.scale, out=signals[:, :-1])
        return unit_length(signals)

    def probabilities(self, descriptions: Floats) -> Floats:
        """(classes, voxels), from (voxels, length): each class's prior times exp(-c x its squared residual)."""
        signals = self.signals(descriptions)
        residuals = self.coder.residuals(signals, self.coder.encode(signals))
        return softmax(np.ascontiguousarray((self.priors - np.float32(self.sharpness) * residuals).T), 0)

    def favouring_tumour(self, odds: float) -> "Dictionaries":
        """With the prior odds of every class but the first, which is healthy, multiplied."""
        return replace(self, priors=np.append(self.priors[:1], self.priors[1:] + np.float32(np.log(odds))))

    def arrays(self) -> dict[str, Floats]:
        """As a model file holds them."""
        coder = self.coder
        settings = np.array([coder.sparsity, coder.positive, coder.iterations, self.sharpness], np.float32)
        return {
            "mean": self.mean,
            "scale": self.scale,
            "atoms": coder.atoms,
            "priors": self.priors,
            "settings": settings,
        }

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, Floats]) -> "Dictionaries":
        """The inverse of `arrays`."""
        sparsity, positive, iterations, sharpness = arrays["settings"].tolist()
        coder = Coder(arrays["atoms"], sparsity, bool(positive), int(iterations))
        return cls(arrays["mean"], arrays["scale"], coder, sharpness, arrays["priors"])
