"""Heads with skull: Dice, the brain mask, false tumour and steadiness: real_heads DATA MASKS --model FILE [--part test]

MASKS is a folder for deepbet's brain masks, which are made if they are not there.
"""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import braintumorseg as bts
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.reading import read_scans, read_volume
from braintumorseg.preparation.study import prepare
from braintumorseg.training.heads import deepbet_mask
from Testing import raw_study
from Testing.benchmarks.accuracy import BAD_WHOLE
from Testing.benchmarks.markdown import joined, print_table
from Testing.benchmarks.patients import dice, parser_for, patients, truth, whole_ml

HEADS = Path(os.environ.get("BRAINTUMORSEG_DATA") or Path(__file__).resolve().parents[3] / "shared" / "data", "heads")
TURN_DEGREES = 10


def jittered(scans):
    return {
        name: Volume(scan.voxels, replace(scan.grid, spacing=tuple(s * (1 + 1e-6) for s in scan.grid.spacing)))
        for name, scan in scans.items()
    }


def turned(scans, random):
    """The head turned within the slices and shifted, and sampled again on the same grids."""
    grid = next(iter(scans.values())).grid
    motion = sitk.Euler3DTransform(grid.index_to_lps(np.array(grid.size) / 2).tolist())
    motion.SetRotation(0, 0, np.radians(TURN_DEGREES) * random.choice([-1, 1]))
    motion.SetTranslation([*random.uniform(-3, 3, 2), 0])
    return {
        name: sitk.Resample(scan.image(), motion, sitk.sitkBSpline2, 0, sitk.sitkFloat32)
        for name, scan in scans.items()
    }


def mask_dice(scans, reference):
    study = prepare(scans)
    return dice(Volume(study.brain, study.grid).on(reference.grid, nearest=True), reference.voxels)


def print_gliomas(arguments):
    scores, doubted, changes, random = [], [], [], np.random.default_rng(0)
    for source, case in patients(arguments, ["tcga-lgg-heads"]):
        scans = read_scans(case.scans)
        result = bts.segment(**scans, model=arguments.model)
        scores.append(bts.compare(truth(source, case), result).rows[0]["dice"])
        doubted.append(result.doubtful)
        others = (bts.segment(**other, model=arguments.model) for other in (jittered(scans), turned(scans, random)))
        changes.append([abs(whole_ml(other) / max(whole_ml(result), 1e-9) - 1) for other in others])
        print(case.name, f"{scores[-1]:.2f}, doubt {result.doubt:.2f}", np.round(changes[-1], 3), flush=True)
    bad, doubted = np.array(scores) < BAD_WHOLE, np.array(doubted)
    figures = (f"{how(scores):.3f}" for how in (np.mean, np.median, np.min))
    counts = f"{doubted[bad].sum()} of {bad.sum()}", f"{doubted[~bad].sum()} of {(~bad).sum()}"
    print_table(
        ["Heads", "Mean Dice", "Median", "Worst", "Bad ones doubted", "Others doubted"],
        [[len(scores), *figures, *counts]],
    )
    titles = "Spacing changed by a millionth", f"Head turned by {TURN_DEGREES} degrees"
    rows = [
        [title, f"{np.median(own):.2%}", f"{own.max():.2%}"]
        for title, own in zip(titles, np.transpose(changes), strict=True)
    ]
    print_table(["Change in volume", "Median", "Largest"], rows)


def print_masks(arguments):
    scores = {}
    for _, case in patients(arguments, ["tcga-lgg-heads", "heads-without-tumour"]):
        if "t1" in case.scans:
            reference = deepbet_mask(case, arguments.masks)
            for name, scan in case.scans.items():
                scores.setdefault(name, []).append(mask_dice({name: scan}, reference))
    rows = [[name, len(own), f"{np.mean(own):.3f}", f"{min(own):.3f}"] for name, own in scores.items()]
    print_table(["Brain mask from", "Heads", "Mean Dice with deepbet", "Worst"], rows)


def print_others(arguments):
    ms_head, tumour_head = HEADS / "ms-three-sequences", HEADS / "tumour-t1c"
    cases = [case for _, case in patients(arguments, ["heads-without-tumour"])]
    rows = []
    for case in cases + [bts.find_case(ms_head)] * (arguments.part == "test"):
        # T1 alone is refused, so it is given as T1c, as a user might.
        for scans in (
            [case.scans, {"flair": case.scans["flair"]}] if "flair" in case.scans else [{"t1c": case.scans["t1"]}]
        ):
            rows.append([case.name, ", ".join(scans), f"{whole_ml(bts.segment(**scans, model=arguments.model)):.1f}"])
    print_table(["Head without tumour", "Given as", "Called tumour (ml)"], rows)
    if arguments.part == "test":
        scans = bts.find_case(ms_head).scans
        rows = [
            [
                "MS: brain mask's Dice with the publishers'",
                f"{mask_dice(scans, read_volume(ms_head / 'brain_mask_on_flair.nii.gz')):.3f}",
            ]
        ]
        for name, gaps in raw_study.distances_from_published(ms_head, prepare(scans).transforms).items():
            rows.append(
                [
                    f"MS: {name.upper()} from the published transform, mean / largest",
                    f"{joined([gaps.mean(), gaps.max()], 2)} mm",
                ]
            )
        image, outline = (sitk.ReadImage(tumour_head / f"brain1_{name}.nrrd") for name in ("image", "label"))
        for title, scan in (("T1c alone", image), ("without its lowest nine slices", image[:, :, 9:])):
            found = bts.segment(t1c=scan, model=arguments.model)
            rows.append(
                [
                    f"Tumour, {title}: Dice with a generous outline",
                    f"{bts.compare(outline, found, match='merge').rows[0]['dice']:.2f}",
                ]
            )
        print_table(["Measure", "Result"], rows)


def main():
    parser = parser_for(__doc__, needs_model=True)
    parser.add_argument("masks", type=Path)
    parser.add_argument("--only", nargs="+", default=["gliomas", "masks", "others"])
    arguments = parser.parse_args()
    for name in arguments.only:
        {"gliomas": print_gliomas, "masks": print_masks, "others": print_others}[name](arguments)


if __name__ == "__main__":
    main()
