"""Measurements against shapes of known size."""

import csv
import json
import math
from itertools import combinations

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

import braintumorseg as bts
from braintumorseg.cli.main import main
from braintumorseg.geometry.grid import Grid
from braintumorseg.images.phantom import make_phantom
from braintumorseg.labels.conventions import CONVENTIONS
from braintumorseg.measurement.diameters import largest_diameters
from Testing.images import tag_classes

NECROSIS, OEDEMA, ENHANCING, CAVITY_2024 = 1, 2, 4, 4
CENTRE = ("centre_r_mm", "centre_a_mm", "centre_s_mm")


def grid_about_zero(spacing=(1, 1, 1), angles=(0, 0, 0), extent=(130, 80, 60)):
    size = np.round(np.divide(extent, spacing)).astype(int)
    direction = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    origin = -direction @ ((size - 1) / 2 * spacing)
    return Grid(tuple(size.tolist()), tuple(map(float, spacing)), tuple(origin), tuple(direction.ravel()))


def painted(grid, *shapes, convention="brats2013"):
    """Ellipsoids, each (value, RAS centre, radii along R, A and S), in order."""
    ras = grid.index_to_ras(np.indices(grid.shape).reshape(3, -1)[::-1].T)
    voxels = np.zeros(len(ras), np.uint8)
    for value, centre, radii in shapes:
        voxels[np.sum(((ras - centre) / radii) ** 2, axis=1) <= 1] = value
    image = grid.image(voxels.reshape(grid.shape))
    return tag_classes(image, CONVENTIONS[convention]) if convention else image


def millilitres(*radii):
    return 4 / 3 * math.pi * math.prod(radii) / 1000


def by_region(result):
    return {row["region"]: row for row in result.rows}


def ring(centre, scale=1.0):
    return [(OEDEMA, centre, 24 * scale), (ENHANCING, centre, 15 * scale), (NECROSIS, centre, 9 * scale)]


@pytest.mark.parametrize(
    ("spacing", "angles"), [((1, 1, 1), (0, 0, 0)), ((0.6, 0.9, 3), (12, -9, 25)), ((2.5, 0.8, 0.8), (-15, 6, 0))]
)
def test_nested_spheres_on_any_grid(spacing, angles):
    result = bts.measure(painted(grid_about_zero(spacing, angles), *ring((28, 5, -2))))
    rows = by_region(result)
    whole, core, necrosis = (millilitres(radius, radius, radius) for radius in (24, 15, 9))
    expected = {"whole": whole, "core": core, "enhancing": core - necrosis, "necrosis": necrosis}
    expected |= {"oedema": whole - core, "non-enhancing": 0}
    assert {name: row["volume_ml"] for name, row in rows.items()} == pytest.approx(expected, rel=0.02)
    assert [rows["whole"][column] for column in CENTRE] == pytest.approx((28, 5, -2), abs=0.1)
    assert (rows["whole"]["side"], rows["whole"]["lesions"]) == ("right", 1)
    found = result.diameters[0]
    assert (found["longest_mm"], found["perpendicular_mm"]) == pytest.approx((30, 30), abs=max(spacing[:2]))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(0, 90), st.floats(0.5, 1.2), st.floats(0.5, 1.2), st.floats(14, 25), st.floats(0.3, 0.7))
def test_diameters_of_an_ellipsoid_are_its_axes(angle, x_mm, y_mm, long_radius, ratio):
    grid = grid_about_zero((x_mm, y_mm, 4), (0, 0, angle), (60, 60, 28))
    result = bts.measure(painted(grid, (ENHANCING, (1, 2, 0), (long_radius * ratio, long_radius, 10))))
    row = result.diameters[0]
    assert row["longest_mm"] == pytest.approx(2 * long_radius, abs=max(x_mm, y_mm))
    assert row["perpendicular_mm"] == pytest.approx(2 * long_radius * ratio, abs=max(x_mm, y_mm))
    longest, perpendicular = (np.subtract(line.end, line.start) for line in result.lines)
    assert np.linalg.norm([longest, perpendicular], axis=1) == pytest.approx(
        [row["longest_mm"], row["perpendicular_mm"]]
    )
    assert longest @ perpendicular == pytest.approx(0, abs=1e-6)
    assert abs(longest[1]) > 0.95 * row["longest_mm"]
    assert np.mean([result.lines[0].start, result.lines[0].end], axis=0) == pytest.approx((1, 2, 0), abs=2)


