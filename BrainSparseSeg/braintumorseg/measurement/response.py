"""The imaging part of RANO's response, over any number of visits that lie in one space."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from braintumorseg.geometry.arrays import Indices, Points
from braintumorseg.geometry.boxes import enclosing
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.morphology import connected_components, dilate
from braintumorseg.geometry.volume import Volume
from braintumorseg.measurement.diameters import Diameters
from braintumorseg.measurement.tumour import Tumour

RESPONSES = ("baseline", "complete", "partial", "minor", "stable", "progression", "not evaluable")
BASELINE, COMPLETE, PARTIAL, MINOR, STABLE, PROGRESSION, NOT_EVALUABLE = RESPONSES
# In percent: above the nadir for progression, and below the baseline for a partial and a minor response.
THRESHOLDS = {"product": (25, 50, 25), "volume": (40, 65, 35)}
REPEATABILITY = {"whole": 7, "core": 24, "enhancing": 26, "product": 35}
"""In percent: 19 in 20 simulated repeats of a scan changed less. Testing/benchmarks/follow_up.py measures it."""

_MATCHING_MM = 2.0
_SUSPECTED_SHARE = 0.3


@dataclass(frozen=True)
class Lesion:
    """One lesion at one visit."""

    points: Points
    """The centres of the voxels that join it, in LPS."""
    volume_ml: float
    diameters: Diameters


@dataclass(frozen=True)
class Disease:
    """One region at one visit, in the baseline's space."""

    lesions: list[Lesion]
    volume_ml: float
    scanned: Grid | None
    suspected: Volume | None
    """Where a model nearly outlined this region. There a lesion may be missing only from the labels."""

    @classmethod
    def of(
        cls, tumour: Tumour, classes: frozenset[str], volume_ml: float, scanned: Grid | None, suspected: Volume | None
    ) -> "Disease":
        found, inside = tumour.lesions(classes), tumour.mask(classes)
        lesions = []
        for number, (box, diameters) in enumerate(zip(found.boxes, tumour.diameters(classes), strict=True), 1):
            own = found.numbers[box] == number
            points = tumour.grid.cropped(box).index_to_lps(np.argwhere(own)[:, ::-1])
            # As a share of the region, whose volume was taken before any resampling.
            lesions.append(Lesion(points, volume_ml * float((own & inside[box]).sum() / inside.sum()), diameters))
        return cls(lesions, volume_ml, scanned, suspected)

    def may_hide(self, lesion: Lesion) -> bool:
        """Whether a lesion of another visit may be here too, though it is not outlined."""
        if self.scanned and self.scanned.holds(self.scanned.lps_to_index(lesion.points)).mean() < 0.5:
            return True
        if self.suspected is None:
            return False
        indices = self.suspected.grid.lps_to_index(lesion.points)
        voxels = np.round(indices[self.suspected.grid.holds(indices * (1 + 1e-9))]).astype(int).clip(0)
        return bool(self.suspected.voxels[*voxels.T[::-1]].sum() > _SUSPECTED_SHARE * len(indices))


def tracks_of(visits: Sequence[Disease]) -> list[list[int]]:
    """For each visit and lesion, a number from 1 that it shares with those that it touches at any visit."""
    lesions = [lesion for visit in visits for lesion in visit.lesions]
    if not lesions:
        return [[] for _ in visits]
    cells: list[Indices] = [np.floor(lesion.points / _MATCHING_MM).astype(int) for lesion in lesions]
    box = enclosing(tuple(map(slice, own.min(axis=0), own.max(axis=0) + 1)) for own in cells)
    first, filled = [side.start for side in box], np.zeros([side.stop - side.start for side in box], bool)
    for own in cells:
        filled[*(own - first).T] = True
    # The dilation bridges the gaps between thick slices, and what registration leaves.
    pieces = connected_components(dilate(filled))[0]
    joined = {piece: piece for piece in np.unique(pieces).tolist()}
    for own in cells:
        touched = {joined[piece] for piece in np.unique(pieces[*(own - first).T]).tolist()}
        joined = {piece: min(touched) if root in touched else root for piece, root in joined.items()}
    roots = [joined[int(pieces[*(own[0] - first)])] for own in cells]
    numbers = iter([list(dict.fromkeys(roots)).index(root) + 1 for root in roots])
    return [[next(numbers) for _ in visit.lesions] for visit in visits]


