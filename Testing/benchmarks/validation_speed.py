"""STAPLE and compare beside their peers, how they grow, and their time through each interface.

Ratios are of wall time, with those of processor time in brackets.

python -m Testing.benchmarks.validation_speed [peers] [growth] [recovery] [interfaces]
"""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import braintumorseg as bts
from Testing.raters import image, noisy_masks, shells, voxels

USUAL, TEN_TIMES = (155, 240, 240), (334, 517, 517)
RATES = [(0.95, 0.99), (0.9, 0.995), (0.85, 0.98), (0.8, 0.999), (0.7, 0.99), (0.98, 0.97)]
KINDS = ("binary outlines", "binary, errors in every part of the image", "four-class outlines")


def raters(kind, count=6, shape=USUAL):
    """The tumour is 1.3 % of the image, as a 115 mL one is of a BraTS case."""
    radius = round(30 * (np.prod(shape) / np.prod(USUAL)) ** (1 / 3))
    if kind == KINDS[1]:
        truth = shells(0, (1,), shape, radius) > 0
        return [image(noisy_masks(truth, [RATES[seed % 6]], seed)[0]) for seed in range(count)]
    return [image(shells(seed, (2, 4, 1) if kind == KINDS[2] else (1,), shape, radius)) for seed in range(count)]


def whole_staple(images):
    """The result's images and tables are made on demand, so ask for them."""
    result = bts.staple(images)
    return result.consensus, result.probability, result.sensitivity, result.specificity, result.rows, result.notes


@dataclass
class Timing:
    """The best of some runs. Processor time, summed over threads, is the steadier on a busy machine."""

    wall: float
    processor: float

    def __str__(self):
        return f"{self.wall:.3f} s"

    def over(self, other):
        return f"{self.wall / other.wall:.1f}x ({self.processor / other.processor:.1f}x)"


def timed(call, *arguments, repeats=3):
    spans = []
    for _ in range(repeats):
        start = time.perf_counter(), time.process_time()
        result = call(*arguments)
        spans.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return Timing(*np.min(spans, axis=0)), result


def heading(*columns):
    print()
    line(*columns)
    line(*["---"] * len(columns))


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def peak_megabytes(kind):
    whole_staple(raters(kind))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def peers():
    # A child starts from its parent's peak, so these come before anything large.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        peaks = list(pool.map(peak_megabytes, KINDS))
    heading("6 raters, 240x240x155", "SimpleITK", "`bts.staple`", "Faster", "Largest difference", "Peak memory")
    for kind, peak in zip(KINDS, peaks, strict=True):
        images = raters(kind)
        ours, (consensus, probability, sensitivity, specificity, *_) = timed(whole_staple, images, repeats=5)
        itk = sitk.MultiLabelSTAPLEImageFilter() if kind == KINDS[2] else sitk.STAPLEImageFilter()
        theirs, expected = timed(itk.Execute, images, repeats=1)
        if kind == KINDS[2]:
            difference = f"{np.count_nonzero(voxels(expected) != voxels(consensus))} voxels"
        else:
            rates = np.subtract(sensitivity + specificity, itk.GetSensitivity() + itk.GetSpecificity())
            difference = f"{max(np.abs(rates).max(), np.abs(voxels(expected) - voxels(probability)).max()):.0e}"
        line(kind, theirs, ours, theirs.over(ours), difference, f"{peak:.0f} MB")
    distances()


def distances():
    import surface_distance as peer

    def their_hd95(reference, candidate):
        return peer.compute_robust_hausdorff(peer.compute_surface_distances(reference, candidate, (2.5, 0.9, 0.7)), 95)

    warnings.simplefilter("ignore", DeprecationWarning)
    truth, close, small = (shells(seed, (1,), USUAL, radius) > 0 for seed, radius in ((0, 30), (1, 30), (2, 18)))
    cases = {
        "close outlines": close,
        "a false lesion far away": close | np.roll(shells(3, (1,), USUAL, 6) > 0, (30, 60, 50), (0, 1, 2)),
        "a poor outline": np.roll(small, 10, axis=1),
    }
    heading(
        "0.7x0.9x2.5 mm voxels", "surface-distance, HD95", "`bts.compare`, every score", "Faster", "HD95 differs by"
    )
    for name, candidate in cases.items():
        theirs, expected = timed(their_hd95, truth, candidate, repeats=5)
        ours, result = timed(bts.compare, *(image(mask, (0.7, 0.9, 2.5)) for mask in (truth, candidate)), repeats=5)
        difference = abs(result.rows[0]["hd95_mm"] - expected)
        line(name, theirs, ours, theirs.over(ours), f"{difference:.0e} mm")


