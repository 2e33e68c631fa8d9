"""`braintumorseg export`"""

from argparse import ArgumentParser, Namespace

from braintumorseg.cli.common import add_json_option, add_labels_option, print_notes, print_rows, refuse_overwriting
from braintumorseg.images.conversion import value_in
from braintumorseg.images.export import export
from braintumorseg.images.segmentations import read_segmentation


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="LABELS", help="a label image or a .seg.nrrd")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help=".nii.gz, .nii, .nrrd, .mha or .seg.nrrd")
    add_labels_option(parser, "the convention to write (default: keep the values)", flag="--to")
    add_labels_option(parser)
    parser.add_argument("--reference", metavar="SCAN", help="write on this image's grid")
    add_json_option(parser)


def run(arguments: Namespace) -> None:
    refuse_overwriting(arguments.output, [arguments.source])
    segmented = read_segmentation(arguments.source, arguments.labels)
    written = export(segmented, arguments.output, to=arguments.to, reference=arguments.reference)
    rows = []
    for name in dict.fromkeys(segmented.label_map.classes.values()):
        if (value := value_in(written.classes, name)) is not None:
            rows.append({"class": name, "written_as": written.classes.get(value, "background"), "value": value})
    print_notes(segmented.notes)
    print_rows(rows, arguments.json)
