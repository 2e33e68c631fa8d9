"""The base of each module's logic."""

from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from braintumorseg.frontend import Progress, silent
from braintumorseg_slicer.background.worker import Result, Run, Task, Worker, in_worker
from braintumorseg_slicer.closing import remove_results_on_close
from braintumorseg_slicer.redrawing import redrawing_once
from braintumorseg_slicer.settings import Settings

_POLL_MILLISECONDS = 10


class _SceneWorker(Worker):
    """A worker that Slicer's event loop keeps going, and that lets go of a patient when the scene closes."""

    def __init__(self) -> None:
        super().__init__(redrawing_once)
        self._timer = qt.QTimer()
        self._timer.setInterval(_POLL_MILLISECONDS)
        self._timer.connect("timeout()", self._tick)
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.StartCloseEvent, self._scene_closing)
        slicer.app.connect("aboutToQuit()", self.stop)

    def start(self, task: Task[Result], progress: Progress = silent) -> Run[Result]:
        # The task's first step may open a dialog, inside which the timer would find nothing to do and stop.
        run = super().start(task, progress)
        self._timer.start()
        return run

    def _tick(self) -> None:
        self.poll(0.002)
        if self.idle:
            self._timer.stop()

    def _scene_closing(self, *_: object) -> None:
        self.cancel_all()
        if self.process:
            self.start(in_worker("braintumorseg_slicer.background.memory:forget"))


@cache
def _worker_of(module_name: str) -> Worker:
    return _SceneWorker()


class ModuleLogic(ScriptedLoadableModuleLogic):
    """The subclass must be named `<Module>Logic`. All its instances share one worker and one parameter node."""

    defaults: ClassVar[Mapping[str, Any]] = {}
    preloaded: ClassVar[tuple[str, ...]] = ()
    """What the worker imports, as "module" or "module:name", while the user is still choosing inputs."""

    def __init__(self) -> None:
        super().__init__()
        remove_results_on_close()

    @property
    def worker(self) -> Worker:
        return _worker_of(self.moduleName)

    @property
    def settings(self) -> Settings:
        return Settings(self.getParameterNode(), self.defaults)

    def warm_up(self) -> None:
        if self.worker.process is None:
            self.worker.start(in_worker("braintumorseg_slicer.background.child:preload", self.preloaded))

    def start(self, task: Task[Result], progress: Progress = silent) -> Run[Result]:
        """Begin a task and return at once."""
        return self.worker.start(task, progress)

    def run(self, task: Task[Result], progress: Progress = silent) -> Result:
        """Block until a task is done."""
        return self.worker.wait(task, progress)
