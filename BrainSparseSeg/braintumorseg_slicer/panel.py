"""The base of each module's panel. Slicer imports it at start-up, so it imports nothing heavy."""

import traceback
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from braintumorseg import Cancelled, InputError
from braintumorseg.frontend import as_text
from braintumorseg_slicer.background.worker import Result, Run, Task
from braintumorseg_slicer.redrawing import postponed
from braintumorseg_slicer.settings import Node, Settings
from braintumorseg_slicer.status import StatusStrip

Widget = Any

# Class of widget: the property that holds its value, and the signal of a change.
_VALUE_OF = {
    "QAbstractButton": ("checked", "toggled(bool)"),
    "QComboBox": ("currentText", "currentIndexChanged(int)"),
    "QDoubleSpinBox": ("value", "valueChanged(double)"),
    "QLineEdit": ("text", "textChanged(QString)"),
    "QSlider": ("value", "valueChanged(int)"),
    "QSpinBox": ("value", "valueChanged(int)"),
    "ctkDoubleSpinBox": ("value", "valueChanged(double)"),
    "ctkPathLineEdit": ("currentPath", "currentPathChanged(QString)"),
    "ctkSliderWidget": ("value", "valueChanged(double)"),
}
# Observer priorities on either side of the node selectors' own.
_EARLY, _LATE = 100.0, -100.0
# Nested layouts settle one level in each turn of the event loop.
_TURNS_TO_SETTLE = 20


