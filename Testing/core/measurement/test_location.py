import numpy as np
import pytest

import braintumorseg as bts
from braintumorseg.geometry.rigid import rotation_by
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.reading import read_volume
from braintumorseg.preparation.alignment import moved


@pytest.fixture(scope="module")
def atlas(shared_data):
    folder = shared_data / "atlas-sri24"
    lines = (line.split() for line in (folder / "SRI24-tzo116plus.txt").read_text().splitlines())
    values, labels = {words[1]: int(words[0]) for words in lines if words}, read_volume(folder / "tzo116plus.nii.gz")

    def structure(*names):
        return Volume(np.isin(labels.voxels, [values[name] for name in names]).view(np.uint8), labels.grid)

    return structure, read_volume(folder / "spgr-2mm.nii.gz")


@pytest.mark.parametrize(
    ("names", "place"),
    [
        (["Frontal_Mid_L"], ("left", "frontal", False)),
        (["Temporal_Mid_R"], ("right", "temporal", False)),
        (["Parietal_Sup_R"], ("right", "parietal", False)),
        (["Occipital_Mid_L"], ("left", "occipital", False)),
        (["Thalamus_L"], ("left", "thalamus", False)),
        (["Putamen_R"], ("right", "basal ganglia", False)),
        (["Insula_L"], ("left", "insula", False)),
        (["Cerebelum_8_R"], ("right", "cerebellum", False)),
        (["Frontal_Sup_Medial_L"], ("left", "frontal", False)),
        (["Frontal_Sup_Medial_L", "Frontal_Sup_Medial_R"], ("both", "frontal", True)),
    ],
)
def test_the_atlas_own_structures_are_found_however_the_head_lies(atlas, names, place):
    structure, scan = atlas
    random, motion = np.random.default_rng(list(names[0].encode())), np.eye(4)
    motion[:3] = np.column_stack([rotation_by(random.uniform(-0.35, 0.35, 3)), random.uniform(-80, 80, 3)])
    found = bts.measure(moved(structure(*names), motion), brain=moved(scan, motion))
    assert tuple(found.rows[0][column] for column in ("side", "lobe", "crosses_midline")) == place
    assert found.location[0]["share_percent"] > 70
    assert sum(row["share_percent"] for row in found.location) == pytest.approx(100)


def test_a_saved_result_knows_its_place_without_a_scan_until_it_is_moved(result, tmp_path):
    result.save(tmp_path / "labels.nii.gz")
    saved = read_volume(tmp_path / "labels.nii.gz")
    assert bts.measure(saved).rows[0]["lobe"] == bts.measure(result).rows[0]["lobe"] is not None
    assert bts.measure(moved(saved, np.eye(4) + np.diag([30.0], 3))).rows[0]["lobe"] is None


def test_a_head_with_its_skull(shared_data):
    folder = shared_data / "heads" / "tumour-t1c"
    row = bts.measure(folder / "brain1_label.nrrd", scans=folder / "brain1_image.nrrd").rows[0]
    assert (row["side"], row["crosses_midline"]) == ("left", False) and row["lobe"] in (
        "parietal",
        "frontal",
        "temporal",
    )
