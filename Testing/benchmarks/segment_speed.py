"""`segment` beside the stock pipeline, in one run: segment_speed PATIENT_FOLDER ..."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import braintumorseg as bts
from braintumorseg.geometry.grid import Grid
from braintumorseg.images.cases import find_case
from Testing.benchmarks.markdown import print_table
from Testing.benchmarks.stock_pipeline import stock_seconds
from Testing.benchmarks.timing import median_seconds
from Testing.images import resample

# Linux only. A child's ru_maxrss would start from this process's own size.
_COMMAND = """import sys
from braintumorseg.cli.main import main
status = main(sys.argv[1:])
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
sys.exit(status)"""


def timings(folder, scratch):
    """Seconds for the call on files and for the whole process, and the process's peak memory in MB."""
    scans = find_case(folder).scans
    words = [sys.executable, "-c", _COMMAND, "segment", folder, "-o", Path(scratch, "labels.nii.gz")]
    process, output = median_seconds(lambda: subprocess.run(words, check=True, capture_output=True, text=True).stdout)
    return median_seconds(lambda: bts.segment(**scans))[0], process, int(output.split()[-1]) / 1000


def zoomed(grid, factor):
    """With `factor` times the voxels."""
    zoom = factor ** (1 / 3)
    size, spacing = np.round(np.multiply(grid.size, zoom)).astype(int), np.divide(grid.spacing, zoom)
    return Grid(tuple(size.tolist()), tuple(spacing), grid.origin, grid.direction)


def resized(folder, factor, destination):
    """The patient with `factor` times the voxels."""
    destination.mkdir()
    for name, path in find_case(folder).scans.items():
        image = sitk.ReadImage(path)
        finer = resample(image, zoomed(Grid.of(image), factor))
        sitk.WriteImage(sitk.Cast(finer, sitk.sitkInt16), destination / f"{name}.nii.gz")
    return destination


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patients", nargs="+", type=Path)
    patients = parser.parse_args().patients
    with tempfile.TemporaryDirectory() as scratch:
        rows = []
        for folder in patients:
            stock = stock_seconds(folder)
            *ours, peak = timings(folder, scratch)
            rows.append(
                [folder.name, f"{stock:.1f} s", *(f"{s:.2f} s, {stock / s:.1f}x" for s in ours), f"{peak:.0f} MB"]
            )
        for name, factor in (("an eighth of the voxels", 1 / 8), ("ten times the voxels", 10)):
            *ours, peak = timings(resized(patients[0], factor, Path(scratch, name)), scratch)
            rows.append([f"the first, {name}", "", *(f"{seconds:.2f} s" for seconds in ours), f"{peak:.0f} MB"])
    print_table(["Patient", "Stock pipeline", "`bts.segment`", "`braintumorseg segment`", "Peak memory"], rows)


if __name__ == "__main__":
    main()
