"""Keeping an output from landing on an input."""

import os
from collections.abc import Iterable
from pathlib import Path

from braintumorseg.errors import InputError
from braintumorseg.files import PathLike


def refuse_overwriting(output: PathLike | None, inputs: Iterable[object]) -> None:
    """Links and other spellings of one file count. Inputs that are not paths, such as images or None, are ignored."""
    if output is None or not Path(output).exists():
        return
    for source in inputs:
        if isinstance(source, str | os.PathLike) and Path(source).exists() and Path(source).samefile(output):
            raise InputError(f"The output {output} would overwrite an input. Choose another name.")
