"""Every source's votes on every structure, on one grid, reduced to counted patterns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from braintumorseg.errors import InputError
from braintumorseg.images import classes
from braintumorseg.images.grids import Box, Grid
from braintumorseg.validation.em import Numbers
from braintumorseg.validation.matching import FOREGROUND, Matching
from braintumorseg.validation.overlap import Mask
from braintumorseg.validation.patterns import Codes, Patterns, find_patterns
from braintumorseg.validation.placement import Placed, finest, on_one_grid, within
from braintumorseg.validation.sources import Source

LABELS, SEPARATE, REGIONS = "labels", "separate", "regions"
MODES = ("auto", LABELS, SEPARATE, REGIONS)
MISSING = "missing"
MOST_STRUCTURES = 255
# Patterns times structures. The estimate holds a few arrays of this many numbers.
_MOST_BELIEFS = 100_000_000

Unrated = Mapping[str, Collection[str | int]] | str
"""By source, the structures it did not rate; or "missing", for every structure that a source lacks."""


@dataclass(frozen=True)
class Structure:
    name: str
    colour: tuple[float, ...]
    terminology: str


@dataclass(frozen=True)
class Ballot:
    names: list[str]
    mode: str
    structures: list[Structure]
    rated: Mask
    """By source and structure."""
    draws: list[Mask]
    """For each source, by code and structure."""
    grid: Grid
    box: Box
    patterns: Patterns
    """Of the box's voxels. Every voxel outside it has pattern 0."""
    counts: Numbers
    """Each pattern's voxels in the whole grid."""
    counted: Numbers
    """Each pattern's voxels in the region that is counted."""

    def drawn(self, structure: int) -> Mask:
        """By source and pattern."""
        return np.array(
            [draws[:, structure].take(row) for draws, row in zip(self.draws, self.patterns.votes, strict=True)]
        )

    def choices(self, structures: list[int]) -> Codes:
        """By source and pattern: 0 for none of some structures that exclude each other, else which, from 1."""
        numbers = np.arange(1, len(structures) + 1)
        tables = [(draws[:, structures] @ numbers).astype(np.uint8) for draws in self.draws]
        return np.array([table.take(row) for table, row in zip(tables, self.patterns.votes, strict=True)])


def take_ballot(
    sources: Sequence[Source], matching: Matching, mode: str, unrated: Unrated | None, region: Placed | None
) -> Ballot:
    if mode not in MODES:
        raise InputError(f"There is no mode '{mode}'. Choose from {', '.join(MODES)}.")
    if mode == REGIONS and not matching.of_tumour:
        raise InputError("Nested regions need tumour classes. Choose the label convention (--labels).")
    shown = [matching.regions_of(index) for index, names in enumerate(matching.names) if names]
    if mode == "auto" and matching.of_tumour and any(regions != shown[0] for regions in shown):
        mode = REGIONS
    members = classes.REGIONS if mode == REGIONS else {name: frozenset([name]) for name in matching.structures}
    members = members or {FOREGROUND: frozenset()}
    draws = [
        source.holds
        @ np.array([[name in group for group in members.values()] for name in names], bool).reshape(-1, len(members))
        for source, names in zip(sources, matching.names, strict=True)
    ]
    rated = _rated(sources, matching, members, unrated)
    if mode == REGIONS:
        rated &= [[name in matching.regions_of(index) for name in members] for index in range(len(sources))]
    draws = [table & row for table, row in zip(draws, rated, strict=True)]
    used = np.any([table.any(axis=0) for table in draws], axis=0)
    if not used.any():
        used[0] = True
    if used.sum() > MOST_STRUCTURES:
        raise InputError(f"The inputs hold {used.sum()} structures; the limit is {MOST_STRUCTURES}.")
    draws, rated = [table[:, used] for table in draws], rated[:, used]
    overlapping = [source.name for source, table in zip(sources, draws, strict=True) if table.sum(axis=1).max() > 1]
    if mode == LABELS and overlapping:
        raise InputError(f"Structures overlap in '{overlapping[0]}', so they must be estimated separately.")
    if mode == "auto":
        mode = SEPARATE if overlapping else LABELS

    placed = on_one_grid([source.placed for source in sources], finest([source.placed.grid for source in sources]))
    grid, box = placed[0].grid, placed[0].box
    patterns = find_patterns([item.codes.ravel() for item in placed], [len(table) for table in draws])
    if len(patterns.counts) * used.sum() > _MOST_BELIEFS:
        raise InputError(
            f"The inputs vote on {used.sum()} structures in {len(patterns.counts):,} ways, which is too many. "
            "Estimate fewer structures at a time."
        )
    counts = counted = _with_the_rest(patterns.counts, float(np.prod(grid.size)))
    if region is not None:
        inside, total = within(region, grid, box)
        if not total:
            raise InputError("The region to count is empty or lies outside the inputs.")
        counted = _with_the_rest(patterns.totals(inside.ravel() != 0), total)
    structures = [_structure(name, sources, matching) for name, kept in zip(members, used, strict=True) if kept]
    return Ballot(
        [source.name for source in sources], mode, structures, rated, draws, grid, box, patterns, counts, counted
    )


def _with_the_rest(counts: Numbers, total: float) -> Numbers:
    return np.append(total - counts[1:].sum(), counts[1:])


def _rated(
    sources: Sequence[Source], matching: Matching, members: Mapping[str, Collection[str]], unrated: Unrated | None
) -> Mask:
    rated = np.ones((len(sources), len(members)), bool)
    if unrated == MISSING:
        for row, source, names in zip(rated, sources, matching.names, strict=True):
            # An empty segment says "I looked, and there is none". A label map cannot say that.
            present = [column.any() or not source.is_label_map for column in source.holds.T]
            has = {name for name, there in zip(names, present, strict=True) if there}
            row[:] = [bool(has & set(group)) for group in members.values()]
    elif isinstance(unrated, str):
        raise InputError(f"`unrated` must be '{MISSING}' or name the structures for each source, not '{unrated}'.")
    elif unrated:
        source_names = [source.name for source in sources]
        aliases: dict[str | int, str | None] = {
            key: name
            for source, names in zip(sources, matching.names, strict=True)
            for part, name in zip(source.parts, names, strict=True)
            for key in (part.value, str(part.value), part.title)
        }
        for source_name, skipped in unrated.items():
            if source_name not in source_names:
                raise InputError(f"There is no input called '{source_name}'. The inputs are {', '.join(source_names)}.")
            for key in [skipped] if isinstance(skipped, str) else skipped:
                name = key if key in members else aliases.get(key)
                if name not in members:
                    raise InputError(f"There is no structure {key!r}. Choose from {', '.join(members)}.")
                rated[source_names.index(source_name), list(members).index(str(name))] = False
    return rated


def _structure(name: str, sources: Sequence[Source], matching: Matching) -> Structure:
    """It looks as the first segment made for it does."""
    pairs = zip(sources, matching.names, strict=True)
    parts = [part for source, names in pairs for part, own in zip(source.parts, names, strict=True) if own == name]
    like = {"whole": classes.OEDEMA, "core": classes.UNENHANCED_CORE, FOREGROUND: classes.TUMOUR}.get(name, name)
    colour = next((part.colour for part in parts if part.colour), classes.colour_of(like))
    return Structure(name, colour, next((part.terminology for part in parts if part.terminology), ""))
