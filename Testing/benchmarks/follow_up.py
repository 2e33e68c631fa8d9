"""Repeatability, recovered growth and speed on simulated visits: follow_up DATA [--part test] [--speed]"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import braintumorseg as bts
from braintumorseg.images.writing import write_image
from braintumorseg.labels.classes import REGIONS
from Testing import raw_study
from Testing.benchmarks.markdown import print_table
from Testing.benchmarks.patients import parser_for, patients, truth
from Testing.benchmarks.timing import median_seconds
from Testing.images import read_images
from Testing.visits import revisit

FACTORS = (1, 1, 1, 1.6)


def followed(source, case, model, random):
    """The rows of a baseline, two repeats and a growth; and the true change in the whole tumour's volume."""
    scans, labels = read_images(case.scans), truth(source, case).labels
    visits = [revisit(scans, labels, random, factor) for factor in FACTORS]
    sizes = [np.count_nonzero(sitk.GetArrayViewFromImage(own)) for _, own in visits]
    rows = bts.follow([bts.Case(str(at), own) for at, (own, _) in enumerate(visits)], model=model, force=True).rows
    print(
        case.name,
        [(row["response"], round(row["whole_ml"], 1), round(row["product_mm2"])) for row in rows],
        file=sys.stderr,
    )
    return rows, sizes[-1] / sizes[0]


def print_accuracy(runs):
    pairs = [(rows[one], rows[other]) for rows, _ in runs for one, other in ((0, 1), (0, 2), (1, 2))]
    table = []
    for column, least in (*((f"{region}_ml", 1) for region in REGIONS), ("product_mm2", 100)):
        changes = [100 * abs(after[column] / before[column] - 1) for before, after in pairs if before[column] >= least]
        table.append([column, len(changes), *(f"{each:.1f}" for each in np.percentile(changes, (50, 95, 100)))])
    print_table(["Change without growth (%)", "Pairs", "Median", "95th percentile", "Largest"], table)
    for title, chosen in (("No change", slice(1, 3)), ("Growth", slice(3, 4))):
        print(f"{title}: {dict(Counter(row['response'] for rows, _ in runs for row in rows[chosen]))}")
    errors = np.array([100 * (rows[-1]["whole_ml"] / rows[0]["whole_ml"] / grown - 1) for rows, grown in runs])
    print(
        f"Error in the ratio of whole volumes: median {np.median(errors):+.1f} %, from {errors.min():+.1f} % to",
        end=" ",
    )
    print(f"{errors.max():+.1f} %; {np.sum(np.abs(errors) <= 5)} of {len(errors)} within 5 %.")


def print_speed(source, case):
    scans, labels, random = read_images(case.scans), truth(source, case).labels, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        visits = [Path(scratch, f"2024-0{month}-01") for month in (1, 4, 7)]
        for folder, factor in zip(visits, (1, 1, 1.6), strict=True):
            for name, scan in raw_study.raw_study(revisit(scans, labels, random, factor)[0], random).items():
                write_image(sitk.Cast(scan, sitk.sitkInt32), folder / f"{name}.nii.gz")

        def command(*words):
            subprocess.run([sys.executable, "-m", "braintumorseg", *words], check=True, capture_output=True)

        calls = {
            "Python": (lambda: bts.segment(visits[0]), lambda: bts.follow(visits, Path(scratch, "out"))),
            "Command": (
                lambda: command("segment", visits[0], "-o", Path(scratch, "labels.nii.gz")),
                lambda: command("follow", *visits, "-o", Path(scratch, "out")),
            ),
        }
        times = {name: [median_seconds(call)[0] for call in own] for name, own in calls.items()}
    rows = [[name, f"{one:.1f} s", f"{three:.1f} s, {three / one:.1f}x"] for name, (one, three) in times.items()]
    print_table(["", "One raw `segment`", "Three raw visits to a report"], rows)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--speed", action="store_true")
    arguments, random = parser.parse_args(), np.random.default_rng(0)
    if arguments.speed:
        return print_speed(*patients(arguments)[0])
    return print_accuracy([followed(*each, arguments.model, random) for each in patients(arguments)])


if __name__ == "__main__":
    main()
