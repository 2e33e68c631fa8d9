import numpy as np
import pytest
import qt
import SimpleITK as sitk
import slicer

import braintumorseg as bts
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.volume import Volume
from braintumorseg_slicer import segments
from braintumorseg_slicer.volumes import create_volume, image_from_volume
from staple_validation_panel.logic import StapleValidationLogic
from Testing.raters import ball, image, shells, voxels

SPACING = (1, 1.5, 2)
MASKS = [image(shells(seed) > 0, SPACING) for seed in range(4)]
GRID = Grid.of(MASKS[0])


def label_maps(images=MASKS):
    return [create_volume(one, f"rater {number}", labels=True) for number, one in enumerate(images, 1)]


def segmentation(name, **masks):
    node = segments.create_segmentation(name)
    for segment_name, mask in masks.items():
        segment_id = segments.add_segment(node, segment_name, terminology="none")
        segments.write_segments(
            node, Volume.of(mask if isinstance(mask, sitk.Image) else image(mask, SPACING)), {1: segment_id}
        )
    return node


def mask_of(node, index=0, grid=GRID):
    return segments.segment_mask(node, segments.segment_ids(node)[index], grid)


def column(table, name):
    return [table.GetCellText(row, table.GetColumnIndex(name)) for row in range(table.GetNumberOfRows())]


def transform(node, *shift):
    matrix = np.eye(4)
    matrix[:3, 3] = shift
    parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(parent, matrix)
    node.SetAndObserveTransformNodeID(parent.GetID())


@pytest.fixture
def panel(desktop):
    return desktop.open("StapleValidation")


def run_all(desktop, panel):
    desktop.click(panel, panel.ui.allButton)
    desktop.click(panel, panel.ui.applyButton)
    assert not panel.status.failed, panel.status.text
    return panel.controls.result


def test_the_self_test(desktop):
    desktop.load("StapleValidation").StapleValidationTest().runTest()
    assert slicer.util.getNode("STAPLE consensus")


def test_ticked_label_maps_give_the_cores_result_as_nodes(desktop, panel):
    nodes = label_maps()
    assert not panel.ui.applyButton.enabled
    result, expected = run_all(desktop, panel), bts.staple(MASKS)
    assert np.array_equal(mask_of(result.consensus), voxels(expected.consensus))
    assert np.array_equal(mask_of(result.majority), voxels(expected.majority))
    assert np.array_equal(voxels(image_from_volume(result.probability)), voxels(expected.probability))
    assert np.array_equal(voxels(image_from_volume(result.disagreement)), voxels(expected.disagreement))
    assert list(map(float, column(result.table, "sensitivity"))) == pytest.approx(expected.sensitivity, abs=5e-4)
    series = result.chart.GetNthPlotSeriesNode(2)
    assert float(column(series.GetTableNode(), series.GetYColumnName())[0]) == pytest.approx(
        expected.sensitivity[2], abs=1e-5
    )
    assert np.array_equal(slicer.util.arrayFromVolume(nodes[0]), voxels(MASKS[0]))
    desktop.click(panel, panel.ui.plotButton)
    desktop.click(panel, panel.ui.tableButton)
    assert len(run_all(desktop, panel).estimate.names) == 4


def test_label_maps_segments_crops_and_transforms_meet_in_world_space():
    moved = sitk.Image(MASKS[1])
    moved.SetOrigin((100, 0, 0))
    first, second = label_maps([MASKS[0], moved])
    transform(second, 100, 0, 0)
    third = segmentation("third", tumor=MASKS[2], other=ball(12))
    fourth = segmentation("fourth", lesion=image(voxels(MASKS[3]), SPACING, (100, 0, 0)))
    transform(fourth, 100, 0, 0)
    result, expected = StapleValidationLogic().staple([(third, "tumor"), first, second, fourth]), bts.staple(MASKS)
    assert sorted(result.estimate.specificity) == pytest.approx(sorted(expected.specificity))
    assert np.array_equal(mask_of(result.consensus), voxels(expected.consensus))


