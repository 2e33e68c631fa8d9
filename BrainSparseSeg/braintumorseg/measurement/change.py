"""Change in each measurement since an earlier time point."""

import math
from collections import Counter, defaultdict

import numpy as np

from braintumorseg.geometry.volume import Volume
from braintumorseg.labels.classes import NECROSIS, NON_ENHANCING
from braintumorseg.measurement.tumour import Tumour
from braintumorseg.tables import Row

CENTRE_COLUMNS = ("centre_r_mm", "centre_a_mm", "centre_s_mm")

Overlaps = Counter[tuple[int, int]]
"""The voxels shared by (earlier lesion, present lesion), both counted from 0."""


def overlaps(earlier: Tumour, present: Tumour, classes: frozenset[str]) -> Overlaps:
    """Between the lesions of these classes."""
    before = Volume(earlier.lesions(classes).numbers, earlier.grid).on(present.grid, nearest=True)
    now = present.lesions(classes).numbers
    shared = (before > 0) & (now > 0)
    width = len(present.lesions(classes)) + 1
    pairs, counts = np.unique((before[shared] - 1).astype(np.int64) * width + now[shared] - 1, return_counts=True)
    return Counter({divmod(int(pair), width): int(count) for pair, count in zip(pairs, counts, strict=True)})


def change_in(column: str, earlier: float | None, present: float | None) -> Row:
    """For "volume_ml": earlier_volume_ml, change_ml and change_percent."""
    change = None if earlier is None or present is None else present - earlier
    return {
        f"earlier_{column}": earlier,
        f"change_{column.rpartition('_')[2]}": change,
        "change_percent": 100 * change / earlier if earlier and change is not None else None,
    }


def region_changes(earlier: list[Row], present: list[Row], aligned: bool) -> list[Row]:
    """The present rows with their change. What only one time point can tell has none."""
    by_region = {row["region"]: row for row in earlier}
    # Where necrosis has no class of its own, "non-enhancing" includes it.
    if (NECROSIS in by_region) != any(row["region"] == NECROSIS for row in present):
        by_region.pop(NON_ENHANCING, None)
    rows = []
    for row in present:
        before = by_region.get(row["region"], {})
        centres = [[each.get(column) for column in CENTRE_COLUMNS] for each in (before, row)]
        rows.append(
            row
            | change_in("volume_ml", before.get("volume_ml"), row["volume_ml"])
            | {"earlier_lesions": before.get("lesions"), "earlier_side": before.get("side")}
            | {"shift_mm": math.dist(*centres) if aligned and None not in centres[0] + centres[1] else None}  # type: ignore[arg-type]
        )
    return rows


def lesion_changes(
    earlier: list[Row],
    present: list[Row],
    shared: Overlaps,
    registered: bool,
    summed: str,
    carried: tuple[str, ...] = (),
) -> list[Row]:
    """Each earlier lesion goes to the present one it overlaps most, so the earlier column sums to the earlier total.

    The `summed` column adds over lesions that merged; the `carried` ones are those of the largest. Unless the
    time points are `registered`, a lesion that overlaps none may only have moved.
    """
    successor: dict[int, int] = {}
    for (before, now), _ in shared.most_common():
        successor.setdefault(before, now)
    sources = defaultdict(list)
    for before, now in sorted(successor.items()):
        sources[now].append(earlier[before])
    touched = {now for _, now in shared}

    def changed(row: Row, status: str, origins: list[Row]) -> Row:
        largest = {f"earlier_{column}": origins[0][column] if origins else None for column in carried}
        return (
            row
            | {"status": status}
            | largest
            | change_in(summed, sum(one[summed] for one in origins) + 0.0, row[summed])
        )

    rows = []
    for index, row in enumerate(present):
        status = ("split off" if index in touched else "new", "matched", "merged")[min(len(sources[index]), 2)]
        rows.append(
            row | {"status": "unmatched"}
            if status == "new" and not registered
            else changed(row, status, sources[index])
        )
    for index, row in enumerate(earlier):
        if index not in successor:
            gone = dict.fromkeys(row) | {"lesion": f"earlier {row['lesion']}", summed: 0.0}
            unmatched = changed(gone | {summed: None}, "unmatched", [row])
            rows.append(changed(gone, "gone", [row]) if registered else unmatched)
    return rows
