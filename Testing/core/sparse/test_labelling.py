from dataclasses import replace

import numpy as np
import pytest

from braintumorseg.geometry.boxes import whole_box
from braintumorseg.geometry.grid import Grid
from braintumorseg.sparse.labelling import CodedStudy

MAIN, FURTHER, SPECK = np.s_[:12, :12, :12], np.s_[20:28, :8, :8], np.s_[4:7, 4:7, 4:7]
CLASSES = ("healthy", "oedema", "necrosis", "non-enhancing", "enhancing")


def judged(result, parts):
    """The label left in each part, from its probability of each class."""
    grid, probabilities = Grid((12, 12, 30)), np.zeros((5, 30, 12, 12), np.float32)
    probabilities[0] = 1
    for part, own in parts:
        probabilities[(..., *part)] = np.reshape(own, (5, 1, 1, 1))
    voxels, box = np.arange(probabilities[0].size), whole_box(grid.shape)
    coded = replace(
        result.origin.coded,
        classes=CLASSES,
        grid=grid,
        box=box,
        voxels=voxels,
        probabilities=probabilities.reshape(5, -1),
    )
    return [CLASSES[coded.solve(0)[part].flat[0]] for part, _ in parts]


def test_a_small_lesion_must_be_likelier_than_a_large_one(result):
    assert judged(result, [(MAIN, (0.3, 0.7, 0, 0, 0))]) == ["healthy"]
    assert judged(result, [(MAIN, (0.1, 0.9, 0, 0, 0))]) == ["oedema"]


def test_a_second_lesion_must_be_likelier_than_the_first(result, monkeypatch):
    monkeypatch.setattr(CodedStudy, "smallest_main_lesion_ml", 0.5)
    faint = (1 - CodedStudy.needed_by_main_lesion - 0.01, CodedStudy.needed_by_main_lesion + 0.01, 0, 0, 0)
    assert judged(result, [(MAIN, faint), (FURTHER, faint)]) == ["oedema", "healthy"]
    assert judged(result, [(MAIN, (0.48, 0.52, 0, 0, 0)), (FURTHER, (0.02, 0.98, 0, 0, 0))]) == ["healthy", "oedema"]


@pytest.mark.parametrize(
    ("speck", "label"), [((0, 0.1, 0.3, 0, 0.6), "necrosis"), ((0, 0, 0.03, 0, 0.97), "enhancing")]
)
def test_a_speck_of_enhancement_stands_only_if_it_is_sure(result, speck, label):
    assert judged(result, [(MAIN, (0, 1, 0, 0, 0)), (SPECK, speck)]) == ["oedema", label]


@pytest.mark.parametrize(("share", "label"), [(0.6, "oedema"), (0.8, "non-enhancing")])
def test_an_island_of_core_must_be_likelier_than_the_main_one(result, share, label):
    parts = [(MAIN, (0, 0.4, 0, 0.6, 0)), (FURTHER, (0, 1 - share, 0, share, 0))]
    assert judged(result, parts) == ["non-enhancing", label]


def test_a_region_does_not_lose_for_being_split_into_classes(result):
    assert judged(result, [(MAIN, (0.02, 0.38, 0.2, 0.22, 0.18))]) == ["non-enhancing"]
