import pytest
import SimpleITK as sitk
import slicer

import braintumorseg as bts
from brain_sparse_panel.scans import add_scans
from braintumorseg.images.phantom import make_phantom
from braintumorseg_slicer import segments
from Testing.modules.brain_sparse_seg.scene_steps import dice, mask_of, masks_of, set_mask


@pytest.fixture
def quick_training(panel):
    ui = panel.train.ui
    ui.recipe.currentText, ui.effort.value, ui.voxelSize.value, ui.atoms.value = "paper", 0.01, 2, 8
    return ui


def write_patient(folder, phantom, sequences):
    folder.mkdir(parents=True)
    for sequence in sequences:
        sitk.WriteImage(phantom.scans[sequence], folder / f"{sequence}.mha")
    sitk.WriteImage(7 * (phantom.labels > 0), folder / "seg.mha")


def test_cases_in_the_scene_teach_own_classes_and_sequences(desktop, panel, quick_training, phantom, tmp_path):
    ui, advanced = quick_training, panel.advanced.ui
    ui.trainingSource.currentText = "cases in the scene"
    panel.settings["otherSequences"] = "ADC"
    for name, head in {"A1": make_phantom(seed=1, spacing=2.0), "A2": phantom}.items():
        scans = add_scans(name, {"flair": head.scans["flair"], "adc": head.scans["t2"]})
        outline = segments.create_segmentation(f"{name} outline", like=scans["flair"])
        outline.GetSegmentation().AddEmptySegment("", "lesion")
        set_mask(outline, "lesion", sitk.GetArrayViewFromImage(head.labels) > 0)
        ui.trainingLabels.setCurrentNode(outline)
        desktop.click(panel, ui.addCaseButton)
    ui.folds.value = 2
    desktop.save_and_reopen(tmp_path)
    assert [ui.cases.item(row).text() for row in (0, 1)] == [
        f"{n} outline on {n} FLAIR (FLAIR, adc)" for n in ("A1", "A2")
    ]

    desktop.chosen_path = tmp_path / "Lesions"
    desktop.click(panel, ui.trainButton)
    assert panel.status.text == "Apply now uses Lesions: lesion from FLAIR, adc."
    assert slicer.util.arrayFromTableColumn(panel.train.scores.node, "dice")[0] > 0.3
    assert advanced.model.currentText == "Lesions"
    desktop.click(panel, panel.ui.applyButton)
    result = panel.settings.node("result")
    assert list(masks_of(result)) == ["lesion"]
    assert dice(mask_of(result, "lesion"), sitk.GetArrayViewFromImage(phantom.labels) > 0) > 0.3

    slicer.mrmlScene.Clear(0)
    assert (advanced.model.currentIndex, advanced.model.count) == (0, 3)
    advanced.model.currentIndex = 2
    assert panel.settings["model"] == str(tmp_path / "Lesions.btsmodel") and advanced.otherSequences.text == "adc"


def test_training_from_a_folder_can_be_cancelled_and_takes_named_values(
    desktop, panel, quick_training, phantom, tmp_path
):
    ui = quick_training
    write_patient(tmp_path / "data" / "P1", phantom, ["flair"])
    ui.trainingFolder.currentPath = str(tmp_path / "data")
    desktop.chosen_path = tmp_path / "own.btsmodel"
    ui.ownClasses.text = "seven"
    desktop.click(panel, ui.trainButton)
    assert "value=name" in panel.status.text
    ui.ownClasses.text = "7 = meningioma"
    ui.trainButton.click()
    desktop.wait_until(lambda: panel.status.bar.value > 5)
    panel.status.cancel_button.click()
    desktop.wait_until(lambda: panel.logic.worker.idle)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    desktop.click(panel, ui.trainButton)
    model = bts.load_model(desktop.chosen_path)
    assert (model.classes, model.recipe) == (("healthy", "meningioma"), "paper")


def test_a_model_file_joins_the_list_unless_it_is_damaged(desktop, panel, quick_model, tmp_path):
    ui = panel.advanced.ui
    desktop.chosen_path = tmp_path / "bad.btsmodel"
    desktop.chosen_path.write_bytes(b"PK")
    desktop.click(panel, ui.addModelButton)
    assert "damaged" in panel.status.text and ui.model.count == 2
    desktop.chosen_path = quick_model
    desktop.click(panel, ui.addModelButton)
    assert (ui.model.count, ui.model.currentText) == (3, "Quick")


def test_a_cohort_names_the_broken_patient_and_does_the_rest(desktop, panel, quick_model, phantom, tmp_path):
    ui = panel.cohort.ui
    for name in ("good", "broken"):
        write_patient(tmp_path / "data" / name, phantom, phantom.scans)
    (tmp_path / "data" / "broken" / "flair.mha").write_text("cut short")
    panel.settings["model"] = quick_model
    ui.cohortFolder.currentPath, ui.cohortOutput.currentPath = str(tmp_path / "data"), str(tmp_path / "out")
    desktop.click(panel, ui.cohortButton)
    assert "Skipped broken" in panel.status.text
    (labels,) = (tmp_path / "out").rglob("good*.nii.gz")
    assert (
        dice(sitk.GetArrayFromImage(sitk.ReadImage(labels)) > 0, sitk.GetArrayViewFromImage(phantom.labels) > 0) > 0.85
    )
    table = panel.cohort.table.node
    assert "good" in [table.GetCellText(row, 0) for row in range(table.GetNumberOfRows())]
    assert desktop.opened[0].endswith(".html")
