import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicer

from brain_sparse_panel.scans import add_scans
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.writing import write_image
from braintumorseg_slicer.volumes import stamp_of, voxels_from_volume
from Testing.dicom_files import write_series
from Testing.images import read_image
from Testing.modules.brain_sparse_seg.scene_steps import dice, whole_of

SHIFT = np.array([12.0, -9.0, 6.0])


def shifted(image):
    image = sitk.Image(image)
    image.SetOrigin((image.GetOrigin() + SHIFT).tolist())
    return image


def test_a_scan_that_moved_is_shown_aligned_and_exported_onto(desktop, panel, phantom, quick_model, tmp_path):
    scans = add_scans("Phantom", phantom.scans | {"flair": shifted(phantom.scans["flair"])})
    before = stamp_of(scans["flair"])
    result = panel.logic.segment(**scans, model=quick_model)
    aligned = panel.logic.aligned(result)
    assert stamp_of(scans["flair"]) == before and aligned["t1c"] is scans["t1c"]
    assert np.allclose(voxels_from_volume(aligned["flair"]).grid.origin, phantom.labels.GetOrigin(), atol=1.5)
    view = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")[0]
    view.SetBackgroundVolumeID(scans["flair"].GetID())
    assert view.GetBackgroundVolumeID() == aligned["flair"].GetID()
    assert panel.logic.find_scans() == scans

    panel.export.ui.exportScan.setCurrentNode(scans["flair"])
    desktop.chosen_path = tmp_path / "on-flair.nii.gz"
    desktop.click(panel, panel.export.ui.exportButton)
    assert "follow the registration" in panel.status.text
    assert dice(sitk.GetArrayFromImage(read_image(desktop.chosen_path)) > 0, whole_of(result)) > 0.95
    panel.exit()
    view.SetBackgroundVolumeID(scans["flair"].GetID())
    assert view.GetBackgroundVolumeID() == scans["flair"].GetID()


def test_visits_from_the_scene_and_from_a_folder(desktop, panel, result, phantom, tmp_path):
    for name, scan in phantom.scans.items():
        write_image(shifted(scan), tmp_path / "later" / f"{name}.nii")
    ui = panel.follow.ui
    ui.visitOutline.setCurrentNode(result)
    ui.addVisitButton.click()
    panel.settings["visits"] = [*panel.settings["visits"], str(tmp_path / "later")]
    ui.visitDates.text, ui.followOutput.currentPath = "2024-01-05", str(tmp_path / "out")
    desktop.click(panel, ui.followButton)
    assert panel.status.failed and "one date for each" in panel.status.text
    ui.visitDates.text = "2024-01-05, 2024-04-05"
    desktop.click(panel, ui.followButton)
    table = panel.settings.node("followTable")
    assert [table.GetCellText(row, table.GetColumnIndex("response")) for row in range(2)] == ["baseline", "stable"]
    assert (tmp_path / "out/report.html").is_file() and (tmp_path / "out/later.nii.gz").is_file()

    later = panel.logic.segment(**panel.logic.load_patient(tmp_path / "later"), model=panel.settings["model"])
    found = panel.logic.measure(later, earlier=result, features=True)
    assert found.lesions[0]["status"] == "matched" and found.rows[0]["shift_mm"] < 1
    assert len(found.features["intensity"]) == 12
    assert panel.logic.follow([result, later], tmp_path / "again").rows[1]["response"] == "stable"


@pytest.mark.parametrize(("name", "modality"), [("a.seg.dcm", "SEG"), ("a.rtstruct.dcm", "RTSTRUCT")])
def test_dicom_is_exported_for_the_chosen_series(desktop, panel, result, phantom, tmp_path, name, modality):
    write_series(tmp_path / "mr", Volume.of(phantom.scans["t1c"]), "T1 post", FrameOfReferenceUID="1.2.3")
    ui, desktop.chosen_path = panel.export.ui, tmp_path / name
    desktop.click(panel, ui.exportButton)
    assert panel.status.failed and "DICOM series" in panel.status.text
    ui.exportSeries.currentPath, ui.exportRegion.text, ui.exportMargin.value = str(tmp_path / "mr"), "core", 5
    desktop.click(panel, ui.exportButton)
    assert pydicom.dcmread(tmp_path / name).Modality == modality
    assert b"tumour core + 5 mm" in (tmp_path / name).read_bytes()


def test_a_folder_of_outlines_is_measured(desktop, panel, phantom, tmp_path):
    write_image(phantom.labels, tmp_path / "outlines" / "one.nii.gz")
    ui = panel.cohort.ui
    ui.cohortFolder.currentPath, ui.cohortOutput.currentPath = str(tmp_path / "outlines"), str(tmp_path / "tables")
    desktop.click(panel, ui.measureAllButton)
    assert "morph_sphericity" in (tmp_path / "tables/shape.csv").read_text()
