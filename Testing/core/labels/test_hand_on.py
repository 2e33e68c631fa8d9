"""Masks, surfaces and DICOM, read back by other people's programs."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from scipy.spatial import KDTree

import braintumorseg as bts
from braintumorseg.cli.main import main
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.dicom.contours import filled, traced
from braintumorseg.images.reading import read_volume
from Testing.apart import tmp_path_without_neighbours  # noqa: F401
from Testing.dicom_files import OBLIQUE, scan, write_series
from Testing.images import whole_mask

GRID = Grid((45, 39, 14), (0.9, 1.1, 3.0), (4.0, -7.0, 9.0), OBLIQUE)
CLASSES = {2: "oedema", 4: "enhancing", 1: "necrosis"}
REAL = ["ge-classic", "hitachi-classic", "philips-classic", "jpeg2000", "siemens-enhanced"]


def tumour_on(grid):
    """Two lesions, one of them a ring within a ring."""
    places = np.indices(grid.shape).T / grid.shape
    first, second = (np.linalg.norm(places - centre, axis=-1).T for centre in ((0.4, 0.4, 0.4), (0.5, 0.85, 0.8)))
    values = np.select([first < 0.13, first < 0.22, first < 0.33, second < 0.12], [1, 4, 2, 4]).astype(np.uint8)
    return bts.Segmentation.of_labels(Volume(values, grid), {1: "necrosis", 2: "oedema", 4: "enhancing"})


@pytest.fixture
def series(tmp_path):
    write_series(tmp_path / "mr", scan(grid=GRID), "T1 post", FrameOfReferenceUID="1.2.3", PatientName="Anonymous")
    return tmp_path / "mr"


def tool(name):
    found = shutil.which(name, path=str(Path(sys.executable).parent)) or shutil.which(name)
    return found or pytest.skip(f"{name} is not installed")


def same(found, tumour):
    return all(
        np.array_equal(
            Volume(whole_mask(found, name), found.grid).on(tumour.grid, nearest=True), whole_mask(tumour, name)
        )
        for name in CLASSES.values()
    )


@pytest.mark.parametrize("name", ["oblique", *REAL])
@pytest.mark.parametrize("kind", ["seg", "rtstruct"])
def test_dicom_refers_to_its_series_passes_the_validator_and_reads_back(name, kind, series, shared_data, tmp_path):
    folder = series if name == "oblique" else shutil.copytree(shared_data / "dicom" / name, tmp_path / "real")
    tumour, path = tumour_on(read_volume(folder).grid), tmp_path / "out" / "tumour.dcm"
    warnings = bts.export(tumour, path, reference=folder, format=kind).warnings
    written, images = pydicom.dcmread(path), [pydicom.dcmread(file) for file in folder.iterdir()]
    # The real series were anonymised, and lost their frame of reference.
    assert len(warnings) == (name != "oblique")
    for keyword in ("PatientID", "PatientName", "StudyInstanceUID", *["FrameOfReferenceUID"] * (not warnings)):
        assert written[keyword].value == images[0].get(keyword, "")
    referenced = {element.value for element in written.iterall() if element.keyword == "ReferencedSOPInstanceUID"}
    assert referenced - {written.StudyInstanceUID} == {image.SOPInstanceUID for image in images}
    assert same(bts.read_tumour(path), tumour)
    lines = subprocess.run([tool("dciodvfy"), path], capture_output=True, text=True).stderr.splitlines()
    assert lines and [line for line in lines if line.startswith("Error")] == []


def test_dcmqi_reads_the_segments_their_codes_and_their_places(series, tmp_path):
    tumour = tumour_on(GRID)
    bts.export(tumour, tmp_path / "seg.dcm", reference=series)
    words = ["--inputDICOM", tmp_path / "seg.dcm", "--outputDirectory", tmp_path, "-t", "nrrd", "--mergeSegments"]
    subprocess.run([tool("segimage2itkimage"), *words], check=True, capture_output=True)
    numbers = read_volume(tmp_path / "1.nrrd").on(GRID, nearest=True)
    assert all(np.array_equal(numbers == at, whole_mask(tumour, name)) for at, name in enumerate(CLASSES.values(), 1))
    assert all(code in (tmp_path / "meta.json").read_text() for code in ("79654002", "6574001", "12738006"))


def test_vtk_fills_the_contours_to_the_same_voxels(series, tmp_path):
    vtk = pytest.importorskip("vtkmodules.vtkImagingStencil")
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
    from vtkmodules.vtkCommonCore import vtkPoints

    tumour = tumour_on(GRID)
    bts.export(tumour, tmp_path / "rt.dcm", reference=series, format="rtstruct")
    for name, region in zip(CLASSES.values(), pydicom.dcmread(tmp_path / "rt.dcm").ROIContourSequence, strict=True):
        found = np.zeros(GRID.shape, bool)
        for contour in region.ContourSequence:
            indices, points = GRID.lps_to_index(np.reshape(contour.ContourData, (-1, 3))), vtkPoints()
            assert np.abs(indices[:, 2] - round(indices[0, 2])).max() < 1e-3
            points.SetData(numpy_to_vtk(indices * (1, 1, 0)))
            lasso, image = vtk.vtkLassoStencilSource(), vtk.vtkImageStencilToImage()
            lasso.SetPoints(points)
            lasso.SetOutputWholeExtent(0, 44, 0, 38, 0, 0)
            image.SetInputConnection(lasso.GetOutputPort())
            image.Update()
            # United and not subtracted, so a hole is right only if a keyhole leads to it.
            found[round(indices[0, 2])] |= (
                vtk_to_numpy(image.GetOutput().GetPointData().GetScalars()).reshape(39, 45) > 0
            )
        assert np.array_equal(found, whole_mask(tumour, name))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(arrays(int, (7, 8), elements=st.integers(0, 3), fill=st.nothing()).filter(np.any))
def test_any_slice_is_traced_to_one_polygon_a_piece(numbers):
    polygons = traced(mask := numbers > 0)
    assert len(polygons) == ndimage.label(mask)[1]
    assert np.array_equal(sum(filled([polygon], mask.shape) for polygon in polygons), mask)


def test_a_results_warnings_and_origin_travel_through_dicom(phantom, tmp_path):
    write_series(tmp_path / "mr", Volume.of(phantom.scans["flair"]), "FLAIR", FrameOfReferenceUID="1.2.3")
    result = bts.segment(flair=tmp_path / "mr")
    bts.export(result, tmp_path / "seg.dcm", reference=tmp_path / "mr")
    back = bts.read_tumour(tmp_path / "seg.dcm")
    assert back.warnings == result.warnings != [] and back.regions.keys() == result.regions.keys()
    assert pydicom.dcmread(tmp_path / "seg.dcm").SegmentSequence[0].SegmentAlgorithmType == "AUTOMATIC"


def test_a_region_with_a_margin(tmp_path):
    tumour = tumour_on(GRID)
    tumour.save(tmp_path / "labels.nii.gz")
    words = ["export", tmp_path / "labels.nii.gz", "--region", "core", "--margin", "4", "-o", tmp_path / "ctv.nii.gz"]
    assert main([*map(str, words)]) == 0
    core = GRID.index_to_lps(np.argwhere(whole_mask(tumour, {"enhancing", "necrosis"}))[:, ::-1])
    distances = KDTree(core).query(GRID.index_to_lps(np.indices(GRID.shape)[::-1].transpose(1, 2, 3, 0)))[0]
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "ctv.nii.gz")), distances <= 4)
    bts.export(tumour, tmp_path / "core.nii.gz", region="core")
    (row,) = bts.measure(tmp_path / "core.nii.gz").rows
    assert (row["region"], row["volume_ml"]) == ("core", pytest.approx(len(core) * GRID.voxel_ml))


def test_vtk_reads_a_closed_surface_of_the_right_size_and_place(tmp_path):
    reader = pytest.importorskip("vtkmodules.vtkIOGeometry").vtkSTLReader()
    from vtkmodules.vtkFiltersCore import vtkFeatureEdges, vtkMassProperties

    tumour = tumour_on(GRID)
    bts.export(tumour, tmp_path / "tumour.stl")
    reader.SetFileName(str(tmp_path / "tumour.stl"))
    mass, edges = vtkMassProperties(), vtkFeatureEdges()
    edges.FeatureEdgesOff()
    for each in (mass, edges):
        each.SetInputConnection(reader.GetOutputPort())
        each.Update()
    assert edges.GetOutput().GetNumberOfCells() == 0
    assert mass.GetVolume() / 1000 == pytest.approx(tumour.millilitres(CLASSES.values()), rel=0.03)
    points = GRID.index_to_lps(np.argwhere(whole_mask(tumour, CLASSES.values()))[:, ::-1])
    assert np.abs(np.reshape(reader.GetOutput().GetBounds(), (3, 2)).T - [points.min(0), points.max(0)]).max() < 2


def test_refusals_write_nothing_and_replace_nothing(series, tmp_path):
    tumour, one_slice = tumour_on(GRID), next(series.iterdir())
    (tmp_path / "theirs.stl").write_text("solid theirs")
    write_series(tmp_path / "bare", scan(grid=GRID), "T1", 2, StudyInstanceUID=None)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for output, options, message in [
        ("a.dcm", {}, "refers to the series"),
        ("a.dcm", {"reference": tmp_path / "bare"}, "no StudyInstanceUID"),
        ("a.nii", {"reference": series, "format": "rtstruct"}, "another format"),
        ("a.nii", {"region": "ventricle"}, "Choose from"),
        ("a.nii", {"margin": float("nan")}, "from 0 to 50"),
        ("a.nii", {"region": "core", "to": "brats2023"}, "no label convention"),
        ("theirs.stl", {}, "not ours"),
        (one_slice, {"reference": series, "format": "seg", "overwrite": True}, "not ours"),
    ]:
        with pytest.raises(bts.InputError, match=message):
            bts.export(tumour, tmp_path / output, **options)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for _ in range(2):
        bts.export(tumour, tmp_path / "ours.dcm", reference=series)
