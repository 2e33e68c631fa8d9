import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

import braintumorseg as bts
from braintumorseg.sparse.model_file import SHIPPED_MODEL


def rewritten(path, header=None, **changes):
    with np.load(SHIPPED_MODEL) as archive, path.open("wb") as file:
        text = json.dumps(json.loads(str(archive["header"])) | (header or {}))
        np.savez(file, **(dict(archive) | {"header": np.array(text)} | changes))
    return path


def test_the_shipped_model_is_small_and_credits_its_data():
    assert SHIPPED_MODEL.stat().st_size < 10_000_000
    assert "Menze" in bts.load_model().credits


def test_a_saved_model_gives_the_same_labels(phantom, result, tmp_path):
    bts.load_model().save(tmp_path / "copy.btsmodel")
    again = bts.segment(**phantom.scans, model=tmp_path / "copy.btsmodel")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(again.labels), sitk.GetArrayFromImage(result.labels))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0, 0.999))
def test_a_truncated_model_is_refused(tmp_path_factory, share):
    content, path = SHIPPED_MODEL.read_bytes(), tmp_path_factory.mktemp("model") / "cut.btsmodel"
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(bts.InputError, match="damaged"):
        bts.load_model(path)


@pytest.mark.parametrize(
    "changes",
    [
        {"1.mean": np.zeros(3)},
        {"0.atoms": np.full((4, 12, 75), np.nan)},
        {"1.scale": np.array([print], dtype=object)},
        {"header": {"classes": ["healthy", "oedema"]}},
        {"header": {"stages": []}},
        {"header": {"sequences": 4}},
    ],
)
def test_a_model_whose_parts_do_not_fit_is_refused(tmp_path, changes):
    with pytest.raises(bts.InputError, match="damaged"):
        bts.load_model(rewritten(tmp_path / "bad.btsmodel", **changes))


def test_other_files_and_newer_formats_are_named_as_such(tmp_path):
    np.save(tmp_path / "array.npy", np.zeros(3))
    with pytest.raises(bts.InputError, match="not a BrainTumorSeg model"):
        bts.load_model(tmp_path / "array.npy")
    with pytest.raises(bts.InputError, match="newer"):
        bts.load_model(rewritten(tmp_path / "new.btsmodel", {"format_version": 2}))
    with pytest.raises(bts.InputError, match="no model file"):
        bts.load_model(tmp_path / "absent.btsmodel")


def test_a_model_of_format_1_still_gives_its_answer(phantom):
    """The file is never to be replaced. If this fails, the features have changed under users' saved models."""
    found = bts.segment(**phantom.scans, model=Path(__file__).with_name("format-1.btsmodel"))
    voxels = np.bincount(sitk.GetArrayFromImage(found.labels).ravel(), minlength=5)[1:]
    np.testing.assert_allclose(voxels, [741, 8766, 1, 2675], rtol=0.01, atol=10)
    assert found.doubt == pytest.approx(0.067, abs=0.003)


def test_a_missing_sequence_brings_in_the_stages_trained_for_it(tmp_path):
    bts.load_model().save(tmp_path / "copy.btsmodel")
    model = bts.load_model(tmp_path / "copy.btsmodel")
    pairs = zip(model.stages_for(complete=True), model.stages_for(complete=False), strict=True)
    assert [one is other for one, other in pairs] == [False, False, False, True]
