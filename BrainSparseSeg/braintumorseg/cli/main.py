"""The `braintumorseg` command. Each command is a module with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from braintumorseg import __version__
from braintumorseg.errors import InputError

COMMANDS = {
    "demo": ("segment a generated phantom and draw the result", "-o demo"),
    "segment": ("outline a tumour automatically", "patient -o labels.nii.gz --report report.html"),
    "correct": ("segment again, obeying painted strokes", "patient --stroke healthy not-tumour.nii.gz -o fixed.nii.gz"),
    "spectral": ("outline the tumour at a point", "flair.nii.gz --inside -33 14 16 -o outline.nii.gz"),
    "staple": ("estimate the consensus of several segmentations", "a.nii.gz b.nii.gz c.nii.gz -o consensus.nii.gz"),
    "compare": ("score a segmentation against a reference", "truth.nii.gz labels.nii.gz"),
    "validate": ("run a study of patients, experts and algorithms", "study -o results"),
    "train": ("learn a model from labelled patients", "patients --folds 5 -o mine.btsmodel"),
    "measure": ("measure a tumour segmentation", "labels.nii.gz --scan patient --report report.html"),
    "follow": ("compare one patient's visits and judge the response", "2024-01-10 2024-04-02 -o follow-up"),
    "export": (
        "rewrite a segmentation as labels, a mask, DICOM or STL",
        "labels.nii.gz --to brats2023 -o brats.nii.gz",
    ),
    "batch": ("segment a folder of patients", "patients -o results"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    atexit.register(gc.freeze)  # Searching for garbage on the way out would only keep the user waiting.
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A redirected console on Windows cannot encode every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(prog="braintumorseg", description="Brain tumour MRI tools. For research; not a medical device.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (summary, example) in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  braintumorseg {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        if words[:1] == [name]:  # Importing only the chosen command keeps start-up short.
            module = import_module(f"braintumorseg.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    try:
        return arguments.run(arguments) or 0
    except (InputError, OSError) as error:
        from braintumorseg.cli.common import flag_of

        setting = getattr(error, "setting", None)
        print(
            "braintumorseg:",
            *str(error).splitlines(),
            *[f"See {flag_of(setting)}."] if setting else [],
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        print("braintumorseg: cancelled", file=sys.stderr)
        return 130
