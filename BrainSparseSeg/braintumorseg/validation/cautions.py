"""What a reader must know before trusting a STAPLE estimate."""

from collections.abc import Iterator

import numpy as np

from braintumorseg.validation.ballot import Ballot
from braintumorseg.validation.em import MOST_ITERATIONS, Numbers
from braintumorseg.validation.fusion import Fusion
from braintumorseg.validation.overlap import Mask
from braintumorseg.validation.patterns import total


def cautions(fusion: Fusion, judges: list[Fusion], decided: Mask, performance: Numbers) -> Iterator[str]:
    """`decided` is by structure and pattern; `performance` by source, rate (sensitivity first) and structure."""
    ballot = fusion.ballot
    if min(len(judge.voters) for judge in judges) == 2:
        yield "Only two sources vote. Two cannot show which is right, so their sensitivity and specificity say little."
    yield from _about_sources(fusion)
    for index, structure in enumerate(ballot.structures):
        raters = ballot.rated[fusion.voters, index].sum()
        if raters < min(3, len(fusion.voters)):
            yield f"Only {raters} of the voters rated {structure.name}, too few to judge them by."
        if not total(ballot.counts, decided[index]):
            yield f"The consensus is empty for {structure.name}."
            continue
        sensitivity, specificity = performance[:, :, index].T
        # One who drew nothing sums to exactly 1.
        if flipped := _listed(ballot, (sensitivity + specificity < 1 - 1e-6) & ballot.drawn(index).any(axis=1)):
            yield (
                f"Labels look flipped for {structure.name} in {flipped}: sensitivity and specificity sum to less "
                "than 1. A mask may be inverted or mislabelled, or the structure too small or disputed to estimate."
            )
    if not all(answer.estimate.converged for judge in (fusion, *judges) for answer in judge.answers):
        yield f"The estimate had not converged after {MOST_ITERATIONS:,} iterations."
    if not any(answer.question.counts.any() for answer in fusion.answers):
        yield "No voxel is disputed, so there is nothing to estimate performance from."


def _about_sources(fusion: Fusion) -> Iterator[str]:
    ballot = fusion.ballot
    alike: dict[tuple[bytes, ...], list[str]] = {}
    empty = np.zeros(len(ballot.names), bool)
    for source, name in enumerate(ballot.names):
        votes = [answer.question.votes[source] for answer in fusion.answers]
        empty[source] = not any(row.any() for row in votes)
        if not empty[source]:
            alike.setdefault(tuple(row.tobytes() for row in votes), []).append(name)
    for names in alike.values():
        if len(names) > 1:
            yield f"Duplicates: {', '.join(names)} are identical. STAPLE takes them as independent, and favours them."
    if empty.any():
        yield f"Nothing is drawn in {_listed(ballot, empty)}."


def _listed(ballot: Ballot, chosen: Mask) -> str:
    return ", ".join(name for name, listed in zip(ballot.names, chosen, strict=True) if listed)
