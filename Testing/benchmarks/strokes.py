"""What simulated strokes gain, and what a stray dab costs: strokes DATA --model FILE [--part test]

A stroke is a line with a 5 mm brush along the largest error, in the axial slice through its deepest point. It is
clipped to the error and painted with the true class.
"""

import time
from collections import defaultdict
from itertools import product

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import braintumorseg as bts
from braintumorseg.geometry.boxes import bounding_box
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.morphology import dilate
from braintumorseg.geometry.volume import Volume
from braintumorseg.labels.classes import HEALTHY, NECROSIS, NON_ENHANCING, REGIONS, UNENHANCED_CORE
from braintumorseg.labels.tumour import read_tumour
from Testing.benchmarks.markdown import joined, print_table
from Testing.benchmarks.patients import parser_for, patients

STROKES = 3
BRUSH_RADIUS = 2.5
CLASSES = (HEALTHY, "oedema", UNENHANCED_CORE, "enhancing")
DAB_VOXELS = 100


def ranks(image, classes):
    """0 healthy, 1 oedema, 2 unenhanced core, 3 enhancing: region k is rank > k."""
    table = np.zeros(256, np.uint8)
    for value, name in classes.items():
        table[value] = CLASSES.index(UNENHANCED_CORE if name in (NECROSIS, NON_ENHANCING) else name)
    return table[sitk.GetArrayViewFromImage(image)]


def dice(truth, found):
    return [
        (2 * ((truth > k) & (found > k)).sum() + 1e-9) / ((truth > k).sum() + (found > k).sum() + 1e-9)
        for k in range(3)
    ]


def next_stroke(truth, found, region):
    """The voxels of a stroke on the region's largest error, and their class. None if there is no error."""
    wrong = (truth > region) != (found > region)
    if not wrong.any():
        return None
    box = bounding_box(wrong, 1)
    best = None
    for rank in np.unique(truth[wrong]):
        error = wrong[box] & (truth[box] == rank)
        # Rinds a voxel thick join all errors into one, and nobody paints them.
        thickness = ndimage.uniform_filter(error.astype(np.float32), 5) * error
        pieces = ndimage.label(thickness >= min(0.55, thickness.max()))[0]
        sizes = np.bincount(pieces.ravel())[1:]
        piece = pieces == sizes.argmax() + 1
        if best is None or thickness[piece].sum() > best[0]:
            best = thickness[piece].sum(), rank, error, thickness * piece
    _, rank, error, thickness = best
    z, *centre = np.unravel_index((ndimage.uniform_filter(thickness, 5) * (thickness > 0)).argmax(), error.shape)
    points = np.argwhere(thickness[z] > 0) - centre
    across = np.linalg.eigh(points.T @ points)[1][:, 0]
    offsets = np.moveaxis(np.indices(error.shape[1:]), 0, -1) - centre
    line = error[z] & (np.abs(offsets @ across) <= BRUSH_RADIUS)
    parts = ndimage.label(line, np.ones((3, 3)))[0]
    stroke = np.zeros(truth.shape, bool)
    stroke[box][z] = parts == parts[tuple(centre)]
    return stroke, CLASSES[rank]


def corrected(result, truth, regions, seconds):
    """Dice after one stroke for each of `regions` in turn."""
    grid, painted, current = Grid.of(result.labels), {}, ranks(result.labels, result.classes)
    for region in regions:
        chosen = next_stroke(truth, current, region)
        if chosen:
            painted[chosen[1]] = chosen[0] | painted.get(chosen[1], False)
            strokes = {name: Volume(mask, grid) for name, mask in painted.items()}
            start = time.perf_counter()
            updated = bts.correct(result, strokes)
            seconds.append(time.perf_counter() - start)
            current = ranks(updated.labels, updated.classes)
    return dice(truth, current)


def stray_dabs(result, random):
    """The millilitres that change after one dab of 0.1 ml: of each class, on and near the tumour, as ball and disc."""
    before, moved = ranks(result.labels, result.classes), []
    near = np.argwhere(dilate(before > 0, 5))
    for name, flatness in product(CLASSES, (1, 30)):
        centre, offsets = near[random.integers(len(near))], np.argwhere(np.ones((15, 15, 15))) - 7
        dab = np.zeros(before.shape, bool)
        nearest = offsets[np.argsort(np.linalg.norm(offsets * (flatness, 1, 1), axis=1), kind="stable")[:DAB_VOXELS]]
        dab[*np.clip(centre + nearest, 0, np.array(before.shape) - 1).T] = True
        after = bts.correct(result, {name: Volume(dab, result.grid)})
        moved.append(np.count_nonzero(ranks(after.labels, after.classes) != before) / 1000)
    return moved


def main():
    arguments, random = parser_for(__doc__, needs_model=True).parse_args(), np.random.default_rng(0)
    scores, updates, moved = defaultdict(list), [], []
    for _, case in patients(arguments):
        result = bts.segment(**case.scans, model=arguments.model, labels="brats2021")
        labels = read_tumour(case.labels)
        truth = ranks(labels.labels, labels.classes)
        scores["none"].append(corrected(result, truth, [], updates))
        each = [corrected(result, truth, [region] * STROKES, updates)[region] for region in range(len(REGIONS))]
        scores["three on the errors of the region scored"].append(each)
        moved += stray_dabs(result, random)
    rows = [
        [name, joined(np.mean(each, 0)), joined(np.mean(each, 0) - np.mean(scores["none"], 0))]
        for name, each in scores.items()
    ]
    print_table([f"Strokes ({len(scores['none'])} patients)", "Mean Dice", "Gain"], rows)
    print(f"{len(moved)} stray dabs moved {np.median(moved):.2f} ml at the median, and at most {max(moved):.2f} ml.")
    print(f"Update: median {np.median(updates):.2f} s, longest {max(updates):.2f} s")


if __name__ == "__main__":
    main()
