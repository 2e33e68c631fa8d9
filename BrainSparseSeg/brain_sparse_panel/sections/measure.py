"""Measure: tables, diameters, the change since an earlier time point, CSV and the report."""

from typing import TYPE_CHECKING

from brain_sparse_panel import measuring
from brain_sparse_panel.sections import Section, open_in_browser
from braintumorseg_slicer.panel import ModulePanel
from braintumorseg_slicer.status import ERROR_STYLE
from braintumorseg_slicer.views import centre_views

if TYPE_CHECKING:
    from braintumorseg.reporting.measurements import Measurements


class MeasureSection(Section):
    def __init__(self, panel: ModulePanel) -> None:
        super().__init__(panel, "Measure")
        panel.bind(self.ui.measured, "measured")
        panel.bind(self.ui.earlier, "earlier")
        self.bind_conventions(self.ui.convention, "convention")
        self.ui.measureButton.connect("clicked()", lambda: self._measure())
        self.ui.csvButton.connect("clicked()", self._save_csv)
        self.ui.reportButton.connect("clicked()", self._save_report)
        self.ui.outOfDate.styleSheet = ERROR_STYLE
        self.ui.tableChoice.connect("currentIndexChanged(int)", panel.update)

    def refresh(self) -> None:
        node = self.settings.node("measured")
        ready = node is not None and not self.panel.busy
        self.ui.measureButton.enabled = self.ui.csvButton.enabled = self.ui.reportButton.enabled = ready
        tables = measuring.outputs_of(node, self.ui.tableChoice.currentText) if node else []
        self.ui.table.setMRMLTableNode(tables[0] if tables else None)
        self.ui.outOfDate.visible = bool(tables) and measuring.is_out_of_date(node)
        self.ui.table.visible = self.ui.tableChoice.visible = bool(tables)

    def _measure(self, csv: str | None = None, report: str | None = None) -> None:
        def finished(measurements: "Measurements") -> str:
            if report:
                open_in_browser(report)
            elif measurements.lines and not csv:
                line = measurements.lines[0]
                centre_views([(start + end) / 2 for start, end in zip(line.start, line.end, strict=True)])
            return "\n".join([*([f"Wrote {csv or report}."] if csv or report else []), *measurements.notes])

        nodes = self.settings.node("measured"), self.settings.node("earlier")
        task = measuring.measure(*nodes, self.convention("convention"), csv, report)
        self.panel.start(task, finished, self.ui.measureStatus)

    def _save_csv(self) -> None:
        if path := self.ask_save_path("Save the tables", self.ui.measured.currentNode().GetName(), {".csv": "CSV"}):
            self._measure(csv=path)

    def _save_report(self) -> None:
        if path := self.ask_save_path(
            "Save the report", self.ui.measured.currentNode().GetName(), {".html": "Web page"}
        ):
            self._measure(report=path)
