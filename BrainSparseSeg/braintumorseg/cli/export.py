"""`braintumorseg export`"""

from argparse import ArgumentParser, Namespace

from braintumorseg.cli.common import add_json_option, add_labels_option, print_notes, print_rows
from braintumorseg.files import refuse_overwriting
from braintumorseg.labels.conventions import value_in
from braintumorseg.labels.export import FORMATS, export
from braintumorseg.labels.tumour import read_tumour


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="LABELS", help="a label image, a .seg.nrrd, or a DICOM SEG or RTSTRUCT")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help=".nii[.gz], .nrrd, .mha, .seg.nrrd, .dcm or .stl"
    )
    add_labels_option(parser, "the convention to write (default: keep the values)", flag="--to")
    add_labels_option(parser)
    parser.add_argument("--reference", metavar="SCAN", help="write on this scan's grid; for DICOM, the series")
    parser.add_argument("--region", metavar="NAME", help="write only this region or class, as a mask")
    parser.add_argument("--margin", type=float, default=0, metavar="MM", help="widen that mask")
    parser.add_argument("--format", choices=FORMATS, help="rtstruct for an RT Structure Set (default: by the ending)")
    add_json_option(parser)


def run(arguments: Namespace) -> None:
    refuse_overwriting(arguments.output, [arguments.source])
    segmented = read_tumour(arguments.source, arguments.labels)
    options = {name: getattr(arguments, name) for name in ("to", "reference", "region", "margin", "format")}
    written, rows = export(segmented, arguments.output, **options), []
    is_mask = arguments.region or arguments.margin or len(written.classes) == 1
    for name in (written if is_mask else segmented).visible_classes:
        if (value := value_in(written.classes, name)) is not None:
            rows.append({"class": name, "written_as": written.classes.get(value, "background"), "value": value})
    print_notes([*segmented.provenance.warnings, *written.reading_notes])
    print_rows(rows, arguments.json)
