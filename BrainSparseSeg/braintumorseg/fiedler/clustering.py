"""The paper's clustering from end to end: windows, runs, merging."""

import numpy as np

from braintumorseg.errors import InputError
from braintumorseg.fiedler.merging import connected_runs, merge
from braintumorseg.fiedler.runs import find_runs, window_for
from braintumorseg.fiedler.settings import TISSUE_SPREAD, ClusterSettings
from braintumorseg.geometry.arrays import Floats, Indices, Mask, Points
from braintumorseg.progress import Progress, part_of, silent

MOST_TISSUE_VOXELS = 30_000_000

# Smaller pieces merge at the paper's DifClusters even if the setting is stricter: alone they are noise.
_SPECK_SIDE_MM = 4.8
_SPECK_DIFFERENCE = 50.0


def cluster(
    values: Floats, tissue: Mask, spacing: Points, settings: ClusterSettings, progress: Progress = silent
) -> Indices:
    """Cluster the tissue of (channels, z, y, x) intensities: (z, y, x) numbers from 1, and 0 elsewhere."""
    if (count := np.count_nonzero(tissue)) > MOST_TISSUE_VOXELS:
        raise InputError(
            f"{count:,} voxels are too many to cluster ({MOST_TISSUE_VOXELS:,}). Set a coarser resolution."
        )
    window = window_for(tissue.shape, spacing, settings)
    values = values * np.float32(settings.tissue_spread / TISSUE_SPREAD)
    runs = find_runs(values, tissue, window, settings.dif_pixels, part_of(progress, 0, 0.6))
    progress(0.6, "Merging clusters")
    regions, region_of_voxel = connected_runs(runs, values, tissue, spacing)
    speck_size = float(np.prod(np.clip(_SPECK_SIDE_MM / spacing, 1, tissue.shape)))
    pieces, piece_of_region = merge(regions, max(settings.dif_clusters, _SPECK_DIFFERENCE), enough=speck_size)
    progress(0.9, "Merging clusters")
    numbers = np.zeros(tissue.shape, np.int32)
    numbers[tissue] = (1 + merge(pieces, settings.dif_clusters)[1])[piece_of_region][region_of_voxel]
    return numbers
