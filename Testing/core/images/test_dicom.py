"""Reading one DICOM series."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import replace
from datetime import date
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

import braintumorseg as bts
from braintumorseg import DamagedFileError, InputError
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.dicom.series import series_at
from braintumorseg.images.phantom import make_phantom
from braintumorseg.images.reading import read_volume
from braintumorseg.preparation.study import prepare
from Testing.dicom_files import GRID, TIMINGS, save, scan, write_enhanced, write_series

SCAN, OTHER = scan(0), scan(1)
SAGITTAL = Grid((12, 10, 1), direction=(0, 0, -1, 1, 0, 0, 0, -1, 0))


def assert_is(source, expected=SCAN):
    found = read_volume(source)
    assert found.grid.same_as(expected.grid)
    assert np.array_equal(found.voxels, expected.voxels)


def frames_of(volume, **groups):
    return [(volume, index, groups) for index in range(len(volume.voxels))]


@pytest.mark.parametrize(
    "name",
    [
        "ge-classic", "hitachi-classic", "jpeg2000", "philips-classic", "siemens-enhanced",
        "philips-enhanced-two-volumes", "segmentations/24x38x3/multiframe",
    ],
)  # fmt: skip
def test_real_series_agree_with_dcm2niix(shared_data, tmp_path, name):
    folder = shared_data / "dicom" / name
    subprocess.run([sys.executable, "-m", "dcm2niix", "-p", "n", "-o", tmp_path, folder], capture_output=True)
    magnitude = nibabel.load(min(tmp_path.glob("*.nii"), key=lambda path: len(path.name)))
    expected = Volume(magnitude.get_fdata().T, Grid.from_ras_affine(magnitude.affine, magnitude.shape)).upright()
    found = read_volume(folder).upright()
    assert found.grid.same_as(expected.grid)
    assert np.allclose(found.voxels, expected.voxels, rtol=1e-6)


def test_a_series_by_its_folder_an_ancestor_one_slice_or_a_zip(tmp_path):
    folder = tmp_path / "Jürgen" / "série 1" / "resources" / "DICOM"
    paths = write_series(folder, SCAN, "T2")
    shutil.copy(paths[2], folder / "copy")
    archive = Path(shutil.make_archive(tmp_path / "study", "zip", tmp_path / "Jürgen"))
    for source in (folder, tmp_path / "Jürgen", paths[4], archive, archive / "série 1"):
        assert_is(source)


def test_slices_that_end_as_analyze_files_do(tmp_path):
    for path in write_series(tmp_path, SCAN, "T2"):
        path.rename(path.with_suffix(".img"))
    assert_is(bts.find_case(tmp_path).scans["t2"])


def test_a_series_gives_its_date_and_its_slices_headers(tmp_path):
    write_enhanced(tmp_path / "all", frames_of(SCAN))
    series = series_at(tmp_path)
    groups = pydicom.dcmread(series.files[0]).PerFrameFunctionalGroupsSequence
    places = [groups[frame.index].PlanePositionSequence[0] for _, frame in series.slices]
    assert series.study_date == date(2023, 1, 5)
    indices = series.grid().lps_to_index([place.ImagePositionPatient for place in places])
    assert np.allclose(indices, [(0, 0, at) for at in range(9)], atol=1e-3)


@pytest.mark.parametrize("spacing", [-4, 0, 9])
def test_spacing_between_slices_does_not_place_them(tmp_path, spacing):
    write_series(tmp_path / "classic", SCAN, "T2", SpacingBetweenSlices=spacing, SliceThickness=3)
    write_enhanced(tmp_path / "enhanced" / "all", frames_of(SCAN, measures={"SpacingBetweenSlices": spacing}))
    assert_is(tmp_path / "classic")
    assert_is(tmp_path / "enhanced")


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
)
def test_transfer_syntaxes(tmp_path, syntax):
    def encode(dataset):
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.PixelData = (
            np.frombuffer(dataset.PixelData, "<i2").astype("<i2" if syntax.is_little_endian else ">i2").tobytes()
        )

    write_series(tmp_path, SCAN, "T2", change=encode)
    assert_is(tmp_path)


def compressed(folder, codec, volume=SCAN):
    """The streams are GDCM's, or pydicom's own for RLE."""
    paths = write_series(folder, volume, "T2", PatientName="Secret^Name")
    for path, pixels in zip(paths, volume.voxels, strict=True):
        dataset = pydicom.dcmread(path)
        if codec == "RLE":
            dataset.compress(uid.RLELossless, encoding_plugin="pydicom")
        else:
            sitk.WriteImage(sitk.GetImageFromArray(pixels), path, True, imageIO="GDCMImageIO", compressor=codec)
            packed = pydicom.dcmread(path)
            dataset["PixelData"] = packed["PixelData"]
            dataset.file_meta.TransferSyntaxUID = packed.file_meta.TransferSyntaxUID
        assert dataset.file_meta.TransferSyntaxUID.is_compressed
        save(dataset, path)
    return paths


@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000", "RLE"])
def test_compressed_pixels_reach_itk_under_a_plain_name_and_without_the_patient(tmp_path, monkeypatch, codec):
    signed = Volume(SCAN.voxels - 300, GRID)
    compressed(tmp_path / "plain", codec, signed)
    folder = (tmp_path / "plain").rename(tmp_path / "Jürgen")
    (tmp_path / "public").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("PUBLIC", str(tmp_path / "public"))
    seen, read = [], sitk.ReadImage
    monkeypatch.setattr(sitk, "ReadImage", lambda p, **k: seen.append((p, Path(p).read_bytes())) or read(p, **k))
    assert_is(folder, signed)
    assert len(seen) == 9
    assert all(path.isascii() and b"Secret" not in content for path, content in seen)
    assert not any((tmp_path / "public").iterdir())


def test_jpeg_ls(tmp_path):
    jpeg_ls = pytest.importorskip("jpeg_ls")

    def encode(dataset):
        pixels = np.frombuffer(dataset.PixelData, np.uint16).reshape(dataset.Rows, -1).copy()
        dataset.add_new("PixelData", "OB", pydicom.encaps.encapsulate([bytes(jpeg_ls.encode_array(pixels))]))
        dataset["PixelData"].is_undefined_length = True
        dataset.file_meta.TransferSyntaxUID = uid.JPEGLSLossless

    unsigned = Volume(SCAN.voxels.astype(np.uint16), GRID)
    write_series(tmp_path, unsigned, "T2", change=encode)
    assert_is(tmp_path, unsigned)


@pytest.mark.parametrize("start", ["meta", "magic", "dataset"])
@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
def test_files_with_no_preamble(tmp_path, start, syntax):
    for path in write_series(tmp_path, SCAN, "T2", change=lambda d: setattr(d.file_meta, "TransferSyntaxUID", syntax)):
        content = path.read_bytes()
        meta_end = 144 + int.from_bytes(content[140:144], "little")
        path.write_bytes(content[{"magic": 128, "meta": 132, "dataset": meta_end}[start] :])
    assert_is(tmp_path)


def test_bits_above_the_stored_ones_are_no_part_of_a_value(tmp_path):
    def twelve_bits(dataset):
        dataset.BitsStored, dataset.HighBit = 12, 11
        dataset.PixelData = (np.frombuffer(dataset.PixelData, "<u2") & 0x0FFF | 0x4000).tobytes()

    signed = Volume(SCAN.voxels - 300, GRID)
    write_series(tmp_path, signed, "T2", change=twelve_bits)
    assert_is(tmp_path, signed)


def test_enhanced_frames_are_sorted_and_each_has_its_own_scale(tmp_path):
    scales = [{"RescaleSlope": at + 1, "RescaleIntercept": -at} for at in range(9)]
    write_enhanced(tmp_path / "all", [(SCAN, at, {"PixelValueTransformationSequence": scales[at]}) for at in range(9)])
    steps = np.arange(9)[:, None, None]
    assert_is(tmp_path / "all", Volume(SCAN.voxels * (steps + 1) - steps, GRID))


def test_enhanced_frames_over_several_files(tmp_path):
    write_enhanced(tmp_path / "a", frames_of(SCAN)[::2])
    write_enhanced(tmp_path / "b", frames_of(SCAN)[1::2])
    assert_is(tmp_path)


@pytest.mark.parametrize(
    ("wanted", "other"),
    [
        ({"MREchoSequence": {"EffectiveEchoTime": 100}}, {"MREchoSequence": {"EffectiveEchoTime": 12}}),
        ({}, {"MRImageFrameTypeSequence": {"ComplexImageComponent": "PHASE"}}),
        ({}, {"MRImageFrameTypeSequence": {"FrameType": ["DERIVED", "PRIMARY", "T2", "MEAN"]}}),
    ],
)
def test_of_two_volumes_in_an_enhanced_file_the_scan_is_taken(tmp_path, wanted, other):
    assert_is(write_enhanced(tmp_path / "all", frames_of(SCAN, **wanted) + frames_of(OTHER, **other)))


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (frames_of(SCAN) + frames_of(OTHER), "several images at one position"),
        (frames_of(SCAN)[:4] + frames_of(SCAN)[5:], "missing"),
        ([f for time in (2, 4) for f in frames_of(SCAN, MREchoSequence={"EffectiveEchoTime": time})], "2 volumes"),
    ],
)
def test_enhanced_frames_that_make_no_one_volume(tmp_path, frames, cause):
    with pytest.raises(InputError, match=cause):
        read_volume(write_enhanced(tmp_path / "all", frames))


@pytest.mark.parametrize(
    ("grid", "tags"),
    [
        (SAGITTAL, {}),
        (replace(GRID, size=(20, 20, 1)), {}),
        (replace(GRID, size=(12, 10, 1), origin=(0, 0, -90)), {"ImageType": ["DERIVED", "SECONDARY"]}),
        (replace(GRID, size=(12, 10, 1)), {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}),
        (SAGITTAL, {"ImagePositionPatient": None, "ImageOrientationPatient": None}),
    ],
)
def test_a_planning_image_inside_a_series(tmp_path, grid, tags):
    write_series(tmp_path, SCAN, "T2")
    (planning,) = write_series(tmp_path, scan(3, grid), "T2", **tags)
    for source in (tmp_path, planning, bts.find_case(tmp_path).scans["t2"]):
        assert_is(source)


@pytest.mark.parametrize("description", ["pd+t2_tse_tra", "AX DUAL ECHO", "T2", ""])
def test_proton_density_and_t2_in_one_series(tmp_path, description):
    first, *_ = write_series(tmp_path, OTHER, description, **TIMINGS["pd"])
    write_series(tmp_path, SCAN, description, **TIMINGS["t2"])
    assert list(bts.find_case(tmp_path).scans) == ["t2"]
    for source in (tmp_path, first, bts.find_case(tmp_path).scans["t2"]):
        assert_is(source)


@pytest.mark.parametrize("index", [0, 4, 8])
@pytest.mark.parametrize("kept", [140, 200, 420, 560, -250, -100, -1])
def test_a_truncated_slice_is_refused_without_its_name(tmp_path, index, kept):
    path = write_series(tmp_path, SCAN, "T2")[index]
    path.write_bytes(path.read_bytes()[:kept])
    for source in (tmp_path, bts.find_case(tmp_path).scans["t2"]):
        with pytest.raises(DamagedFileError) as caught:
            read_volume(source)
        assert path.name not in str(caught.value)


@pytest.mark.parametrize("codec", ["JPEG", "RLE"])
def test_a_truncated_compressed_slice_is_refused(tmp_path, codec):
    path = compressed(tmp_path, codec)[-1]
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(DamagedFileError):
        read_volume(tmp_path)


def test_a_flipped_bit_in_a_zip_is_noticed(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for path in write_series(tmp_path / "series", SCAN, "T2"):
            archive.write(path, f"DICOM\\{path.name}")
    assert_is(tmp_path / "a.zip")
    content = bytearray((tmp_path / "a.zip").read_bytes())
    content[content.index(SCAN.voxels[3].tobytes()) + 50] ^= 4
    (tmp_path / "b.zip").write_bytes(content)
    with pytest.raises(DamagedFileError):
        read_volume(tmp_path / "b.zip")


def test_what_has_no_sure_geometry_is_refused(tmp_path):
    write_series(tmp_path / "gap", SCAN, "T2")[4].unlink()
    write_series(tmp_path / "bare", SCAN, "T2", ImageOrientationPatient=None)
    write_series(tmp_path / "tilt", scan(0, Grid((12, 10, 9), direction=(1, 0, 0, 0, 1, 0.3, 0, 0, 1))), "T2")
    for name, cause in {"gap": "missing", "bare": "does not say where", "tilt": "sheared"}.items():
        with pytest.raises(InputError, match=cause):
            read_volume(tmp_path / name)


@pytest.mark.parametrize(
    ("declared", "encoding"), [(None, "latin-1"), ("ISO_IR 100", "latin-1"), ("ISO_IR 192", "utf-8")]
)
def test_text_is_decoded(tmp_path, declared, encoding):
    for number in (1, 2):
        write_series(tmp_path, SCAN, "Schädel".encode(encoding), number, SpecificCharacterSet=declared)
    with pytest.raises(InputError, match=r"2 DICOM series.*Schädel"):
        read_volume(tmp_path)


def test_a_ct_series_is_refused_even_by_force(tmp_path):
    write_series(tmp_path, read_volume(make_phantom(spacing=4).scans["t1"]), "Head", Modality="CT")
    with pytest.raises(InputError, match="is a CT"):
        prepare({"t1c": tmp_path}, force=True)


def test_pydicom_is_loaded_only_for_dicom(tmp_path):
    sitk.WriteImage(SCAN.image(), tmp_path / "flair.nii")
    (tmp_path / "notes.txt").write_text("none")
    program = "import sys, braintumorseg as b; b.measure; b.find_case(sys.argv[1]); sys.exit('pydicom' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program, tmp_path], cwd=Path(bts.__file__).parents[1]).returncode == 0
