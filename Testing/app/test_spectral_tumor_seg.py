import numpy as np
import qt
import SimpleITK as sitk
import slicer

from braintumorseg.images.phantom import make_phantom
from braintumorseg_slicer.volumes import create_volume
from Testing.app.user import (
    AppTest,
    drag_in_slice,
    finish,
    nodes,
    open_module,
    pause,
    pixel_of,
    press,
    red_view,
    wait_until,
)
from Testing.modules.brain_sparse_seg.scene_steps import dice, mask_of

PHANTOM = make_phantom(spacing=2.0)
CENTRE = PHANTOM.tumour_centre


class Outlining(AppTest):
    def setUp(self):
        super().setUp()
        slicer.util.setSliceViewerLayers(background=create_volume(PHANTOM.scans["flair"], "FLAIR"), fit=True)
        self.panel = open_module("SpectralTumorSeg")

    def settle(self):
        pause()
        wait_until(lambda: self.panel.controls.settled)
        self.assertFalse(self.panel.status.failed, self.panel.status.text)

    def click_in_the_tumour(self):
        press(self.panel.ui.insideButton)
        drag_in_slice(CENTRE)
        self.settle()

    def test_click_drag_and_accept(self):
        ui, beside = self.panel.ui, np.add(CENTRE, (0, 0, 8))
        self.click_in_the_tumour()
        red, green, blue = np.moveaxis(red_view()[..., :3], -1, 0)
        outline = np.argwhere((red - blue > 150) & (green - blue > 120))[:, ::-1]
        self.assertGreater(len(outline), 100)
        self.assertLess(np.abs(outline.mean(axis=0) - pixel_of(CENTRE)).max(), 15)
        first = ui.volumeLabel.text
        press(ui.outsideButton)
        drag_in_slice(np.add(beside, (60, 0, 0)))
        press(ui.outsideButton)
        self.settle()
        drag_in_slice(np.add(beside, (60, 0, 0)), np.add(beside, (14, 0, 0)))
        self.settle()
        self.assertLess(float(ui.volumeLabel.text.split()[0]), float(first.split()[0]))
        press(ui.undoButton)
        self.settle()
        self.assertEqual(ui.volumeLabel.text, first)
        finish(self.panel, ui.acceptButton)
        (made,) = nodes("Segmentation")
        self.assertGreater(dice(mask_of(made, "tumour"), sitk.GetArrayFromImage(PHANTOM.labels) > 0), 0.85)
        before = mask_of(made, "tumour").sum()
        ui.segmentBox.currentText, ui.loosenessSlider.value = "tumour", 1
        self.settle()
        finish(self.panel, ui.acceptButton)
        self.assertEqual(made.GetSegmentation().GetNumberOfSegments(), 1)
        self.assertGreater(mask_of(made, "tumour").sum(), before)

    def test_previews_are_in_no_selector_or_tree_and_are_not_saved(self):
        others = [open_module(name).parent for name in ("BrainSparseSeg", "StapleValidation")]
        open_module("SpectralTumorSeg")
        press(self.panel.ui.showClustersBox)
        self.click_in_the_tumour()
        preview = self.panel.controls.preview
        self.assertTrue(preview.outline and preview.cluster_map)
        self.assertEqual(nodes("SliceComposite")[0].GetLabelVolumeID(), preview.cluster_map.GetID())
        for parent in (self.panel.parent, *others):
            offered = [box.itemText(row) for box in parent.findChildren(qt.QComboBox) for row in range(box.count)]
            self.assertEqual([text for text in offered if "preview" in text], [])
        tree = slicer.qMRMLSubjectHierarchyTreeView()
        tree.setMRMLScene(slicer.mrmlScene)
        top = tree.sortFilterProxyModel().subjectHierarchySceneIndex()
        listed = [top.child(row, 0).data() for row in range(tree.sortFilterProxyModel().rowCount(top))]
        self.assertEqual(listed, ["FLAIR", "Tumour inside points"])
        tree.setMRMLScene(None)

        self.assertTrue(slicer.util.saveScene(str(self.folder / "scene.mrb")))
        open_module("Data")
        slicer.mrmlScene.Clear(0)
        slicer.util.loadScene(str(self.folder / "scene.mrb"))
        self.assertEqual([node.GetName() for node in nodes("Displayable") if "preview" in node.GetName()], [])
        self.assertFalse(slicer.mrmlScene.GetSubjectHierarchyNode().GetItemByName("Tumour preview"))

    def test_the_panel_works_after_reload(self):
        slicer.util.reloadScriptedModule("SpectralTumorSeg")
        self.panel = slicer.util.getModuleWidget("SpectralTumorSeg")
        pause()
        self.click_in_the_tumour()
        self.assertTrue(self.panel.ui.acceptButton.enabled)
