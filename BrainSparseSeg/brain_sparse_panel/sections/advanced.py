"""Advanced: the model list, further sequences and the brain mask."""

import qt
import slicer

from brain_sparse_panel import models, segmenting
from brain_sparse_panel.jobs import ModelCard
from brain_sparse_panel.record import find_record, scans_of
from brain_sparse_panel.scans import reference_of
from brain_sparse_panel.sections import Section
from braintumorseg.frontend import SEQUENCES, title_of
from braintumorseg_slicer.panel import ModulePanel
from braintumorseg_slicer.settings import Node, Settings


def choose_model(settings: Settings, card: ModelCard) -> str:
    settings["model"], settings["smoothness"] = card.path, card.smoothness
    settings["otherSequences"] = ", ".join(name for name in card.sequences if name not in SEQUENCES)
    return f"Apply now uses {card.name}: {', '.join(card.classes)} from {', '.join(map(title_of, card.sequences))}."


class AdvancedSection(Section):
    def __init__(self, panel: ModulePanel) -> None:
        super().__init__(panel, "Advanced")
        self._names: dict[str, str] = {}
        panel.bind(self.ui.brainMask, "brainMask")
        panel.bind(self.ui.force, "force")
        self.ui.model.connect("currentIndexChanged(int)", self._model_chosen)
        self.ui.addModelButton.connect("clicked()", self._add_model)
        self.ui.maskButton.connect("clicked()", self._edit_mask)
        # Bound key by key, every letter typed would add a selector.
        self.ui.otherSequences.connect("editingFinished()", self._sequences_typed)
        self._typed = ""

    def refresh(self) -> None:
        chosen = self.settings["model"]
        names = {"": "Glioma (built in)", models.PAPER: "Glioma, as in the paper (built in)"} | {
            card.path: card.name for card in models.known_models()
        }
        names.setdefault(chosen, chosen)
        if names != self._names:
            self._names = names
            self.ui.model.clear()
            self.ui.model.addItems(list(names.values()))
        self.ui.model.currentIndex = list(names).index(chosen)
        if self._typed != self.settings["otherSequences"]:
            self._typed = self.ui.otherSequences.text = self.settings["otherSequences"]
        self.ui.addModelButton.enabled = not self.panel.busy
        self.ui.maskButton.enabled = not self.panel.busy and find_record(self.settings.node("result")) is not None

    def _sequences_typed(self) -> None:
        self.settings["otherSequences"] = self.ui.otherSequences.text

    def _model_chosen(self, index: int) -> None:
        if not self.panel.updating:
            path = list(self._names)[index]
            plain = ModelCard(path, "", [], [], self.logic.defaults["smoothness"], [])
            choose_model(self.settings, next((card for card in models.known_models() if card.path == path), plain))

    def _add_model(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(self.panel.parent, "Add a model", "", f"Models (*{models.SUFFIX})"):
            self.panel.start(
                models.add_model(path), lambda card: choose_model(self.settings, card), self.ui.advancedStatus
            )

    def _edit_mask(self) -> None:
        def finished(mask: Node) -> str:
            self.settings.set_node("brainMask", mask)
            if not mask.IsA("vtkMRMLSegmentationNode"):
                slicer.util.setSliceViewerLayers(label=mask)
                return "This result used the label map that is now shown."
            mask.SetDisplayVisibility(True)
            slicer.util.selectModule("SegmentEditor")
            editor = slicer.util.getModuleWidget("SegmentEditor").editor
            editor.setSegmentationNode(mask)
            editor.setSourceVolumeNode(reference_of(scans_of(result)))
            return "Apply and Update now follow the brain mask as you edit it."

        result = self.settings.node("result")
        self.panel.start(segmenting.brain_mask(result), finished, self.ui.advancedStatus)
