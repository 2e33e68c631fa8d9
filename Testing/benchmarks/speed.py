"""Time every feature, beside its peer: speed DATA [PART ...]"""

import argparse
import subprocess
import sys
from pathlib import Path

# A middling tumour, a small one and a large one.
PATIENTS = ("BraTS2021_00003", "Brats18_CBICA_AQR_1", "BraTS-SSA-00057-000")
PARTS = ("segment", "raw", "cohort", "measure", "follow", "spectral", "validation")


def run(benchmark, *words):
    """In a process of its own, so that memory and Slicer's scene start afresh."""
    print(f"\n## {benchmark}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"Testing.benchmarks.{benchmark}", *map(str, words)], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    arguments = parser.parse_args()
    data = arguments.data
    patients = [next(data.glob(f"*/{name}")) for name in PATIENTS]
    actions = {
        "segment": lambda: run("segment_speed", *patients),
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
