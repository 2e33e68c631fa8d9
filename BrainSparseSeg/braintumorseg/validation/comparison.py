"""Scoring one segmentation against a reference."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from braintumorseg.errors import InputError
from braintumorseg.images.classes import CORE, REGIONS, TUMOUR
from braintumorseg.images.grids import Grid, bounding_box
from braintumorseg.images.labels import Convention
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.reporting.tables import Row
from braintumorseg.threads import thread_map
from braintumorseg.validation.boxes import enclosing
from braintumorseg.validation.lesions import lesion_scores
from braintumorseg.validation.matching import ALL_LABELS, FOREGROUND, Matching, Overrides, match_structures
from braintumorseg.validation.overlap import Mask, scores_from_counts
from braintumorseg.validation.patterns import looked_up
from braintumorseg.validation.placement import NO_GRID, on_one_grid, refuse_apart, resampled
from braintumorseg.validation.sources import Input, Source, read_source
from braintumorseg.validation.surfaces import DEFINITION, diagonal, surface_distances


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    """One a region and then one a label; a single one for binary masks."""
    notes: list[str]
    settings: dict[str, str | float]


def compare(
    reference: Input,
    candidate: Input,
    *,
    labels: Convention | None = None,
    candidate_labels: Convention | None = None,
    match: str = "auto",
    structures: Overrides | None = None,
    regions: Collection[str] | None = None,
    percentile: float = 95,
    tolerance_mm: float = 1.0,
    progress: Progress = silent,
) -> Comparison:
    """Overlap, volume, surface and lesion-wise scores, on the reference's grid.

    `labels` is the convention of whichever input does not state its own, and `candidate_labels` the candidate's where
    the two differ. `regions` keeps only the rows named. HD95 is always given, and `percentile` adds another.
    """
    if not 0 < percentile <= 100:
        raise InputError(f"The percentile must be above 0 and at most 100, not {percentile:g}.")
    if not 0 <= tolerance_mm < np.inf:
        raise InputError(f"The tolerance must be 0 mm or more, not {tolerance_mm:g}.")
    inputs = [(reference, "reference", labels), (candidate, "candidate", candidate_labels or labels)]
    sources = thread_map(lambda entry: read_source(*entry), inputs, part_of(progress, 0, 0.3), "Reading")
    grids = [source.placed.grid for source in sources]
    refuse_apart([source.name for source in sources], grids)
    matching = match_structures(sources, match, structures)
    placed = on_one_grid([source.placed for source in sources], grids[1] if grids[0] == NO_GRID else grids[0])
    groups = _groups(matching, sources)
    if regions is not None:
        if unknown := set(regions) - groups.keys() - REGIONS.keys() - set(matching.structures):
            raise InputError(f"There is no region '{min(unknown)}'. Choose from {', '.join(groups)}.")
        groups = {name: members for name, members in groups.items() if name in regions}

    def row(region: str) -> Row:
        tables = [
            _holding(source, names, groups[region]) for source, names in zip(sources, matching.names, strict=True)
        ]
        truth, outline = (
            item.codes != 0 if table[1:].all() else looked_up(table, item.codes)
            for table, item in zip(tables, placed, strict=True)
        )
        return {"region": region, **mask_scores(truth, outline, placed[0].grid, percentile, tolerance_mm)}

    notes = list(matching.notes)
    if resampled(grids[1], placed[0].grid):
        notes.append("The candidate was resampled onto the reference's grid by nearest neighbour.")
    settings: dict[str, str | float] = {"matching": matching.method, "tolerance_mm": tolerance_mm, "hd": DEFINITION}
    rows = thread_map(row, groups, part_of(progress, 0.3, 1), "Comparing")
    return Comparison(rows, notes, settings)


def mask_scores(reference: Mask, candidate: Mask, grid: Grid, percentile: float = 95, tolerance_mm: float = 1) -> Row:
    """The masks may be any one box of the grid that holds them both."""
    box = enclosing(map(bounding_box, (reference, candidate)))
    reference, candidate = np.ascontiguousarray(reference[box]), np.ascontiguousarray(candidate[box])
    shared, in_reference, in_candidate = (
        int(np.count_nonzero(m)) for m in (reference & candidate, reference, candidate)
    )
    spacing = grid.spacing[::-1]
    miss_mm = diagonal(grid.shape, spacing)
    distances = surface_distances(reference, candidate, spacing, miss_mm)
    return {
        **scores_from_counts(shared, in_reference, in_candidate, float(np.prod(grid.size))),
        "reference_ml": in_reference * grid.voxel_ml,
        "candidate_ml": in_candidate * grid.voxel_ml,
        "difference_ml": (in_candidate - in_reference) * grid.voxel_ml,
        "hd95_mm": distances.hausdorff(95),
        f"hd{percentile:g}_mm": distances.hausdorff(percentile),
        "hausdorff_mm": distances.hausdorff(),
        "mean_distance_mm": distances.mean(),
        "surface_dice": distances.dice(tolerance_mm),
        **lesion_scores(reference, candidate, spacing, miss_mm, distances),
    }


def _holding(source: Source, names: Sequence[str | None], structures: Collection[str]) -> Mask:
    """Which of a source's codes are in any of the structures."""
    return source.holds @ np.array([name in structures for name in names], bool)


def _groups(matching: Matching, sources: Sequence[Source]) -> dict[str, Collection[str]]:
    """The structures that make up each row."""
    everything = matching.structures
    if len(everything) <= 1:
        return {"whole" if name == TUMOUR else name: [name] for name in everything or [FOREGROUND]}
    pairs = list(zip(sources, matching.names, strict=True))
    drawn = [name for name in everything if any(_holding(source, names, [name]).any() for source, names in pairs)]
    if not matching.of_tumour:
        return {**{name: [name] for name in drawn}, ALL_LABELS: everything}
    shown = matching.regions_of(0), matching.regions_of(1)
    groups: dict[str, Collection[str]] = {region: REGIONS[region] for region in shown[0] if region in shown[1]}
    # Classes that only one side lumps together cannot be scored singly.
    lumped = {CORE}
    for lump, region in ((TUMOUR, "whole"), (CORE, "core")):
        if (lump in matching.names[0]) != (lump in matching.names[1]):
            lumped |= REGIONS[region]
    return groups | {name: [name] for name in drawn if name not in lumped}
