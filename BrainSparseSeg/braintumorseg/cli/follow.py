"""`braintumorseg follow`"""

from argparse import ArgumentParser, Namespace

from braintumorseg.cli.common import (
    add_force_option,
    add_heading_options,
    add_json_option,
    add_labels_option,
    print_notes,
    print_rows,
    report_progress,
)
from braintumorseg.measurement.response import THRESHOLDS
from braintumorseg.workflows.follow import follow


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("visits", nargs="+", metavar="VISIT", help="a folder of scans, with or without a segmentation")
    parser.add_argument("-o", "--output", required=True, metavar="FOLDER", help="for the report, tables and label maps")
    parser.add_argument("--dates", nargs="+", metavar="YYYY-MM-DD", help="one a visit (default: from DICOM or names)")
    add_labels_option(parser, "the convention of the visits' own segmentations")
    parser.add_argument("--region", metavar="NAME", help="what to judge (default: enhancing if measurable, else whole)")
    parser.add_argument(
        "--by", choices=list(THRESHOLDS), default="product", help="the size to judge (default: product)"
    )
    parser.add_argument("--model", metavar="FILE", help="a model made by train, or 'paper' (default: the built-in one)")
    add_heading_options(parser)
    add_force_option(parser)
    add_json_option(parser)


def run(arguments: Namespace) -> None:
    names = ("dates", "labels", "region", "by", "model", "force", "title", "date")
    options = {name: getattr(arguments, name) for name in names}
    found = follow(arguments.visits, arguments.output, **options, progress=report_progress)
    left_out = (
        "reason",
        "outlined_by",
        *(
            f"{kind}_from_{since}_percent"
            for kind in THRESHOLDS
            if kind != arguments.by
            for since in ("baseline", "nadir")
        ),
    )
    brief = [{column: value for column, value in row.items() if column not in left_out} for row in found.rows]
    print_rows(found.rows if arguments.json else brief, arguments.json, lesions=found.lesions, notes=found.notes)
    print_notes([f"{row['visit']}: {row['reason']}" for row in found.rows if row["reason"]])
    print_notes([*found.notes, f"Wrote {found.report}."])
