"""Export: a label map in any convention, a .seg.nrrd, DICOM, a mask or a surface."""

from brain_sparse_panel import measuring
from brain_sparse_panel.sections import Section
from braintumorseg_slicer.dialogs import ask_save_path
from braintumorseg_slicer.panel import ModulePanel

_FORMATS = {
    ".nii.gz": "NIfTI label map",
    ".seg.nrrd": "Slicer segmentation",
    ".nrrd": "NRRD label map",
    ".mha": "MetaImage label map",
    ".nii": "Uncompressed NIfTI label map",
    ".dcm": "DICOM Segmentation",
    ".rtstruct.dcm": "DICOM RT Structure Set",
    ".stl": "STL surface",
}


class ExportSection(Section):
    def __init__(self, panel: ModulePanel) -> None:
        super().__init__(panel, "Export")
        panel.bind(self.ui.exported, "measured")
        self.bind_conventions(self.ui.sourceConvention, "convention")
        self.bind_conventions(self.ui.exportConvention, "exportConvention")
        for name in ("exportScan", "exportSeries", "exportRegion", "exportMargin"):
            panel.bind(getattr(self.ui, name), name)
        self.ui.exportButton.connect("clicked()", self._export)

    def refresh(self) -> None:
        self.ui.exportButton.enabled = self.settings.node("measured") is not None and not self.panel.busy

    def _export(self) -> None:
        def finished(written: tuple[dict[int, str], tuple[str, ...]]) -> str:
            classes, notes = written
            values = ", ".join(f"{value} is {name}" for value, name in classes.items())
            return "\n".join([f"Wrote {path}{f': {values}' * (not path.lower().endswith(('.dcm', '.stl')))}.", *notes])

        node, settings = self.ui.exported.currentNode(), self.settings
        if path := ask_save_path(self.panel.parent, "Export", node.GetName(), _FORMATS):
            reference = settings["exportSeries"] if path.lower().endswith(".dcm") else settings.node("exportScan")
            options = {
                "to": self.convention("exportConvention"),
                "region": settings["exportRegion"].strip() or None,
                "margin": settings["exportMargin"],
                "format": "rtstruct" if path.lower().endswith(".rtstruct.dcm") else None,
                "overwrite": True,  # The dialog has asked.
            }
            task = measuring.export(node, path, self.convention("convention"), reference, **options)
            self.panel.start(task, finished, self.ui.exportStatus)
