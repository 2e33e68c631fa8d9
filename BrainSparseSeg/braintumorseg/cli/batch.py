"""`braintumorseg batch`"""

from argparse import ArgumentParser, Namespace

from braintumorseg.cli.common import (
    add_force_option,
    add_json_option,
    add_labels_option,
    add_parallel_options,
    flag_of,
    print_notes,
    print_rows,
    report_progress,
)
from braintumorseg.errors import Caution
from braintumorseg.workflows.cohort import batch
from braintumorseg.workflows.cohort_patient import EXTRAS

_PRINTED = (
    "patient", "status", "whole_ml", "core_ml", "enhancing_ml", "whole_dice", "core_dice", "enhancing_dice", "doubtful",
)  # fmt: skip


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET", help="a folder of patients")
    parser.add_argument("-o", "--output", required=True, metavar="FOLDER", help="for label maps, table and sheet")
    parser.add_argument("--model", metavar="FILE", help="a model made by train, or 'paper' (default: the built-in one)")
    parser.add_argument("--smoothness", type=float, metavar="S", help="from 0 to 10 (default: 1)")
    add_labels_option(parser, "the convention of the output (default: brats2013)")
    add_labels_option(parser, "that of the dataset's own labels", flag="--truth-labels")
    for name, what in EXTRAS.items():
        parser.add_argument(flag_of(f"save_{name}"), action="store_true", help=f"also write each patient's {what}")
    add_force_option(parser)
    add_parallel_options(parser)
    add_json_option(parser)


def run(arguments: Namespace) -> int:
    names = (
        "model",
        "smoothness",
        "labels",
        "truth_labels",
        "force",
        "jobs",
        "scheduler",
        *(f"save_{name}" for name in EXTRAS),
    )
    options = {name: getattr(arguments, name) for name in names}
    cohort = batch(arguments.dataset, arguments.output, **options, progress=report_progress)
    brief = [{column: row[column] for column in _PRINTED if column in row} for row in cohort.rows]
    print_rows(cohort.rows if arguments.json else brief, arguments.json)
    kept = f"{len(cohort.up_to_date)} of {len(cohort.rows)} patients were up to date. " if cohort.up_to_date else ""
    print_notes([f"{kept}Wrote {cohort.table} and {cohort.contact_sheet}."])
    print_notes(Caution(f"{row['patient']}: {row['warnings']}") for row in cohort.rows if row["warnings"])
    print_notes(f"braintumorseg: {patient}: {problem}" for patient, problem in cohort.failures.items())
    print_notes(f"See {flag_of(setting)}." for setting in cohort.helpful_settings & set(names))
    return 1 if cohort.failures else 0
