"""The part of a scan that is clustered: a box around the points, kept for as long as new points stay within it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from braintumorseg.fiedler.clustering import Clustering
from braintumorseg.fiedler.graph import PartGraph
from braintumorseg.fiedler.growth import Grower, fitted_rounds
from braintumorseg.fiedler.scan import Scan, Vector
from braintumorseg.fiedler.settings import TISSUE_SPREAD
from braintumorseg.fiedler.vectors import Floats
from braintumorseg.images.grids import Box

# Room for any tumour and the tissue around it. A stripped brain fits whole; a neck or a body is left out.
_SIDE_MM = 184.0
_STEP_MM = 24.0


def box_around(scan: Scan, voxels: NDArray[np.int64]) -> Box:
    """It moves in steps, so that most changes to the points leave it as it is."""
    box = []
    for along, extent, spacing in zip(voxels.T, scan.extent, scan.spacing, strict=True):
        side, step = int(_SIDE_MM / spacing), max(int(_STEP_MM / spacing), 1)
        start = max(min(round((along[0] - side / 2) / step) * step, extent.stop - side), extent.start)
        lowest, highest = (along.min() // step - 1) * step, (along.max() // step + 2) * step
        box.append(slice(int(max(min(start, lowest), extent.start)), int(min(max(start + side, highest), extent.stop))))
    return tuple(box)


def lead_channel(scan: Scan, voxel: NDArray[np.int64]) -> int:
    """The first, unless the clicked place looks like ordinary tissue there and stands out in another."""
    reach = (8 / scan.spacing).astype(int)
    around = scan.values[:, *(slice(max(at - far, 0), at + far + 1) for at, far in zip(voxel, reach, strict=True))]
    unusual = np.abs(around).mean(axis=(1, 2, 3)) / TISSUE_SPREAD
    return int(unusual.argmax()) if unusual[0] < 1 and unusual.max() > 2.5 * unusual[0] else 0


@dataclass
class Patch:
    scan: Scan
    box: Box
    clustering: Clustering
    _growers: dict[int, Grower] = field(default_factory=dict)

    @property
    def start(self) -> NDArray[np.int64]:
        return np.array([side.start for side in self.box])

    def grower(self, lead: int) -> Grower:
        if lead not in self._growers:
            self._growers[lead] = Grower(PartGraph(self.scan, self.box, self.clustering, lead), fitted_rounds())
        return self._growers[lead]

    def places(self, voxels: NDArray[np.int64]) -> list[Vector]:
        """Of the image's own voxels, in the graph's millimetres."""
        return list(((voxels + 0.5) / self.scan.binning - 0.5 - self.start) * self.scan.spacing)

    def clusters_under(self, voxels: NDArray[np.int64]) -> NDArray[np.int32]:
        """-1 for a voxel in air or beyond the box."""
        cells, part_at = voxels // self.scan.binning - self.start, self.clustering.part_at
        within = ((cells >= 0) & (cells < part_at.shape)).all(axis=1)
        parts = np.where(within, part_at.take(np.ravel_multi_index(tuple(cells.T), part_at.shape, mode="clip")), -1)
        return np.append(self.clustering.cluster_of, np.int32(-1))[parts]

    def on_voxels(self, of_parts: Floats) -> Floats:
        """0 in air."""
        return np.append(of_parts, of_parts.dtype.type(0)).take(self.clustering.part_at)
