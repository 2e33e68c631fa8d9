"""The verb `spectral`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from braintumorseg.fiedler.outliner import Outline, Outliner
from braintumorseg.fiedler.request import Roi, Toggle
from braintumorseg.fiedler.scan import upright_channels
from braintumorseg.fiedler.settings import ClusterSettings
from braintumorseg.images.reading import ImageSource, read_volume
from braintumorseg.progress import Progress, silent
from braintumorseg.threads import thread_map

_latest: Outliner | None = None


def spectral(
    image: ImageSource,
    inside: ArrayLike,
    outside: ArrayLike = (),
    *,
    channels: Sequence[ImageSource] | ImageSource = (),
    roi: Roi | ArrayLike | None = None,
    looseness: float = 0.0,
    pick: str = "grow",
    toggles: Sequence[Toggle] = (),
    settings: ClusterSettings | None = None,
    progress: Progress = silent,
) -> Outline:
    """Outline the tumour at the `inside` points, which like all points are RAS millimetres.

    `channels` are further aligned sequences. `roi` is two opposite corners of a box that the outline stays within.
    `looseness` runs from -1 (tight) to 1. `pick="cluster"` takes the clusters under the points, as the paper does.
    The latest image stays in memory, so another call on the same voxels with the same first point only refines.
    """
    global _latest
    progress(0.0, "Reading")
    sources = [image, *channels] if isinstance(channels, list | tuple) else [image, channels]
    volumes = thread_map(read_volume, sources)
    grid, voxels, outliner = volumes[0].grid, upright_channels(volumes), _latest
    if not (
        outliner
        and (outliner.grid, len(outliner.channels)) == (grid, len(voxels))
        and all(map(np.array_equal, outliner.channels, voxels))
    ):
        outliner = _latest = Outliner(grid, voxels)
    options: dict[str, Any] = {
        "roi": roi,
        "looseness": looseness,
        "pick": pick,
        "toggles": toggles,
        "settings": settings,
    }
    return outliner.outline(inside, outside, **options, progress=progress)
