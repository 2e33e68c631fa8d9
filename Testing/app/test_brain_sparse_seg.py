import json

import numpy as np
import qt
import SimpleITK as sitk
import slicer

import braintumorseg as bts
from brain_sparse_panel import measuring
from brain_sparse_panel.scans import add_scans
from braintumorseg.images.phantom import make_phantom
from braintumorseg_slicer.background.worker import GRACE_SECONDS, in_worker
from braintumorseg_slicer.volumes import create_volume
from Testing.app import heartbeat
from Testing.app.user import (
    FOLDER,
    AppTest,
    accept,
    choose,
    drag_in_slice,
    drop,
    finish,
    in_sight,
    is_coloured_at,
    nodes,
    open_module,
    pause,
    pixel_of,
    press,
    red_view,
    texts_of,
    unfold,
    wait_until,
)
from Testing.dicom_files import write_series
from Testing.modules.brain_sparse_seg.scene_steps import dice, mask_of, masks_of, same_masks, whole_of
from Testing.real_data import DATA, ORIGINAL_PATIENT

PHANTOM = make_phantom(spacing=2.0)


def write_patient(folder):
    folder.mkdir(parents=True)
    for name, image in {**PHANTOM.scans, "seg": PHANTOM.labels}.items():
        sitk.WriteImage(image, folder / f"{name}.nii.gz")
    return folder


def tearDownModule():
    """Slicer quits in the middle of Apply; the next launch looks for the worker."""
    panel = open_module("BrainSparseSeg")
    finish(panel, panel.ui.sampleButton)
    panel.logic.run(in_worker(heartbeat.start_in_worker, FOLDER / "worker"))
    press(panel.ui.applyButton)
    wait_until(lambda: panel.status.bar.value > 0)


class PanelTest(AppTest):
    def setUp(self):
        super().setUp()
        self.install_packages()
        self.panel = open_module("BrainSparseSeg")
        self.ui = self.panel.ui
        for section in self.panel.parent.findChildren(qt.QWidget):
            if section.inherits("ctkCollapsibleButton"):
                section.collapsed = True

    def add_data(self, paths):
        self.answers.append(accept)
        drop(*paths)
        wait_until(lambda: all(selector.currentNode() for selector in self.panel.scans.selectors.values()), 60)

    def segment_phantom(self, sequences=tuple(PHANTOM.scans)):
        add_scans("Phantom", {name: PHANTOM.scans[name] for name in sequences})
        pause()
        finish(self.panel, self.ui.applyButton)
        return self.panel.settings.node("result")


