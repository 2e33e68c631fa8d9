"""Progress callbacks. A callback cancels its call by raising `Cancelled`."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Receives the fraction done, from 0 to 1, and what is being done."""


def silent(fraction: float, message: str) -> None:
    """The default callback."""


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """A callback for a step that fills `start` to `end` of the whole."""
    return lambda fraction, message: progress(start + fraction * (end - start), message)
