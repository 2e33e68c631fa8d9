"""Measure: tables, diameters, the change since an earlier time point, CSV and the report."""

from typing import TYPE_CHECKING

from brain_sparse_panel import measuring
from brain_sparse_panel.sections import Section
from braintumorseg_slicer.dialogs import ask_save_path, open_in_browser
from braintumorseg_slicer.panel import ModulePanel
from braintumorseg_slicer.status import WARNING_STYLE
from braintumorseg_slicer.table_view import TableView
from braintumorseg_slicer.views import show_point

if TYPE_CHECKING:
    from braintumorseg import Measurements

_DIAMETER_COLUMNS = ("lesion", "longest_mm", "perpendicular_mm", "product_mm2", "change_percent")


class MeasureSection(Section):
    def __init__(self, panel: ModulePanel) -> None:
        super().__init__(panel, "Measure")
        panel.bind(self.ui.measured, "measured")
        panel.bind(self.ui.earlier, "earlier")
        for name in ("diametersOf", "registered", "features", "reportTitle", "reportDate"):
            panel.bind(getattr(self.ui, name), name)
        self.bind_conventions(self.ui.convention, "convention")
        self.ui.measureButton.connect("clicked()", lambda: self._measure())
        self.ui.csvButton.connect("clicked()", self._save_csv)
        self.ui.reportButton.connect("clicked()", self._save_report)
        self.ui.outOfDate.styleSheet = WARNING_STYLE
        self.tables = {
            "regions": TableView(self.ui.regionsTable, ("region", "volume_ml", "change_percent")),
            "lesions": TableView(self.ui.lesionsTable, ("lesion", "volume_ml", "change_percent")),
            "diameters": TableView(self.ui.diametersTable, _DIAMETER_COLUMNS),
            "location": TableView(self.ui.locationTable, ("region", "structure", "share_percent")),
        }

    def refresh(self) -> None:
        node = self.settings.node("measured")
        ready = node is not None and not self.panel.busy
        self.ui.measureButton.enabled = self.ui.csvButton.enabled = self.ui.reportButton.enabled = ready
        self.ui.registered.enabled = self.settings.node("earlier") is not None
        for kind, view in self.tables.items():
            view.show(next(iter(measuring.outputs_of(node, kind)), None) if node else None)
        measured = self.ui.tableTabs.visible = any(view.node for view in self.tables.values())
        self.ui.outOfDate.visible = measured and measuring.is_out_of_date(node)

    def _measure(self, csv: str | None = None, report: str | None = None) -> None:
        def finished(measurements: "Measurements") -> str:
            self.panel.reveal(self.ui.tableTabs)
            if report:
                open_in_browser(report)
            elif measurements.lines and not csv:
                line = measurements.lines[0]
                show_point([(start + end) / 2 for start, end in zip(line.start, line.end, strict=True)])
            return "\n".join([*([f"Wrote {csv or report}."] if csv or report else []), *measurements.notes])

        settings = self.settings
        texts = {"diameters_of": "diametersOf", "title": "reportTitle", "date": "reportDate"}
        options = {keyword: settings[name].strip() or None for keyword, name in texts.items()}
        options |= {name: settings[name] for name in ("registered", "features")}
        nodes = settings.node("measured"), settings.node("earlier")
        task = measuring.measure(*nodes, self.convention("convention"), csv, report, **options)
        self.panel.start(task, finished, self.ui.measureStatus)

    def _save_csv(self) -> None:
        if path := self._ask_path("Save the tables", {".csv": "CSV"}):
            self._measure(csv=path)

    def _save_report(self) -> None:
        if path := self._ask_path("Save the report", {".html": "Web page"}):
            self._measure(report=path)

    def _ask_path(self, title: str, formats: dict[str, str]) -> str:
        return ask_save_path(self.panel.parent, title, self.ui.measured.currentNode().GetName(), formats)
