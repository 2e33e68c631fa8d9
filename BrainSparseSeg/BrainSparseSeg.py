"""Automatic brain tumour segmentation by sparse representation and a Markov random field."""

from collections.abc import Mapping
from typing import Any, ClassVar

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

from braintumorseg_slicer.panel import ModulePanel


class BrainSparseSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Brain Tumor Segmentation (Glioma)"
        parent.categories = ["Segmentation"]
        # Naming any would make Slicer load it earlier, and change which reader Add Data prefers.
        parent.dependencies = []
        parent.contributors = ["The BrainTumorSeg contributors"]
        parent.helpText = (
            "Outlines a glioma and its parts in brain MRI. Load FLAIR, T1, T1c and T2, or those you have, and press "
            "Apply. The scans may have a skull and lie on different grids. Then correct the outline with a few "
            "strokes, measure it and export it. Nothing leaves this computer. For research; not a medical device."
            "<p>Keywords: automatic, glioblastoma, edema, necrosis, BraTS, RANO, volume, sparse representation.</p>"
        )
        parent.acknowledgementText = (
            "The method follows Li, Jia and Qin 2016 (doi:10.1016/j.artmed.2016.08.004). The model that ships learned "
            "from BraTS data, labelled by that challenge's raters: Menze et al. 2015, Bakas et al. 2017 and 2018, Baid "
            "et al. 2021, and Adewole et al. for BraTS-Africa; and from TCGA-LGG, outlined by Buda, Saha and "
            "Mazurowski 2019. Graph cuts use PyMaxflow, which is under the GPL."
        )


# Slicer imports this file at start-up, so what needs SimpleITK is imported only when the module is used.
def __getattr__(name: str) -> Any:
    if name != "BrainSparseSegLogic":
        raise AttributeError(name)
    from brain_sparse_panel.logic import BrainSparseSegLogic

    return BrainSparseSegLogic


class BrainSparseSegWidget(ModulePanel):
    remedies: ClassVar[Mapping[str, str]] = {
        "labels": 'See "Labels are".',
        "convention": 'See "Labels are".',
        "diameters_of": 'See "Diameters of".',
        "region": 'See "Only".',
        "reference": 'See "On the scan" and "DICOM series".',
        "dates": 'See "Dates".',
        "brain_mask": 'See "Brain mask" under Advanced.',
        "force": "If the scans are right, Advanced lets you overrule this.",
    }

    def create_logic(self) -> Any:
        return __getattr__("BrainSparseSegLogic")()

    def build(self) -> None:
        from brain_sparse_panel.sections import (
            advanced,
            cohort,
            correct,
            export,
            follow,
            measure,
            scans,
            summary,
            train,
        )

        self.scans = scans.ScansSection(self)
        self.summary = summary.SummarySection(self)
        self.correct = correct.CorrectSection(self)
        self.measure = measure.MeasureSection(self)
        self.follow = follow.FollowSection(self)
        self.export = export.ExportSection(self)
        self.train = train.TrainSection(self)
        self.cohort = cohort.CohortSection(self)
        self.advanced = advanced.AdvancedSection(self)
        self.layout.addStretch(1)

    def refresh(self) -> None:
        for name in ("scans", "summary", "correct", "measure", "follow", "export", "train", "cohort", "advanced"):
            getattr(self, name).refresh()

    def resume(self) -> None:
        self.summary.entered = True

    def suspend(self) -> None:
        self.summary.entered = False
        self.correct.stop_painting()

    def cleanup(self) -> None:
        self.scans.stop_watching()
        super().cleanup()


class BrainSparseSegTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear(0)

    def test_the_sample_is_segmented_and_measured(self) -> None:
        from braintumorseg import make_phantom, measure

        logic = __getattr__("BrainSparseSegLogic")()
        found = logic.measure(logic.segment(**logic.load_sample())).rows[0]
        truth = measure(make_phantom().labels).rows[0]
        self.assertEqual(found["side"], truth["side"])
        self.assertAlmostEqual(found["volume_ml"] / truth["volume_ml"], 1, delta=0.25)
        self.delayDisplay("Passed")
