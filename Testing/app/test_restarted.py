"""Slicer starts again after test_brain_sparse_seg."""

import numpy as np
import slicer

from Testing.app import heartbeat
from Testing.app.user import FOLDER, AppTest, finish, open_module, unfold
from Testing.modules.brain_sparse_seg.scene_steps import mask_of, masks_of, same_masks


class Restarted(AppTest):
    def test_quitting_during_apply_left_no_worker(self):
        self.assertFalse(heartbeat.is_beating(FOLDER / "worker"))

    def test_the_trained_model_is_still_in_the_list(self):
        self.assertEqual(open_module("BrainSparseSeg").advanced.ui.model.itemText(2), "Trained")

    def test_a_saved_scene_updates_to_the_same_outline(self):
        slicer.util.loadScene(str(FOLDER / "corrected.mrb"))
        panel = open_module("BrainSparseSeg")
        result, ui = panel.settings.node("result"), panel.correct.ui
        self.assertEqual(ui.smoothness.value, 2.5)
        self.assertTrue(mask_of(panel.logic.strokes(result), "not tumour").any())
        unfold(ui.correctBox)
        finish(panel, ui.updateButton)
        self.assertTrue(same_masks(masks_of(result), dict(np.load(FOLDER / "corrected.npz"))))