@dataclass
class Assessment:
    """The last of some visits, against the first and the smallest."""

    response: str
    product_mm2: float
    """The sum over lesions that have been measurable at any visit so far."""
    change: dict[tuple[str, str], float | None] = field(default_factory=dict)
    """In percent, by "product" or "volume", and "baseline" or "nadir"."""
    new_lesions: int = 0
    reason: str = ""


def assess(visits: Sequence[Disease], by: str, *, enhancing: bool, noise: float) -> Assessment:
    """The visits are the baseline, those since that could be evaluated, and the present one.

    A change in the product counts only if the volume has moved that way by more than `noise` percent.
    """
    tracks = tracks_of(visits)
    lesions = [list(zip(own, visit.lesions, strict=True)) for own, visit in zip(tracks, visits, strict=True)]
    measurable = [{track for track, lesion in own if lesion.diameters.measurable} for own in lesions]
    targets, baseline, present = set[int]().union(*measurable), visits[0], visits[-1]
    arisen = {track for track, lesion in lesions[-1] if track not in tracks[0] and lesion.diameters.measurable}
    unsure = {track for track, lesion in lesions[-1] if track in arisen and baseline.may_hide(lesion)}
    arisen, targets = arisen - unsure, targets - unsure
    sizes = {
        "product": [sum(one.diameters.product_mm2 for track, one in own if track in targets) for own in lesions],
        "volume": [
            visit.volume_ml - sum(one.volume_ml for track, one in own if track in unsure)
            for visit, own in zip(visits, lesions, strict=True)
        ],
    }
    found = Assessment(BASELINE, float(sizes["product"][-1]))
    if len(visits) == 1:
        return found
    for kind, own in sizes.items():
        for name, before in (("baseline", own[0]), ("nadir", min(own[:-1]))):
            found.change[kind, name] = 100 * (own[-1] / before - 1) if before > 1e-9 else None
    found.new_lesions = len(arisen.difference(*measurable[:-1]))
    lost = [lesion for track, lesion in lesions[0] if track in measurable[0] and track not in tracks[-1]]

    def risen(kind: str, percent: float) -> bool:
        return sizes[kind][-1] > 0 and sizes[kind][-1] >= (1 + percent / 100 - 1e-9) * min(sizes[kind][:-1])

    def fallen(percent: float, kind: str = by) -> bool:
        return bool(measurable[0]) and sizes[kind][-1] <= (1 - percent / 100 + 1e-9) * sizes[kind][0]

    grows, shrinks = risen("volume", noise), fallen(noise, "volume")
    progression, partial, minor = THRESHOLDS[by]
    if arisen:
        found.response, found.reason = PROGRESSION, "A lesion that the baseline did not have is measurable."
    elif measurable[-1] - unsure and risen(by, progression) and grows:
        found.response = PROGRESSION
    elif any(map(present.may_hide, lost)):
        found.response, found.reason = (
            NOT_EVALUABLE,
            "A lesion of the baseline is not scanned, or too faint to outline.",
        )
    elif measurable[0] and not present.lesions:
        found.response = COMPLETE
    elif shrinks and fallen(partial if enhancing else minor):
        found.response = PARTIAL if fallen(partial) else MINOR
    else:
        found.response = STABLE
        if (measurable[-1] and risen(by, progression)) or fallen(partial):
            found.reason = "The product passes a threshold, but the volume has not moved with it."
    if unsure:
        found.reason += " A lesion is left out, since the baseline did not scan it or may show it faintly."
    found.reason = found.reason.strip()
    return found
