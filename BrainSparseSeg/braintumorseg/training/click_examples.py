"""Single scans with their labels, for the network that answers a click. They keep their skull, if they have one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from braintumorseg.fiedler.scan import upright_channels
from braintumorseg.fiedler.view import View
from braintumorseg.geometry.arrays import Floats, Indices, Labels
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.cases import Case
from braintumorseg.images.reading import read_volume
from braintumorseg.labels.classes import innermost_region
from braintumorseg.labels.tumour import read_tumour
from braintumorseg.training.split import SOURCES

# The labels, each within the one before.
BEYOND, AROUND_BRAIN, BRAIN, WHOLE, CORE, ENHANCING = range(6)
_LABEL_OF = {None: 0, "whole": WHOLE, "core": CORE, "enhancing": ENHANCING}
_SKULL_AND_SCALP_MM = 15
_THINNING = 3


@dataclass(frozen=True, repr=False)
class ClickExample:
    """One scan at 1 mm."""

    sequence: str
    stripped: bool
    image: Floats
    labels: Labels
    target: int
    """The least label that a click on this sequence should outline."""

    def places(self, least: int) -> Indices:
        """(some voxels, 3) with at least this label."""
        return _THINNING * np.argwhere(self.labels[::_THINNING, ::_THINNING, ::_THINNING] >= least)


def click_examples(source: str, case: Case) -> Iterator[ClickExample]:
    """One for each sequence: the whole tumour on FLAIR and T2, and the core on T1 and T1c."""
    stripped = "heads" not in source
    tumour = None if case.labels is None else read_tumour(case.labels, SOURCES[source])
    for sequence, path in case.scans.items():
        scan = read_volume(path)
        upright = scan.grid.upright()
        view = View(upright_channels([scan]), np.array(upright.spacing[::-1]))
        grid = view.grid_around(view.grid.index_to_lps(np.array(view.grid.size) / 2), 130, 1.0)
        if stripped:
            brain = Volume(view.channels[0] != view.channels[0][0, 0, 0], view.grid).on(grid) > 0.5
        else:
            brain = Volume(view.sample.depth, view.sample_grid).on(grid) > _SKULL_AND_SCALP_MM
        labels = np.where(brain, np.uint8(BRAIN), view.tissue(grid))
        if tumour is not None:
            table = np.zeros(max(tumour.classes) + 1, np.uint8)
            table[list(tumour.classes)] = [_LABEL_OF[innermost_region(name)] for name in tumour.classes.values()]
            values = Volume(table[tumour.values().on(upright, nearest=True)], view.grid)
            labels = np.maximum(labels, values.on(grid, nearest=True))
        target = CORE if sequence in ("t1", "t1c") else WHOLE
        yield ClickExample(sequence, stripped, view.image(0, grid).astype(np.float16), labels, target)
