"""Noticing scans that are not what they were given as. Strong evidence refuses; weaker evidence leaves a note."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from braintumorseg.errors import Caution, refuse_unless
from braintumorseg.geometry.arrays import Floats, Mask, Points
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.naming import title_of
from braintumorseg.images.placing import refuse_unplaced, tells_sides
from braintumorseg.preparation import rays
from braintumorseg.preparation.appearance import Appearance, agreement, appearances, contrast_features, enhancement
from braintumorseg.preparation.learned import learned
from braintumorseg.preparation.scan import Scan

WEIGHTINGS = ("FLAIR", "T1", "T2")
WEIGHTING_OF = {"flair": 0, "t1": 1, "t1c": 1, "t2": 2}
NO_CONTRAST = Caution(
    "The scan given as T1c shows no sign of contrast agent, so enhancing tumour may be missed. "
    "Check which sequence it is."
)

# Log odds against the given name. One scan alone is weaker evidence than two that fit each other's place, and
# FLAIR is more like T1 than either is like T2.
SWAP_REFUSED, T2_MISNAMED_REFUSED, MISNAMED_REFUSED, MISNAMED_NOTED = 4.5, 5.0, 8.0, 2.0
# Of `enhancement`, when T1 has more than T1c.
ENHANCEMENT_REFUSED, ENHANCEMENT_NOTED = 0.7, 0.25
# Of `_deep_highlights`. Of 100 BraTS patients, one T1c lies below the first and no T1 above the second.
_HARDLY_ENHANCED, _SURELY_ENHANCED = 5.5, 12.0
# Of `agreement`. Poor scans of one head can match as badly as two heads, so the outlines must differ as well.
_NO_MATCH, _POOR_MATCH, _GOOD_MATCH = 0.045, 0.08, 0.12
_SAME_OUTLINE_MM = 1.2
_SAME_VOLUME = 0.998


def check_scans(
    study: Sequence[Scan], volumes: Mapping[str, Floats], brain: Mask, grid: Grid, force: bool = False
) -> list[str]:
    """Notes on aligned scans, which `volumes` holds on the grid of `brain`. `force` turns refusals into warnings."""
    notes = _check_duplicates(volumes, force)
    looks = appearances(volumes, brain)
    if not looks:
        return notes
    centre = grid.index_to_lps(np.array(grid.size) / 2)
    return notes + _check_one_head(study, looks, centre, force) + check_sequences(looks, force=force)


def refuse_unlike_headers(study: Sequence[Scan], brain_mask: Volume | None) -> None:
    """Registration can undo a shift, but not the mirroring of a scan that has lost its header."""
    lost = [scan for scan in study if not tells_sides(scan.field_of_view)]
    grids = [(scan.title, scan.field_of_view) for scan in study]
    if 0 < len(lost) < len(study):
        placed = next(scan for scan in study if tells_sides(scan.field_of_view))
        refuse_unplaced([(scan.title, scan.field_of_view) for scan in (*lost, placed)])
    if brain_mask is not None:
        refuse_unplaced([("the brain mask", brain_mask.grid), next((g for g in grids if g[0] == "T1c"), grids[0])])


def weighting_scores(features: Floats, weights: Floats) -> Floats:
    """Log odds, up to a constant, of each of WEIGHTINGS."""
    return weights[:, :-1] @ features + weights[:, -1]


def check_sequences(looks: Mapping[str, Appearance], weights: Floats | None = None, force: bool = False) -> list[str]:
    """Warnings about scans that look like another sequence; strong evidence refuses."""
    weights = learned()["weighting"] if weights is None else weights
    against = {}
    for name in filter(WEIGHTING_OF.__contains__, looks):
        scores = weighting_scores(contrast_features(looks[name]), weights)
        against[name] = scores - scores[WEIGHTING_OF[name]]
    swaps = {
        (one, other): against[one][WEIGHTING_OF[other]] + against[other][WEIGHTING_OF[one]]
        for one, other in combinations(against, 2)
        if min(against[one][WEIGHTING_OF[other]], against[other][WEIGHTING_OF[one]]) > -1
    }
    notes: list[str] = []
    if swaps and max(swaps.values()) > SWAP_REFUSED:
        one, other = map(title_of, max(swaps, key=swaps.__getitem__))
        finding = f"{one} and {other} seem to be swapped: each has the other's contrast."
        notes.append(refuse_unless(force, finding, "Exchange them."))
    for name, odds in against.items():
        likeliest = WEIGHTINGS[odds.argmax()]
        finding = f"The scan given as {title_of(name)} looks like a {likeliest} scan. Check which sequence it is."
        if odds.max() > (T2_MISNAMED_REFUSED if name == "t2" or likeliest == "T2" else MISNAMED_REFUSED):
            notes.append(refuse_unless(force, finding))
        elif odds.max() > MISNAMED_NOTED:
            notes.append(Caution(finding))
    if "t1" in looks and _deep_highlights(looks["t1"]) > _SURELY_ENHANCED:
        notes.append(Caution("The scan given as T1 seems to have contrast agent. Check which sequence it is."))
    if "t1c" in looks and _deep_highlights(looks["t1c"]) < _HARDLY_ENHANCED:
        gain = enhancement(looks["t1"], looks["t1c"]) if "t1" in looks else 0.0
        if abs(gain) <= ENHANCEMENT_NOTED:
            notes.append(NO_CONTRAST)
    if "t1" in looks and "t1c" in looks:
        reversed_by = enhancement(looks["t1c"], looks["t1"])
        cause = "vessels or lesions enhance on the scan given as T1, not on T1c"
        if reversed_by > ENHANCEMENT_REFUSED:
            finding = f"T1 and T1c seem to be swapped: {cause}."
            notes.append(refuse_unless(force, finding, "Exchange them, or leave T1 out."))
        elif reversed_by > ENHANCEMENT_NOTED:
            notes.append(Caution(f"T1 and T1c may be swapped: {cause}. Check them."))
    return notes


def _deep_highlights(look: Appearance) -> float:
    """How far the brightest spots around the ventricles stand out. The choroid plexus and deep veins always enhance."""
    middle, bright, brightest = np.percentile(look.detail[look.depth == 2], (50, 80, 99.95))
    return float((brightest - middle) / max(bright - middle, 1e-6))


def _check_duplicates(volumes: Mapping[str, Floats], force: bool) -> list[str]:
    notes: list[str] = []
    samples = {name: volume[::5, ::5, ::5].ravel() for name, volume in volumes.items()}
    for one, other in combinations(samples, 2):
        pair = np.array([samples[one], samples[other]], float)
        pair = pair[:, pair.all(axis=0)]
        if pair.shape[1] > 10 and np.ptp(pair, axis=1).all() and np.corrcoef(pair)[0, 1] > _SAME_VOLUME:
            finding = f"The same scan was given as both {title_of(one)} and {title_of(other)}."
            notes.append(refuse_unless(force, finding, "Leave one out."))
    return notes


def _check_one_head(study: Sequence[Scan], looks: Mapping[str, Appearance], centre: Points, force: bool) -> list[str]:
    """Grows a group from the first scan by the best match, since two sequences may agree only through a third."""
    group, rest, notes = list(study[:1]), list(study[1:]), list[str]()
    matches = {frozenset(pair): agreement(*map(looks.__getitem__, pair)) for pair in combinations(looks, 2)}
    while rest:
        pairs = ((matches[frozenset((old.name, new.name))], old, new) for old in group for new in rest)
        match, old, new = max(pairs, key=lambda entry: entry[0])
        sides = " does not match ".join("/".join(scan.title for scan in side) for side in (group, rest))
        finding = f"The anatomy in {sides}: the scans may be of different people, or could not be aligned."
        comparable = old.stripped == new.stripped
        apart = comparable and match < _GOOD_MATCH and _outline_gap(old, new, centre) > _SAME_OUTLINE_MM
        if (apart and match < _POOR_MATCH) or (not comparable and match < _NO_MATCH / 2):
            notes.append(refuse_unless(force, finding))
        elif apart or match < _NO_MATCH:
            notes.append(Caution(finding))
        group.append(new)
        rest = [scan for scan in rest if scan is not new]
    return notes


def _outline_gap(first: Scan, second: Scan, centre: Points) -> float:
    """The median distance between two outer surfaces, of skin or of stripped brain, where both scans show them."""
    reaches = []
    for scan in (first, second):
        profiles = rays.along_rays(scan.voxels, scan.grid, centre, rays.DIRECTIONS[::2, ::2])
        lit = abs(profiles) > (0.02 if scan.stripped else 0.25) * np.median(abs(profiles[..., :50]))
        reach = len(rays.DISTANCES) - 1 - lit[..., ::-1].argmax(axis=-1)
        beyond = centre + rays.DIRECTIONS[::2, ::2] * (reach[..., None] + 2)
        shown = scan.field_of_view.holds(scan.field_of_view.lps_to_index(beyond)) & ~lit[..., -1]
        reaches.append(np.where(shown | scan.stripped, reach, np.nan))
    gaps = (reaches[0] - reaches[1])[np.isfinite(reaches[0] - reaches[1])]
    if len(gaps) < 20:
        return np.inf
    # Blur moves a whole outline outwards. Distances are whole millimetres, so the middle half is averaged.
    gaps = np.sort(abs(gaps - np.clip(np.median(gaps), -2, 2)))
    return float(gaps[len(gaps) // 4 : len(gaps) * 3 // 4].mean())
