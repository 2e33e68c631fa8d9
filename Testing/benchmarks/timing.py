"""Timing a call."""

import statistics
import time

REPEATS = 3


def median_seconds(action):
    """And what the action gave."""
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        outcome = action()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), outcome
