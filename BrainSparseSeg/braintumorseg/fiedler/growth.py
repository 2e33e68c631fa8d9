"""Growing the tumour over the graph of parts: cues are weighed into a belief, then weighed again in the light of it.

The weights were fitted once by Testing/benchmarks/spectral_fit.py. They are the same for every sequence.
"""

from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from braintumorseg.fiedler.cues import Cues, outline_cues, point_cues, seed_cues, tissue_cues
from braintumorseg.fiedler.graph import PartGraph
from braintumorseg.fiedler.scan import Vector
from braintumorseg.fiedler.vectors import Floats

WEIGHTS_FILE = Path(__file__).with_name("growth.npz")

# An inside point further than this from the outline is taken to be in another lesion.
_APART_MM = 15.0
_SEEDS_KEPT = 16
# Overlap is best when doubtful parts are taken in, so the odds of tumour are raised by this factor.
_ODDS = 2.0


class Round(NamedTuple):
    """A perceptron with one hidden layer."""

    weights: Floats
    offsets: Floats
    votes: Floats
    bias: Floats

    def belief(self, table: Floats) -> Floats:
        """The probability of tumour for each column of cues."""
        hidden = table.T @ self.weights
        hidden += self.offsets
        return 0.5 + 0.5 * np.tanh((np.maximum(hidden, 0, out=hidden) @ self.votes + self.bias) / 2)


class Rounds(NamedTuple):
    first: Round
    second: Round
    correcting: Round


@cache
def fitted_rounds() -> Rounds:
    with np.load(WEIGHTS_FILE) as stored:
        return Rounds(*(Round(*(stored[f"{name}_{field}"] for field in Round._fields)) for name in Rounds._fields))


def as_table(cues: Cues, graph: PartGraph) -> Floats:
    table = np.empty((len(cues), graph.count), np.float32)
    for row, cue in zip(table, cues, strict=True):
        row[:] = cue
    return table


def correction_cues(graph: PartGraph, grown: Floats, inside: list[Vector], outside: list[Vector]) -> Cues:
    return (
        outline_cues(graph, grown) + point_cues(graph, grown, inside, True) + point_cues(graph, grown, outside, False)
    )


class Grower:
    """Keeps what it grew from each seed, so that a further point costs only the correcting round."""

    def __init__(self, graph: PartGraph, rounds: Rounds) -> None:
        self.graph, self._rounds = graph, rounds
        self.grow = lru_cache(_SEEDS_KEPT)(partial(_grow, graph, tissue_cues(graph), rounds))

    def belief(self, inside: list[Vector], outside: list[Vector], allowed: Floats) -> Floats:
        """How likely each part is tumour. A lesion's first inside point is its seed; other points correct it."""
        graph = self.graph
        lesions: list[tuple[Cues, Floats, list[Vector]]] = []
        for place in inside:
            near = graph.distance_from(place) < _APART_MM
            for _, grown, points in lesions:
                if (grown[near] > 0.5).any() or np.linalg.norm(place - points[0]) < _APART_MM:
                    points.append(place)
                    break
            else:
                lesions.append((*self.grow(*place), [place]))
        beliefs = [self._correct(cues, grown * allowed, points[1:], outside) for cues, grown, points in lesions]
        belief = np.max(beliefs, axis=0) * allowed
        return _ODDS * belief / (1 + (_ODDS - 1) * belief)

    def _correct(self, cues: Cues, grown: Floats, inside: list[Vector], outside: list[Vector]) -> Floats:
        if not inside and not outside:
            return grown
        cues = cues + correction_cues(self.graph, grown, inside, outside)
        return self._rounds.correcting.belief(as_table(cues, self.graph))


def _grow(graph: PartGraph, tissue: Cues, rounds: Rounds, *place: float) -> tuple[Cues, Floats]:
    cues = tissue + seed_cues(graph, np.array(place))
    rough = rounds.first.belief(as_table(cues, graph))
    return cues, rounds.second.belief(as_table(cues + outline_cues(graph, rough), graph))
