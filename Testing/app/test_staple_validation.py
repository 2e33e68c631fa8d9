import numpy as np
import qt
import SimpleITK as sitk
import slicer

from braintumorseg.images.phantom import make_phantom
from braintumorseg_slicer.volumes import create_volume
from Testing.app.user import (
    AppTest,
    choose,
    finish,
    in_sight,
    is_coloured_at,
    nodes,
    open_module,
    pause,
    press,
    texts_of,
    unfold,
)

PHANTOM = make_phantom(spacing=2.0)
BLURRED = sitk.SmoothingRecursiveGaussian(sitk.Cast(PHANTOM.labels > 0, sitk.sitkFloat32), 3.0)
OUTLINES = {
    "careful_outline_of_the_first_reading": BLURRED > 0.5,
    "generous": BLURRED > 0.25,
    "tight": BLURRED > 0.7,
    "shifted": sitk.CyclicShift(BLURRED > 0.5, [1, 0, 0]),
}


class Consensus(AppTest):
    def setUp(self):
        super().setUp()
        slicer.util.setSliceViewerLayers(background=create_volume(PHANTOM.scans["flair"], "FLAIR"), fit=True)
        self.raters = [create_volume(outline, name, labels=True) for name, outline in OUTLINES.items()]
        self.panel = open_module("StapleValidation")
        self.ui = self.panel.ui
        press(self.ui.allButton)
        finish(self.panel, self.ui.applyButton)

    def assert_nothing_is_cut(self, table):
        for column in range(table.columnCount):
            needed = max(table.sizeHintForColumn(column), table.horizontalHeader().sectionSizeHint(column))
            self.assertGreaterEqual(table.columnWidth(column), needed)

    def assert_dice_is_in_sight(self, table):
        self.assertTrue(in_sight(table))
        column = texts_of(table)[0].index("Dice")
        last = table.visualItemRect(table.item(table.rowCount - 1, column))
        self.assertTrue(table.viewport().rect.contains(last))
        self.assert_nothing_is_cut(table)

    def test_the_scenes_first_segmentation_is_visible(self):
        display = self.panel.controls.result.consensus.GetDisplayNode()
        self.assertEqual(len(display.GetVisibleSegmentIDs()), 1)
        self.assertTrue(is_coloured_at(PHANTOM.tumour_centre))

    def test_the_threshold_moves_after_the_scene_is_reopened(self):
        self.assertTrue(slicer.util.saveScene(str(self.folder / "scene.mrb")))
        slicer.mrmlScene.Clear(0)
        slicer.util.loadScene(str(self.folder / "scene.mrb"))
        pause()
        result = self.panel.controls.result
        self.ui.threshold.value = 0.9
        self.assertEqual(result.estimate.threshold, 0.9)
        self.assertIn("Consensus of 4", self.panel.status.text)
        self.assertEqual(len(nodes("Segmentation")), 2)

    def test_dice_shows_without_scrolling_and_no_text_is_cut(self):
        headings, *rows = texts_of(self.ui.performanceView)
        self.assertEqual(headings, ["Rater", "Dice", "Sensitivity", "Specificity", "Volume (mL)"])
        expected = self.panel.controls.result.estimate.rows
        self.assertEqual([row[:2] for row in rows], [[row["source"], f"{row['dice']:.3f}"] for row in expected])
        self.assert_dice_is_in_sight(self.ui.performanceView)
        self.panel.controls.performance.copy_action.trigger()
        self.assertEqual(qt.QApplication.clipboard().text().splitlines()[1].split("\t"), rows[0])

        unfold(self.ui.compareSection)
        self.ui.reference.setCurrentNode(self.raters[1])
        finish(self.panel, self.ui.compareButton)
        self.assert_dice_is_in_sight(self.ui.comparisonView)
        unfold(self.ui.matchingSection)
        pause()
        self.assert_nothing_is_cut(self.ui.matchingTable)

    def test_the_table_and_the_plot_join_the_layout_and_the_legend_covers_no_rater(self):
        layouts, result = slicer.app.layoutManager(), self.panel.controls.result
        press(self.ui.tableButton)
        pause()
        view = layouts.tableWidget(0).tableView()
        self.assertTrue(view.visible)
        self.assertEqual(view.model().headerData(5, qt.Qt.Horizontal), "Volume [mL]")
        press(self.ui.plotButton)
        pause(1)
        chart = layouts.plotWidget(0).plotView().chart()
        self.assertEqual(chart.GetNumberOfPlots(), len(OUTLINES))
        axis = chart.GetAxis(1)
        furthest = max(100 * (1 - np.array(result.estimate.specificity)))
        ends = axis.GetPoint1()[0], axis.GetPoint2()[0]
        pixel = np.interp(furthest, [axis.GetMinimum(), axis.GetMaximum()], ends)
        self.assertLess(pixel + 6, chart.GetLegend().GetPoint()[0])

    def test_the_report_and_a_second_result(self):
        self.answers.append(choose(self.folder / "raters"))
        finish(self.panel, self.ui.reportButton)
        self.assertTrue((self.folder / "raters.html").is_file())
        finish(self.panel, self.ui.applyButton)
        self.assertEqual([node.GetDisplayVisibility() for node in nodes("Segmentation")], [0, 0, 1, 0])

    def test_a_study_folder(self):
        self.install_packages()
        for patient in ("one", "two"):
            (self.folder / patient).mkdir()
            for name, outline in OUTLINES.items():
                sitk.WriteImage(outline, self.folder / patient / f"{name}.nii.gz")
        unfold(self.ui.studySection)
        self.ui.studyFolder.currentPath = str(self.folder)
        finish(self.panel, self.ui.studyButton)
        press(self.ui.openButton)
        self.assertEqual(self.opened, [(self.folder / "results" / "report.html").as_posix()])
