"""What Apply found: the three volumes, then any warning, with the notes on preparation folded away."""

import slicer

from brain_sparse_panel.aligning import show_aligned
from brain_sparse_panel.measuring import tumour_of
from brain_sparse_panel.record import find_record
from brain_sparse_panel.sections import Section
from braintumorseg import InputError
from braintumorseg.frontend import as_text
from braintumorseg_slicer.panel import ModulePanel
from braintumorseg_slicer.presentation import volume_text
from braintumorseg_slicer.settings import Node
from braintumorseg_slicer.status import WARNING_STYLE
from braintumorseg_slicer.volumes import stamp_of


class SummarySection(Section):
    def __init__(self, panel: ModulePanel) -> None:
        super().__init__(panel, None)
        self._volumes = {"whole": self.ui.wholeVolume, "core": self.ui.coreVolume, "enhancing": self.ui.enhancingVolume}
        self._stamp: tuple[object, ...] = ()
        self.ui.warnings.styleSheet = WARNING_STYLE
        self.entered = False

    def refresh(self) -> None:
        ui, result = self.ui, self.settings.node("result")
        record = find_record(result)
        ui.summary.visible = record is not None
        if result is None or record is None:
            return
        for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
            if not self.panel.hasObserver(view, "ModifiedEvent", self._keep_aligned):
                self.panel.addObserver(view, "ModifiedEvent", self._keep_aligned)
        self._keep_aligned()
        step = record.steps[-1]
        ui.resultName.text = f"{result.GetName()} (doubt {step.doubt:.2f})"
        warnings = step.warnings
        ui.warnings.text, ui.warnings.visible = as_text("\n".join(warnings)), bool(warnings)
        ui.notes.text = as_text("\n".join(note for note in step.notes if note not in warnings))
        if (stamp := stamp_of(result)) != self._stamp:
            self._stamp = stamp
            self._show_volumes(result)

    def _keep_aligned(self, *_: object) -> None:
        result = None if slicer.mrmlScene.IsBatchProcessing() or not self.entered else self.settings.node("result")
        if result is not None and result.GetDisplayVisibility():
            show_aligned(result)

    def _show_volumes(self, result: Node) -> None:
        """From the segments as they are now, so that the user's edits count."""
        try:
            tumour = tumour_of(result)
            volumes = {region: tumour.millilitres(classes) for region, classes in tumour.regions.items()}
        except InputError:
            volumes = {}
        for region, label in self._volumes.items():
            label.text = volume_text(volumes[region]) if region in volumes else "not assessed"