@pytest.mark.parametrize("seed", range(8))
def test_longest_diameter_equals_brute_force_and_skipping_slices_loses_nothing(seed):
    pieces = ndimage.label(ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(6, 24, 24)), 2) > 0)[0]
    lesion, pixel = pieces == np.bincount(pieces[pieces > 0]).argmax(), np.array([0.7, 1.3])
    best = largest_diameters(lesion, lesion, pixel)
    singly = [largest_diameters(one[None], one[None], pixel).product_mm2 for one in lesion if one.any()]
    assert best.product_mm2 == pytest.approx(max(singly))
    flat, count = ndimage.label(lesion[int(best.ends[0, 0])], np.ones((3, 3)))
    steps = [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)]
    edges = [((np.argwhere(flat == n)[:, None] + steps) * pixel).reshape(-1, 2) for n in range(1, count + 1)]
    lengths = [max(math.dist(*pair) for pair in combinations(points.tolist(), 2)) for points in edges]
    assert min(abs(length - best.longest_mm) for length in lengths) < 1e-9


@pytest.mark.parametrize("orientation", ["RAS", "PIR", "SLA"])
def test_storage_order_changes_nothing(orientation):
    image = painted(grid_about_zero((1, 1.2, 2), (5, 0, 10)), (ENHANCING, (-20, 3, 0), (8, 14, 25)))
    turned = tag_classes(sitk.DICOMOrient(image, orientation), CONVENTIONS["brats2013"])
    for name, rows in bts.measure(image).tables.items():
        assert bts.measure(turned).tables[name] == [pytest.approx(row) for row in rows]
    assert bts.measure(turned).diameters[0]["longest_mm"] == pytest.approx(28, abs=1.2)


def test_lesions_are_listed_largest_first_and_only_measurable_ones_are_summed():
    shapes = [(ENHANCING, (-40, 0, 0), 4), (OEDEMA, (25, 0, 0), (22, 35, 20)), (OEDEMA, (-20, 30, 0), 1.6)]
    result = bts.measure(painted(grid_about_zero(), *shapes, (ENHANCING, (25, 15, 0), 9), (ENHANCING, (25, -15, 0), 7)))
    assert [(row["lesion"], row["side"]) for row in result.lesions] == [("1", "right"), ("2", "left")]
    assert result.lesions[0]["enhancing_ml"] == pytest.approx(millilitres(9, 9, 9) + millilitres(7, 7, 7), rel=0.03)
    *lesions, total = result.diameters
    assert [(row["lesion"], row["measurable"]) for row in lesions] == [("1.1", True), ("1.2", True), ("2", False)]
    assert total["product_mm2"] == lesions[0]["product_mm2"] + lesions[1]["product_mm2"]
    assert any("(1 here)" in note for note in result.notes)


def test_diameters_end_on_enhancement_and_span_a_broken_rim():
    image = painted(grid_about_zero(), (ENHANCING, (0, 0, 0), 12), (NECROSIS, (0, 0, 0), (30, 6, 25)))
    result = bts.measure(image)
    assert by_region(result)["enhancing"]["lesions"] == 1
    assert result.diameters[0]["longest_mm"] == pytest.approx(24, abs=1)


def test_side_follows_the_head_and_not_the_coordinates():
    phantom = make_phantom(spacing=3)
    labels, scan = (sitk.ConstantPad(one, (60, 0, 0), (0, 0, 0)) for one in (phantom.labels, phantom.scans["t1"]))
    labels = tag_classes(sitk.Flip(labels, (True, False, False), flipAboutOrigin=True), CONVENTIONS["brats2013"])
    scan = sitk.Flip(scan, (True, False, False), flipAboutOrigin=True)
    assert bts.measure(labels, brain=scan).rows[0]["side"] == "right"
    off_centre = painted(grid_about_zero(extent=(300, 60, 60), spacing=(2, 2, 2)), (ENHANCING, (60, 0, 0), 10))
    brain = painted(Grid.of(off_centre), (1, (85, 0, 0), (60, 25, 25)))
    assert bts.measure(off_centre, brain=brain).rows[0]["side"] == "left"
    assert bts.measure(painted(grid_about_zero(), *ring((2, 0, 0)))).rows[0]["side"] == "both"
    assert bts.measure(painted(grid_about_zero(extent=(60, 60, 60)), *ring((4, 0, 0)))).rows[0]["side"] is None


