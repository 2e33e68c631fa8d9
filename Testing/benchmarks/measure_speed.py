"""Times of measure, report and each export on small, usual and ten-times-usual label maps, and errors on known shapes.

python -m Testing.benchmarks.measure_speed DATA
"""

import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import braintumorseg as bts
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.reading import read_volume
from braintumorseg.images.writing import write_image
from Testing.benchmarks.markdown import print_table
from Testing.benchmarks.timing import median_seconds
from Testing.dicom_files import write_series

VOXELS_TIMES_USUAL = (1 / 8, 1, 10)


def command(*words):
    subprocess.run([sys.executable, "-m", "braintumorseg", *words], check=True, capture_output=True)


def actions(work):
    """By title, the Python call and the command."""
    labels, scan, series = work / "labels.nii.gz", work / "t1c.nii.gz", work / "series"
    yield "`measure`", partial(bts.measure, labels), ["measure", labels]
    words = ["measure", labels, "--scan", scan]
    yield "with features", partial(bts.measure, labels, scans=scan, features=True), [*words, "--features"]
    yield "`report`", partial(bts.report, labels, work / "r.html", scans=scan), [*words, "--report", work / "r.html"]
    for title, name, options in (
        ("`export`: labels", "out.seg.nrrd", {"to": "decathlon"}),
        ("mask with 10 mm margin", "mask.nii.gz", {"region": "whole", "margin": 10}),
        ("STL", "out.stl", {}),
        ("DICOM SEG", "out/seg.dcm", {"reference": series}),
        ("RTSTRUCT", "out/rt.dcm", {"reference": series, "format": "rtstruct"}),
    ):
        flags = [word for key, value in options.items() for word in (f"--{key}", str(value))]
        yield title, partial(bts.export, labels, work / name, **options), ["export", labels, "-o", work / name, *flags]


def print_times(case, scratch):
    result, t1c, times, sizes = bts.segment(case), read_volume(case.scans["t1c"]), defaultdict(list), []
    for factor in np.cbrt(VOXELS_TIMES_USUAL):
        usual, work = t1c.grid, scratch / f"{factor:.1f}"
        size, spacing = np.round(np.multiply(usual.size, factor)).astype(int), np.divide(usual.spacing, factor)
        grid = Grid(tuple(size.tolist()), tuple(spacing), usual.origin, usual.direction)
        scan = Volume(t1c.on(grid, nearest=True).astype(np.int16), grid)
        bts.export(result, work / "labels.nii.gz", reference=grid)
        write_image(scan, work / "t1c.nii.gz")
        write_series(work / "series", scan, "T1 post", FrameOfReferenceUID="1.2.3")
        sizes.append("x".join(map(str, size)))
        for title, call, words in actions(work):
            each = (median_seconds(one, 1 if factor > 1 else 3)[0] for one in (call, partial(command, *words)))
            times[title].append("{:.2f} / {:.2f}".format(*each))
    print_table(["Seconds, call / command", *sizes], [[title, *own] for title, own in times.items()])


def print_errors(count=50):
    random, errors = np.random.default_rng(0), []
    for _ in range(count):
        spacing = np.array([*random.uniform(0.5, 1.2, 2), random.uniform(1, 5)])
        axes = Rotation.from_euler("xyz", random.uniform(-20, 20, 3), degrees=True).as_matrix()
        size = np.ceil(64 / spacing).astype(int)
        grid = Grid(tuple(size.tolist()), tuple(spacing), tuple(-axes @ (size / 2 * spacing)), tuple(axes.ravel()))
        radii, centre = random.uniform((15, 8, 15), (25, 14, 25)), random.uniform(-3, 3, 3)
        # The two diameters lie in the slices' plane, at any angle.
        frame = axes @ Rotation.from_euler("z", random.uniform(0, 180), degrees=True).as_matrix()
        points = grid.index_to_lps(np.indices(grid.shape).reshape(3, -1)[::-1].T) - centre
        result = bts.measure(grid.image((np.linalg.norm(points @ frame / radii, axis=1) <= 1).reshape(grid.shape)))
        row, found = result.rows[0], result.diameters[0]
        errors.append(
            (
                100 * (row["volume_ml"] / (4 / 3 * np.pi * radii.prod() / 1000) - 1),
                np.linalg.norm([row[f"centre_{axis}_mm"] for axis in "ras"] - centre * (-1, -1, 1)),
                found["longest_mm"] - 2 * radii[0],
                found["perpendicular_mm"] - 2 * radii[1],
            )
        )
    print(f"\n| Error on {count} ellipsoids | Mean | Largest |\n|---|---|---|")
    titles = ("Volume (%)", "Centre (mm)", "Longest diameter (mm)", "Perpendicular diameter (mm)")
    for title, values in zip(titles, np.transpose(errors), strict=True):
        print(f"| {title} | {values.mean():z.2f} | {np.abs(values).max():.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_times(bts.find_case(next(Path(sys.argv[1]).glob("*/BraTS2021_00003"))), Path(folder))
    print_errors()
