"""Dice, distance, volume and doubt on BraTS patients: accuracy DATA --model FILE [--part test] [--subsets]"""

from itertools import combinations

import numpy as np

import braintumorseg as bts
from braintumorseg.images.naming import SEQUENCES, title_of
from braintumorseg.images.reading import read_scans
from braintumorseg.labels.classes import REGIONS
from braintumorseg.sparse.result import GUESSED_CORE
from Testing.benchmarks.markdown import joined, print_table
from Testing.benchmarks.patients import BRATS, parser_for, patients, truth

GROUPS = {
    "high grade": ("brats2018-hgg", "more-hgg"),
    "low grade": ("brats2018-lgg", "more-lgg"),
    "ungraded": ("brats2021", "more-ungraded"),
    "Africa": ("brats2023-africa",),
    "new to the first release": ("more-hgg", "more-lgg", "more-ungraded"),
}
PAIR = ("flair", "t1c")
BAD_DICE, BAD_WHOLE = 0.7, 0.6


def scored(source, case, scans, model):
    result = bts.segment(**scans, model=model)
    rows = {row["region"]: row for row in bts.compare(truth(source, case), result, regions=REGIONS).rows}
    columns = ("dice", "hd95_mm", "ppv", "sensitivity", "kappa", "reference_ml", "candidate_ml")
    scores = {key: np.array([rows[region][key] if region in rows else np.nan for region in REGIONS]) for key in columns}
    opinion = {"doubt": result.doubt, "doubtful": result.doubtful, "guessed": GUESSED_CORE in result.warnings}
    return scores | opinion | {"source": source, "name": case.name}


def column(runs, key):
    return np.array([run[key] for run in runs])


def print_sources(runs):
    rows = []
    groups = {"all": runs, **{g: [r for r in runs if r["source"] in s] for g, s in GROUPS.items()}}
    for name, own in filter(lambda group: group[1], groups.items()):
        dice, error = column(own, "dice"), column(own, "candidate_ml")[:, 0] / column(own, "reference_ml")[:, 0] - 1
        distances = joined(np.median(column(own, "hd95_mm"), axis=0), 1)
        figures = joined(dice.mean(axis=0)), joined(np.median(dice, axis=0)), f"{dice[:, 0].min():.2f}"
        rows.append([name, len(own), *figures, distances, f"{np.median(error):+.1%}"])
    print_table(
        ["Patients", "n", "Mean Dice", "Median Dice", "Worst whole", "Median HD95 (mm)", "Median volume error"], rows
    )
    print_table(
        ["PPV", "Sensitivity", "Cohen's kappa"],
        [[joined(column(runs, key).mean(axis=0)) for key in ("ppv", "sensitivity", "kappa")]],
    )
    worst = sorted(runs, key=lambda run: run["dice"].mean())[:5]
    print_table(
        ["Worst patients", "Dice", "Doubt"], [[r["name"], joined(r["dice"], 2), f"{r['doubt']:.2f}"] for r in worst]
    )


def print_doubt(runs):
    dice, doubted = column(runs, "dice"), column(runs, "doubtful")
    bad = (np.nanmean(dice, axis=1) < BAD_DICE) | (dice[:, 0] < BAD_WHOLE)
    print(f"Doubted: {doubted[bad].sum()} of {bad.sum()} bad results, {doubted[~bad].sum()} of {(~bad).sum()} others.")
    warned = doubted | column(runs, "guessed")
    print(f"Doubted, or warned of a guessed core: {warned[bad].sum()} bad results, {warned[~bad].sum()} others.")


def main():
    parser = parser_for(__doc__, needs_model=True)
    parser.add_argument("--subsets", action="store_true", help="every subset of the sequences, not only FLAIR with T1c")
    parser.add_argument("--complete", action="store_true", help="all four sequences only")
    parser.add_argument("--high-grade", action="store_true", help="those patients only")
    arguments = parser.parse_args()
    every = [subset for count in (3, 2, 1) for subset in combinations(SEQUENCES, count) if subset != ("t1",)]
    runs = {
        subset: [] for subset in [SEQUENCES, *([] if arguments.complete else every if arguments.subsets else [PAIR])]
    }
    for source, case in patients(arguments, GROUPS["high grade"] if arguments.high_grade else BRATS):
        scans = read_scans(case.scans)
        for subset, own in runs.items():
            own.append(scored(source, case, {name: scans[name] for name in subset}, arguments.model))
    print_sources(runs[SEQUENCES])
    rows = [
        [", ".join(map(title_of, subset)), joined(column(own, "dice").mean(axis=0)).replace("nan", "-")]
        for subset, own in runs.items()
    ]
    print_table(["Sequences", "Mean Dice"], rows)
    print_doubt(runs[SEQUENCES])
    print_doubt([run for own in runs.values() for run in own])


if __name__ == "__main__":
    main()
