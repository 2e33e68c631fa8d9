"""Using every core from NumPy, SciPy and SimpleITK, all of which release the interpreter lock."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import SimpleITK as sitk

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds working arrays, and memory bandwidth gives out before more threads help.
MOST_THREADS = 8


def thread_count() -> int:
    """Follows SimpleITK's setting, so that one call or ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS limits everything."""
    return min(sitk.ProcessObject.GetGlobalDefaultNumberOfThreads(), MOST_THREADS)


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, items))
