"""Every verb through the app's panels and console, and as a command: app_speed SLICER PATIENT [--sizes] [--verbs]

The patient needs four sequences and labels. Testing/app/timings.py is the half that runs in Slicer.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import braintumorseg as bts
from braintumorseg.geometry.grid import Grid
from Testing.app.launch import Launch, checked_launcher, passes
from Testing.benchmarks.markdown import print_table
from Testing.benchmarks.segment_speed import resized, zoomed
from Testing.benchmarks.spectral_patients import deepest, ras_of
from Testing.benchmarks.timing import median_seconds
from Testing.benchmarks.validation_speed import algorithms
from Testing.images import resample

SIZES = {"small": 1 / 8, "usual": 1, "large": 10}
EFFORT = 0.2


def prepare(patient, factor, folder):
    """Writes the inputs of one size, and gives the command for each verb, with the click."""
    folder.mkdir()
    scans, labels = resized(patient, factor, folder / "patient"), folder / "patient" / "seg.nii.gz"
    raters = [folder / "study" / "patient" / f"rater{number}.nii.gz" for number in range(6)]
    raters[0].parent.mkdir(parents=True)
    for source, target in zip([bts.find_case(patient).labels, *algorithms()], [labels, *raters], strict=True):
        image = sitk.ReadImage(source, sitk.sitkUInt8)
        sitk.WriteImage(resample(image, zoomed(Grid.of(image), factor), labels=True), target)
    visits = [folder / "visits" / f"2024-0{month}-01" for month in (1, 4, 7)]
    for copy in (*visits, folder / "patients" / "one", folder / "patients" / "two"):
        copy.mkdir(parents=True)
        for file in scans.iterdir():
            if file != labels or copy not in visits:
                (copy / file.name).hardlink_to(file)
    image, out = sitk.ReadImage(labels), folder / "command"
    click = [float(at) for at in ras_of(deepest(sitk.GetArrayFromImage(image) > 0), image)]
    stroke, (x, y, z) = image * 0, np.round(Grid.of(image).ras_to_index(click)).astype(int).tolist()
    stroke[x - 6 : x + 7, y - 2 : y + 3, z : z + 1] = 1
    sitk.WriteImage(stroke, folder / "stroke.nii.gz")
    return click, {
        "segment": ["segment", scans, "-o", out / "labels.nii.gz"],
        "correct": ["correct", scans, "--stroke", "healthy", folder / "stroke.nii.gz", "-o", out / "fixed.nii.gz"],
        "measure": ["measure", out / "labels.nii.gz"],
        "report": ["measure", out / "labels.nii.gz", "--scan", scans, "--report", out / "report.html"],
        "export": ["export", out / "labels.nii.gz", "-o", out / "exported.nii.gz"],
        "follow": ["follow", *visits, "-o", out / "follow"],
        "batch": ["batch", folder / "patients", "-o", out / "batch"],
        "train": ["train", folder / "patients", "-o", out / "own.btsmodel", "--effort", EFFORT],
        "spectral": ["spectral", scans / "flair.nii.gz", "--inside", *click, "-o", out / "clicked.nii.gz"],
        "staple": ["staple", *raters, "-o", out / "consensus.nii.gz"],
        "compare": ["compare", *raters[:2]],
        "validate": ["validate", folder / "study", "-o", out / "study"],
    }


def run_command(words):
    if words[0] == "correct":
        words[-1].unlink(missing_ok=True)  # A corrected result is never overwritten.
    done = subprocess.run([sys.executable, "-m", "braintumorseg", *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slicer", type=checked_launcher)
    parser.add_argument("patient", type=Path)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--verbs", nargs="+", help="only these; segment always runs")
    given, columns = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for size in given.sizes:
            folder = Path(scratch, size)
            click, commands = prepare(given.patient, SIZES[size], folder)
            settings = {"folder": str(folder), "click": click, "effort": EFFORT, "verbs": given.verbs}
            settings["repeats"] = 1 if size == "large" else 3
            if not passes(given.slicer, Launch("Testing.app.timings"), Path(scratch), APP_TIMED=json.dumps(settings)):
                sys.exit(1)
            columns[size] = json.loads((folder / "seconds.json").read_bytes())
            for verb, seconds in columns[size].items():
                words, repeats = commands.get(verb), 1 if verb in ("follow", "batch", "train") else settings["repeats"]
                seconds.append(words and median_seconds(lambda words=words: run_command(words), repeats)[0])
    rows = [
        [verb, *(" / ".join(f"{each:.2f}" if each else "-" for each in own[verb]) for own in columns.values())]
        for verb in columns[given.sizes[0]]
    ]
    print_table(["Panel / console / command (s)", *columns], rows)


if __name__ == "__main__":
    main()
