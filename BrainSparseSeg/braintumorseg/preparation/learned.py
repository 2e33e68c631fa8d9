"""The weights that ship, but for the tumour models."""

from functools import cache
from pathlib import Path

import numpy as np

from braintumorseg.geometry.arrays import Floats

FOLDER = Path(__file__).parents[1] / "models"


@cache
def learned(name: str = "sequences") -> dict[str, Floats]:
    """The arrays of "sequences" (the classifier of weightings), "brain", "similarities" or "atlas"."""
    with np.load(FOLDER / f"{name}.npz", allow_pickle=False) as arrays:
        return {key: array.astype(np.float32) if array.dtype.kind == "f" else array for key, array in arrays.items()}