def growth():
    heading("`bts.staple`", "6 raters, 240x240x155", "10x the voxels", "10x the raters")
    for kind in KINDS:
        base = timed(whole_staple, raters(kind))[0]
        larger = [timed(whole_staple, raters(kind, *size))[0] for size in ((6, TEN_TIMES), (60, USUAL))]
        line(kind, base, *(f"{timing}, {timing.over(base)}" for timing in larger))


def recovery():
    result = bts.staple(raters(KINDS[1]))
    heading("True sensitivity", "Estimated", "True specificity", "Estimated")
    for (p, q), sensitivity, specificity in zip(RATES, result.sensitivity, result.specificity, strict=True):
        line(p, f"{sensitivity:.4f}", q, f"{specificity:.5f}")


def interfaces():
    from Testing.rig.desktop import Desktop

    sys.path.insert(0, str(Path(__file__).parents[2] / "StapleValidation"))
    with tempfile.TemporaryDirectory() as folder:
        desktop = Desktop(Path(folder))
        heading("6 four-class raters", "Verb", "Core", "Command line (.nii.gz)", "Console", "Panel")
        for shape in ((48, 64, 64), USUAL, TEN_TIMES):
            through_each_interface(desktop, shape, Path(folder, str(shape[0])))
        desktop.quit()


def through_each_interface(desktop, shape, folder):
    from braintumorseg_slicer.volumes import create_volume

    def command(*words):
        subprocess.run([sys.executable, "-m", "braintumorseg", *map(str, words)], check=True, capture_output=True)

    def click(button):
        desktop.click(panel, button)
        assert not panel.status.failed, panel.status.text

    def report(verb, *calls):
        seconds = (timed(call, repeats=1 if shape == TEN_TIMES else 3)[0] if call else None for call in calls)
        line("x".join(map(str, shape[::-1])), verb, *(f"{one.wall:.2f} s" if one else "" for one in seconds))

    images, study, results = raters(KINDS[2], 6, shape), folder / "study", folder / "results"
    files = [study / "patient" / f"rater{number}.nii.gz" for number in range(6)]
    files[0].parent.mkdir(parents=True)
    for one, file in zip(images, files, strict=True):
        sitk.WriteImage(one, file)
    panel = desktop.open("StapleValidation")
    ui, logic = panel.ui, panel.logic
    nodes = [create_volume(one, "rater", labels=True) for one in images]
    desktop.wait_until(lambda: logic.worker.idle)
    report("tick all", None, None, None, lambda: (click(ui.noneButton), click(ui.allButton)))
    report(
        "staple",
        lambda: whole_staple(images),
        lambda: command("staple", *files, "-o", folder / "consensus.nii.gz"),
        lambda: logic.staple(nodes),
        lambda: click(ui.applyButton),
    )
    report("threshold", None, None, None, lambda: ui.threshold.setValue(ui.threshold.value + 0.1))
    panel.controls.ticks.store(dict(list(panel.controls.ticks.entries().items())[1:2]))
    ui.reference.setCurrentNode(nodes[0])
    report(
        "compare, 5 rows",
        lambda: bts.compare(*images[:2]),
        lambda: command("compare", *files[:2]),
        lambda: logic.compare(*nodes[:2]),
        lambda: click(ui.compareButton),
    )
    if shape != TEN_TIMES:
        ui.studyFolder.currentPath, ui.resultsFolder.currentPath = str(study), str(results)
        report(
            "validate, 1 patient",
            lambda: bts.validate(study, results),
            lambda: command("validate", study, "-o", results),
            lambda: logic.validate(study, results),
            lambda: click(ui.studyButton),
        )
    desktop.reset()


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (peers, growth, recovery, interfaces)}
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
