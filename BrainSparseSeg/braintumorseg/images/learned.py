"""What preparation has learned from labelled patients. `python -m Testing.learning.preparation` rebuilds it."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

PATH = Path(__file__).with_name("learned.npz")


@cache
def learned() -> dict[str, NDArray[np.float64]]:
    with np.load(PATH, allow_pickle=False) as arrays:
        return {name: arrays[name].astype(np.float64) for name in arrays}
