import json
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

import braintumorseg as bts
from braintumorseg.cli.main import main
from braintumorseg.fiedler import outliner
from braintumorseg.fiedler.settings import ClusterSettings
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.phantom import make_phantom
from braintumorseg.images.reading import read_volume
from Testing.benchmarks.patients import dice
from Testing.benchmarks.spectral_patients import deepest, mask_of, ras_of, region_mask
from Testing.images import read_image, resample, same_grid

GRID = Grid((72, 80, 64), (2.0,) * 3, (-72.0, -80.0, -64.0), (1, 0, 0, 0, 1, 0, 0, 0, 1))
RAS = GRID.index_to_ras(np.indices(GRID.shape)[::-1].transpose(1, 2, 3, 0))
CENTRE, ELSEWHERE = (20, 10, 6), (-30, -20, 0)
HEAD = np.linalg.norm(RAS / (56, 64, 50), axis=-1)


def ball(radius, centre=CENTRE):
    return np.linalg.norm(RAS - centre, axis=-1) <= radius


def head(*painted, noise=4.0):
    """Brain, dark bone and bright scalp, painted over with (mask, intensity) pairs."""
    voxels = np.select([HEAD < 1, HEAD < 1.08, HEAD < 1.2], [100.0, 20, 220])
    for mask, intensity in painted:
        voxels = np.where(mask, intensity, voxels)
    return GRID.image(np.abs(voxels + np.random.default_rng(0).normal(0, noise, GRID.shape)).astype(np.float32))


@cache
def bright():
    return head((ball(16), 190))


@cache
def phantom():
    return make_phantom(spacing=(1.2, 1.2, 2.0))


def value_at(image, point):
    return image[np.round(Grid.of(image).ras_to_index(point)).astype(int).tolist()]


VESSEL = np.linalg.norm((RAS - CENTRE)[..., 1:], axis=-1) < 2.1
MOTTLE = 175 + 40 * np.sin(RAS / 2.5).prod(axis=-1)
LESIONS = {
    "bright": [(ball(16), 190)],
    "dark": [(ball(16), 45)],
    "mottled": [(ball(16), MOTTLE)],
    "dark centre in a bright rim": [(ball(16), 210), (ball(11), 50)],
    "on a vessel": [(VESSEL & (HEAD < 1), 200), (ball(16), 190)],
    "dark beside a ventricle": [(ball(14, (-13, 10, 6)), 25), (ball(16), 50)],
}


@pytest.mark.parametrize("noise", [0, 5])
@pytest.mark.parametrize("kind", LESIONS)
def test_one_click_outlines_a_lesion(kind, noise):
    assert dice(ball(16), mask_of(bts.spectral(head(*LESIONS[kind], noise=noise), [CENTRE]))) > 0.9


def test_a_tumour_against_the_skull_does_not_leak_into_the_scalp():
    lesion = ball(16, (46, 0, 0)) & (HEAD < 1)
    found = mask_of(bts.spectral(head((lesion, 210)), [(44, 0, 0)]))
    assert dice(lesion, found) > 0.9
    assert not found[HEAD > 1.08].any()


@pytest.mark.parametrize(("around", "noise"), [(0, 0), (100, 0), (100, 10), (300, 10)])
def test_a_small_image_without_a_head(around, noise):
    lesion = np.linalg.norm(np.indices((48, 48, 48)) - 24, axis=0) < 10
    voxels = np.where(lesion, 200, around) + np.random.default_rng(0).normal(0, noise, lesion.shape)
    assert dice(lesion, mask_of(bts.spectral(sitk.GetImageFromArray(voxels), [(-24, -24, 24)]))) > 0.9


@pytest.mark.parametrize("part", [np.s_[:, :, 35], np.s_[:, 35:36, :], np.s_[:, :, 34:37], np.s_[:, :, 2::3]], ids=str)
def test_single_and_thick_slices(part):
    image, truth = bright()[part], sitk.GetArrayFromImage(GRID.image(ball(16))[part]).astype(bool)
    found = mask_of(bts.spectral(image, [(20, 10, 0) if image.GetDimension() == 2 else CENTRE]))
    assert dice(truth.reshape(found.shape), found) > 0.9


def test_the_plain_pick_is_the_cluster_under_the_point():
    ring = head(*LESIONS["dark centre in a bright rim"])
    for chosen in (ClusterSettings(dif_clusters=50), ClusterSettings.paper()):
        result = bts.spectral(ring, [CENTRE], pick="cluster", settings=chosen)
        under = sitk.GetArrayFromImage(result.clusters) == value_at(result.clusters, CENTRE)
        assert np.array_equal(mask_of(result), under)
        assert dice(ball(11), under) > 0.9


