import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import braintumorseg as bts
from braintumorseg.cli.main import main
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.rigid import rotation_by
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.reading import read_volume
from braintumorseg.images.writing import write_image
from braintumorseg.labels.record import Provenance
from braintumorseg.preparation.alignment import moved
from Testing.dicom_files import write_series
from Testing.visits import revisit

MAIN, OTHER = (25, 0, 10), (-30, 25, 0)


@pytest.fixture(scope="module")
def head(stripped):
    """A real brain at 2 mm, with its middle at the origin."""
    scan = Volume.of(stripped[0]["t1c"]).binned(2)
    return moved(scan, shift(-scan.grid.index_to_lps(np.array(scan.grid.size) / 2)))


def shift(by, turn=(0, 0, 0)):
    return np.vstack([np.column_stack([rotation_by(np.radians(turn)), by]), [0, 0, 0, 1]])


def visit(head, number, lesions, enhancing=True, **made):
    """Balls by their centres and radii, in a head that lies otherwise at each visit."""
    grid = Grid((110, 90, 70), origin=(-55.0, -40.0, -30.0))
    places, values = (
        grid.index_to_lps(np.indices(grid.shape)[::-1].transpose(1, 2, 3, 0)),
        np.zeros(grid.shape, np.uint8),
    )
    for centre, radius in lesions.items():
        values[np.linalg.norm(places - centre, axis=-1) <= radius] = 2 if enhancing else 1
    random = np.random.default_rng(number)
    motion = shift(random.uniform(-20, 20, 3), random.uniform(-14, 14, 3)) if number else np.eye(4)
    labels = bts.Segmentation.of_labels(
        Volume(values, grid), {1: "oedema", 2: "enhancing"}, provenance=Provenance(**made)
    )
    return bts.Case(f"visit {number}", {"t1c": moved(head, motion)}, labels.moved(motion))


def followed(head, *visits, enhancing=True, **options):
    return bts.follow([visit(head, at, each, enhancing) for at, each in enumerate(visits)], **options)


@pytest.mark.parametrize("by", ["product", "volume"])
@pytest.mark.parametrize(
    ("enhancing", "radii", "responses"),
    [
        (True, (15, 15, 16.3, 17.3), "stable stable progression"),
        (True, (18, 13.2, 12, 14, 0), "stable partial progression complete"),
        (False, (18, 16.2, 15, 12), "stable minor partial"),
    ],
)
def test_the_thresholds_of_rano(head, by, enhancing, radii, responses):
    found = followed(head, *({MAIN: radius} if radius else {} for radius in radii), enhancing=enhancing, by=by)
    assert [row["response"] for row in found.rows] == ["baseline", *responses.split()]
    assert found.region == ("enhancing" if enhancing else "whole")
    for at, (row, radius) in enumerate(zip(found.rows[1:], radii[1:], strict=True), 1):
        assert row["product_mm2"] == pytest.approx(4 * radius**2, rel=0.1) and row["new_lesions"] == 0
        assert row["volume_from_baseline_percent"] == pytest.approx(100 * (radius / radii[0]) ** 3 - 100, abs=2)
        assert row["volume_from_nadir_percent"] == pytest.approx(100 * (radius / min(radii[:at])) ** 3 - 100, abs=3)


def test_a_new_lesion_is_progression_once_it_is_measurable_and_keeps_its_number(head):
    found = followed(head, {MAIN: 18}, {MAIN: 12, OTHER: 3.5}, {MAIN: 11, OTHER: 7}, {MAIN: 9, OTHER: 7})
    assert [(row["response"], row["new_lesions"]) for row in found.rows[1:]] == [
        ("partial", 0), ("progression", 1), ("progression", 0),
    ]  # fmt: skip
    assert [row["lesion"] for row in found.lesions] == [1] * 4 + [2] * 3


def test_a_lesion_that_hovers_at_the_limit_of_measurable_is_no_change(head):
    rows = followed(head, {MAIN: 6.5, OTHER: 4.4}, {MAIN: 6.5, OTHER: 4.9}, {MAIN: 6.5, OTHER: 4.4}).rows
    assert [row["response"] for row in rows] == ["baseline", "stable", "stable"]


def test_enhancement_that_appears_in_a_tumour_without_any_is_progression(head):
    first, second = visit(head, 0, {MAIN: 18}, False), visit(head, 0, {MAIN: 18}, False)
    second.labels.codes[12:26, 12:26, 12:26] = 2
    assert bts.follow([first, second]).rows[1]["response"] == "progression"


