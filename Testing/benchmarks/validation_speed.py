"""STAPLE and compare beside their peers on real raters, and how they grow.

python -m Testing.benchmarks.validation_speed [peers] [command] [searches] [growth] [recovery]

All parts give processor time on one thread; set OPENBLAS_NUM_THREADS=1.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import numpy as np
import SimpleITK as sitk

import braintumorseg as bts
from braintumorseg.labels import patterns
from braintumorseg.metrics import nearest, surfaces
from Testing.raters import image, noisy_masks, shells, voxels

RATERS = Path(os.environ.get("BRAINTUMORSEG_DATA") or Path(__file__).resolve().parents[3] / "shared/data") / "raters"
REGIONS = {"whole": (1, 2, 4), "core": (1, 4)}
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


def algorithms():
    return sorted((RATERS / "glioma-six-algorithms").iterdir())


def masks_of(images, values):
    return [bts.Grid.of(one).image(np.isin(voxels(one), values)) for one in images]


def usual_staple(images):
    """The result's images and tables are made on demand, so ask for them."""
    result = bts.staple(images)
    return result, result.consensus, result.sensitivity, result.specificity, result.rows, result.notes


def whole_staple(images):
    return usual_staple(images)[0].probability


def timed(call, *arguments, repeats=3, clock=time.process_time):
    """The best time, and the result."""
    spans = []
    for _ in range(repeats):
        result, start = None, clock()
        result = call(*arguments)
        spans.append(clock() - start)
    return min(spans), result


def heading(*columns):
    print()
    line(*columns)
    line(*["---"] * len(columns))


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def ms(seconds):
    return f"{1000 * seconds:,.0f} ms"


def peers():
    maps = [sitk.ReadImage(file, sitk.sitkUInt8) for file in algorithms()]
    nodules = sorted((RATERS / "lung-four-radiologists").iterdir())
    cases = {
        **{f"six algorithms, {region}": [masks_of(maps, values)] for region, values in REGIONS.items()},
        "six algorithms, four labels": [maps],
        "four radiologists, ten cropped nodules": [[*map(sitk.ReadImage, sorted(one.iterdir()))] for one in nodules],
    }
    heading("STAPLE", "SimpleITK", "`bts.staple`", "With the probability image", "Largest difference")
    for name, patients in cases.items():
        runs = np.array([beside_simpleitk(images, images is maps) for images in patients])
        theirs, *ours = runs[:, :3].sum(axis=0)
        difference = f"{runs[0, 3]:.0f} voxels" if patients[0] is maps else f"{runs[:, 3].max():.0e}"
        line(name, ms(theirs), *(f"{ms(own)}, {theirs / own:.{int(theirs < 10 * own)}f}x" for own in ours), difference)
    distances(maps)


def beside_simpleitk(images, multi_label):
    usual, (result, *_) = timed(usual_staple, images, repeats=9)
    whole = timed(whole_staple, images, repeats=9)[0]
    itk = sitk.MultiLabelSTAPLEImageFilter() if multi_label else sitk.STAPLEImageFilter()
    theirs, expected = timed(itk.Execute, images, repeats=1)
    if multi_label:
        return theirs, usual, whole, np.count_nonzero(voxels(expected) != voxels(result.consensus))
    rates = np.subtract(result.sensitivity + result.specificity, itk.GetSensitivity() + itk.GetSpecificity())
    return theirs, usual, whole, max(np.abs(rates).max(), np.abs(voxels(expected) - voxels(result.probability)).max())


def distances(maps):
    import surface_distance as peer

    def their_hd95(reference, candidate):
        return peer.compute_robust_hausdorff(peer.compute_surface_distances(reference, candidate, (1, 1, 1)), 95)

    warnings.simplefilter("ignore", DeprecationWarning)
    heading("15 pairs of algorithms", "surface-distance", "`bts.compare`", "Slowest pair", "HD95 differs by")
    for region, values in REGIONS.items():
        runs = []
        for pair in combinations(masks_of(maps, values), 2):
            theirs, expected = timed(their_hd95, *(voxels(one) > 0 for one in pair))
            ours, result = timed(bts.compare, *pair)
            runs.append((theirs, ours, abs(result.rows[0]["hd95_mm"] - expected)))
        theirs, ours, differences = np.transpose(runs)
        faster = f"{ms(ours.mean())}, {theirs.sum() / ours.sum():.1f}x"
        line(region, ms(theirs.mean()), faster, f"{min(theirs / ours):.1f}x", f"{differences.max():.0g} mm")