def test_results_lie_on_the_images_grid_and_leave_it_alone():
    image = phantom().scans["t1c"]
    before = sitk.Hash(image)
    result = bts.spectral(image, inside=[phantom().tumour_centre], outside=[])
    assert same_grid(result.labels, image) and same_grid(result.clusters, image)
    assert result.volume_ml == pytest.approx(mask_of(result).sum() * np.prod(image.GetSpacing()) / 1000)
    assert dice(np.isin(sitk.GetArrayFromImage(phantom().labels), [1, 3, 4]), mask_of(result)) > 0.9
    assert sitk.Hash(image) == before


@pytest.mark.parametrize(
    ("resaved", "least"),
    [
        (lambda image: sitk.DICOMOrient(image, "AIR"), 1),
        (lambda image: sitk.Cast(image, sitk.sitkFloat64) * 1e-4 - 3, 0.99),
        (lambda image: sitk.Mask(sitk.Cast(image, sitk.sitkFloat32), image != 0, np.nan), 0.97),
        (
            lambda image: sitk.Mask(
                sitk.Cast(image, sitk.sitkFloat32) - np.median(sitk.GetArrayFromImage(image)[40, 60:130, 60:130]) - 0.3,
                image != 0,
            ),
            0.97,
        ),
    ],
    ids=["axes", "scale", "not a number around the brain", "zero mean"],
)
def test_how_a_scan_was_saved_does_not_matter(resaved, least):
    image, point = phantom().scans["flair"], [phantom().tumour_centre]
    other = resample(bts.spectral(resaved(image), point).labels, Grid.of(image), labels=True)
    assert dice(mask_of(bts.spectral(image, point)), sitk.GetArrayFromImage(other) > 0) >= least


POINTS = st.tuples(*[st.integers(-14, 14).map(lambda step: 2 * step)] * 3)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.lists(POINTS, min_size=2, max_size=6, unique=True), st.floats(-1, 1), st.sampled_from(["grow", "cluster"]))
def test_points_are_always_obeyed(points, looseness, pick):
    inside, outside = points[::2], points[1::2]
    labels = bts.spectral(bright(), inside, outside, looseness=looseness, pick=pick).labels
    assert [value_at(labels, point) for point in inside + outside] == [1] * len(inside) + [0] * len(outside)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.permutations([0, 1, 2]),
    st.tuples(st.integers(1, 12), st.integers(8, 30), st.integers(8, 30)),
    st.tuples(*[st.sampled_from([0.05, 0.7, 1.0, 3.0, 9.0])] * 3),
    st.sampled_from(
        [ClusterSettings(), ClusterSettings.paper(), ClusterSettings(1000, 1000, 2), ClusterSettings(0, 0)]
    ),
    st.sampled_from([0, 30]),
)
def test_any_shape_of_image_gives_an_outline(axes, shape, spacing, chosen, noise):
    voxels = np.random.default_rng(0).normal(100, noise, shape)
    voxels[:, :4, :4] += 80
    image = sitk.GetImageFromArray(voxels.transpose(axes).astype(np.int16))
    image.SetSpacing(spacing)
    corner = Grid.of(image).index_to_ras(np.subtract(image.GetSize(), 1))
    try:
        result = bts.spectral(image, [(0, 0, 0)], [corner], settings=chosen)
    except bts.InputError as refusal:
        assert "empty background" in str(refusal) and not noise
    else:
        assert (value_at(result.labels, (0, 0, 0)), value_at(result.labels, corner)) == (1, 0)
        assert same_grid(result.clusters, image)


def test_a_point_adds_a_second_lesion_and_another_removes_a_lobe():
    second = ball(10, ELSEWHERE)
    assert dice(ball(16) | second, mask_of(bts.spectral(head((ball(16) | second, 190)), [CENTRE, ELSEWHERE]))) > 0.9
    lobe = ball(11, (-2, 10, 6)) & ~ball(16)
    lobed = head((lobe, 165), (ball(16), 190))
    assert mask_of(bts.spectral(lobed, [CENTRE]))[lobe].mean() > 0.7
    assert dice(ball(16), mask_of(bts.spectral(lobed, [CENTRE], [(-4, 10, 6)]))) > 0.9


def test_looser_outlines_hold_tighter_ones():
    image, point = phantom().scans["flair"], [phantom().tumour_centre]
    tight, usual, loose = (mask_of(bts.spectral(image, point, looseness=value)) for value in (-1, 0, 1))
    assert (tight <= usual).all() and (usual <= loose).all()
    assert tight.sum() * 1.05 < usual.sum() < loose.sum() / 1.05


