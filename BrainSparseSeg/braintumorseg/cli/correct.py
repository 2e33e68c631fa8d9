"""braintumorseg correct"""

from argparse import ArgumentParser, Namespace

from braintumorseg.cli import segment
from braintumorseg.cli.common import report_progress
from braintumorseg.errors import InputError
from braintumorseg.images.reading import read_volume
from braintumorseg.sparse.correction import correct


def add_arguments(parser: ArgumentParser) -> None:
    segment.add_arguments(parser)
    parser.add_argument(
        "--stroke",
        nargs=2,
        action="append",
        required=True,
        metavar=("CLASS", "MASK"),
        help="a mask painted with that class, or with 'healthy' for not tumour; once for each class",
    )


def run(arguments: Namespace) -> None:
    case = segment.case_of(arguments, *(path for _, path in arguments.stroke))
    strokes = {name: read_volume(path) for name, path in arguments.stroke}
    if len(strokes) < len(arguments.stroke):
        raise InputError("A class has two masks. Paint all of its strokes in one.")
    result = correct(segment.segment_case(arguments, case), strokes, progress=report_progress)
    segment.write_result(arguments, result)
