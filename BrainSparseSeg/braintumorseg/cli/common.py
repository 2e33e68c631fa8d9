"""Options and output that the commands share."""

import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from braintumorseg.errors import Caution, InputError
from braintumorseg.files import refuse_overwriting, refuse_replacing_data
from braintumorseg.images.own_files import refuse_replacing
from braintumorseg.images.writing import written_suffix
from braintumorseg.labels.conventions import CONVENTIONS
from braintumorseg.tables import Rows, json_text, printable, text_table

_SECONDS_BETWEEN_REPEATS = 2


def add_labels_option(
    parser: ArgumentParser,
    help: str = "what the input's label values mean",
    default: str | None = None,
    flag: str = "--labels",
) -> None:
    """An option that names a label convention."""
    parser.add_argument(
        flag, choices=list(CONVENTIONS), default=default, metavar="NAME", help=f"{help}: {', '.join(CONVENTIONS)}"
    )


def add_json_option(parser: ArgumentParser) -> None:
    """The option for output that programs read."""
    parser.add_argument("--json", action="store_true", help='print {"rows": [...]} in place of a table')


def add_report_options(parser: ArgumentParser) -> None:
    """The options for one patient's report."""
    parser.add_argument("--report", metavar="HTML", help="also write a report with pictures and measurements")
    add_heading_options(parser)


def add_heading_options(parser: ArgumentParser) -> None:
    """A report names no patient and no day unless the user does."""
    parser.add_argument("--title", metavar="TEXT", help="the report's title")
    parser.add_argument("--date", metavar="TEXT", help="the date to print under it")


def add_parallel_options(parser: ArgumentParser) -> None:
    """The options for cores and clusters."""
    parser.add_argument("--jobs", type=int, metavar="N", help="patients at a time (default: one a core, up to 4)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")


def add_force_option(parser: ArgumentParser) -> None:
    """The option that overrules a doubt about the scans."""
    parser.add_argument(
        "--force", action="store_true", help="go on with scans that seem swapped, misnamed or unlike; the result warns"
    )


def check_outputs(images: Iterable[str | None], others: Iterable[str | None], inputs: Sequence[object]) -> None:
    """Before any work, so that a slip leaves no partial output. Outputs that were not asked for are None."""
    volumes, texts = list(filter(None, images)), list(filter(None, others))
    for path in volumes:
        written_suffix(path)
    outputs = volumes + texts
    if len({Path(path).resolve() for path in outputs}) < len(outputs):
        raise InputError("Two outputs have the same name.")
    for path in outputs:
        refuse_overwriting(path, inputs)
        (refuse_replacing if path in volumes else refuse_replacing_data)(path)


def print_rows(rows: Rows, as_json: bool, **more: Any) -> None:
    """`more` adds keys beside "rows" in JSON."""
    print(json_text(rows, **more) if as_json else text_table(rows))


def flag_of(setting: str) -> str:
    """The option for one of the Python calls' keywords."""
    return "--" + setting.replace("convention", "labels").replace("scans", "scan").replace("_", "-")


def print_notes(notes: Iterable[str]) -> None:
    """To standard error, with warnings marked."""
    for note in notes:
        print("Warning: " * isinstance(note, Caution) + printable(note), file=sys.stderr)


class _ProgressLines:
    """One line a step on standard error, repeated now and then while the step lasts."""

    def __init__(self) -> None:
        self._message = ""
        self._printed_at = 0.0

    def __call__(self, fraction: float, message: str) -> None:
        now = time.monotonic()
        if message and (message != self._message or now - self._printed_at > _SECONDS_BETWEEN_REPEATS):
            self._message, self._printed_at = message, now
            print_notes([f"{fraction:4.0%} {message}"])


report_progress = _ProgressLines()