def test_labels_report_only_the_regions_they_can_tell():
    grid = grid_about_zero((2, 2, 2))
    mask = bts.measure(painted(grid, (255, (0, 0, 0), 15), convention=None))
    assert (list(by_region(mask)), mask.diameters[0]["region"]) == (["whole"], "whole")
    two_classes = bts.measure(painted(grid, (1, (0, 0, 0), 20), (2, (0, 0, 0), 10), convention="brats2012"))
    assert list(by_region(two_classes)) == ["whole", "core", "oedema"]
    resected = by_region(bts.measure(painted(grid, (CAVITY_2024, (0, 0, 0), 15), convention="brats2024")))
    assert resected["whole"]["volume_ml"] == 0 < resected["resection cavity"]["volume_ml"]
    empty = bts.measure(painted(grid, convention=None))
    assert [row["volume_ml"] for row in empty.rows] == [0, 0, 0]
    assert (empty.lesions, empty.diameters, empty.lines) == ([], [], [])


def test_change_across_grids_and_conventions():
    shapes = [(1, (25, 0, 0), 19.2), (3, (25, 0, 0), 12), (3, (-40, 20, 0), 8)]
    earlier = painted(grid_about_zero((0.8, 0.8, 2), (0, 8, 5)), *shapes, convention="decathlon")
    present = painted(grid_about_zero(), *ring((28, 0, 0)), (ENHANCING, (-40, -20, 0), 3))
    assert [row["status"] for row in bts.measure(present, earlier=earlier).lesions] == ["matched", *["unmatched"] * 2]
    result = bts.measure(present, earlier=earlier, registered=True)
    assert [row["status"] for row in result.lesions] == ["matched", "new", "gone"]
    assert [row["change_percent"] for row in result.lesions] == pytest.approx([100 * 1.25**3 - 100, None, -100], abs=3)
    assert result.diameters[0]["change_percent"] == pytest.approx(100 * 1.25**2 - 100, abs=5)
    assert result.diameters[0]["earlier_longest_mm"] == pytest.approx(24, abs=0.8)
    rows = by_region(result)
    assert rows["whole"]["change_ml"] == pytest.approx(sum(row["change_ml"] for row in result.lesions))
    assert rows["necrosis"]["change_ml"] is None
    assert rows["non-enhancing"]["change_ml"] is None


def test_merging_splitting_vanishing_and_unregistered_time_points():
    grid = grid_about_zero((2, 2, 2))
    two = painted(grid, (ENHANCING, (-15, 0, 0), 10), (ENHANCING, (15, 0, 0), 8))
    one = painted(grid, (ENHANCING, (0, 0, 0), (30, 14, 14)))
    (merged,) = bts.measure(one, earlier=two).lesions
    assert merged["status"] == "merged"
    assert merged["earlier_volume_ml"] == pytest.approx(bts.measure(two).rows[0]["volume_ml"])
    assert [row["status"] for row in bts.measure(two, earlier=one).lesions] == ["matched", "split off"]
    vanished = bts.measure(painted(grid), earlier=one)
    assert vanished.rows[0]["change_percent"] == vanished.diameters[-1]["change_percent"] == -100
    elsewhere = sitk.Image(two)
    elsewhere.SetOrigin((300, 0, 0))
    apart = bts.measure(two, earlier=elsewhere)
    assert (apart.rows[0]["change_ml"], apart.rows[0]["shift_mm"]) == (0, None)
    assert "status" not in apart.lesions[0]


def test_real_patient_agrees_with_simpleitk(original_patient):
    path = next(original_patient.rglob("*.OT.*.mha"))
    image, rows = sitk.ReadImage(path), by_region(bts.measure(path))
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(sitk.Cast(image, sitk.sitkUInt8))
    for value, name in CONVENTIONS["brats2013"].items():
        assert rows[name]["volume_ml"] == pytest.approx(shapes.GetPhysicalSize(value) / 1000)
        assert [rows[name][column] for column in CENTRE] == pytest.approx(
            np.multiply(shapes.GetCentroid(value), (-1, -1, 1))
        )


def test_command_prints_json_writes_csv_and_refuses_clearly(tmp_path, capsys):
    path, table = str(tmp_path / "outline.nii.gz"), tmp_path / "out.csv"
    sitk.WriteImage(painted(grid_about_zero((2, 2, 2)), (1, 0, 20), (3, 0, 10), convention=None), path)
    assert main(["measure", path, "--csv", str(table)]) == 1
    assert "--labels" in capsys.readouterr().err
    assert not table.exists()
    assert main(["measure", path, "--labels", "decathlon", "--report", path]) == 1
    assert "overwrite" in capsys.readouterr().err
    assert main(["measure", path, "--labels", "decathlon", "--json", "--csv", str(table)]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["rows"][1]["volume_ml"] == pytest.approx(millilitres(10, 10, 10), rel=0.06)
    written = list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))
    assert float(written[1]["volume_ml"]) == printed["rows"][1]["volume_ml"]
    assert {row["table"] for row in written} == {"regions", "lesions", "diameters"}
