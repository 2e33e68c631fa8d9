"""Using every core from NumPy, SciPy and SimpleITK, all of which release the interpreter lock."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib.util import find_spec
from typing import Any, TypeVar, cast

from braintumorseg import itk as sitk
from braintumorseg.progress import Progress, silent

Item = TypeVar("Item")
Result = TypeVar("Result")
Other = TypeVar("Other")

# Each thread holds working arrays, and memory bandwidth gives out before more threads help.
MOST_THREADS = 8
_THREAD_NAME = "braintumorseg"


def thread_count() -> int:
    """Follows SimpleITK's setting, so that one call or ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS limits everything."""
    if threading.current_thread().name.startswith(_THREAD_NAME):
        return 1  # The cores are already shared out.
    return min(sitk.default_threads(), MOST_THREADS)


def single_threaded_blas() -> AbstractContextManager[object]:
    """Our own threads use the cores better on small products. Slicer lacks threadpoolctl, and a click must not ask."""
    return _blas().limit(limits=1) if find_spec("threadpoolctl") else nullcontext()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # It has a BLAS of its own, and only those that are loaded are found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], progress: Progress = silent, message: str = ""
) -> list[Result]:
    """Results in order. Progress is reported from the calling thread; an error or a cancel drops what is waiting."""
    work = list(items)
    count = thread_count()
    results = []
    pool = ThreadPoolExecutor(count, thread_name_prefix=_THREAD_NAME)
    try:
        for index, result in enumerate((pool.map if count > 1 else map)(function, work)):
            results.append(result)
            if index % (1 + len(work) // 50) == 0:
                progress((index + 1) / len(work), message)
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def together(first: Callable[[], Result], second: Callable[[], Other]) -> tuple[Result, Other]:
    """The results of two unlike jobs, run side by side."""
    one, other = thread_map(lambda job: job(), (first, second))
    return cast("Result", one), cast("Other", other)
