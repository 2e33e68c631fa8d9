"""Writing files so that a reader never meets half of one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from braintumorseg.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(destination: PathLike) -> Iterator[Path]:
    """Yield a path to write, with the destination's file name; it replaces the destination if the block succeeds."""
    target = Path(destination)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
            partial = Path(folder, target.name)
            yield partial
            partial.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error


def write_text(destination: PathLike, text: str) -> None:
    with atomic_path(destination) as partial:
        partial.write_text(text, encoding="utf-8", newline="")
