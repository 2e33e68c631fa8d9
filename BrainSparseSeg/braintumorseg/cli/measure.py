"""`braintumorseg measure`"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from braintumorseg.cli.common import (
    add_json_option,
    add_labels_option,
    add_report_options,
    check_outputs,
    print_notes,
    print_rows,
    report_progress,
)
from braintumorseg.errors import InputError
from braintumorseg.measurement.folder import holds_segmentations
from braintumorseg.measurement.measure import measure
from braintumorseg.measurement.scans import scan_sources
from braintumorseg.tables import text_table

_TABLES = ("regions", "lesions", "diameters", "location", "shape", "intensity")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="LABELS", help="a label image, a .seg.nrrd, a DICOM SEG or RTSTRUCT, or a folder of these"
    )
    add_labels_option(parser)
    scans: dict[str, Any] = {"action": "append", "default": [], "type": Path, "metavar": "SCAN"}
    parser.add_argument(
        "--scan", **scans, help="a scan or the patient's folder (repeatable); for a folder, the patients"
    )
    parser.add_argument("--earlier", metavar="LABELS", help="an earlier segmentation, to report change")
    add_labels_option(parser, "the same for --earlier, if it differs", flag="--earlier-labels")
    parser.add_argument("--earlier-scan", **scans, help="the earlier scan or folder, to register the time points")
    parser.add_argument("--registered", action="store_true", help="the time points lie in one space already")
    parser.add_argument("--diameters-of", metavar="NAME", help="the region or class to take diameters of")
    parser.add_argument("--features", action="store_true", default=None, help="add shape and intensity features")
    parser.add_argument("--csv", metavar="FILE", help="write all tables into one CSV file")
    parser.add_argument("-o", "--output", metavar="FOLDER", help="write each table as a CSV file")
    add_report_options(parser)
    add_json_option(parser)


def run(arguments: Namespace) -> int:
    names = ("earlier", "registered", "diameters_of", "features")
    options = {name: getattr(arguments, name) for name in names}
    options |= {"convention": arguments.labels, "earlier_convention": arguments.earlier_labels}
    inputs = [arguments.source, arguments.earlier]
    if many := holds_segmentations(arguments.source):
        if arguments.report or len(arguments.scan) > 1:
            raise InputError("A folder of segmentations takes no report, and one folder of patients as its scans.")
        options |= {"scans": next(iter(arguments.scan), None), "progress": report_progress}
    else:
        options |= {"scans": scan_sources(arguments.scan), "earlier_scans": scan_sources(arguments.earlier_scan)}
        inputs += [*options["scans"].values(), *options["earlier_scans"].values()]
    tables = [f"{arguments.output}/{name}.csv" for name in _TABLES] if arguments.output else []
    check_outputs([], [arguments.csv, arguments.report, *tables], inputs)
    if arguments.report:
        from braintumorseg.reporting.case_report import report

        result = report(arguments.source, arguments.report, title=arguments.title, date=arguments.date, **options)
    else:
        result = measure(arguments.source, **options)
    if arguments.csv:
        result.write_csv(arguments.csv)
    if arguments.output:
        result.write_tables(arguments.output)
    if arguments.json:
        more = {name: rows for name, rows in result.tables.items() if name != "regions"}
        print_rows(result.rows, True, **more, lines=[asdict(line) for line in result.lines], notes=result.notes)
    else:
        shown = [result.rows] if many and (arguments.csv or arguments.output) else result.tables.values()
        print("\n\n".join(text_table(rows) for rows in shown if rows), flush=True)
        print_notes(result.notes)
    return 1 if result.failures else 0
