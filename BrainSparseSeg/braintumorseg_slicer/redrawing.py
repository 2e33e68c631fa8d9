"""Holding back views and panels while a result goes into the scene, so that each is redrawn only once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import slicer

_postponed: list[dict[Callable[[], None], None]] = []


@contextmanager
def redrawing_once() -> Iterator[None]:
    _postponed.append({})
    with slicer.util.RenderBlocker():
        try:
            yield
        finally:
            for update in _postponed.pop():
                update()


def postponed(update: Callable[[], None]) -> bool:
    """Whether a panel's update has to wait. It is then called later."""
    if _postponed:
        _postponed[-1][update] = None
    return bool(_postponed)
