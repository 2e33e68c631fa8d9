"""How long SpectralTumorSeg takes, beside Grow from seeds and beside dense solves.

python -m Testing.benchmarks.spectral_speed DATA [clicks] [clustering]
"""

import sys
import time
from argparse import Namespace

import numpy as np
import SimpleITK as sitk
from threadpoolctl import threadpool_limits

import braintumorseg as bts
from braintumorseg.fiedler.clustering import cluster
from braintumorseg.fiedler.runs import to_windows, window_for
from braintumorseg.fiedler.scan import BinnedScan
from braintumorseg.fiedler.settings import ClusterSettings
from braintumorseg.fiedler.vectors import LEAST_SIMILARITY
from braintumorseg.geometry.grid import Grid
from Testing.benchmarks import patients as public
from Testing.benchmarks.markdown import print_table
from Testing.benchmarks.spectral_dense import closeness_matrix, dense_fiedler
from Testing.benchmarks.spectral_patients import (
    TASKS,
    deepest,
    grow_from_seeds,
    largest_error,
    mask_of,
    ras_of,
    region_mask,
)
from Testing.images import read_image, resample

SAMPLED_WINDOWS = 2000


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start


def on_size(image, size):
    grid = Grid.of(image)
    spacing = tuple((np.multiply(grid.size, grid.spacing) / size).tolist())
    return sitk.Cast(resample(image, Grid(size, spacing, grid.origin, grid.direction)), sitk.sitkInt16)


def clicks(patients):
    first, further, peer = [], [], []
    for source, case in patients[::3]:
        for sequence, region in TASKS.items():
            image, truth = read_image(case.scans[sequence]), region_mask(public.truth(source, case), region)
            inside, outside = [ras_of(deepest(truth), image)], []
            found, seconds = timed(bts.spectral, image, inside)
            first.append(seconds)
            for _ in range(2):
                voxel, wanted = largest_error(truth, mask_of(found))
                (inside if wanted else outside).append(ras_of(voxel, image))
                found, seconds = timed(bts.spectral, image, inside, outside)
                further.append(seconds)
            peer.append(grow_from_seeds(image, truth, stroke=True)[1])
    steps = {"First outline": first, "Refinement": further, "Grow from seeds, in its box": peer}
    print_table(
        [f"{len(first)} volumes of 240 x 240 x 155", "Median (s)", "Mean (s)", "Slowest (s)"],
        [[name, *(f"{of(times):.3f}" for of in (np.median, np.mean, max))] for name, times in steps.items()],
    )
    print(f"Mean refinement / mean Grow from seeds run: {np.mean(further) / np.mean(peer):.2f}\n")


def clustering(patients):
    image = on_size(read_image(patients[0][1].scans["t1c"]), (256, 256, 124))
    voxels, spacing = sitk.GetArrayFromImage(image), np.array(image.GetSpacing()[::-1])
    rng, rows = np.random.default_rng(0), []
    for title, settings in (
        ("Paper: 10 x 10", ClusterSettings.paper()),
        ("3-D, voxels as they are", ClusterSettings(resolution_mm=0)),
    ):

        def whole(settings=settings):
            scan = BinnedScan.of([voxels], spacing, 0)
            cluster(scan.values[:, *scan.extent], scan.tissue[scan.extent], scan.spacing, settings)
            return scan

        scan, ours = timed(whole)
        window = window_for(voxels.shape, spacing, settings)
        windows = to_windows(scan.values, window)
        in_brain = to_windows(scan.tissue[None], window)[0].any(axis=0)
        closeness = closeness_matrix(window.shape, spacing, settings.radius)

        def loop(among, windows=windows, closeness=closeness):
            sample = windows[:, :, rng.choice(np.flatnonzero(among), SAMPLED_WINDOWS)].transpose(2, 0, 1).astype(float)
            with threadpool_limits(1):  # Threads only slow down matrices this small.
                seconds = timed(lambda: [dense_fiedler(values, closeness, LEAST_SIMILARITY) for values in sample])[1]
            return seconds * among.sum() / SAMPLED_WINDOWS

        brain, air = loop(in_brain), loop(~in_brain)
        rows.append(
            [
                title,
                f"{ours:.2f}",
                f"{brain + air:.1f} ({(brain + air) / ours:.1f}x)",
                f"{brain:.1f} ({brain / ours:.1f}x)",
            ]
        )
    print_table(
        ["256 x 256 x 124", "All of our clustering (s)", "Dense loop (s)", "Dense loop without the air (s)"], rows
    )


if __name__ == "__main__":
    parts = (clicks, clustering)
    for part in [part for part in parts if part.__name__ in sys.argv[2:]] or parts:
        part(public.patients(Namespace(data=sys.argv[1], part="test")))
