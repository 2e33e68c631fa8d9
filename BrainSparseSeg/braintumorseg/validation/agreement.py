"""How far raters agree with each other, with no estimate of the truth."""

from itertools import combinations

import numpy as np

from braintumorseg.reporting.tables import Row
from braintumorseg.validation.ballot import LABELS, Ballot
from braintumorseg.validation.em import Numbers
from braintumorseg.validation.matching import ALL_LABELS
from braintumorseg.validation.overlap import scores_from_counts

_BOTH_WAYS = (("source", "other"), ("other", "source"))
_PATTERNS_AT_ONCE = 1 << 16


def pair_rows(ballot: Ballot) -> list[Row]:
    """Dice and Cohen's kappa for each structure and each pair of sources that rated it."""
    rows = []
    for index, structure in enumerate(ballot.structures):
        drawn = ballot.drawn(index)
        marked = np.flatnonzero(drawn.any(axis=0))
        shared = np.zeros((len(drawn), len(drawn)))
        for piece in np.array_split(marked, 1 + len(marked) // _PATTERNS_AT_ONCE):
            shared += (drawn[:, piece] * ballot.counted[piece]) @ drawn[:, piece].T
        total = ballot.counted.sum()
        for a, b in combinations(np.flatnonzero(ballot.rated[:, index]), 2):
            scores = scores_from_counts(shared[a, b], shared[a, a], shared[b, b], total)
            pair = {"region": structure.name, "source": ballot.names[a], "other": ballot.names[b]}
            rows.append({**pair, "dice": scores["dice"], "kappa": scores["kappa"]})
    return rows


def matrix_rows(pairs: list[Row], score: str) -> list[Row]:
    """Pairs laid out source by source, one block of rows a region. A source's column is headed "vs" and its name."""
    cells = {(pair["region"], pair[a], pair[b]): pair[score] for pair in pairs for a, b in _BOTH_WAYS}
    names = dict.fromkeys(pair[side] for pair in pairs for side in _BOTH_WAYS[0])
    lines = dict.fromkeys((region, source) for region, source, _ in cells)
    return [
        {"region": region, "source": source} | {f"vs {other}": cells.get((region, source, other)) for other in names}
        for region, source in lines
    ]


def fleiss_kappas(ballot: Ballot) -> dict[str, float]:
    """For each structure that at least two sources rated, and over all labels at once where they exclude each other."""
    kappas = {}
    tallies = []
    for index, structure in enumerate(ballot.structures):
        raters = int(ballot.rated[:, index].sum())
        tallies.append(ballot.drawn(index).sum(axis=0, dtype=np.uint16))
        if raters > 1:
            kappas[structure.name] = _fleiss([tallies[-1]], raters, ballot.counted)
    if ballot.mode == LABELS and len(tallies) > 1 and ballot.rated.all():
        kappas[ALL_LABELS] = _fleiss(tallies, len(ballot.names), ballot.counted)
    return kappas


def _fleiss(tallies: list[Numbers], raters: int, counts: Numbers) -> float:
    """From the votes for each structure in each pattern; the remaining votes are for the background."""
    weights = counts / counts.sum()
    observed = expected = 0.0
    for votes in [*tallies, raters - np.sum(tallies, axis=0)]:
        observed += (votes * (votes - 1.0) * weights).sum() / (raters * (raters - 1))
        expected += ((votes * weights).sum() / raters) ** 2
    return float((observed - expected) / (1 - expected)) if expected < 1 - 1e-15 else 1.0