class Segmenting(PanelTest):
    def test_a_real_patient_from_add_data(self):
        if not ORIGINAL_PATIENT.is_dir():
            self.skipTest(f"No real data in {DATA}")
        self.add_data(ORIGINAL_PATIENT.glob("*MR_*.mha"))
        press(self.ui.applyButton)
        steps = set()
        wait_until(lambda: steps.add(self.panel.status.bar.value) or not self.panel.busy)
        self.assertGreater(len(steps), 3, "Progress shows while Slicer goes on handling events")

        result = self.panel.settings.node("result")
        truth = sitk.GetArrayFromImage(sitk.ReadImage(next(ORIGINAL_PATIENT.glob("*.OT.*")))) > 0
        self.assertGreater(dice(whole_of(result), truth), 0.75)
        rows = self.panel.logic.measure(result).rows
        for row, label in zip(rows, (self.ui.wholeVolume, self.ui.coreVolume, self.ui.enhancingVolume), strict=False):
            self.assertEqual(label.text, f"{row['volume_ml']:.1f} mL")
            self.assertTrue(in_sight(label))
        self.assertFalse(self.ui.notes.visible)

    def test_the_result_shows_in_the_slices_and_fills_the_3d_view(self):
        result = self.segment_phantom()
        self.assertTrue(is_coloured_at(PHANTOM.tumour_centre))
        view = slicer.app.layoutManager().threeDWidget(0).threeDView()
        renderer, bounds = view.renderWindow().GetRenderers().GetFirstRenderer(), np.zeros(6)
        result.GetRASBounds(bounds)
        heights = []
        for corner in np.stack(np.meshgrid(*bounds.reshape(3, 2)), -1).reshape(-1, 3):
            renderer.SetWorldPoint(*corner, 1)
            renderer.WorldToView()
            self.assertLess(np.abs(renderer.GetViewPoint()[:2]).max(), 1)
            heights.append(renderer.GetViewPoint()[1])
        self.assertGreater(np.ptp(heights) / 2, 0.5)

    def test_slicer_knows_each_segments_terminology(self):
        segmentation, kinds = self.segment_phantom().GetSegmentation(), set()
        for segment in map(segmentation.GetSegment, segmentation.GetSegmentIDs()):
            entry = slicer.vtkSlicerTerminologyEntry()
            self.assertTrue(
                slicer.modules.terminologies.logic().DeserializeTerminologyEntry(segment.GetTerminology(), entry)
            )
            kinds.add(entry.GetTypeObject().GetCodeMeaning())
        self.assertLessEqual({"Edema", "Necrosis"}, kinds)

    def test_segment_statistics_agrees_with_the_panel(self):
        from SegmentStatistics import SegmentStatisticsLogic

        result, logic = self.segment_phantom(), SegmentStatisticsLogic()
        logic.getParameterNode().SetParameter("Segmentation", result.GetID())
        self.expected_errors.append("No data to measure")  # It says so of any empty segment.
        logic.computeStatistics()
        found = logic.getStatistics()
        total = sum(found.get((each, "LabelmapSegmentStatisticsPlugin.volume_cm3"), 0) for each in found["SegmentIDs"])
        self.assertEqual(self.ui.wholeVolume.text, f"{total:.1f} mL")

    def test_a_warning_stands_out_and_routine_notes_are_folded_away(self):
        self.segment_phantom(["flair", "t2"])
        self.assertEqual(self.ui.enhancingVolume.text, "not assessed")
        self.assertIn("Without T1c", self.ui.warnings.text)
        self.assertTrue(in_sight(self.ui.warnings))
        self.assertIn("Used FLAIR, T2", self.ui.notes.text)
        self.assertFalse(self.ui.notes.visible)

    def test_cancel_and_closing_the_scene_leave_nothing(self):
        finish(self.panel, self.ui.sampleButton)
        for stop in (lambda: press(self.panel.status.cancel_button), lambda: slicer.mrmlScene.Clear(0)):
            press(self.ui.applyButton)
            wait_until(lambda: self.panel.status.bar.value > 0)
            stop()
            wait_until(lambda: self.panel.logic.worker.idle)
            self.assertEqual(nodes("Segmentation"), [])
            self.assertTrue(self.ui.sampleButton.enabled)

    def test_cancel_ends_the_processes_that_a_job_started(self):
        pulse = self.folder / "child"
        self.panel.start(in_worker(heartbeat.wait_for_a_child, pulse))
        wait_until(pulse.exists)
        self.assertTrue(heartbeat.is_beating(pulse))
        press(self.panel.status.cancel_button)
        pause(GRACE_SECONDS + 1)
        self.assertFalse(heartbeat.is_beating(pulse))

    def test_progress_and_errors_show_after_a_section_is_folded(self):
        self.segment_phantom()
        unfold(self.panel.measure.ui.measureBox)
        finish(self.panel, self.panel.measure.ui.measureButton)
        press(self.panel.measure.ui.measureBox)
        press(self.ui.applyButton)
        wait_until(lambda: self.panel.status.bar.value > 0)
        self.assertTrue(self.panel.status.bar.visible and self.panel.status.cancel_button.visible)
        wait_until(lambda: not self.panel.busy)
        self.ui.t2.setCurrentNode(self.ui.flair.currentNode())
        press(self.ui.applyButton)
        self.assertIn("both FLAIR and T2", self.panel.status.text)
        self.assertTrue(in_sight(self.panel.status.label))

    def test_an_error_with_latin_1_bytes_is_shown(self):
        def refuse():
            raise bts.InputError(b"Cannot read 'Sch\xe4del'.".decode(errors="surrogateescape"))

        self.panel.attempt(refuse)
        self.assertEqual(self.panel.status.text, "Cannot read 'Sch?del'.")


