"""Keeping an output from landing on an input, or failing after the work is done."""

import os
from collections.abc import Iterable
from pathlib import Path

from braintumorseg.errors import InputError
from braintumorseg.files import PathLike


def refuse_overwriting(output: PathLike | None, inputs: Iterable[object]) -> None:
    """Links and other spellings of one file count. Inputs that are not paths, such as images or None, are ignored.

    A file that could not be written is refused too, so that a command never writes only some of its outputs.
    """
    if output is None:
        return
    refuse_unwritable(output)
    if not Path(output).exists():
        return
    for source in inputs:
        if isinstance(source, str | os.PathLike) and Path(source).exists() and Path(source).samefile(output):
            raise InputError(f"The output {output} would overwrite an input. Choose another name.")


def refuse_unwritable(file: PathLike) -> None:
    if Path(file).is_dir():
        raise InputError(f"Cannot write {file}: it is a folder. Give a file name.")
    nearest = next(filter(Path.exists, Path(file).absolute().parents), None)
    if nearest is None or not nearest.is_dir():
        raise InputError(f"Cannot write {file}: {nearest or Path(file).anchor} is not a folder.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {file}: there is no permission to write in {nearest}.")
