"""Runs in the worker, which keeps the image and what it has worked out between clicks."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from braintumorseg import Grid, Volume
from braintumorseg.frontend import Outliner, Progress, read_volume, upright_channels
from braintumorseg_slicer.background.memory import recall, remember


@dataclass(frozen=True)
class Reply:
    image: Volume
    """The box around the outline."""
    grid: Grid
    volume_ml: float


def outline(stamps: Hashable, images: list[Volume] | None, options: dict[str, Any], progress: Progress) -> Reply:
    result = _outliner(stamps, images).outline(**options, progress=progress)
    return Reply(result.values(), result.grid, result.volume_ml)


def clusters(
    stamps: Hashable, images: list[Volume] | None, options: dict[str, Any], shown: Hashable, progress: Progress
) -> tuple[Hashable, Volume | None]:
    """What tells this map of clusters from others, and the map unless it is the one `shown`."""
    result = _outliner(stamps, images).outline(**options)
    patch = result.patch(progress)
    key = stamps, options["settings"], repr(patch.box)
    return key, None if key == shown else Volume(patch.numbers().on(result.grid, nearest=True), result.grid)


def _outliner(stamps: Hashable, images: list[Volume] | None) -> Outliner:
    """Without `images`, those last sent under `stamps` serve."""
    if images is not None:
        volumes = [read_volume(image) for image in images]
        remember(stamps, Outliner(volumes[0].grid, upright_channels(volumes)))
    return recall(stamps)
