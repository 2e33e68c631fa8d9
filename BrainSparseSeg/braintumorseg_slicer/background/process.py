"""Slicer's end of one worker process."""

import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from braintumorseg_slicer.background import wire

_LONGEST_TRANSFER_SECONDS = 5.0
_NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)

# Our own threads share out the cores, and Slicer has no threadpoolctl to hold BLAS back.
_ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


class WorkerError(RuntimeError):
    """A job failed for a reason other than its input. `details` is the worker's traceback or last output."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details
        self.add_note(details)


def _kill_with_descendants(launcher: int) -> None:
    """The interpreter is the launcher's child, and a cohort's processes are the interpreter's."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(launcher)], capture_output=True, creationflags=_NO_WINDOW)
    else:
        os.killpg(launcher, signal.SIGKILL)


class WorkerProcess:
    def __init__(self) -> None:
        launcher = shutil.which("PythonSlicer")
        if launcher is None:
            raise WorkerError("Slicer's Python launcher, PythonSlicer, is not on the PATH.")
        self._launcher = subprocess.Popen(
            [launcher, "-m", "braintumorseg_slicer.background.child"],
            cwd=Path(__file__).parents[2],
            # On Linux, huge pages halve the time that new images take to allocate. Other systems ignore this.
            # UTF-8 mode keeps names like Jürgen whole in the worker's output, whatever the system's code page.
            env={"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", **os.environ, **_ONE_BLAS_THREAD, "PYTHONUTF8": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pipesize=1 << 20,
            start_new_session=True,
            creationflags=_NO_WINDOW,
        )
        self.pid: int | None = None
        self._requests = cast(IO[bytes], self._launcher.stdin)
        self._replies: queue.SimpleQueue[wire.Packet | None] = queue.SimpleQueue()
        self._reply_under_way = False
        self._last_output: deque[bytes] = deque(maxlen=40)
        self._output_reader = threading.Thread(target=self._read_output, daemon=True)
        self._output_reader.start()
        threading.Thread(target=self._read_replies, daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._launcher.poll() is None

    def send(self, packet: wire.Packet) -> None:
        with suppress(OSError):  # The process has died; `receive` says why.
            wire.send(self._requests, packet)

    def receive(self, seconds: float) -> tuple[str, Any] | None:
        """The next reply, if one starts in time.

        Slicer's idle event loop holds the interpreter lock, so the reading threads advance only while we wait here.
        """
        try:
            packet = self._replies.get(timeout=_LONGEST_TRANSFER_SECONDS if self._reply_under_way else seconds)
        except queue.Empty:
            return None
        return ("failure", self._cause_of_death()) if packet is None else wire.unpack(packet)

    def kill(self) -> None:
        if self.alive:
            with suppress(OSError):
                _kill_with_descendants(self._launcher.pid)
        with suppress(OSError):
            self._requests.close()
        self._launcher.kill()
        self._launcher.wait()

    def _cause_of_death(self) -> tuple[str, str]:
        with suppress(subprocess.TimeoutExpired):
            self._launcher.wait(1.0)
        self._output_reader.join(0.5)
        self.kill()
        output = b"".join(self._last_output).decode(errors="replace").strip()
        lines = [line for line in output.splitlines() if "error" in line.lower()]
        cause = lines[-1] if lines else "The computer may have run out of memory."
        return f"The worker process ended unexpectedly (exit code {self._launcher.returncode}). {cause}", output

    def _read_output(self) -> None:
        with cast(IO[bytes], self._launcher.stderr) as pipe:
            for line in pipe:
                self._last_output.append(line)

    def _read_replies(self) -> None:
        with cast(IO[bytes], self._launcher.stdout) as pipe, suppress(EOFError, StopIteration):
            self.pid = int(next(line for line in pipe if line.startswith(wire.GREETING)).removeprefix(wire.GREETING))
            while True:
                sizes = wire.receive_sizes(pipe)
                self._reply_under_way = True
                parts = wire.receive_parts(pipe, sizes)
                self._reply_under_way = False
                self._replies.put(parts)
                del parts
        self._replies.put(None)
