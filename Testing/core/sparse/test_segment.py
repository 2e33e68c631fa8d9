import json
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

import braintumorseg as bts
from braintumorseg.cli.main import main
from braintumorseg.geometry.grid import Grid
from braintumorseg.images.cases import find_case
from braintumorseg.images.phantom import make_phantom
from braintumorseg.images.reading import read_scans
from braintumorseg.sparse.result import GUESSED_CORE, NO_TUMOUR
from Testing.benchmarks.patients import whole_ml
from Testing.benchmarks.real_heads import jittered, turned
from Testing.images import resample

array = sitk.GetArrayFromImage


def dice(reference, candidate):
    return {row["region"]: row["dice"] for row in bts.compare(reference, candidate).rows}


@pytest.fixture(scope="module")
def folder(phantom, tmp_path_factory):
    path = tmp_path_factory.mktemp("patient é")
    for name, image in phantom.scans.items():
        sitk.WriteImage(image, path / f"{name}.nii.gz")
    return path


def test_the_phantom_is_segmented_on_its_own_grid(phantom, result):
    assert Grid.of(result.labels) == Grid.of(result.brain_mask) == Grid.of(phantom.scans["t1c"])
    assert result.classes == {1: "necrosis", 2: "oedema", 3: "non-enhancing", 4: "enhancing"}
    scores = dice(phantom.labels, result.labels)
    assert min(scores["whole"], scores["core"]) > 0.85
    assert scores["enhancing"] > 0.75
    assert not result.doubtful and GUESSED_CORE not in result.warnings


def test_a_real_patient_as_published(original_patient):
    case = find_case(original_patient)
    found = bts.segment(**case.scans)
    scores = dice(case.labels, found.labels)
    assert min(scores[region] for region in ("whole", "core", "enhancing")) > 0.8
    assert scores["necrosis"] > 0.6
    wrong = (array(sitk.ReadImage(case.labels)) > 0) != (array(found.labels) > 0)
    uncertainty = array(found.uncertainty)
    assert uncertainty[wrong].mean() > 5 * uncertainty[array(found.brain_mask) > 0].mean()


def test_orientation_and_intensity_scale_do_not_matter(phantom, result):
    changed = {
        name: sitk.DICOMOrient(sitk.Cast(image, sitk.sitkFloat32) * scale, "ASR")
        for (name, image), scale in zip(phantom.scans.items(), (0.001, 7, 300, 1), strict=True)
    }
    found = bts.segment(**changed).labels
    assert Grid.of(found) == Grid.of(changed["t1c"])
    back = resample(found, Grid.of(result.labels), labels=True)
    assert dice(result.labels, bts.read_tumour(back, "brats2013"))["whole"] > 0.995


@pytest.mark.parametrize(
    ("sequences", "classes", "region"),
    [
        (["flair"], {1: "tumour core", 2: "oedema"}, "whole"),
        (["t2", "t1c"], {1: "necrosis", 2: "oedema", 3: "non-enhancing", 4: "enhancing"}, "whole"),
        (["t1c"], {1: "necrosis", 3: "non-enhancing", 4: "enhancing"}, "enhancing"),
    ],
)
def test_only_what_the_sequences_show_is_reported(phantom, sequences, classes, region):
    found = bts.segment(**{name: phantom.scans[name] for name in sequences})
    assert found.classes == classes
    assert set(np.unique(array(found.labels))) <= {0, *classes}
    assert set(found.sequences) == set(sequences)
    assert dice(phantom.labels, found.labels)[region] > 0.75


def test_a_head_without_a_tumour_gives_an_empty_result_that_says_so():
    found = bts.segment(**make_phantom(seed=4, spacing=2.0, tumour=False).scans)
    assert not array(found.labels).any()
    assert NO_TUMOUR in found.notes
    assert array(found.uncertainty).max() <= 1


def test_another_convention_renumbers_by_meaning(phantom, result):
    found = bts.segment(**phantom.scans, labels="brats2023")
    np.testing.assert_array_equal(array(found.labels), np.array([0, 1, 2, 1, 3])[array(result.labels)])


@pytest.mark.parametrize(
    ("names", "options", "cause"),
    [
        ([], {}, "at least one"),
        (["t1"], {}, "T1 alone"),
        (["flair"], {"smoothness": float("nan")}, "Smoothness"),
        (["flair"], {"labels": "brats1999"}, "no label convention"),
        (["flair"], {"adc": "adc.nii"}, "does not know the sequence 'adc'"),
    ],
)
def test_refusals_name_the_cause(phantom, names, options, cause):
    with pytest.raises(bts.InputError, match=cause):
        bts.segment(**{name: phantom.scans[name] for name in names}, **options)


def test_progress_rises_and_can_cancel(phantom):
    seen = []

    def report(fraction, message):
        seen.append(fraction)
        if fraction > 0.5:
            raise bts.Cancelled

    with pytest.raises(bts.Cancelled):
        bts.segment(**phantom.scans, progress=report)
    assert seen == sorted(seen)
    assert seen[-1] < 0.6


def test_the_command_writes_what_the_call_returns_without_scikit_learn(folder, result, tmp_path):
    script = "import sys; sys.modules['sklearn'] = None; from braintumorseg.cli.main import main; sys.exit(main())"
    words = ["segment", folder, "-o", tmp_path / "labels.nrrd", "--report", tmp_path / "report.html", "--json"]
    run = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, check=True)
    assert dice(result.labels, tmp_path / "labels.nrrd")["whole"] > 0.999
    volume_ml = np.count_nonzero(array(result.labels)) * 8 / 1000
    assert json.loads(run.stdout)["rows"][0]["volume_ml"] == pytest.approx(volume_ml, rel=1e-3)
    assert "data:image/png" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("output", ["flair.nii.gz", "labels.png"])
def test_the_command_refuses_a_bad_output_in_one_line(folder, output, capsys):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(["segment", str(folder), "-o", str(folder / output)]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_real_head_is_segmented_and_its_volume_is_steady(patient):
    case = find_case(patient("TCGA_DU_5855"))
    scans = read_scans(case.scans)
    found = bts.segment(**scans)
    assert dice(case.labels, found)["whole"] > 0.85
    assert GUESSED_CORE in found.warnings and not found.doubtful
    assert whole_ml(bts.segment(**jittered(scans))) == pytest.approx(whole_ml(found), rel=0.01)
    assert whole_ml(bts.segment(**turned(scans, np.random.default_rng(0)))) == pytest.approx(whole_ml(found), rel=0.03)


def test_finding_nothing_on_sequences_that_hide_faint_tumours_is_doubted():
    scans = make_phantom(seed=4, spacing=2.0, tumour=False).scans
    found = bts.segment(t1c=scans["t1"])
    assert NO_TUMOUR in found.warnings
    assert found.doubtful


def test_the_papers_model_is_built_in_and_needs_every_sequence(stripped):
    scans, labels = ({name: scan[:, :, 60:90] for name, scan in stripped[0].items()}, stripped[1][:, :, 60:90])
    result = bts.segment(**scans, model="paper", force=True)
    assert result.settings["recipe"] == "paper" and bts.compare(labels > 0, result).rows[0]["dice"] > 0.6
    with pytest.raises(bts.InputError, match="needs all of its sequences"):
        bts.segment(flair=scans["flair"], model="paper")
