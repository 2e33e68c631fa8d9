import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from braintumorseg import Cancelled
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.rigid import matrix_of
from braintumorseg.images.cases import find_case
from braintumorseg.images.phantom import make_phantom
from braintumorseg.images.reading import read_into
from braintumorseg.preparation.bias import without_bias
from braintumorseg.preparation.registration import find_motion
from braintumorseg.preparation.scan import standardise
from braintumorseg.preparation.study import BRIGHTEST, DARKEST, prepare
from Testing import raw_study
from Testing.images import read_image, resample, same_grid

array = sitk.GetArrayFromImage


def only(scans, *names):
    return {name: scans[name] for name in names}


def scan_of(prepared, name):
    return prepared.grid.image(prepared.intensities[prepared.sequences.index(name)])


def brain_on(prepared, image):
    return array(resample(prepared.grid.image(prepared.brain), Grid.of(image), labels=True)) > 0


def dice(one, other):
    return 2 * np.sum(one & other) / (one.sum() + other.sum())


def test_prepared_scans_are_only_cropped(stripped):
    scans, _ = stripped
    prepared = prepare(scans)
    assert (prepared.notes, prepared.transforms) == ([], {})
    assert same_grid(prepared.reference, scans["t1c"])
    for name, scan in scans.items():
        own, given = array(resample(scan_of(prepared, name), Grid.of(scan))), array(scan)
        usual = (given != 0) & (own > DARKEST) & (own < BRIGHTEST)
        assert np.corrcoef(own[usual], given[usual])[0, 1] == pytest.approx(1, abs=1e-9)
        assert np.percentile(own[usual], [25, 50, 75]) @ np.array([[-1, 0], [0, 1], [1, 0]]) == pytest.approx(
            [1, 0], abs=0.1
        )


def test_orientation_and_scale_change_nothing(stripped):
    scans, random = only(stripped[0], "flair", "t1c"), np.random.default_rng(0)
    expected, prepared = prepare(scans), prepare({name: raw_study.reoriented(scans[name], random) for name in scans})
    assert np.array_equal(array(prepared.grid.image(prepared.brain)), array(expected.grid.image(expected.brain)))
    for name in scans:
        one, other = array(scan_of(prepared, name)), array(scan_of(expected, name))
        assert np.allclose(one / one.max(), other / other.max(), atol=1e-5)


def test_oblique_scans_whose_geometry_differs_by_rounding_are_not_interpolated(stripped):
    scans, turn = only(stripped[0], "flair", "t1c"), sitk.Euler3DTransform((0, 0, 0), 0.3, 0.1, -0.2)
    oblique = {name: Grid.of(scan).moved(matrix_of(turn)).image(array(scan)) for name, scan in scans.items()}
    oblique["flair"].SetOrigin(np.round(oblique["flair"].GetOrigin(), 2).tolist())
    assert np.array_equal(array(scan_of(prepare(oblique), "flair")), array(scan_of(prepare(scans), "flair")))


@pytest.mark.parametrize(("inside", "outside"), [(0, np.nan), (-300, -300), (50, 50)])
def test_any_background(stripped, inside, outside):
    scan = stripped[0]["flair"]
    image = Grid.of(scan).image(np.where(array(scan) == 0, outside, array(scan) + float(inside)))
    before = array(image)
    assert np.array_equal(*(array(scan_of(prepare({"flair": each}), "flair")) for each in (image, scan)))
    assert np.array_equal(array(image), before, equal_nan=True)


def test_a_few_nan_voxels_are_filled(stripped):
    scan = stripped[0]["flair"]
    voxels = array(scan).astype(np.float32)
    voxels[70, 100, 80:83] = np.nan, np.inf, np.nan
    prepared = prepare({"flair": Grid.of(scan).image(voxels)})
    assert prepared.notes == ["3 NaN or infinite voxels of FLAIR were filled in."]
    mended = array(resample(scan_of(prepared, "flair"), Grid.of(scan)))
    clean = array(resample(scan_of(prepare({"flair": scan}), "flair"), Grid.of(scan)))
    assert mended[70, 100, 80:83] == pytest.approx(clean[70, 100, 80:83], abs=0.7)