def test_the_outline_stays_within_an_roi():
    found = mask_of(bts.spectral(bright(), [CENTRE], roi=[(60, -40, -40), (13, 40, 40)]))
    assert not found[RAS[..., 0] < 13].any()
    assert dice(ball(16) & (RAS[..., 0] > 13), found) > 0.9


def test_toggles_add_and_remove_whole_clusters_and_the_last_one_counts():
    image = head((ball(16) | ball(8, ELSEWHERE), 190), (ball(7), 50))
    rim, toggles = (20, 10, 18), [(ELSEWHERE, False), (CENTRE, False), (ELSEWHERE, True)]
    found = mask_of(bts.spectral(image, [rim], toggles=toggles, settings=ClusterSettings(dif_clusters=50)))
    assert found[ball(8, ELSEWHERE)].mean() > 0.9 and found[ball(7)].mean() < 0.1


def test_a_further_sequence_on_another_grid_shows_what_the_first_cannot():
    turned = sitk.DICOMOrient(bright(), "PSL")
    assert dice(ball(16), mask_of(bts.spectral(head(), [CENTRE]))) < 0.7
    assert dice(ball(16), mask_of(bts.spectral(head(), [CENTRE], channels=[turned]))) > 0.9


def test_nothing_is_worked_out_twice_until_the_voxels_change(monkeypatch):
    calls = []
    for name in ("cluster", "Lesion"):
        real = getattr(outliner, name)
        monkeypatch.setattr(outliner, name, lambda *given, name=name, real=real: calls.append(name) or real(*given))
    image = head((ball(15), 180))
    first = mask_of(bts.spectral(image, [CENTRE]))
    assert calls == ["Lesion"]
    for _ in range(2):
        assert bts.spectral(image, [CENTRE, (24, 10, 6)], [(0, 0, 0)], looseness=1).clusters.GetSize() == GRID.size
    assert np.array_equal(mask_of(bts.spectral(image, [CENTRE])), first) and calls == ["Lesion", "cluster"]
    image[30, 30, 30] = 0
    bts.spectral(image, [CENTRE])
    assert calls == ["Lesion", "cluster", "Lesion"]


@settings(derandomize=True, max_examples=12, deadline=None)
@given(
    st.lists(st.tuples(POINTS, st.booleans()), min_size=2, max_size=6, unique_by=lambda each: each[0]), st.floats(-1, 1)
)
def test_an_inside_point_never_removes_tumour_and_an_outside_point_never_adds_any(points, looseness):
    image, chosen = phantom().scans["t1c"], {True: [phantom().tumour_centre], False: []}
    before = mask_of(bts.spectral(image, chosen[True], looseness=looseness))
    for offset, inside in points:
        chosen[inside].append(np.add(phantom().tumour_centre, offset) * (0.7, 0.7, 0.7) + 3)
        after = mask_of(bts.spectral(image, chosen[True], chosen[False], looseness=looseness))
        assert (before <= after).all() if inside else (after <= before).all()
        before = after


def test_a_point_leaves_a_like_structure_that_it_is_not_in_alone():
    lobes = [ball(9, (20, 10 + side * 21, 6)) & ~ball(16) for side in (1, -1)]
    image = head((lobes[0] | lobes[1], 175), (ball(16), 190))
    before, after = (mask_of(bts.spectral(image, [CENTRE], outside)) for outside in ([], [(20, 34, 6)]))
    assert before[lobes[0]].mean() > 0.7 and after[lobes[0]].mean() < 0.4
    assert after[lobes[1]].sum() > 0.97 * before[lobes[1]].sum()


@pytest.mark.parametrize("radius", [4, 7, 24])
def test_a_round_enhancing_mass_in_a_real_head(ms_head, radius):
    """As a meningioma or a metastasis would show. This head is in the test part."""
    scan = read_volume(next(ms_head.glob("t1*.nii.gz")))
    centre = scan.grid.index_to_ras(np.array(scan.grid.size) / 2) + np.array([32, 0, 22])
    z, y, x = np.indices(scan.grid.shape, sparse=True)
    offsets = (np.array([x, y, z], object) - scan.grid.ras_to_index(centre)) * scan.grid.spacing
    mass = sum(offsets**2) <= radius**2
    voxels = np.where(mass, scan.voxels / 3 + 1.5 * np.median(scan.voxels[mass]), scan.voxels)
    assert dice(mass, mask_of(bts.spectral(Volume(voxels, scan.grid), [centre]))) > (0.7 if radius < 5 else 0.85)