def command():
    """With compiled bytecode, as an installed package has it."""

    def children():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    with tempfile.TemporaryDirectory() as folder:
        settings = {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        settings["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"

        def python(*words):
            subprocess.run([sys.executable, *words], check=True, capture_output=True, env=os.environ | settings)

        bytewise = [Path(folder, file.name) for file in algorithms()]
        for file, copy in zip(algorithms(), bytewise, strict=True):
            sitk.WriteImage(sitk.ReadImage(file, sitk.sitkUInt8), copy)
        staple = "-m", "braintumorseg", "staple", "-o", Path(folder, "consensus.nii.gz")
        heading("Command", "Processor time")
        for name, words in {
            "starting Python and importing NumPy": ("-c", "import numpy"),
            "`staple`, six algorithms as bytes": (*staple, *bytewise),
            "`staple`, as published (three as floats)": (*staple, *algorithms()),
        }.items():
            line(name, ms(timed(python, *words, repeats=6, clock=children)[0]))


def searches():
    """Each search or table of our own, beside the library call that would replace it."""

    def alone(search):
        def distances_to(surface, targets, cells, spacing):
            places, points = (np.array(np.unravel_index(indices, surface.shape)) for indices in (targets, cells))
            return search(surface, places, points, np.array(spacing))

        return patch.object(surfaces, "distances_to", distances_to)

    def row(name, call, *replacements):
        ours, theirs = timed(call)[0], []
        for replacement in replacements:
            with replacement:
                theirs.append(timed(call, repeats=2)[0])
        line(name, ms(ours), f"{ms(min(theirs))}, {min(theirs) / ours:.1f}x")

    def by_unique(keys):
        return np.unique(keys, return_inverse=True)[1]

    heading("Call", "As it is", "With the library alone")
    real = [voxels(sitk.ReadImage(file)) > 0 for file in algorithms()[:2]]
    poor = shells(0, (1,), (80,) * 3, 30) > 0, np.roll(shells(2, (1,), (80,) * 3, 18) > 0, 10, axis=1)
    for name, pair in (("real outlines", real), ("a poor outline", poor)):
        libraries = alone(nearest._by_tree), alone(nearest._by_transform)
        row(f"distances, {name}", lambda pair=pair: surfaces.hd95(*pair, (1, 1, 1)), *libraries)
    many = raters(KINDS[1], 60)
    row("STAPLE, 60 noisy raters", lambda: bts.staple(many), patch.object(patterns, "_numbered", by_unique))
    keys, table = patterns.pack([voxels(one).ravel() for one in many[:6]], [2] * 6), np.arange(64, dtype=np.float32)
    row("a look-up a voxel", lambda: patterns.looked_up(table, keys), patch.object(patterns, "looked_up", np.take))
    counting = patch.object(patterns, "key_totals", lambda keys, length: np.bincount(keys, None, length))
    row("counting patterns", lambda: patterns.key_totals(keys, 64), counting)


def growth():
    heading("Simulated raters", "6 raters, 240x240x155", "10x the voxels", "10x the raters")
    for kind in KINDS:
        base = timed(whole_staple, raters(kind))[0]
        larger = [timed(whole_staple, raters(kind, *size), repeats=2)[0] for size in ((6, TEN_TIMES), (60, USUAL))]
        line(kind, ms(base), *(f"{ms(seconds)}, {seconds / base:.1f}x" for seconds in larger))


def recovery():
    result = bts.staple(raters(KINDS[1]))
    heading("True sensitivity", "Estimated", "True specificity", "Estimated")
    for (p, q), sensitivity, specificity in zip(RATES, result.sensitivity, result.specificity, strict=True):
        line(p, f"{sensitivity:.4f}", q, f"{specificity:.5f}")


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (peers, command, searches, growth, recovery)}
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