@pytest.mark.parametrize(
    "name",
    [
        "brats_2013_pat0006_1",  # Z-scored, and FLAIR lacks a third of the brain.
        "BraTS-SSA-00096-000",  # Half of the brain is fluid.
        "Brats18_TCIA12_466_1",  # Nothing enhances.
    ],
)
def test_unusual_patients_are_accepted_as_they_are(patient, name):
    prepared = prepare(find_case(patient(name)).scans)
    assert prepared.transforms == {}
    assert not [note for note in prepared.notes if "skull" in note or "different people" in note]


@pytest.mark.parametrize("tumour", [True, False])
def test_the_phantom_is_accepted(tumour):
    assert prepare(make_phantom(spacing=2, tumour=tumour).scans).notes == []


def test_motion_is_undone_the_same_way_every_time(stripped):
    scans = only(stripped[0], "flair", "t1c")
    flair, motion = raw_study.moved(scans["flair"], np.random.default_rng(1))
    study = scans | {"flair": raw_study.thick_sliced(flair)}
    prepared = prepare(study)
    points = Grid.of(flair).index_to_lps(np.argwhere(array(scans["t1c"]))[::9999, ::-1])
    returned = [prepared.transforms["flair"].TransformPoint(motion.TransformPoint(point)) for point in points.tolist()]
    assert np.linalg.norm(returned - points, axis=1).mean() < 1
    assert dice(brain_on(prepared, flair), array(scans["t1c"]) != 0) > 0.98
    assert "FLAIR was moved" in prepared.notes[0]
    assert np.array_equal(array(scan_of(prepare(study), "flair")), array(scan_of(prepared, "flair")))


def test_a_scan_with_a_distant_origin_is_brought_back(stripped):
    scans = only(stripped[0], "t2", "t1c")
    away = (
        Grid.of(scans["t2"]).moved(matrix_of(sitk.TranslationTransform(3, (150, -90, 200)))).image(array(scans["t2"]))
    )
    back = prepare(scans | {"t2": away}).transforms["t2"]
    middle = np.array(scans["t2"].TransformIndexToPhysicalPoint((80, 100, 75)))
    assert back.TransformPoint((middle + np.array((150, -90, 200))).tolist()) == pytest.approx(middle, abs=0.7)


def test_ripples_of_spline_interpolation_are_not_brain(stripped):
    scan = sitk.Cast(stripped[0]["t1c"], sitk.sitkFloat32)
    rippled = sitk.Resample(scan, sitk.TranslationTransform(3, (0.4, 0.3, 0.2)), sitk.sitkBSpline)
    assert dice(brain_on(prepare({"t1c": rippled}), scan), array(scan) != 0) > 0.97


def test_a_raw_study_keeps_its_brain_and_tumour(stripped):
    scans, labels = stripped
    prepared = prepare(raw_study.raw_study(only(scans, "flair", "t1c"), np.random.default_rng(2)))
    brain = brain_on(prepared, labels)
    assert dice(brain, raw_study.brain_of(scans)) > 0.95
    assert brain[array(labels) > 0].mean() > 0.98
    assert any("skull was removed" in note for note in prepared.notes)


@pytest.mark.parametrize(("name", "brightness"), [("t1c", 2.2), ("flair", 2.0)])
def test_a_bright_tumour_against_the_skull_is_kept(stripped, name, brightness):
    scan = stripped[0][name]
    voxels = array(scan)
    z, y, x = np.ogrid[tuple(map(slice, voxels.shape))]
    tumour = ((z - 85) ** 2 + (y - 105) ** 2 + (x - np.flatnonzero(voxels[85, 105])[0] - 5) ** 2 < 20**2) & (voxels > 0)
    voxels[tumour] = brightness * np.median(voxels[voxels > 0])
    head = raw_study.with_skull({name: Grid.of(scan).image(voxels)}, np.random.default_rng(0))
    assert brain_on(prepare(head), scan)[tumour].mean() > 0.95


def test_a_small_head_in_zero_air_is_not_taken_for_a_stripped_brain(stripped):
    scan = sitk.BinShrink(sitk.Cast(stripped[0]["t1c"], sitk.sitkFloat32), [2, 2, 2])
    scan.SetSpacing((1.8, 1.8, 1.8))
    voxels = array(scan)
    height, level = ndimage.distance_transform_edt(voxels == 0, 1.8), np.median(voxels[voxels > 0])
    head = Grid.of(scan).image(np.select([height == 0, height < 6, height < 10], [voxels, 0.1 * level, 1.5 * level]))
    assert dice(brain_on(prepare({"t1c": head}), scan), voxels != 0) > 0.95


