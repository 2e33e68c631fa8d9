"""Timing a call."""

import statistics
import time


def median_seconds(action, repeats=3):
    """And what the action gave."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        outcome = action()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), outcome