def test_only_the_surroundings_of_the_points_are_clustered_in_a_long_image():
    voxels = np.concatenate([sitk.GetArrayFromImage(bright())[:45], *[sitk.GetArrayFromImage(head())[25:45]] * 12])
    body = sitk.GetImageFromArray(voxels)
    body.SetSpacing(GRID.spacing), body.SetOrigin(GRID.origin)
    result = bts.spectral(body, [CENTRE])
    assert not sitk.GetArrayFromImage(result.clusters)[110:].any()
    assert dice(ball(16)[:45], mask_of(result)[:45]) > 0.9


def test_cancelling_leaves_the_next_call_sound():
    def cancel(fraction, message):
        if message == "Outlining" and fraction > 0.5:
            raise bts.Cancelled

    image = head((ball(14), 170))
    with pytest.raises(bts.Cancelled):
        bts.spectral(image, [CENTRE], progress=cancel)
    assert dice(ball(14), mask_of(bts.spectral(image, [CENTRE]))) > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inside": []}, "at least one point"),
        ({"inside": [(500, 0, 0)]}, r"inside point \(500, 0, 0\) is outside the image"),
        ({"outside": [(0, 0, -90)]}, "outside point .* is outside the image"),
        ({"inside": [(66, 74, 56)]}, "empty background"),
        ({"outside": [(20.2, 10, 6)]}, "both inside and outside"),
        ({"inside": [(1, 2)]}, "three finite numbers"),
        ({"inside": [(1, 2, np.nan)]}, "three finite numbers"),
        ({"inside": [CENTRE] * 201}, "limit is 200"),
        ({"roi": [(0, 0, 0), (5, 5, 5)]}, "outside the ROI"),
        ({"roi": [(0, 0, 0), (0, 5, 5)]}, "opposite corners"),
        ({"looseness": 2}, "from -1 to 1"),
        ({"pick": "best"}, "grow or cluster"),
        ({"toggles": [((66, 74, 56), True)]}, "no cluster"),
        ({"channels": [sitk.Image(9, 9, 9, sitk.sitkInt16)]}, "must be aligned"),
        ({"image": GRID.image(np.full(GRID.shape, 7, np.int16))}, "same value everywhere"),
        ({"image": sitk.Image(50, 1, 1, sitk.sitkInt16)}, "too small"),
    ],
)
def test_refusals_name_the_cause(arguments, message):
    with pytest.raises(bts.InputError, match=message):
        bts.spectral(**{"image": bright(), "inside": [CENTRE], **arguments})


def test_the_command_gives_what_the_call_gives(tmp_path, capsys):
    scan, labels, clusters = (str(tmp_path / name) for name in ("scan.nii.gz", "labels.nrrd", "clusters.mha"))
    sitk.WriteImage(bright(), scan)
    words = "--inside 20 10 6 --inside -30 -20 0 --outside 20 10 18 --looseness -0.5 --window 5 --json"
    assert main(["spectral", scan, "-o", labels, "--clusters", clusters, *words.split()]) == 0
    expected = bts.spectral(
        scan, [CENTRE, ELSEWHERE], [(20, 10, 18)], looseness=-0.5, settings=ClusterSettings(window=5)
    )
    assert sitk.Hash(read_image(labels)) == sitk.Hash(expected.labels)
    assert sitk.Hash(read_image(clusters)) == sitk.Hash(expected.clusters)
    assert json.loads(capsys.readouterr().out)["rows"][0]["volume_ml"] == pytest.approx(expected.volume_ml, abs=0.01)


@pytest.mark.parametrize(
    "words",
    ["-o scan.nrrd", "-o a.nrrd --clusters a.nrrd", "-o a.png --clusters b.nrrd", "-o a.nrrd --outside 20 10 6"],
)
def test_a_refused_command_writes_nothing(words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sitk.WriteImage(bright(), "scan.nrrd")
    assert main(["spectral", "scan.nrrd", "--inside", "20", "10", "6", *words.split()]) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["scan.nrrd"]
    assert sitk.Hash(read_image("scan.nrrd")) == sitk.Hash(bright())
    assert capsys.readouterr().err.splitlines()[-1].startswith("braintumorseg: ")


def test_a_patient_kept_out_of_the_fit(patient):
    case = bts.find_case(patient("BraTS2021_00003"))
    image, truth = read_image(case.scans["flair"]), region_mask(bts.read_tumour(case.labels), "whole")
    assert dice(truth, mask_of(bts.spectral(image, [ras_of(deepest(truth), image)]))) > 0.88


def test_a_real_head_with_skull_and_thick_slices(shared_data):
    folder = shared_data / "heads" / "tumour-t1c"
    generous = sitk.GetArrayFromImage(read_image(folder / "brain1_label.nrrd")) > 0
    assert dice(generous, mask_of(bts.spectral(folder / "brain1_image.nrrd", [(-41, -24, 26)]))) > 0.7