class ModulePanel(ScriptedLoadableModuleWidget, VTKObservationMixin):
    """A subclass is named `<Module>Widget` and has Resources/UI/<Module>.ui, with an empty layout `statusLayout`.

    That layout, and any other that the status strip moves into, must lie outside every collapsible section. Folding
    one would hide the strip, and CTK goes on hiding a widget even after it has moved out.
    """

    remedies: ClassVar[Mapping[str, str]] = {}
    """By the keyword of a setting that an error points to, where this panel has it."""

    def __init__(self, parent: Widget = None) -> None:
        # Without a parent, the base class calls setup() from its constructor.
        VTKObservationMixin.__init__(self)
        self._run: Run[Any] | None = None
        self._show_values: list[Callable[[], None]] = []
        self._parameter_node: Node | None = None
        self._showing = self._unsettled = self._starting = self._closed = False
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def create_logic(self) -> Any:
        raise NotImplementedError

    def build(self) -> None:
        """Bind and connect the widgets of `self.ui`."""

    def refresh(self) -> None:
        """Bring what is not bound up to date. Called when settings, the scene's nodes or `busy` change."""

    def resume(self) -> None:
        """The user has come to this module."""

    def suspend(self) -> None:
        """The user has left this module, or its panel is being closed."""

    @property
    def settings(self) -> Settings:
        return self.logic.settings

    @property
    def busy(self) -> bool:
        return self._run is not None or self._starting

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        self.logic = self.create_logic()
        self.ui = self.load_form(self.moduleName, self.layout)
        self.status = StatusStrip(self.cancel)
        self.ui.statusLayout.addWidget(self.status.widget)
        self._showing = True  # Filling a list while building is no choice of the user's.
        self.build()
        self._showing = False
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._scene_closing)
        for event in (scene.NodeAboutToBeRemovedEvent, scene.StartBatchProcessEvent):
            self.addObserver(scene, event, self._scene_changing, priority=_EARLY)
        for event in (scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            self.addObserver(scene, event, self._scene_changed, priority=_LATE)
        for event in (scene.NodeAddedEvent, scene.EndCloseEvent, scene.EndImportEvent):
            self.addObserver(scene, event, self.update, priority=_LATE)
        self.update()
        if getattr(self.parent, "isEntered", False):  # Reload makes a new panel without entering it.
            self.enter()

    def enter(self) -> None:
        self.logic.warm_up()
        self.resume()
        self.update()

    def exit(self) -> None:
        self.suspend()

    def cleanup(self) -> None:
        self.suspend()
        self.cancel()
        self._closed = True  # Reload only hides the old widgets, and their selectors go on following the scene.
        self.removeObservers()

    def load_form(self, name: str, layout: Any) -> Any:
        """Add Resources/UI/<name>.ui to a layout, and return its widgets by name."""
        form = slicer.util.loadUI(self.resourcePath(f"UI/{name}.ui"))
        layout.addWidget(form)
        form.setMRMLScene(slicer.mrmlScene)
        ui = slicer.util.childWidgetVariables(form)
        # That leaves out empty layouts, which are false in PythonQt.
        vars(ui).update({each.objectName: each for each in form.findChildren(qt.QLayout)})
        return ui

    def bind(self, widget: Widget, name: str) -> None:
        """Keep a widget and a setting equal; for a node selector, `name` is the role of a node reference."""
        if widget.inherits("qMRMLNodeComboBox"):
            signal = "currentNodeChanged(vtkMRMLNode*)"

            def show() -> None:
                widget.setCurrentNode(self.settings.node(name))

            def store() -> None:
                self.settings.set_node(name, widget.currentNode())
        else:
            holder, signal = next(entry for kind, entry in _VALUE_OF.items() if widget.inherits(kind))

            def show() -> None:
                if getattr(widget, holder) != self.settings[name]:  # Rewriting a text would move the cursor.
                    setattr(widget, holder, self.settings[name])

            def store() -> None:
                self.settings[name] = getattr(widget, holder)

        self._show_values.append(show)
        widget.connect(signal, lambda: None if self.updating else store())
        if widget.inherits("ctkPathLineEdit"):  # This is its only signal when it is emptied.
            widget.connect("validInputChanged(bool)", lambda: None if self.updating else store())

    @property
    def updating(self) -> bool:
        """Whether widgets are changing by themselves, and not by the user's hand."""
        return self._showing or self._unsettled or self._closed or bool(slicer.mrmlScene.IsBatchProcessing())

    def update(self, *_: object) -> None:
        """Show the parameter node in the widgets."""
        if self.updating or postponed(self.update):
            return
        self._showing = True
        try:
            node = self.logic.getParameterNode()
            if node is not self._parameter_node:
                if self._parameter_node is not None:
                    self.removeObserver(self._parameter_node, "ModifiedEvent", self.update)
                self._parameter_node = node
                self.addObserver(node, "ModifiedEvent", self.update)
            for show in self._show_values:
                show()
            self.refresh()
        finally:
            self._showing = False

    def start(self, task: Task[Result], then: Callable[[Result], str | None] | None = None, layout: Any = None) -> None:
        """Run a task without blocking, in place of any that is running.

        `then` receives its result and may return a line for the status strip, which moves into `layout` if given.
        """
        self.cancel()
        self._move_status(layout)
        self.status.show_progress(0.0, "Starting")
        # The first step may install packages, and Slicer takes clicks meanwhile.
        self._starting = True
        self.update()
        run = self._run = self.logic.start(task, self.status.show_progress)
        if not self._starting:
            self.cancel()
        self._starting = False
        run.when_done = lambda: self._finish(run, then)
        if run.done:
            run.when_done()

    def cancel(self) -> None:
        self._starting = False
        if self._run is not None:
            self.logic.worker.cancel(self._run)

    def attempt(self, action: Callable[[], str | None], layout: Any = None) -> None:
        """Do something quick, and show the line it returns or the reason it failed, in `layout` if given."""
        if layout is not None:
            self._move_status(layout)
        try:
            message = action()
            if not self.busy:
                self.status.show(message or "")
        except Cancelled:
            self.status.show("Cancelled.")
        except InputError as error:
            remedy = self.remedies.get(error.setting or "", "")
            self.status.show(f"{error} {remedy}".strip(), failed=True, working=self.busy)
        except Exception as error:
            self.status.show(str(error) or type(error).__name__, failed=True, working=self.busy)
            details = as_text(traceback.format_exc())
            slicer.util.errorDisplay(self.status.text, detailedText=details, textFormat=qt.Qt.PlainText)
        self.update()
        if self.status.failed:
            self.reveal(self.status.widget)

    def reveal(self, widget: Widget) -> None:
        """Scroll the module panel to a widget."""
        area = self.parent
        while area is not None and not area.inherits("QScrollArea"):
            area = area.parentWidget()

        def scroll(turns: int) -> None:
            if turns:
                qt.QTimer.singleShot(0, lambda: scroll(turns - 1))
            else:
                area.ensureWidgetVisible(widget, 0, 0)

        if area is not None:
            scroll(_TURNS_TO_SETTLE)

    def _move_status(self, layout: Any) -> None:
        (self.ui.statusLayout if layout is None else layout).addWidget(self.status.widget)

    def _finish(self, run: Run[Result], then: Callable[[Result], str | None] | None) -> None:
        def conclude() -> str | None:
            result = run.result()
            return then(result) if then else None

        self._run = None
        self.attempt(conclude)

    def _scene_closing(self, *_: object) -> None:
        self.cancel()
        self.status.show("")

    def _scene_changing(self, *_: object) -> None:
        # A selector that loses its node, or its list, jumps to another, which must not pass for the user's choice.
        self._unsettled = True

    def _scene_changed(self, *_: object) -> None:
        self._unsettled = False
        self.update()