def test_single_segments_of_one_segmentation_are_raters(desktop, panel):
    segmentation("study", a=MASKS[0], b=MASKS[1], skipped=MASKS[2], c=MASKS[3])
    for place in (0, 1, 3):
        panel.ui.inputTree.topLevelItem(0).child(place).setCheckState(0, qt.Qt.Checked)
    assert panel.ui.inputTree.topLevelItem(0).checkState(0) == qt.Qt.PartiallyChecked
    desktop.click(panel, panel.ui.applyButton)
    assert panel.controls.result.estimate.names == ["a", "b", "c"]
    assert panel.controls.result.estimate.sensitivity == pytest.approx(bts.staple([*MASKS[:2], MASKS[3]]).sensitivity)


@pytest.mark.parametrize("edited", [False, True])
def test_a_reopened_scene_moves_the_threshold_without_its_inputs(desktop, panel, tmp_path, edited):
    inputs = label_maps()
    run_all(desktop, panel)
    panel.ui.threshold.value = 0.01
    if edited:
        consensus = panel.controls.result.consensus
        segments.write_segments(consensus, Volume.of(image(ball(3), SPACING)), {1: segments.segment_ids(consensus)[0]})
    for node in inputs:
        slicer.mrmlScene.RemoveNode(node)
    desktop.save_and_reopen(tmp_path)
    before = panel.controls.result.consensus
    panel.ui.threshold.value = 0.99
    after, expected = panel.controls.result.consensus, voxels(bts.staple(MASKS, threshold=0.99).consensus)
    assert np.array_equal(mask_of(after), expected) and expected.sum() < voxels(bts.staple(MASKS).consensus).sum()
    assert np.array_equal(mask_of(before), ball(3)) if edited else after is before


def test_the_matching_is_shown_changed_and_saved_with_the_scene(desktop, panel, tmp_path):
    for number, name in enumerate(("Lesion", "lesion", "Herd")):
        segmentation(f"rater {number}", **{name: MASKS[number], "node": ball(4 + number)})
    desktop.click(panel, panel.ui.allButton)
    table = panel.ui.matchingTable
    assert [table.item(row, 2).text() for row in range(6)] == ["Lesion", "node", "Lesion", "node", "Herd", "node"]
    table.item(4, 2).setText("lesion")
    panel.ui.leaveOneOut.checked = True
    desktop.save_and_reopen(tmp_path)
    assert table.item(4, 2).text() == "Lesion"
    desktop.click(panel, panel.ui.applyButton)
    result = panel.controls.result
    assert result.estimate.structures == ["Lesion", "node"]
    assert "the consensus of the others" in column(result.settings_table, "value")
    assert np.array_equal(mask_of(result.consensus, 0), voxels(bts.staple(MASKS[:3]).consensus))
    assert np.array_equal(mask_of(result.consensus, 1), ball(5))
    panel.ui.probabilityOf.currentIndex = 2
    assert np.array_equal(voxels(image_from_volume(result.probability)) > 0.5, ball(5))
    desktop.click(panel, panel.ui.resetButton)
    assert table.item(4, 2).text() == "Herd"


def test_the_threshold_moves_without_a_run_and_spares_edits(desktop, panel):
    label_maps()
    result, expected = run_all(desktop, panel), bts.staple(MASKS)
    first = result.consensus
    panel.ui.threshold.value = 0.01
    assert not panel.busy
    assert result.consensus is first
    assert np.array_equal(mask_of(first), voxels(expected.probability) > 0.01)
    assert mask_of(first).sum() > voxels(expected.consensus).sum()
    segments.write_segments(first, Volume.of(image(ball(3), SPACING)), {1: segments.segment_ids(first)[0]})
    panel.ui.threshold.value = 0.5
    assert np.array_equal(mask_of(first), ball(3))
    assert np.array_equal(mask_of(result.consensus), voxels(expected.consensus))


