"""DICOM SEG and RTSTRUCT, wherever a segmentation is taken."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import braintumorseg as bts
from braintumorseg.images.cases import find_cases
from braintumorseg.images.dicom.contours import filled
from braintumorseg.images.reading import read_volume
from Testing import dicom_files
from Testing.apart import tmp_path_without_neighbours  # noqa: F401
from Testing.dicom_files import (
    scan,
    write_rtstruct,
    write_seg,
    write_series,
)
from Testing.images import whole_mask

# An odd number of pixels, so that frames of single bits start within a byte.
GRID = replace(dicom_files.GRID, size=(21, 19, 12))
BOXES = {"Edema": [(2, 14, 3, 15, z) for z in (1, 2, 3, 9)], "Enhancing tumor": [(5, 9, 6, 11, z) for z in (2, 3)]}


def mask_of(boxes):
    mask = np.zeros(GRID.shape, bool)
    for left, right, top, bottom, z in boxes:
        mask[z, top:bottom, left:right] ^= True
    return mask


def outline_of(boxes):
    return [(z, np.array([(x, y), (X, y), (X, Y), (x, Y)]) - 0.5) for x, X, y, Y, z in boxes]


MASKS = {name: mask_of(boxes) for name, boxes in BOXES.items()}
ML = {"whole": MASKS["Edema"].sum() * GRID.voxel_ml, "enhancing": MASKS["Enhancing tumor"].sum() * GRID.voxel_ml}


def volumes(source):
    return {row["region"]: row["volume_ml"] for row in bts.measure(source).rows}


@pytest.mark.parametrize(
    ("seg", "nrrd"),
    [
        ("liver.dcm", "liver_seg.nrrd"),
        ("24x38x3/seg/label.seg", "24x38x3/nrrd/label.nrrd"),
        ("sparse-labelmap-noppv.dcm", "sparse_labelmap_noppv_seg.nrrd"),
    ],
)
def test_a_real_seg_is_the_nrrd_that_it_was_made_from(shared_data, seg, nrrd):
    folder = shared_data / "dicom" / "segmentations"
    assert [segment.name for segment in bts.read_segmentation(folder / seg).segments] == ["Liver"]
    assert bts.compare(folder / nrrd, folder / seg).rows[0]["dice"] == 1


def test_real_overlapping_segments(shared_data):
    folder = shared_data / "dicom" / "segmentations"
    read = bts.read_segmentation(folder / "partial_overlaps.dcm")
    sources = [sitk.GetArrayFromImage(sitk.ReadImage(path)) for path in folder.glob("partial_overlaps-*.nrrd")]
    assert [segment.name for segment in read.segments] == ["GREEN", "ORANGE", "PURPLE", "LIGHT_BLUE", "DARK_BLUE"]
    assert (read.code_counts @ read.holds).tolist() == [sum((each == n).sum() for each in sources) for n in range(1, 6)]


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL"])
@pytest.mark.parametrize("measures", [None, {}, {"SliceThickness": 3}, {"SpacingBetweenSlices": -4}])
def test_a_seg_with_overlaps_and_empty_slices(tmp_path, kind, measures):
    path = write_seg(tmp_path / "seg.dcm", MASKS, GRID, kind, measures)
    assert {region: volumes(path)[region] for region in ML} == pytest.approx(ML)
    assert np.array_equal(whole_mask(bts.export(path, reference=GRID), "enhancing"), MASKS["Enhancing tumor"])
    assert bts.measure(path).warnings == []


@pytest.mark.parametrize("place", ["rt.dcm", "series/rt", "plan/rt.dcm"])
def test_an_rtstruct_fills_the_grid_of_its_series(tmp_path, place):
    write_series(tmp_path / "series", scan(0, GRID), "FLAIR")
    path = write_rtstruct(tmp_path / place, {name: outline_of(boxes) for name, boxes in BOXES.items()}, GRID)
    read = bts.export(path)
    assert read.grid.same_as(GRID)
    assert np.array_equal(whole_mask(read, read.regions["whole"]), MASKS["Edema"])
    assert volumes(bts.find_case(tmp_path).labels) == volumes(path)
    seg = write_seg(tmp_path / "seg.dcm", MASKS, GRID)
    assert {row["dice"] for row in bts.compare(seg, path).rows[:3]} == {1}


def test_an_rtstruct_alone_with_a_hole(tmp_path):
    ring = [*BOXES["Edema"], *BOXES["Enhancing tumor"]]
    path = write_rtstruct(tmp_path / "rt.dcm", {"GTV": outline_of(ring)}, GRID)
    assert volumes(path)["whole"] == pytest.approx(ML["whole"] - ML["enhancing"], rel=0.02)
    assert "no series" in bts.measure(path).notes[0]


def test_a_plans_organs_and_margins_are_not_tumour(tmp_path):
    write_series(tmp_path, scan(0, GRID), "FLAIR")
    outlines = {
        "Brain": [(1, 20, 1, 18, z) for z in range(11)],
        "PTV_60": BOXES["Edema"],
        "GTV1": BOXES["Enhancing tumor"],
    }
    roles = dict.fromkeys(outlines, "ORGAN")
    path = write_rtstruct(tmp_path / "rt", {name: outline_of(boxes) for name, boxes in outlines.items()}, GRID, roles)
    assert volumes(path)["whole"] == pytest.approx(ML["enhancing"])
    write_rtstruct(path, {"Brain": outline_of(outlines["Brain"])}, GRID, roles)
    assert bts.find_case(tmp_path).labels is None


def test_polygons_are_filled_as_a_winding_count_says():
    random, (y, x) = np.random.default_rng(0), np.mgrid[:20, :24]
    for _ in range(30):
        polygon = random.uniform(-5, 28, (7, 2))
        rays = (polygon[:, 0, None, None] - x) + 1j * (polygon[:, 1, None, None] - y)
        turns = np.angle(np.roll(rays, -1, axis=0) / rays).sum(axis=0) / (2 * np.pi)
        assert np.array_equal(filled([polygon], (20, 24)), np.round(turns) % 2 == 1)


def test_outlines_filed_apart_go_to_their_patient(tmp_path):
    for patient in ("1", "2"):
        write_series(tmp_path / f"p{patient}", scan(0, GRID), "FLAIR", patient=patient)
        write_seg(tmp_path / "outlines" / f"{patient}.dcm", MASKS, GRID, patient=patient)
    assert [(case.name, Path(case.labels).name) for case in find_cases(tmp_path)] == [("p1", "1.dcm"), ("p2", "2.dcm")]


def test_a_study_of_raters_takes_both_kinds(tmp_path):
    folder = tmp_path / "study" / "p1"
    write_series(folder / "scans", scan(0, GRID), "FLAIR")
    write_rtstruct(folder / "plan.dcm", {name: outline_of(boxes) for name, boxes in BOXES.items()}, GRID)
    for name in ("first", "second"):
        write_seg(folder / f"{name}.dcm", MASKS, GRID)
    rows = bts.validate(folder.parent, tmp_path / "out", jobs=1).rows
    assert {row["source"] for row in rows} == {"first", "second", "plan"}


def test_a_seg_serves_as_a_mask(tmp_path):
    path = write_seg(tmp_path / "seg.dcm", {"Brain": MASKS["Edema"]}, GRID)
    assert np.array_equal(read_volume(path).on(GRID, nearest=True), MASKS["Edema"])


@pytest.mark.parametrize("lost", [3, 90, 400, 900])
def test_truncated_files_are_refused(tmp_path, lost):
    outlines = {name: outline_of(boxes) for name, boxes in BOXES.items()}
    for path in (write_seg(tmp_path / "seg.dcm", MASKS, GRID), write_rtstruct(tmp_path / "rt.dcm", outlines, GRID)):
        path.write_bytes(path.read_bytes()[:-lost])
        with pytest.raises(bts.DamagedFileError):
            bts.measure(path)


def test_no_page_or_table_shows_the_name_of_a_dicom_file(tmp_path):
    folder = tmp_path / "SURNAME_series"
    for path in write_series(folder, scan(0, GRID), "FLAIR", PatientName="Surname"):
        last = path.rename(path.with_name(f"SURNAME.MR.{path.name}.IMA"))
    seg = write_seg(tmp_path / "SURNAME.SEG.dcm", MASKS, GRID, PatientName="Surname")
    for scans in (last, folder, bts.find_case(folder).scans):
        bts.report(seg, tmp_path / "report.html", scans=scans)
        assert "SURNAME" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    other = write_seg(tmp_path / "second.dcm", MASKS, GRID, PatientName="Surname")
    assert {row["source"] for row in bts.staple([seg, other]).rows} == {"SEG series 300", "second"}