class ChoosingScans(PanelTest):
    def test_add_data_opens_nifti_scans_as_volumes(self):
        self.add_data(write_patient(self.folder / "patient").glob("[ft]*.nii.gz"))
        self.assertEqual(nodes("Segmentation"), [])

    def test_open_folder_and_deleting_a_volume(self):
        self.answers.append(choose(write_patient(self.folder / "Müller")))
        finish(self.panel, self.ui.folderButton)
        self.assertEqual(self.ui.t1c.currentNode().GetName(), "Müller T1c")
        slicer.mrmlScene.RemoveNode(self.ui.t1c.currentNode())
        self.assertIsNone(self.ui.t1c.currentNode())
        self.assertEqual(self.ui.t2.currentNode().GetName(), "Müller T2")

    def test_a_4d_sequence_fills_its_selector_even_if_events_are_handled_while_it_loads(self):
        sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode")
        for index, scan in enumerate(PHANTOM.scans.values()):
            sequence.SetDataNodeAtValue(create_volume(scan, "Frame"), str(index))
        self.assertTrue(slicer.util.saveNode(sequence, str(self.folder / "BRATS_001.seq.nrrd")))
        slicer.mrmlScene.Clear(0)
        scene = slicer.mrmlScene
        tag = scene.AddObserver(scene.NodeAddedEvent, lambda *_: pause(0.02), -1000.0)
        slicer.util.loadSequence(str(self.folder / "BRATS_001.seq.nrrd"))
        scene.RemoveObserver(tag)
        pause()
        self.assertIn("4-D", self.ui.hint.text)
        finish(self.panel, self.ui.applyButton)
        self.assertEqual(self.ui.t2.currentNode().GetName(), "BRATS_001 T2")


