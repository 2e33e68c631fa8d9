"""Running one job a patient on local cores or on a Dask cluster, through joblib."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import TypeVar

import SimpleITK as sitk

from braintumorseg.errors import InputError
from braintumorseg.progress import Progress, silent

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each worker holds a whole patient, so by default further cores become threads of these and memory stays a laptop's.
DEFAULT_MOST_JOBS = 4
_CONNECT_SECONDS = 10


def parallel_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
    message: str = "Patients",
) -> list[Result]:
    """Results in order. `function` must be picklable, and an exception that it lets out stops every job."""
    import joblib  # Slicer lacks it until first use, and commands that only measure should not wait for it.

    if jobs is not None and jobs < 1:
        raise InputError(f"The number of jobs must be at least 1, not {jobs}.")
    work = list(items)
    cores = min(joblib.cpu_count(), sitk.ProcessObject.GetGlobalDefaultNumberOfThreads())
    workers = min(jobs or min(cores, DEFAULT_MOST_JOBS), len(work))
    results: dict[int, Result] = {}

    def collect(finished: Iterable[tuple[int, Result]]) -> list[Result]:
        progress(0, f"{message}: 0 of {len(work)}")
        for index, result in finished:
            results[index] = result
            progress(len(results) / len(work), f"{message}: {len(results)} of {len(work)}")
        return [results[index] for index in range(len(work))]

    if not work or (workers == 1 and scheduler is None):
        return collect(enumerate(map(function, work)))
    # A Dask worker already runs one job a core.
    threads = 1 if scheduler else max(1, cores // workers)
    with _cluster(scheduler) if scheduler else joblib.parallel_config("loky", inner_max_num_threads=threads):
        run = joblib.Parallel(
            (jobs or -1) if scheduler else workers, return_as="generator_unordered", batch_size=1, max_nbytes=None
        )
        finished = run(
            joblib.delayed(_run_one)(function, index, item, threads, os.getpid()) for index, item in enumerate(work)
        )
        try:
            return collect(finished)
        except BrokenProcessPool as error:
            raise InputError(
                "A worker was killed, most likely for lack of memory. Run again with fewer jobs."
            ) from error
        finally:
            finished.close()


@cache
def _end_with(parent: int) -> None:
    """Workers would otherwise outlive a killed run by minutes, and go on writing."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _run_one(
    function: Callable[[Item], Result], index: int, item: Item, threads: int, caller: int
) -> tuple[int, Result]:
    if os.getppid() == caller:
        _end_with(caller)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
    return index, function(item)


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    if find_spec("distributed") is None:
        raise InputError('A scheduler needs Dask: pip install "dask[distributed]".')
    import joblib
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client, joblib.parallel_config("dask"):
        yield
