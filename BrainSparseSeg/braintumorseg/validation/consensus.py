"""STAPLE over several segmentations of one image."""

import math
from collections.abc import Collection, Sequence

from braintumorseg.errors import InputError
from braintumorseg.images.labels import Convention
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.validation.ballot import MISSING, Unrated, take_ballot
from braintumorseg.validation.consensus_result import Consensus, check_threshold
from braintumorseg.validation.fusion import Fusion, questions_of
from braintumorseg.validation.matching import Overrides, match_structures
from braintumorseg.validation.output_labels import output_classes
from braintumorseg.validation.placement import refuse_apart, resampled
from braintumorseg.validation.sources import Input, Inputs, read_source, read_sources

MOST_SOURCES = 250


def staple(
    sources: Inputs,
    *,
    labels: Convention | None = None,
    match: str = "auto",
    structures: Overrides | None = None,
    mode: str = "auto",
    mask: Input | None = None,
    disputed_only: bool = False,
    prior: Sequence[float] | None = None,
    prior_weight: float = 1.0,
    unrated: Unrated | None = None,
    voters: Collection[str] | None = None,
    leave_one_out: bool = False,
    threshold: float = 0.5,
    progress: Progress = silent,
) -> Consensus:
    """Estimate the true segmentation, and each source's sensitivity and specificity.

    `sources` is a list, or a dict by name. `mask` and `disputed_only` limit the voxels from which performance is
    estimated. `prior` is (alpha, beta) of a beta prior. Only `voters` (by default all) make the consensus; with
    `leave_one_out` each of them is judged by the consensus of the rest.
    """
    check_choices(prior, prior_weight, threshold)
    read = read_sources(sources, labels, part_of(progress, 0, 0.4))
    names, grids = [source.name for source in read], [source.placed.grid for source in read]
    if len(read) > MOST_SOURCES:
        raise InputError(f"There are {len(read)} segmentations; the limit is {MOST_SOURCES}.")
    voting = _voting(names, voters, leave_one_out)
    refuse_apart(names, grids)
    matching = match_structures(read, match, structures)
    progress(0.4, "Counting votes")
    ballot = take_ballot(read, matching, mode, unrated, None if mask is None else read_source(mask, "mask").placed)

    questions = questions_of(ballot, disputed_only, (*(prior or (1, 1)), prior_weight))
    fusion = Fusion.of(ballot, questions, voting, part_of(progress, 0.5, 0.6 if leave_one_out else 1))
    judges = [fusion] * len(read)
    for step, source in enumerate(voting if leave_one_out else []):
        share = part_of(part_of(progress, 0.6, 1), step / len(voting), (step + 1) / len(voting))
        judges[source] = Fusion.of(ballot, questions, [voter for voter in voting if voter != source], share)

    notes = list(matching.notes)
    if moved := [name for name, grid in zip(names, grids, strict=True) if resampled(grid, ballot.grid)]:
        notes.append(f"Resampled by nearest neighbour onto the finest input's grid: {', '.join(moved)}.")
    skipped = [
        f"{name}: {structure.name}"
        for name, row in zip(names, ballot.rated, strict=True)
        for structure, rated in zip(ballot.structures, row, strict=True)
        if not rated
    ]
    settings: dict[str, str | float] = {
        "mode": "binary" if len(ballot.structures) == 1 else ballot.mode,
        "matching": matching.method,
        "counted": ("disputed voxels of the " if disputed_only else "") + ("whole image" if mask is None else "mask"),
        "prior": f"beta({prior[0]:g}, {prior[1]:g}), weight {prior_weight:g}" if prior else "none",
        "unrated": "whatever a source lacks" if unrated == MISSING else "; ".join(skipped) or "nothing",
        "voters": "all" if voters is None else ", ".join(names[voter] for voter in voting),
        "judged_by": "the consensus of the others" if leave_one_out else "the consensus",
    }
    return Consensus(fusion, judges, threshold, output_classes(ballot, read, matching), settings, notes)


def check_choices(prior: Sequence[float] | None, prior_weight: float, threshold: float) -> None:
    if prior is not None and (len(prior) != 2 or not all(1 <= number < math.inf for number in prior)):
        raise InputError("The prior is two numbers, alpha and beta, each at least 1.")
    if not 0 < prior_weight < math.inf:
        raise InputError(f"The prior's weight must be above 0, not {prior_weight:g}.")
    check_threshold(threshold)


def _voting(names: list[str], voters: Collection[str] | None, leave_one_out: bool) -> list[int]:
    if unknown := set(voters or ()) - set(names):
        raise InputError(f"There is no input called '{min(unknown)}'. The inputs are {', '.join(names)}.")
    voting = [index for index, name in enumerate(names) if voters is None or name in voters]
    if len(voting) < 2:
        raise InputError(f"STAPLE needs at least two segmentations to vote, not {len(voting)}.")
    if leave_one_out and len(voting) < 3:
        raise InputError("Leave-one-out needs at least three segmentations to vote, so that two are left.")
    return voting