class Correcting(PanelTest):
    def paint_not_tumour(self, result):
        unfold(self.panel.correct.ui.correctBox)
        press(self.panel.correct.ui.paintButton)
        drag_in_slice(PHANTOM.tumour_centre, np.add(PHANTOM.tumour_centre, (0, 10, 0)))
        stroke = mask_of(self.panel.logic.strokes(result), "not tumour")
        self.assertTrue((stroke & whole_of(result)).any())
        return stroke

    def test_paint_update_undo_and_leave(self):
        result, ui = self.segment_phantom(), self.panel.correct.ui
        before, volume = masks_of(result), self.ui.wholeVolume.text
        stroke, editor = self.paint_not_tumour(result), self.panel.correct.editor
        offered = {button.objectName for button in editor.findChildren(qt.QToolButton) if button.visible}
        self.assertEqual(offered & set(editor.availableEffectNames()), {"Paint", "Erase"})
        finish(self.panel, ui.updateButton)
        self.assertFalse((stroke & whole_of(result)).any())
        self.assertNotEqual(self.ui.wholeVolume.text, volume)
        finish(self.panel, ui.undoButton)
        self.assertTrue(same_masks(masks_of(result), before))
        self.assertEqual(self.ui.wholeVolume.text, volume)
        open_module("Volumes")
        drag_in_slice(np.add(PHANTOM.tumour_centre, (30, 0, 0)))
        self.assertTrue(np.array_equal(mask_of(self.panel.logic.strokes(result), "not tumour"), stroke))

    def test_uncertainty_and_the_brain_mask(self):
        self.segment_phantom()
        unfold(self.panel.correct.ui.correctBox)
        before = red_view()
        finish(self.panel, self.panel.correct.ui.uncertaintyButton)
        self.assertFalse(np.array_equal(red_view(), before))
        unfold(self.panel.advanced.ui.advancedBox)
        finish(self.panel, self.panel.advanced.ui.maskButton)
        self.assertEqual(slicer.util.selectedModule(), "SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        self.assertEqual(editor.segmentationNode().GetName(), "Phantom brain mask")

    def test_saving_a_corrected_scene_for_the_next_launch(self):
        result = self.segment_phantom()
        self.paint_not_tumour(result)
        self.panel.correct.ui.smoothness.value = 2.5
        finish(self.panel, self.panel.correct.ui.updateButton)
        self.assertTrue(slicer.util.saveScene(str(FOLDER / "corrected.mrb")))
        np.savez(FOLDER / "corrected.npz", **masks_of(result))


class MeasuringAndExporting(PanelTest):
    def test_tables_are_readable_and_the_label_is_off_the_tumour(self):
        result, ui = self.segment_phantom(), self.panel.measure.ui
        unfold(ui.measureBox)
        finish(self.panel, ui.measureButton)
        headings, whole, *_ = texts_of(ui.regionsTable)
        self.assertEqual(headings[:5], ["Region", "Volume (mL)", "Lesions", "Side", "Lobe"])
        self.assertEqual(whole[:4], ["whole", self.ui.wholeVolume.text.removesuffix(" mL"), "1", "left"])
        self.assertTrue(in_sight(ui.regionsTable))
        self.assertNotRegex(json.dumps(texts_of(ui.diametersTable)), r"_|nan|\.\d\d")
        ui.regionsTable.selectRow(1)
        self.panel.update()
        self.assertEqual(ui.regionsTable.selectedItems()[0].text(), "core")
        self.assertIsNone(slicer.app.applicationLogic().GetSelectionNode().GetActivePlaceNodeID())

        (captions,) = measuring.outputs_of(result, measuring.CAPTIONS)
        self.assertEqual(len(nodes("MarkupsLine")), 2)
        labelled = red_view()
        captions.SetDisplayVisibility(False)
        text = (red_view() != labelled).any(axis=2)
        with_tumour = red_view()
        result.SetDisplayVisibility(False)
        tumour = (red_view() != with_tumour).any(axis=2)
        self.assertGreater(min(text.sum(), tumour.sum()), 100)
        self.assertFalse((text & tumour).any())

    def test_a_report_named_without_a_suffix_gets_one_and_opens(self):
        self.segment_phantom()
        unfold(self.panel.measure.ui.measureBox)
        self.answers.append(choose(self.folder / "report"))
        finish(self.panel, self.panel.measure.ui.reportButton)
        self.assertIn("data:image/png", (self.folder / "report.html").read_text(encoding="utf-8"))
        self.assertEqual(self.opened, [(self.folder / "report.html").as_posix()])

    def test_export_writes_the_format_that_was_chosen(self):
        result = self.segment_phantom()
        unfold(self.panel.export.ui.exportBox)
        for typed, format_name, written in [
            ("a", None, "a.nii.gz"),
            ("b", "Slicer segmentation", "b.seg.nrrd"),
            ("c.nii.gz", "Slicer segmentation", "c.seg.nrrd"),
            ("d.mha", None, "d.mha"),
            ("e v1.2", None, "e v1.2.nii.gz"),
            ("f", "Uncompressed", "f.nii"),
        ]:
            self.answers.append(choose(self.folder / typed, format_name))
            finish(self.panel, self.panel.export.ui.exportButton)
            self.assertEqual([path.name for path in self.folder.glob(f"{typed[0]}*")], [written])
        reopened = slicer.util.loadSegmentation(self.folder / "c.seg.nrrd")
        reopened.SetReferenceImageGeometryParameterFromVolumeNode(self.ui.t1c.currentNode())
        self.assertTrue(same_masks(masks_of(reopened), masks_of(result)))


class TrainingAndCohorts(PanelTest):
    def test_training_on_a_folder_that_is_browsed_to(self):
        ui = self.panel.train.ui
        for name in ("one", "two"):
            write_patient(self.folder / "patients" / name)
        unfold(ui.trainBox)
        self.answers += [choose(self.folder / "patients"), choose(FOLDER / "Trained")]
        press(ui.trainingFolder.findChild(qt.QToolButton))
        ui.recipe.currentText, ui.effort.value, ui.voxelSize.value, ui.atoms.value = "paper", 0.01, 2, 8
        finish(self.panel, ui.trainButton)
        self.assertEqual(self.panel.advanced.ui.model.currentText, "Trained")

    def test_a_cohort_and_emptying_a_path(self):
        ui, output = self.panel.cohort.ui, self.folder / "out"
        for name in ("one", "two"):
            write_patient(self.folder / "patients" / name)
        unfold(ui.cohortBox)
        ui.cohortFolder.currentPath, ui.cohortOutput.currentPath = str(self.folder / "patients"), str(output)
        finish(self.panel, ui.cohortButton)
        self.assertEqual(len(list(output.rglob("*.nii.gz"))), 2)
        headings, *rows = texts_of(ui.cohortTable)
        self.assertEqual([row[:2] for row in rows], [["one", "done"], ["two", "done"]])
        self.assertTrue({"Whole (mL)", "Whole Dice", "Core HD95 (mm)"} <= set(headings), headings)
        self.assertTrue(self.opened[0].endswith(".html"))
        ui.cohortOutput.findChild(qt.QLineEdit).clear()
        self.panel.update()
        self.assertEqual((ui.cohortOutput.currentPath, ui.cohortButton.enabled), ("", False))


class FollowingAndHandingOn(PanelTest):
    def test_a_stroke_on_a_scan_that_moved_lands_where_it_was_painted(self):
        flair = sitk.Image(PHANTOM.scans["flair"])
        flair.SetOrigin(np.add(flair.GetOrigin(), (30, -25, 0)).tolist())
        scans = add_scans("Phantom", PHANTOM.scans | {"flair": flair})
        pause()
        finish(self.panel, self.ui.applyButton)
        result = self.panel.settings.node("result")
        result.GetDisplayNode().SetOpacity(0)
        slicer.util.setSliceViewerLayers(background=scans["flair"])
        self.assertFalse(is_coloured_at(PHANTOM.tumour_centre))
        on_tumour, on_other_side = (
            red_view()[*pixel_of(np.multiply(PHANTOM.tumour_centre, (side, 1, 1)))[::-1], 0] for side in (1, -1)
        )
        self.assertGreater(on_tumour, on_other_side + 60)
        self.assertEqual(scans["flair"].GetOrigin()[:2], tuple(-np.array(flair.GetOrigin()[:2])))

        before = whole_of(result).sum()
        unfold(self.panel.correct.ui.correctBox)
        press(self.panel.correct.ui.paintButton)
        drag_in_slice(PHANTOM.tumour_centre, np.add(PHANTOM.tumour_centre, (6, 0, 0)))
        finish(self.panel, self.panel.correct.ui.updateButton)
        self.assertEqual(
            nodes("SliceComposite")[0].GetBackgroundVolumeID(), self.panel.logic.aligned(result)["flair"].GetID()
        )
        self.assertLess(whole_of(result).sum(), before)

    def test_visits_are_compared_and_the_report_opens(self):
        ui = self.panel.follow.ui
        unfold(ui.followBox)
        for name in ("2024-04-05", "2024-01-05"):
            self.answers.append(choose(write_patient(self.folder / name)))
            press(ui.addVisitFolderButton)
        ui.followOutput.currentPath = str(self.folder / "out")
        finish(self.panel, ui.followButton)
        self.assertEqual(
            [row[:2] for row in texts_of(ui.followTable)[1:]], [["2024-01-05", "baseline"], ["2024-04-05", "stable"]]
        )
        self.assertEqual(self.opened, [str(self.folder / "out" / "report.html")])

    def test_dicom_and_a_surface_that_slicer_puts_on_the_tumour(self):
        result, ui = self.segment_phantom(), self.panel.export.ui
        write_series(self.folder / "mr", bts.Volume.of(PHANTOM.scans["t1c"]), "T1 post", FrameOfReferenceUID="1.2.3")
        unfold(ui.exportBox)
        ui.exportSeries.currentPath = str(self.folder / "mr")
        for kind in ("DICOM Seg", "DICOM RT", "STL"):
            self.answers.append(choose(self.folder / "tumour", kind))
            finish(self.panel, ui.exportButton)
        for name in ("tumour.dcm", "tumour.rtstruct.dcm"):
            self.assertAlmostEqual(bts.measure(self.folder / name).rows[0]["volume_ml"], 0.008 * whole_of(result).sum())
        bounds, wanted = np.zeros((2, 6))
        slicer.util.loadModel(str(self.folder / "tumour.stl")).GetRASBounds(bounds)
        result.GetRASBounds(wanted)
        self.assertLess(np.abs(bounds - wanted).max(), 4)
