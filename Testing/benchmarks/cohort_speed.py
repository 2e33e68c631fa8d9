"""`batch` against one `segment` command a patient, and its memory as the cohort grows.

python -m Testing.benchmarks.cohort_speed DATA [--small 6] [--large 60]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import psutil

from braintumorseg.images.cases import find_cases

COMMAND = (sys.executable, "-m", "braintumorseg")


def children_cpu():
    return os.times().children_user + os.times().children_system


def run(*words):
    """Seconds, CPU seconds and peak resident GB, of the command and all its workers together."""
    start, cpu_before, peak = time.perf_counter(), children_cpu(), 0
    process = psutil.Popen([*COMMAND, *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children())))
        time.sleep(0.04)
    if process.returncode:
        raise SystemExit(f"Failed: {process.args}")
    return time.perf_counter() - start, children_cpu() - cpu_before, peak / 1e9


def linked_cohort(folder, cases, count, with_labels=False):
    for number, case in zip(range(count), cycle(cases)):
        patient = folder / f"patient{number:03}"
        patient.mkdir(parents=True)
        for file in map(Path, [*case.scans.values(), *([case.labels] if with_labels else [])]):
            (patient / file.name).symlink_to(file)
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the unpacked patients")
    parser.add_argument("--small", type=int, default=6)
    parser.add_argument("--large", type=int, default=60, help="0 leaves this run out")
    arguments = parser.parse_args()
    complete = [case for case in find_cases(arguments.data) if len(case.scans) == 4]
    # The large cohort repeats the small one, so that only the number of patients differs.
    cases = complete[:: len(complete) // arguments.small][: arguments.small]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        small = linked_cohort(work / "small", cases, len(cases))
        scored = linked_cohort(work / "scored", cases, len(cases), with_labels=True)
        singly = [run("segment", patient, "-o", work / "one.nii.gz") for patient in sorted(small.iterdir())]
        seconds, cpu, memory = zip(*singly, strict=True)
        rows = [
            ("`segment`, once each", len(cases), sum(seconds), sum(cpu), max(memory)),
            ("`batch`", len(cases), *run("batch", small, "-o", work / "small-out")),
            ("`batch`, with scores", len(cases), *run("batch", scored, "-o", work / "scored-out")),
        ]
        if arguments.large:
            words = ("batch", linked_cohort(work / "large", cases, arguments.large), "-o", work / "large-out")
            rows += [("`batch`", arguments.large, *run(*words)), ("`batch` again", arguments.large, *run(*words))]
    print("| Run | Patients | Seconds a patient | Times faster | CPU seconds a patient | Peak memory (GB) |")
    print("|---" * 6 + "|")
    for title, count, seconds, cpu, memory in rows:
        speed_up = rows[0][2] / len(cases) / (seconds / count)
        print(f"| {title} | {count} | {seconds / count:.2f} | {speed_up:.2f} | {cpu / count:.2f} | {memory:.2f} |")


if __name__ == "__main__":
    main()
