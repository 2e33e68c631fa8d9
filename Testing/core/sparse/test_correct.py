from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import braintumorseg as bts
from braintumorseg.cli.main import main
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.morphology import dilate
from braintumorseg.sparse.dictionaries import Dictionaries
from Testing.images import resample

array = sitk.GetArrayFromImage


def ball(shape, centre, radius):
    return np.linalg.norm(np.indices(shape) - np.reshape(centre, (3, 1, 1, 1)), axis=0) <= radius


def with_lesion(result, seen):
    """The result with a second lesion opposite the tumour: in the scans but missed, or believed but not there."""
    coded, labels = result.origin.coded, result.origin.first_labels.copy()
    z, y, x = np.round(ndimage.center_of_mass(labels > 0)).astype(int)
    centre = (z, y, labels.shape[2] - x)
    lesion = ball(labels.shape, centre, 9)
    if seen:
        intensities = coded.intensities(np.arange(labels.size))
        intensities[:, lesion.ravel()] = np.array([[2.5], [-1], [-1], [2]])
        coded = replace(coded, intensities=partial(intensities.take, axis=1))
    else:
        voxels, oedema = np.union1d(coded.voxels, np.flatnonzero(lesion)), coded.classes.index("oedema")
        probabilities = coded.probabilities_at(voxels)
        probabilities[:, lesion.ravel()[voxels]] = 0.01 + 0.95 * np.eye(5)[:, [oedema]]
        coded, labels[lesion] = replace(coded, voxels=voxels, probabilities=probabilities), oedema
    stroke = np.zeros(labels.shape, bool)
    stroke[z, y - 1 : y + 2, centre[2] - 7 : centre[2] + 8] = True
    origin = replace(result.origin, coded=coded, first_labels=labels, reference=coded.grid)
    return replace(result, origin=origin), lesion, coded.grid.image(stroke)


def test_one_stroke_removes_a_false_lesion_and_nothing_else(result):
    wrong, lesion, stroke = with_lesion(result, seen=False)
    before, after = array(bts.correct(wrong).labels), array(bts.correct(wrong, {"healthy": stroke}).labels)
    assert before[lesion].mean() > 1.9
    assert not after[lesion].any()
    np.testing.assert_array_equal(after[~lesion], before[~lesion])


def test_one_stroke_recovers_a_missed_lesion(result):
    wrong, lesion, stroke = with_lesion(result, seen=True)
    added = array(bts.correct(wrong, {"oedema": stroke}).labels) != array(bts.correct(wrong).labels)
    assert 2 * (added & lesion).sum() / (added.sum() + lesion.sum()) > 0.8


def test_trimming_the_edge_of_a_tumour_keeps_the_tumour(result):
    before = array(result.labels) > 0
    stroke = ball(before.shape, np.argwhere(before)[0], 2)
    after = array(bts.correct(result, {"not tumour": Grid.of(result.labels).image(stroke)}).labels) > 0
    assert 0.9 * before.sum() < after.sum() < before.sum()


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([0, 1, 10]))
def test_every_painted_voxel_is_obeyed_anywhere(result, seed, smoothness):
    random, grid, before = np.random.default_rng(seed), Grid.of(result.labels), array(result.labels)
    places = [*random.choice(np.argwhere(before), 3), *random.integers(before.shape, size=(2, 3))]
    painted = np.full(before.shape, -1)
    for value, place in zip(random.permutation(5), places, strict=True):
        painted[ball(before.shape, place, random.integers(3))] = value
    strokes = {name: grid.image(painted == value) for value, name in ({0: "healthy"} | result.classes).items()}
    after = array(bts.correct(result, strokes, smoothness=smoothness).labels)
    np.testing.assert_array_equal(after[painted >= 0], painted[painted >= 0])
    np.testing.assert_array_equal(array(result.labels), before)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from(["healthy", "oedema", "enhancing"]), st.booleans())
def test_a_stray_dab_moves_little(result, seed, name, flat):
    coded, labels = result.origin.coded, result.origin.first_labels
    fine = replace(result, origin=replace(result.origin, reference=coded.grid))
    centre = np.random.default_rng(seed).choice(np.argwhere(dilate(labels > 0, 3)))
    dab = ball(labels.shape, centre, 5.6 if flat else 2.9)
    dab[: centre[0] * flat] = dab[centre[0] + 1 if flat else len(dab) :] = False
    moved = array(bts.correct(fine, {name: coded.grid.image(dab)}).labels) != array(bts.correct(fine).labels)
    assert 90 < dab.sum() < 130
    assert moved.sum() <= 2000


def test_smoothness_changes_without_coding_again(result, monkeypatch):
    monkeypatch.delattr(Dictionaries, "probabilities")
    np.testing.assert_array_equal(array(bts.correct(result).labels), array(result.labels))
    rough, smooth = (array(bts.correct(result, smoothness=value).labels) for value in (0, 10))
    assert np.count_nonzero(np.diff(smooth)) < np.count_nonzero(np.diff(rough))


def test_strokes_that_cannot_be_followed_are_refused(result):
    far = sitk.Image(4, 4, 4, sitk.sitkUInt8) + 1
    far.SetOrigin((900, 900, 900))
    with pytest.raises(bts.InputError, match="outside the scan"):
        bts.correct(result, {"oedema": far})
    with pytest.raises(bts.InputError, match="no class 'bone'"):
        bts.correct(result, {"bone": far})


def test_the_command_obeys_a_stroke(phantom, result, tmp_path):
    grid = Grid.of(result.labels)
    stroke = ball(grid.shape, np.argwhere(array(result.labels) == 2)[99], 2)
    sitk.WriteImage(phantom.scans["flair"], tmp_path / "flair.nrrd")
    sitk.WriteImage(grid.image(stroke), tmp_path / "stroke.nrrd")
    words = ["--flair", tmp_path / "flair.nrrd", "--stroke", "healthy", tmp_path / "stroke.nrrd"]
    assert main(["correct", *map(str, words), "-o", str(tmp_path / "labels.mha")]) == 0
    found = array(resample(sitk.ReadImage(tmp_path / "labels.mha"), grid, labels=True))
    assert found.any()
    assert not found[stroke].any()


def test_strokes_saved_without_their_header_are_refused(result):
    bare = sitk.GetImageFromArray(sitk.GetArrayFromImage(result.labels))
    with pytest.raises(bts.InputError, match="without its header"):
        bts.correct(result, {"healthy": bare})


def test_the_model_does_not_overwrite_a_corrected_result(result, tmp_path):
    bts.correct(result, {"healthy": result.labels == 1}).save(tmp_path / "fixed.nii.gz")
    with pytest.raises(bts.OutputError):
        result.save(tmp_path / "fixed.nii.gz")


def test_a_long_stroke_in_plain_tissue_does_not_flood_it(result):
    plain, lesion, _ = with_lesion(result, seen=True)
    plain = replace(plain, origin=replace(plain.origin, coded=result.origin.coded))
    z, y, x = np.round(ndimage.center_of_mass(lesion)).astype(int)
    stroke = np.zeros(lesion.shape, bool)
    stroke[z, y - 20 : y + 20, x - 2 : x + 3] = True
    before = array(bts.correct(plain).labels)
    after = array(bts.correct(plain, {"oedema": plain.origin.coded.grid.image(stroke)}).labels)
    assert stroke.sum() < np.count_nonzero(after != before) < 45 * stroke.sum()
