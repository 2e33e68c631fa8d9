"""What the network says about each voxel, given a click, and the similarities that follow from it.

The functions take NumPy arrays or PyTorch tensors, so that training fits the very formulas that are used.
"""

from collections.abc import Sequence
from typing import Any

from braintumorseg.network.architecture import Architecture

Values = Any

FEATURES = (
    "similarity to the click",
    *(f"edge {number}" for number in range(3)),
    *(f"structure {number}" for number in range(8)),
    "outside strength", "inside strength", "outside reach", "inside reach",
)  # fmt: skip
TO_CLICK, EDGE, STRUCTURE = 0, slice(1, 4), slice(4, 12)
_STRENGTH, _REACH = 12, 14
ARCHITECTURE = Architecture(features=len(FEATURES))

VOXEL_MM = 1.5
"""That of the network's image and of the graph."""
SUREST = 7.0
"""Scores are log odds, and are held within this either way."""
_USUAL_REACH_MM = 16.0


def click_hints(halved: Values, active: Values, distance_mm: Values, at_click: float) -> list[Values]:
    """The network's hints, from the image at half its resolution, where it has tissue, and the click."""
    near, far = (_bell((distance_mm / reach) ** 2) for reach in (6, 40))
    return [active * hint for hint in (1, 2 * near, 2 * far, at_click / 2, _bell(((halved - at_click) / 0.4) ** 2))]


def neighbour_similarity(first: Values, second: Values) -> Values:
    """From 0 to 1, between touching voxels with these (EDGE, ...) features."""
    return _bell(((first - second) ** 2).sum(0))


def point_effect(structure: Values, own: Values, distance_mm: Values, inside: bool) -> Values:
    """From 0 to 1: how far a point, whose features are `own`, speaks for these (STRUCTURE, voxels) features."""
    reach = _USUAL_REACH_MM * _positive(own[_REACH + inside])
    difference = structure - own[STRUCTURE, None]
    return _bell((difference * difference).sum(0) + (distance_mm / reach) ** 2)


def point_strength(score: Values, own: Values, inside: bool) -> Values:
    """How far a point moves the score under it. One that only confirms the outline moves it little."""
    return _positive(2 * (-score if inside else score) + 2) * _positive(own[_STRENGTH + inside])


def constrained(score: Values, points: Sequence[tuple[bool, Values, Values]]) -> Values:
    """The score under points, each of which is inside or not and has a strength and an effect.

    Each kind also silences the other kind where it speaks. So the order of the points does not matter, an inside point
    lowers the score nowhere, and an outside point raises it nowhere.
    """
    pull: list[Values] = [0, 0]
    silence: list[Values] = [1, 1]
    for inside, strength, effect in points:
        pull[inside] = pull[inside] + strength * effect
        silence[inside] = silence[inside] * (1 - effect)
    return score + pull[True] * silence[False] - pull[False] * silence[True]


def _bell(squared: Values) -> Values:
    """Close to exp(-squared), with a tail that training can follow."""
    root = 1 / (1 + squared / 4)
    root = root * root
    return root * root


def _positive(value: Values) -> Values:
    """A smooth max(value, 0) that is 1 at 0."""
    return (value + (value * value + 4) ** 0.5) / 2
