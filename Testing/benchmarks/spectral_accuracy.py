"""Dice of SpectralTumorSeg from simulated clicks: spectral_accuracy DATA [--part test] [--ablation] [--paper]

Every score is against the patient's whole label, other lesions included. The program is not told the sequence.
"""

from collections import defaultdict
from dataclasses import replace
from unittest.mock import patch

import numpy as np

import braintumorseg as bts
from braintumorseg.fiedler import cut, lesion
from braintumorseg.fiedler.features import TO_CLICK
from braintumorseg.fiedler.outliner import Outliner
from braintumorseg.fiedler.scan import upright_channels
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.reading import read_volume
from Testing.benchmarks.markdown import print_table
from Testing.benchmarks.patients import BRATS, dice, parser_for, patients, truth
from Testing.benchmarks.spectral_patients import depth_in_largest, grow_from_seeds, largest_error, mask_of, region_mask

BRAIN_TASKS = {"FLAIR, whole": ("flair", "whole"), "T1c, core": ("t1c", "core"), "T1, core": ("t1", "core")}
HEAD_TASKS = {"Heads' FLAIR, whole": ("flair", "whole")}
FURTHER_CLICKS, HARM = 4, 0.02


def in_storage_order(graph):
    return np.append([1, 0], np.linspace(0.99, 0.01, graph.shape[0] - 2))


def by_similarity_to_click(graph):
    return np.append([1, 0], graph[[cut.CLICK]].toarray()[0, 2:])


ABLATIONS = {
    "Best cut along the similarity to the click": patch.object(cut, "fiedler_vector", by_similarity_to_click),
    "That similarity above a half, with no graph": patch.object(lesion, "cut_scores", lambda f, *_: f[:, TO_CLICK]),
    "Best cut along storage order": patch.object(cut, "fiedler_vector", in_storage_order),
}


def scores_for(scan, wanted, random, arguments, changes):
    """`changes` collects what each correct further click did to the Dice."""
    spacing, voxels, depth = scan.grid.spacing[::-1], *depth_in_largest(wanted, scan.grid.spacing[::-1])

    def place(voxel):
        return scan.grid.index_to_ras(voxel[::-1])

    click = [place(voxels[depth.argmax()])]
    first = found = mask_of(bts.spectral(scan, click))
    yield "One click at the deepest point", (before := dice(wanted, found))
    inside, outside = list(click), []
    for further in range(1, FURTHER_CLICKS + 1):
        voxel, is_inside = largest_error(wanted, found, spacing)
        (inside if is_inside else outside).append(place(voxel))
        found = mask_of(bts.spectral(scan, inside, outside))
        changes["on the largest error"].append((after := dice(wanted, found)) - before)
        yield f"and {further} more, each on the largest error", (before := after)

    alone = dice(wanted, first)
    for kind, where in (("anywhere in the tumour", wanted), ("on any error", wanted ^ first)):
        for voxel in random.choice(np.argwhere(where), 2):
            points = ([*click, place(voxel)], []) if wanted[*voxel] else (click, [place(voxel)])
            changes[kind].append(dice(wanted, mask_of(bts.spectral(scan, *points))) - alone)
    elsewhere = place(random.choice(voxels[depth >= np.median(depth)]))
    yield "One click anywhere in the deeper half", dice(wanted, mask_of(bts.spectral(scan, [elsewhere])))

    for title, altered in ABLATIONS.items() if arguments.ablation else ():
        with altered:
            yield title, dice(wanted, mask_of(Outliner(scan.grid, upright_channels([scan])).outline(click)))
    if arguments.ablation:
        yield "Grow from seeds", dice(wanted, grow_from_seeds(scan, wanted, stroke=True)[0])
    for spread in arguments.paper if arguments.paper != [] else [bts.ClusterSettings.paper().tissue_spread]:
        settings = replace(bts.ClusterSettings.paper(), tissue_spread=spread)
        picked = bts.spectral(scan, click, pick="cluster", settings=settings)
        yield f"The paper's pick, at a tissue spread of {spread:g}", dice(wanted, mask_of(picked))


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--ablation", action="store_true", help="also without the eigenvector, and Grow from seeds")
    parser.add_argument("--paper", nargs="*", type=float, default=(), help="also the paper's mode, at these spreads")
    arguments, random = parser.parse_args(), np.random.default_rng(0)
    scores, changes = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for source, case in patients(arguments, [*BRATS, "tcga-lgg-heads"]):
        labels = truth(source, case)
        for task, (sequence, region) in (BRAIN_TASKS if source in BRATS else HEAD_TASKS).items():
            scan = read_volume(case.scans[sequence])
            wanted = Volume(region_mask(labels, region), labels.grid).on(scan.grid, nearest=True)
            for title, score in scores_for(scan, wanted, random, arguments, changes):
                scores[title][task].append(score)
    tasks = [*BRAIN_TASKS, *HEAD_TASKS]
    print_table(
        ["Mean (median) Dice", *tasks],
        [
            [title, *(f"{np.mean(row[t]):.3f} ({np.median(row[t]):.3f})" for t in tasks)]
            for title, row in scores.items()
        ],
    )
    print_table(
        ["A correct further click", "Trials", f"Lost more than {HARM}", "Worst"],
        [[kind, len(own), sum(c < -HARM for c in own), f"{min(own):+.3f}"] for kind, own in changes.items()],
    )


if __name__ == "__main__":
    main()
