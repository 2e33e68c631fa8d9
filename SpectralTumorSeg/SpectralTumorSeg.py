"""SpectralTumorSeg: one click outlines a tumour. Slicer imports this file at start-up, so the rest loads later."""

from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

try:
    from braintumorseg_slicer.panel import ModulePanel
except ModuleNotFoundError:
    from spectral_tumor_panel.alone import ModulePanel


class SpectralTumorSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "One-Click Tumor Segmentation"
        parent.categories = ["Segmentation"]
        parent.contributors = ["BrainTumorSeg contributors"]
        parent.helpText = (
            "Choose a volume of any sequence, press Inside and click in the middle of the tumour. Correct the outline "
            "with more points or the slider, then press Accept. For research only; not a medical device."
            "<p>Keywords: brain, glioma, lesion, interactive, spectral clustering, Fiedler vector.</p>"
        )
        parent.acknowledgementText = (
            "The clustering follows Archip, Jolesz and Warfield, Academic Radiology 14(10), 2007. The similarities "
            "around a click were learned from BraTS data, labelled by that challenge's expert raters, and from "
            "TCGA-LGG, outlined by Buda, Saha and Mazurowski 2019."
        )


class SpectralTumorSegWidget(ModulePanel):
    def create_logic(self) -> Any:
        from spectral_tumor_panel.logic import SpectralTumorSegLogic

        return SpectralTumorSegLogic()

    def build(self) -> None:
        from spectral_tumor_panel.controls import Controls

        self.controls = Controls(self)

    def refresh(self) -> None:
        self.controls.refresh()

    def resume(self) -> None:
        self.controls.enter()

    def suspend(self) -> None:
        self.controls.exit()


class SpectralTumorSegTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear(0)

    def test_one_click_outlines_the_phantoms_tumour(self) -> None:
        from braintumorseg import compare, make_phantom
        from braintumorseg_slicer.label_nodes import source_of
        from braintumorseg_slicer.volumes import create_volume
        from spectral_tumor_panel.logic import SpectralTumorSegLogic

        phantom = make_phantom(spacing=2.0)
        volume = create_volume(phantom.scans["flair"], "Phantom FLAIR")
        segmentation = SpectralTumorSegLogic().spectral(volume, [phantom.tumour_centre])
        dice = compare(phantom.labels, source_of(segmentation)).rows[0]["dice"]
        self.assertGreater(dice, 0.85)
        self.delayDisplay(f"Outlined the phantom's tumour with Dice {dice:.2f}")


def __getattr__(name: str) -> Any:
    if name == "SpectralTumorSegLogic":
        from spectral_tumor_panel.logic import SpectralTumorSegLogic

        return SpectralTumorSegLogic
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
