"""The `braintumorseg` command. Each command is a module with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from braintumorseg import __version__
from braintumorseg.errors import InputError

COMMANDS = {
    "demo": "segment a generated phantom and draw the result",
    "segment": "outline a tumour automatically",
    "correct": "segment again, obeying painted strokes",
    "spectral": "outline the tumour at a point",
    "staple": "estimate the consensus of several segmentations",
    "compare": "score a segmentation against a reference",
    "validate": "run a study of patients, experts and algorithms",
    "train": "learn a model from labelled patients",
    "measure": "measure a tumour segmentation",
    "export": "rewrite a segmentation in another label convention or format",
    "batch": "segment a folder of patients",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog="braintumorseg", description="Brain tumour MRI tools. For research; not a medical device.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # Importing only the chosen command keeps start-up short.
            module = import_module(f"braintumorseg.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    try:
        return arguments.run(arguments) or 0
    except (InputError, OSError) as error:
        print("braintumorseg:", *str(error).splitlines(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("braintumorseg: cancelled", file=sys.stderr)
        return 130
