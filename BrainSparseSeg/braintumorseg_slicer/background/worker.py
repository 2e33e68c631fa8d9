"""A warm worker process, and the tasks that use it.

A task is a generator that runs in Slicer, where it may touch the scene, and hands its heavy steps to the worker:

    def count(node: Node) -> Task[int]:
        rows = yield from in_worker("package.module:function", image_from_volume(node))
        return len(rows)

The same task serves a panel, which polls it, and the console, which waits for it.
"""

import sys
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Generic, TypeVar

from braintumorseg import Cancelled
from braintumorseg.frontend import Progress, silent
from braintumorseg_slicer.background import wire
from braintumorseg_slicer.background.process import WorkerError, WorkerProcess

Result = TypeVar("Result")
Task = Generator[wire.Packet, Any, Result]
Context = Callable[[], AbstractContextManager[object]]

# A cancelled job normally stops at its next progress report, which keeps the process warm. After this it is killed.
GRACE_SECONDS = 3.0


def in_worker(function: Callable[..., Any] | str, /, *arguments: Any, **keywords: Any) -> Task[Any]:
    """Call `function(*arguments, **keywords, progress=...)` in the worker; its exceptions are raised here.

    Naming the function as "module:name" spares Slicer from importing it.
    """
    request = wire.pack((function, arguments, keywords))
    request[:0] = wire.pack((sys.path, Path.cwd()))  # Read first, since the job's modules may lie on that path.
    return (yield request)


class Run(Generic[Result]):
    """One task on its way."""

    def __init__(self, task: Task[Result], progress: Progress) -> None:
        self.progress = progress
        self.done = False
        self.error: Exception | None = None
        self.request = wire.Packet()
        self.when_done: Callable[[], None] = lambda: None
        self._task = task

    def result(self) -> Result:
        if self.error is not None:
            raise self.error
        return self._result

    def advance(self, value: object = None, error: Exception | None = None, around: Context = nullcontext) -> None:
        try:
            with around():
                self.request = self._task.send(value) if error is None else self._task.throw(error)
        except StopIteration as stop:
            self._result: Result = stop.value
            self.done = True
        except Exception as failure:
            self.error, self.done = failure, True
        if self.done:
            self.when_done()

    def abandon(self, reason: Exception) -> None:
        self.error, self.done, self.request = reason, True, wire.Packet()
        self._task.close()
        self.when_done()


class Worker:
    """Runs jobs in the order they come. The process starts with the first, and again after it has died."""

    def __init__(self, around_results: Context = nullcontext) -> None:
        self._around_results = around_results
        self.process: WorkerProcess | None = None
        self._waiting: deque[Run[Any]] = deque()
        self._running: Run[Any] | None = None
        self._kill_at = 0.0

    @property
    def idle(self) -> bool:
        return self._running is None and not self._waiting

    def start(self, task: Task[Result], progress: Progress = silent) -> Run[Result]:
        """Begin a task. It goes on as `poll` is called."""
        run = Run(task, progress)
        run.advance()
        if not run.done:
            self._waiting.append(run)
        self._dispatch()
        return run

    def wait(self, task: Task[Result], progress: Progress = silent) -> Result:
        run = self.start(task, progress)
        try:
            while not run.done:
                self.poll(0.05)
        finally:
            self.cancel(run)
        return run.result()

    def poll(self, seconds: float) -> None:
        """Pass on what the worker has sent, waiting at most `seconds` for it."""
        while (run := self._running) and self.process and (reply := self.process.receive(seconds)):
            kind, content = reply
            seconds = 0.0
            if kind == "progress":
                if not run.done:
                    run.progress(*content)
                continue
            self._running = None
            if not run.done:
                error = WorkerError(*content) if kind == "failure" else content
                run.advance(content, None if kind == "result" else error, self._around_results)
            if not run.done:
                self._waiting.appendleft(run)
        if self._running and self._running.done and time.monotonic() > self._kill_at:
            self._kill()
        self._dispatch()

    def cancel(self, run: Run[Any]) -> None:
        """The task ends at once and never touches the scene again."""
        if run.done:
            return
        if run in self._waiting:
            self._waiting.remove(run)
        elif run is self._running and self.process:
            self.process.send(wire.Packet())
            self._kill_at = time.monotonic() + GRACE_SECONDS
        run.abandon(Cancelled())

    def cancel_all(self) -> None:
        for run in [*self._waiting, self._running]:
            if run:
                self.cancel(run)

    def stop(self) -> None:
        self.cancel_all()
        self._kill()

    def _kill(self) -> None:
        if self.process:
            self.process.kill()
        self.process = self._running = None

    def _dispatch(self) -> None:
        while self._running is None and self._waiting:
            run = self._waiting.popleft()
            try:
                if self.process is None or not self.process.alive:
                    self._kill()
                    self.process = WorkerProcess()
            except (OSError, WorkerError) as error:
                run.abandon(error)
                continue
            self._running = run
            self.process.send(run.request)
            run.request = wire.Packet()
