"""Runs in the worker, which keeps the image and its clusters between clicks."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import SimpleITK as sitk

from braintumorseg.fiedler.outliner import Outliner
from braintumorseg.fiedler.settings import ClusterSettings
from braintumorseg.fiedler.upright import channels_on, upright_grid
from braintumorseg.images.grids import Grid
from braintumorseg.images.reading import read_image
from braintumorseg.progress import Progress
from braintumorseg_slicer.background.memory import recall, remember


@dataclass(frozen=True)
class Reply:
    image: sitk.Image
    volume_ml: float
    clustering: Hashable
    """Equal for two replies that come from the same clusters."""


def outline(
    stamps: Hashable,
    images: list[sitk.Image] | None,
    settings: ClusterSettings,
    options: dict[str, Any],
    wanted: str,
    progress: Progress,
) -> Reply:
    """`wanted` names an image of the result. Without `images`, those last sent under `stamps` are used."""
    if images is not None:
        grid = Grid.of(read_image(images[0]))
        remember((stamps, settings), Outliner(grid, channels_on(upright_grid(grid), images), settings))
    result = recall((stamps, settings)).outline(**options, progress=progress)
    return Reply(getattr(result, wanted), result.volume_ml, (stamps, settings, result.clustered))