def test_what_cannot_be_compared_is_not_passed_off_as_a_response(head):
    baseline, small = visit(head, 0, {MAIN: 18}), {MAIN: 8}
    for later, reason in [
        (visit(head, 1, small, unseen=frozenset({"whole"})), "It shows core, enhancing"),
        (visit(head, 1, small, settings={"model": "ours"}, doubtful=True), "doubts"),
        (visit(head, 1, {(25, 0, 38): 8}), "cut off"),
    ]:
        rows = bts.follow([baseline, later, visit(head, 2, {MAIN: 18})]).rows
        assert [row["response"] for row in rows] == ["baseline", "not evaluable", "stable"] and reason in rows[1][
            "reason"
        ]
    doubted = visit(head, 0, small, settings={"model": "ours"}, doubtful=True)
    assert bts.follow([doubted, visit(head, 1, {MAIN: 18})]).rows[1]["response"] == "not evaluable"


def test_another_persons_head_is_refused(head, patient):
    other = read_volume(bts.find_case(patient("BraTS2021_00000")).scans["t1c"])
    cases = [visit(head, 0, {MAIN: 15}), replace(visit(head, 1, {MAIN: 15}), scans={"t1c": other})]
    with pytest.raises(bts.InputError, match=r"visit 1: .*different people"):
        bts.follow(cases)


def test_measure_registers_with_scans_and_without_them_calls_nothing_new(head):
    before, after = visit(head, 0, {MAIN: 20, OTHER: 6}), visit(head, 1, {MAIN: 20, OTHER: 6, (-30, -25, 0): 6})
    blind = bts.measure(after.labels, earlier=before.labels)
    assert not {"new", "gone"} & {row.get("status") for row in blind.lesions + blind.diameters}
    found = bts.measure(after.labels, scans=after.scans, earlier=before.labels, earlier_scans=before.scans)
    assert sorted(row["status"] for row in found.lesions) == ["matched", "matched", "new"]


def test_dates_come_from_dicom_from_names_or_from_the_option(head, tmp_path):
    def folder(name, number, day=None, **tags):
        case = visit(head, number, {MAIN: 15})
        scan = Volume(case.scans["t1c"].voxels.astype(np.int16), case.scans["t1c"].grid)
        if day:
            write_series(tmp_path / name, scan, "T1 post", day=day, **tags)
        else:
            write_image(scan, tmp_path / name / "t1c.nii")
        case.labels.save(tmp_path / name / "tumour_mask.nii.gz")
        return tmp_path / name

    visits = [folder("p/scan 2024-06-01", 1), folder("p/first", 0, "20230105"), folder("p/ses-20231109", 2)]
    for given in (visits, tmp_path / "p"):
        rows = bts.follow(given).rows
        assert [row["date"] for row in rows] == ["2023-01-05", "2023-11-09", "2024-06-01"]
        assert [row["visit"] for row in rows[::2]] == ["first", "scan 2024-06-01"]
    rows = bts.follow(visits[:2], dates=["2020-01-01", None]).rows
    assert [(row["visit"], row["outlined_by"]) for row in rows] == [("scan 2024-06-01", "user"), ("first", "user")]
    for options, message in [
        ({"dates": ["2020-01-01"]}, "one date for each"),
        ({"dates": ["1/2/2020", None, None]}, "is no date"),
        ({"visits": [*visits, folder("undated", 3)]}, "not in order"),
        ({"visits": [visits[1], folder("someone", 3, "20240101", patient="8")]}, "different patient IDs"),
    ]:
        with pytest.raises(bts.InputError, match=message):
            bts.follow(**{"visits": visits} | options)


def test_the_command_on_a_real_patient_who_returns_unchanged_and_then_grown(stripped, tmp_path, capsys):
    (scans, labels), random, sizes = stripped, np.random.default_rng(0), []
    scans = {name: sitk.BinShrink(sitk.Cast(scans[name], sitk.sitkFloat32), (1, 1, 2)) for name in ("flair", "t1c")}
    for name, factor in (("b", 1), ("a", 1), ("c", 1.8)):
        own, truth = revisit(scans, labels, random, factor)
        sizes.append(np.count_nonzero(sitk.GetArrayFromImage(truth)))
        for sequence, scan in own.items():
            write_image(scan, tmp_path / name / f"{sequence}.nii")
    words = ["follow", *(tmp_path / name for name in "bac"), "-o", tmp_path / "out", "--title", "<b>", "--json"]
    assert main([*map(str, words)]) == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [(row["visit"], row["response"], row["new_lesions"]) for row in rows] == [
        ("b", "baseline", 0), ("a", "stable", 0), ("c", "progression", 0),
    ]  # fmt: skip
    assert rows[2]["whole_ml"] / rows[0]["whole_ml"] == pytest.approx(sizes[2] / sizes[0], rel=0.05)
    assert [row["response"] for row in csv.DictReader((tmp_path / "out/visits.csv").open())] == [
        r["response"] for r in rows
    ]
    assert bts.measure(tmp_path / "out/c.nii.gz").rows[0]["volume_ml"] == pytest.approx(rows[2]["whole_ml"])
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;" in page and "not been tested after surgery" in page and page.count("<svg") == 2
    assert str(tmp_path) not in page and page.count("<img") >= 6
