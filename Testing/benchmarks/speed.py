"""Time every feature, through each interface and at three sizes, beside its peer: speed DATA [PART ...]"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from Testing.benchmarks.segment_speed import resized

# A middling tumour, a small one and a large one.
PATIENTS = ("BraTS2021_00003", "Brats18_CBICA_AQR_1", "BraTS-SSA-00057-000")
PARTS = ("segment", "panel", "raw", "cohort", "measure", "follow", "spectral", "validation")


def run(benchmark, *words):
    """In a process of its own, so that memory and Slicer's scene start afresh."""
    print(f"\n## {benchmark}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"Testing.benchmarks.{benchmark}", *map(str, words)], check=True)


def panel(patient):
    run("panel_overhead", patient)
    with tempfile.TemporaryDirectory() as scratch:
        for name, factor in (("small", 1 / 8), ("large", 10)):
            run("panel_overhead", resized(patient, factor, Path(scratch, name)), "--repeats", 3 if factor < 1 else 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    arguments = parser.parse_args()
    data = arguments.data
    patients = [next(data.glob(f"*/{name}")) for name in PATIENTS]
    actions = {
        "segment": lambda: run("segment_speed", *patients),
        "panel": lambda: panel(patients[0]),
        "raw": lambda: run("raw_scans", data, "--speed"),
        "cohort": lambda: run("cohort_speed", data),
        "measure": lambda: run("measure_speed", data),
        "follow": lambda: run("follow_up", data, "--speed"),
        "spectral": lambda: run("spectral_speed", data),
        "validation": lambda: run("validation_speed"),
    }
    for part in arguments.parts:
        actions[part]()


if __name__ == "__main__":
    main()
