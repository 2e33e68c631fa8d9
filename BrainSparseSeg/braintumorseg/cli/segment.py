"""braintumorseg segment"""

from argparse import ArgumentParser, Namespace

from braintumorseg.cli.common import (
    add_force_option,
    add_json_option,
    add_labels_option,
    add_report_options,
    check_outputs,
    print_notes,
    print_rows,
    report_progress,
)
from braintumorseg.errors import InputError
from braintumorseg.images.cases import Case, find_case, gather_case
from braintumorseg.images.naming import SEQUENCES, title_of
from braintumorseg.images.own_files import refuse_replacing
from braintumorseg.images.writing import write_image
from braintumorseg.preparation.aligned_files import refuse_unfit_folder
from braintumorseg.sparse.result import SegmentationResult
from braintumorseg.sparse.segment import segment


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("case", nargs="?", help="a patient's folder or zip file, or a 4-D file")
    overruling = "beside a folder, also a DICOM series number or 'none'"
    for sequence in SEQUENCES:
        parser.add_argument(f"--{sequence}", metavar="FILE", help=f"the {title_of(sequence)} scan; {overruling}")
    parser.add_argument(
        "--scan", nargs=2, action="append", default=[], metavar=("NAME", "FILE"), help="a sequence of your own model"
    )
    parser.add_argument("-o", "--output", required=True, metavar="LABELS", help=".nii[.gz], .nrrd, .mha or .seg.nrrd")
    parser.add_argument("--model", metavar="FILE", help="a model made by train, or 'paper' (default: the built-in one)")
    parser.add_argument("--brain-mask", metavar="FILE", help="use this brain mask")
    parser.add_argument("--smoothness", type=float, metavar="S", help="from 0 to 10 (default: 1)")
    parser.add_argument("--save-brain-mask", metavar="FILE", help="also write the brain mask")
    parser.add_argument("--save-uncertainty", metavar="FILE", help="also write the uncertainty volume")
    parser.add_argument("--save-aligned", metavar="FOLDER", help="also write the aligned scans and their transforms")
    add_report_options(parser)
    add_labels_option(parser, help="the convention of the output (default: brats2013)")
    add_force_option(parser)
    add_json_option(parser)


def run(arguments: Namespace) -> None:
    case = case_of(arguments)
    write_result(arguments, segment_case(arguments, case))


def case_of(arguments: Namespace, *other_inputs: str) -> Case:
    """The scans named, once it is sure that the outputs can be written and would destroy no input."""
    named = {name: getattr(arguments, name) for name in SEQUENCES if getattr(arguments, name)} | dict(arguments.scan)
    if not arguments.case and not named:
        raise InputError("Give a patient's folder or 4-D file, or the scans as --flair, --t1, --t1c and --t2.")
    case = find_case(arguments.case, **named) if arguments.case else gather_case([], named)
    inputs = [*case.scans.values(), case.labels, arguments.case, arguments.brain_mask, arguments.model]
    images = [arguments.output, arguments.save_brain_mask, arguments.save_uncertainty]
    check_outputs(images, [arguments.report], [*inputs, *other_inputs])
    refuse_replacing(arguments.output, by_model=True)
    if arguments.save_aligned:
        refuse_unfit_folder(arguments.save_aligned, case.scans, [*inputs, *other_inputs])
    return case


def segment_case(arguments: Namespace, case: Case) -> SegmentationResult:
    """Segment with the command's options."""
    options = {name: getattr(arguments, name) for name in ("model", "brain_mask", "smoothness", "labels", "force")}
    return segment(case, **options, progress=report_progress)


def write_result(arguments: Namespace, result: SegmentationResult) -> None:
    """Write every output that was asked for, and print the volumes."""
    from braintumorseg.measurement.measure import measure

    result.save(arguments.output)
    if arguments.save_brain_mask:
        write_image(result.brain_mask, arguments.save_brain_mask, result.grid)
    if arguments.save_uncertainty:
        write_image(result.uncertainty, arguments.save_uncertainty, result.grid)
    if arguments.save_aligned:
        result.save_aligned(arguments.save_aligned)
    if arguments.report:
        from braintumorseg.reporting.case_report import report

        measured = report(result, arguments.report, title=arguments.title, date=arguments.date)
    else:
        measured = measure(result)
    print_notes(result.notes)
    print_rows(measured.rows, arguments.json, notes=result.notes, doubt=result.doubt, doubtful=result.doubtful)