def test_the_real_head_with_three_sequences(ms_head):
    prepared, published = prepare(find_case(ms_head).scans), read_image(ms_head / "brain_mask_on_flair.nii.gz")
    assert dice(brain_on(prepared, published), array(published) > 0) > 0.92
    assert (
        max(raw_study.distances_from_published(ms_head, prepared.transforms)[name].mean() for name in ("t1", "t2"))
        < 1.5
    )


def test_the_real_head_with_a_tumour(shared_data):
    folder = shared_data / "heads" / "tumour-t1c"
    prepared, outline = prepare({"t1c": folder / "brain1_image.nrrd"}), read_image(folder / "brain1_label.nrrd")
    assert brain_on(prepared, outline)[array(outline) > 0].mean() > 0.97
    assert 1400 < array(prepared.grid.image(prepared.brain)).sum() / 1000 < 1850


def test_a_supplied_mask_is_used(ms_head):
    mask = read_image(ms_head / "brain_mask_on_flair.nii.gz")
    mask[:160, :, :] = 0
    prepared = prepare({"flair": ms_head / "flair.nii.gz"}, mask)
    assert dice(brain_on(prepared, mask), array(mask) > 0) > 0.98
    assert not array(scan_of(prepared, "flair"))[array(prepared.grid.image(prepared.brain)) == 0].any()


def test_a_strong_bias_field_is_removed_and_a_weak_one_left():
    random = np.random.default_rng(0)
    z, y, x = np.ogrid[-1:1:90j, -1:1:100j, -1:1:80j]
    brain, tumour = x * x + y * y + z * z < 1, (x - 0.5) ** 2 + y * y + z * z < 0.15
    tissue = (brain * random.normal(100 + 100 * tumour, 5)).astype(np.float32)
    corrected = without_bias(tissue * np.exp(0.5 * x - 0.3 * y * z).astype(np.float32), brain)
    assert np.std(np.log(corrected[brain] / tissue[brain])) < 0.02
    assert without_bias(tissue * np.exp(0.1 * x).astype(np.float32), brain) is None


def test_cancelling(stripped):
    def cancel(fraction, message):
        if fraction > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        prepare(only(stripped[0], "t2"), progress=cancel)


@pytest.mark.parametrize(("name", "millilitres"), [("united-imaging", 1673), ("mccausland", 1544), ("siemens", 1567)])
def test_whole_heads_keep_all_their_brain(patient, name, millilitres):
    """The volumes are deepbet's, which takes in some fluid. 10 % is about 2 mm. No head was learned from."""
    assert prepare(find_case(patient(name)).scans).brain.sum() / 1000 == pytest.approx(millilitres, rel=0.1)


def test_a_head_without_its_base_keeps_its_tumour(shared_data):
    image, outline = (
        read_image(shared_data / "heads" / "tumour-t1c" / f"brain1_{name}.nrrd")[:, :, 9:]
        for name in ("image", "label")
    )
    assert brain_on(prepare({"t1c": image}), outline)[array(outline) > 0].mean() > 0.95


def test_registration_ends_in_one_place_wherever_it_starts(ms_head):
    scans, random = read_into(standardise, find_case(ms_head).scans), np.random.default_rng(0)
    points, ends = (
        random.normal(0, 30, (20, 3)) + scans["flair"].grid.index_to_lps(np.array(scans["flair"].grid.size) / 2),
        [],
    )
    for _ in range(4):
        motion = sitk.Euler3DTransform(
            points[0].tolist(), *random.uniform(-0.2, 0.2, 3), random.uniform(-15, 15, 3).tolist()
        )
        back = find_motion(scans["flair"], scans["t2"].moved(matrix_of(motion))).transform
        ends.append([back.TransformPoint(motion.TransformPoint(point)) for point in points.tolist()])
    assert np.ptp(ends, axis=0).max() < 0.15


def test_a_third_scan_shows_the_brain_where_two_that_agree_stop(patient):
    scans = {name: read_image(path) for name, path in find_case(patient("TCGA_DU_5855")).scans.items()}
    lowest = scans["t1c"].GetDepth() // 3
    cut = {name: scans[name][:, :, lowest:] for name in ("flair", "t1")} | only(scans, "t1c")
    assert dice(*(brain_on(prepare(each), scans["t1c"]) for each in (scans, cut))) > 0.97
