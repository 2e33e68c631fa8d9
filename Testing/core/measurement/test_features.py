import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import braintumorseg as bts
from braintumorseg.cli.main import main
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.mesh import Mesh
from braintumorseg.images.writing import write_image


def lumpy():
    """A scan, and a mask with a hole and a second piece."""
    grid = Grid((40, 36, 20), (0.9, 1.1, 2.5))
    x, y, z = np.moveaxis(grid.index_to_lps(np.indices(grid.shape)[::-1].transpose(1, 2, 3, 0)) - (17, 19, 24), -1, 0)
    radius = np.sqrt((x / 13) ** 2 + ((y + x / 3) / 10) ** 2 + (z / 17) ** 2) + 0.08 * np.sin(x / 2) * np.cos(z / 3)
    mask = ((radius < 1) & (radius > 0.3)) | ((x - 13) ** 2 + (y - 13) ** 2 + (z - 15) ** 2 < 14)
    return grid.image(np.round(300 + 9 * x + y**2 + 40 * np.sin(x * y + z)).astype(np.int16)), grid.image(mask)


def test_features_equal_those_of_mirp():
    """mirp.json holds what MIRP, a reference implementation of the IBSI, gives for `lumpy`."""
    theirs = json.loads(Path(__file__).with_name("mirp.json").read_bytes())["features"]
    scan, mask = lumpy()
    tables = bts.measure(mask, scans={"t1c": scan}, features=True).features
    ours = {name: value for rows in tables.values() for name, value in rows[0].items() if "_" in name}
    assert ours == pytest.approx(theirs, rel=1e-4)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(arrays(bool, (4, 4, 4), fill=st.nothing()).filter(np.any), st.sampled_from([1, -1]))
def test_a_mesh_is_closed_and_faces_outwards(mask, handedness):
    mesh = Mesh.of(mask, Grid((4, 4, 4), (1, 2, 3), direction=(handedness, 0, 0, 0, 1, 0, 0, 0, 1)))
    edges = Counter((a, b) for face in mesh.faces.tolist() for a, b in zip(face, np.roll(face, 1), strict=True))
    assert set(edges.values()) == {1} and all((b, a) in edges for a, b in edges)
    assert mask.sum() - 1e-9 <= mesh.volume <= 6 * mask.sum() + 6


def test_intensities_follow_the_registration_of_each_scan(phantom, result, tmp_path):
    flair = sitk.Image(phantom.scans["flair"])
    flair.SetOrigin(np.add(flair.GetOrigin(), (11, -9, 5)).tolist())
    shifted = bts.segment(**phantom.scans | {"flair": flair})
    means = [bts.measure(each, features=True).features["intensity"][0] for each in (result, shifted)]
    assert means[0]["sequence"] == "flair" and means[1]["stat_mean"] == pytest.approx(means[0]["stat_mean"], rel=0.02)


def test_a_folder_gives_tidy_tables_and_names_what_it_could_not_measure(phantom, tmp_path, capsys):
    for patient in ("a", "b"):
        write_image(phantom.scans["t1c"], tmp_path / "patients" / patient / "t1c.nii")
        write_image(phantom.scans["flair"], tmp_path / "patients" / patient / "flair.nii")
    write_image(phantom.labels, tmp_path / "patients/a/seg.nii.gz")
    write_image(phantom.labels > 0, tmp_path / "patients/b/tumour_mask.nii.gz")
    write_image(phantom.scans["t1c"] > 0, tmp_path / "patients/b/brain_mask.nii.gz")
    found = bts.measure(tmp_path / "patients")
    assert [(row["segmentation"], row["region"]) for row in found.features["shape"]] == [
        *(("a/seg", region) for region in ("whole", "core", "enhancing")),
        ("b/tumour_mask", "whole"),
    ]
    flair, whole = (sitk.GetArrayFromImage(image) for image in (phantom.scans["flair"], phantom.labels > 0))
    assert found.features["intensity"][-2]["stat_mean"] == pytest.approx(flair[whole > 0].mean())

    write_image(phantom.labels, tmp_path / "results/a.nii.gz")
    (tmp_path / "results/b.nii.gz").write_bytes(b"broken")
    words = ["measure", tmp_path / "results", "--scan", tmp_path / "patients", "-o", tmp_path / "tables"]
    assert main([*map(str, words)]) == 1
    assert "b was not measured" in capsys.readouterr().err
    rows = list(csv.DictReader((tmp_path / "tables/intensity.csv").open()))
    assert [(row["segmentation"], row["sequence"]) for row in rows] == [("a", "flair"), ("a", "t1c")] * 3
