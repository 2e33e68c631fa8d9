"""The experiment of Archip, Jolesz and Warfield (2007): three methods and the experts' labels, judged by STAPLE.

    python -m Testing.benchmarks.spectral_study DATA OUTPUT --model FILE --part test

It takes every fifth BraTS patient of that part.
OUTPUT receives the study folder and the results of `validate`. The structure is the whole tumour.
"""

from pathlib import Path

import numpy as np

import braintumorseg as bts
from braintumorseg.images.reading import read_volume
from braintumorseg.images.writing import write_image
from Testing.benchmarks.markdown import print_table
from Testing.benchmarks.patients import dice, parser_for, patients, truth
from Testing.benchmarks.spectral_patients import deepest, grow_from_seeds, mask_of, ras_of, region_mask

EXPERTS = "experts/BraTS"


def segmentations(case, whole, flair, model):
    return {
        EXPERTS: whole,
        "algorithms/SpectralTumorSeg": mask_of(bts.spectral(flair, inside=[ras_of(deepest(whole), flair)])),
        "algorithms/BrainSparseSeg": region_mask(bts.segment(case, model=model), "whole"),
        "algorithms/GrowFromSeeds": grow_from_seeds(flair, whole, stroke=True)[0],
    }


def main():
    parser = parser_for(__doc__, needs_model=True)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    against_experts = {}
    for source, case in patients(arguments)[::5]:
        folder, flair = arguments.output / "study" / case.name, read_volume(case.scans["flair"])
        write_image(flair, folder / "flair.nii.gz")
        masks = segmentations(case, region_mask(truth(source, case), "whole"), flair, arguments.model)
        for name, mask in masks.items():
            write_image(flair.grid.image(mask), folder / f"{name}.nii.gz")
            against_experts.setdefault(Path(name).name, []).append(dice(masks[EXPERTS], mask))

    study = bts.validate(arguments.output / "study", arguments.output / "results")
    assert not study.failures, study.failures
    rows = []
    for source in study.sources:
        own = [row for row in study.rows if row["source"] == source]
        sensitivity, specificity, overlap = (
            np.mean([row[key] for row in own]) for key in ("sensitivity", "specificity", "dice")
        )
        rows.append(
            [
                source,
                f"{sensitivity:.3f}",
                f"{specificity:.5f}",
                f"{overlap:.3f}",
                f"{np.mean(against_experts[source]):.3f}",
            ]
        )
    print(f"Means over {len(study.patients)} patients; the report is {study.report}\n")
    print_table(["Source", "Sensitivity", "Specificity", "Dice with the consensus", "Dice with the experts"], rows)


if __name__ == "__main__":
    main()
