"""The head moved between two scans, and everything made from the result must know."""

import base64
import io
import re

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import braintumorseg as bts
from braintumorseg.cli.main import main
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.rigid import matrix_of
from braintumorseg.images.writing import write_image
from Testing.benchmarks.patients import dice
from Testing.images import read_image, resample

MOTION = sitk.Euler3DTransform((0, 0, 0), 0.05, -0.04, 0.1, (9, -12, 5))


def mask(image):
    return sitk.GetArrayFromImage(image) > 0


@pytest.fixture(scope="module", params=["same grid", "own grid"])
def study(request, phantom, tmp_path_factory):
    """Its folder, and where the tumour truly is in its FLAIR."""
    folder, grid = tmp_path_factory.mktemp("study"), Grid.of(phantom.labels)
    pair = (phantom.scans["flair"], phantom.labels)
    flair, truth = (grid.moved(matrix_of(MOTION)).image(sitk.GetArrayFromImage(image)) for image in pair)
    if request.param == "same grid":
        flair, truth = resample(flair, grid), resample(truth, grid, labels=True)
    for name, scan in {"flair": flair, "t1c": phantom.scans["t1c"], "t2": phantom.scans["t2"]}.items():
        write_image(scan, folder / "scans" / f"{name}.nii")
    words = ["segment", folder / "scans", "-o", folder / "labels.nii.gz", "--save-aligned", folder / "aligned"]
    assert main([*map(str, words)]) == 0
    return folder, truth


@pytest.mark.parametrize("saved", ["labels.nii.gz", "again.seg.nrrd", "again.mha"])
def test_export_follows_the_registration_from_any_saved_file_and_back(study, phantom, saved, tmp_path):
    folder, truth = study
    bts.export(folder / "labels.nii.gz", tmp_path / saved)
    assert sitk.ReadImage(tmp_path / saved).GetSize() == phantom.labels.GetSize()
    resaved = sitk.DICOMOrient(sitk.Cast(read_image(folder / "scans/flair.nii"), sitk.sitkFloat32) * 3, "AIR")
    on_flair = bts.export(tmp_path / saved, tmp_path / "on-flair.nii.gz", reference=resaved)
    assert dice(mask(resample(on_flair.labels, Grid.of(truth), labels=True)), mask(truth)) > 0.88
    for reference in ("scans/t2.nii", "scans/t1c.nii"):
        back = bts.export(tmp_path / "on-flair.nii.gz", reference=folder / reference)
        assert dice(mask(back.labels), mask(phantom.labels)) > 0.88
    on_aligned = bts.export(tmp_path / saved, reference=folder / "aligned/flair.nii.gz")
    assert np.array_equal(mask(on_aligned.labels), mask(read_image(folder / "labels.nii.gz")))


def test_aligned_scans_and_their_transforms_undo_the_motion(study, phantom):
    folder, _ = study
    aligned = read_image(folder / "aligned/flair.nii.gz")
    transform = sitk.ReadTransform(folder / "aligned/flair.tfm")
    by_itk = sitk.Resample(read_image(folder / "scans/flair.nii"), aligned, transform, outputPixelType=sitk.sitkFloat32)
    ours, theirs, true = (sitk.GetArrayFromImage(each).ravel() for each in (aligned, by_itk, phantom.scans["flair"]))
    assert np.corrcoef(ours, theirs)[0, 1] > 0.9999 and np.corrcoef(ours, true)[0, 1] > 0.98
    words = ["segment", folder / "scans", "-o", folder / "other.nii.gz", "--save-aligned", folder / "aligned"]
    (folder / "aligned/t2.tfm").write_text("someone's")
    assert main([*map(str, words)]) == 1 and not (folder / "other.nii.gz").exists()


def test_the_report_draws_the_outline_on_the_lesion(study, phantom, tmp_path):
    def flair_picture(labels, scans):
        bts.report(labels, tmp_path / "report.html", scans=scans)
        png = re.search(r'base64,([^"]+)" alt="FLAIR, axial', (tmp_path / "report.html").read_text())[1]
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(png))).convert("L"), float)[:, 490:960].ravel()

    folder, truth = study
    own = [] if Grid.of(truth).same_as(Grid.of(phantom.labels)) else [phantom.labels]
    for labels in (folder / "labels.nii.gz", *own):
        assert np.corrcoef(flair_picture(labels, folder / "scans"), flair_picture(labels, phantom.scans))[0, 1] > 0.9


def test_batch_adds_the_volumes_for_checking_to_an_earlier_run(study, tmp_path):
    folder, _ = study
    name = bts.batch(folder / "scans", tmp_path, jobs=1).rows[0]["patient"]
    labels = (tmp_path / f"{name}.nii.gz").stat().st_mtime_ns
    options = {"save_uncertainty": True, "save_brain_mask": True, "save_aligned": True}
    assert [bts.batch(folder / "scans", tmp_path, jobs=1, **options).up_to_date for _ in range(2)] == [[], [name]]
    written = {path.relative_to(tmp_path / "checks" / name).as_posix() for path in (tmp_path / "checks").rglob("*.gz")}
    assert written == {
        "uncertainty.nii.gz",
        "brain-mask.nii.gz",
        *(f"aligned/{name}.nii.gz" for name in ("flair", "t1c", "t2")),
    }
    assert (tmp_path / f"{name}.nii.gz").stat().st_mtime_ns == labels
    assert {row["segmentation"] for row in bts.measure(tmp_path, features=False).rows} == {name}
