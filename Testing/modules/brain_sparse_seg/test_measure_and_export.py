import csv
import re

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import braintumorseg as bts
from braintumorseg.geometry.grid import Grid
from braintumorseg.images.writing import write_image
from braintumorseg_slicer import segments
from braintumorseg_slicer.volumes import create_volume
from Testing.images import same_grid
from Testing.modules.brain_sparse_seg.scene_steps import dab, id_of, mask_of, masks_of, set_mask


@pytest.fixture
def outline(panel, phantom):
    """The phantom's true labels, as a user would have drawn them."""
    node = segments.create_segmentation("<b>outline</b>", like=create_volume(phantom.scans["t1c"], "scan"))
    voxels = sitk.GetArrayViewFromImage(phantom.labels)
    for name, value in {"Enhancing tumor": 4, "Edema": 2, "Necrosis": 1}.items():
        node.GetSegmentation().AddEmptySegment("", name)
        set_mask(node, name, voxels == value)
    panel.measure.ui.measured.setCurrentNode(node)
    return node


def column(table, name):
    return slicer.util.arrayFromTableColumn(table, name)


def test_tables_and_lines_agree_with_the_core_and_are_replaced_by_the_next_run(desktop, panel, outline, phantom):
    ui, expected = panel.measure.ui, bts.measure(phantom.labels)
    ui.measureBox.collapsed = False
    desktop.click(panel, ui.measureButton)
    desktop.click(panel, ui.measureButton)
    assert len(slicer.util.getNodesByClass("vtkMRMLTableNode")) == 4
    regions, volumes = panel.measure.tables["regions"].node, [row["volume_ml"] for row in expected.rows]
    assert np.allclose(column(regions, "volume_ml"), volumes, atol=0.05)
    assert [ui.regionsTable.item(row, 1).text() for row in range(3)] == [f"{each:.1f}" for each in volumes[:3]]
    lengths = [line.GetLineLengthWorld() for line in slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")]
    assert np.allclose(lengths, [expected.diameters[0]["longest_mm"], expected.diameters[0]["perpendicular_mm"]])
    assert ui.diametersTable.item(0, 1).text() == f"{lengths[0]:.1f}"
    (captions,) = slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")
    assert captions.GetNthControlPointLabel(0) == f"{lengths[0]:.1f} x {lengths[1]:.1f} mm"
    assert ui.outOfDate.isHidden()
    set_mask(outline, "Edema", dab(mask_of(outline, "Edema").shape, (40, 40, 30)))
    panel.enter()
    assert not ui.outOfDate.isHidden()


def test_change_against_an_earlier_label_map_reaches_the_csv(desktop, panel, outline, phantom, tmp_path):
    ui = panel.measure.ui
    earlier = create_volume(sitk.ChangeLabel(phantom.labels, {2: 0, 1: 2, 4: 3}), "before", labels=True)
    ui.earlier.setCurrentNode(earlier)
    desktop.chosen_path = tmp_path / "tables"
    desktop.click(panel, ui.csvButton)
    assert "'before' has the labels 2, 3" in panel.status.text and not list(tmp_path.iterdir())
    ui.convention.currentText = "decathlon"
    desktop.click(panel, ui.csvButton)
    rows = {row["region"]: row for row in csv.DictReader((tmp_path / "tables.csv").open()) if row["table"] == "regions"}
    oedema_ml = 0.008 * (sitk.GetArrayViewFromImage(phantom.labels) == 2).sum()
    assert float(rows["whole"]["change_ml"]) == pytest.approx(oedema_ml)
    assert float(rows["core"]["change_ml"]) == pytest.approx(0)


def test_a_label_map_means_what_its_file_says(panel, phantom, tmp_path):
    write_image(bts.export(phantom.labels, to="brats2023").labels, tmp_path / "ours.nii.gz")
    rows = panel.logic.measure(slicer.util.loadLabelVolume(tmp_path / "ours.nii.gz")).rows
    assert [row["volume_ml"] for row in rows[:3]] == [row["volume_ml"] for row in bts.measure(phantom.labels).rows[:3]]


def test_the_report_holds_overlays_the_model_and_whether_the_user_edited(desktop, panel, result, tmp_path):
    result.SetName("<script>")
    desktop.chosen_path = tmp_path / "report.html"
    for edited in ("no", "yes"):
        desktop.click(panel, panel.measure.ui.reportButton)
        page = desktop.chosen_path.read_text(encoding="utf-8")
        assert page.count("data:image/png") >= 4 and "Quick" in page and "<script>" not in page
        assert re.search(rf"by the user</td><td[^>]*>{edited}<", page)
        set_mask(result, "oedema", dab(mask_of(result, "oedema").shape, (40, 40, 30)))
    assert desktop.opened == [str(desktop.chosen_path)] * 2


def test_export_goes_by_meaning_onto_the_full_grid(desktop, panel, outline, phantom, tmp_path):
    outline.GetSegmentation().SetSegmentIndex(id_of(outline, "Necrosis"), 0)
    panel.export.ui.exportConvention.currentText = "decathlon"
    desktop.chosen_path = tmp_path / "labels.nii.gz"
    desktop.click(panel, panel.export.ui.exportButton)
    written = sitk.ReadImage(desktop.chosen_path)
    expected = np.array([0, 2, 1, 0, 3])[sitk.GetArrayViewFromImage(phantom.labels)]
    assert same_grid(Grid.of(written), phantom.labels) and np.array_equal(sitk.GetArrayFromImage(written), expected)
    assert "3 is enhancing" in panel.status.text


def test_export_writes_the_format_that_was_picked(desktop, panel, outline, tmp_path):
    desktop.chosen_path, desktop.chosen_format = tmp_path / "labels.nii.nrrd", "Slicer segmentation"
    desktop.click(panel, panel.export.ui.exportButton)
    assert [path.name for path in tmp_path.iterdir()] == ["labels.seg.nrrd"]


def test_an_exported_result_opens_in_slicer_as_it_was(panel, result, tmp_path):
    result.GetSegmentation().GetSegment(id_of(result, "enhancing")).SetName("my rim")
    classes = panel.logic.export(result, tmp_path / "result.seg.nrrd")
    reopened = slicer.util.loadSegmentation(tmp_path / "result.seg.nrrd")
    reopened.SetReferenceImageGeometryParameterFromVolumeNode(slicer.util.getNode("Phantom T1c"))
    assert np.array_equal(mask_of(reopened, "enhancing"), mask_of(result, "my rim"))
    assert list(masks_of(reopened)) == list(classes.values())


def test_export_never_replaces_a_loaded_file(panel, outline, phantom, tmp_path):
    sitk.WriteImage(phantom.scans["t2"], tmp_path / "t2.nii.gz")
    slicer.util.loadVolume(tmp_path / "t2.nii.gz")
    with pytest.raises(bts.InputError, match="would overwrite an input"):
        panel.logic.export(outline, tmp_path / "t2.nii.gz")