def test_an_roi_limits_what_is_counted():
    roi = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    roi.SetCenter(GRID.index_to_ras((10, 16, 20)).tolist())
    roi.SetSize(15, 21 * 1.5, 11 * 2)
    inside = np.zeros(GRID.shape, bool)
    inside[15:26, 6:27, 3:18] = True
    result = StapleValidationLogic().staple(label_maps(), mask=roi)
    assert result.estimate.specificity == pytest.approx(bts.staple(MASKS, mask=image(inside, SPACING)).specificity)


def test_tumour_classes_are_compared_by_meaning_and_reported(desktop, panel, tmp_path):
    maps = [image(shells(seed, (2, 3, 1)), SPACING) for seed in range(3)]
    label_maps(maps)
    panel.ui.convention.currentText = "brats2023"
    result = run_all(desktop, panel)
    panel.ui.reference.setCurrentNode(result.consensus)
    desktop.click(panel, panel.ui.compareButton)
    expected = bts.compare(bts.staple(maps, labels="brats2023").consensus, maps[0], labels="brats2023").rows
    found = {row["region"]: row for row in panel.controls.comparison.rows if row["source"] == "rater 1"}
    assert found == {row["region"]: pytest.approx({"source": "rater 1", **row}) for row in expected}
    desktop.chosen_path = tmp_path / "report"
    desktop.click(panel, panel.ui.reportButton)
    assert "Comparison with the reference" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_study_folder(desktop, panel, tmp_path):
    (tmp_path / "one").mkdir()
    (tmp_path / "broken").mkdir()
    for number, mask in enumerate(MASKS):
        sitk.WriteImage(mask, tmp_path / "one" / f"r{number}.nrrd")
    panel.ui.studyFolder.currentPath = str(tmp_path)
    desktop.click(panel, panel.ui.studyButton)
    assert "Skipped broken" in panel.status.text
    assert column(panel.controls.study.table, "patient") == ["one", "Average"]
    desktop.click(panel, panel.ui.openButton)
    assert desktop.opened == [str(tmp_path / "results" / "report.html")]


def test_bad_input_is_one_line_and_makes_no_nodes(desktop, panel):
    first, second = label_maps(MASKS[:2])
    transform(second, 900, 0, 0)
    desktop.click(panel, panel.ui.allButton)
    desktop.click(panel, panel.ui.applyButton)
    assert panel.status.failed
    assert "do not overlap" in panel.status.text
    scan = create_volume(image(np.random.default_rng(0).random((9, 9, 9))), "scan")
    for inputs, words in (
        ([first], "at least two"),
        ([first, scan], "not a label image"),
        ([first, 3], "not a label map"),
    ):
        with pytest.raises(bts.InputError, match=words):
            panel.logic.staple(inputs)
    assert not slicer.util.getNodes("STAPLE*")
    slicer.mrmlScene.RemoveNode(second)
    assert not panel.ui.applyButton.enabled


def test_an_empty_segment_is_a_vote_for_nothing():
    empty = segments.create_segmentation("empty")
    segments.add_segment(empty, "lesion")
    result = StapleValidationLogic().staple([*label_maps(), empty])
    assert result.estimate.sensitivity[4] == 0


def test_files_are_read_and_written_as_slicer_does(shared_data, tmp_path):
    layered = shared_data / "slicer" / "SegmentationOverlapping.seg.nrrd"
    bts.staple([layered, layered]).save(tmp_path / "ours.seg.nrrd")
    for path in (*(shared_data / "slicer").iterdir(), tmp_path / "ours.seg.nrrd"):
        node, file = slicer.util.loadSegmentation(str(path)), bts.read_segmentation(path)
        assert [segments.segment_name(node, one) for one in segments.segment_ids(node)] == [
            s.name for s in file.segments
        ]
        layers, listed = file.layers()
        for index, segment in enumerate(listed):
            layer = layers[segment.layer].on(file.grid, nearest=True)
            assert np.array_equal(mask_of(node, index, file.grid), layer == segment.value)
