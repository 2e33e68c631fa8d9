"""The largest image that is read, set well above real scans."""

import math
from collections.abc import Sequence

from braintumorseg.errors import InputError

MOST_VOXELS = 300_000_000


def refuse_oversized(size: Sequence[int], volumes: int, what: str) -> None:
    if math.prod(size) * volumes > MOST_VOXELS:
        lengths = " x ".join(map(str, [*size, volumes] if volumes > 1 else size))
        raise InputError(f"{what} has {lengths} voxels; the limit is {MOST_VOXELS:,}. Crop or resample it.")
