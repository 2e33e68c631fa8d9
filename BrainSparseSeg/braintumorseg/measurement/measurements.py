"""Volumes, lesions, sides, centres and diameters of any tumour segmentation."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from braintumorseg.display import Displayed
from braintumorseg.errors import Caution, InputError
from braintumorseg.files import PathLike
from braintumorseg.geometry.arrays import Mask, Points
from braintumorseg.geometry.boxes import NOWHERE
from braintumorseg.geometry.rigid import Matrix
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.placing import is_default, refuse_unplaced
from braintumorseg.labels.classes import CLASSES, HEALTHY, OEDEMA, kinds_of
from braintumorseg.labels.edges import CUT_OFF, is_cropped_around, is_cut_off
from braintumorseg.labels.masks import named_classes
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.measurement.change import CENTRE_COLUMNS, change_in, lesion_changes, overlaps, region_changes
from braintumorseg.measurement.features import feature_tables
from braintumorseg.measurement.location import PLACE_COLUMNS, Anatomy, find_anatomy, knows_sides
from braintumorseg.measurement.tumour import Tumour
from braintumorseg.metrics.lesions import SPECK_MM3
from braintumorseg.tables import Row, write_csv

SUM_ROW = "sum of measurable"


@dataclass(frozen=True)
class Line:
    """One diameter, with its ends in RAS millimetres."""

    name: str
    start: tuple[float, ...]
    end: tuple[float, ...]


@dataclass(frozen=True, repr=False)
class Measurements(Displayed):
    """What `measure` found."""

    rows: list[Row]
    """One for each region and class."""
    lesions: list[Row]
    diameters: list[Row]
    """One for each enhancing lesion, and the sum of the measurable ones' products last."""
    lines: list[Line]
    """The longest and then the perpendicular diameter of each, in the order of `diameters`."""
    notes: list[str]
    location: list[Row]
    """One for each region and structure of the brain that it lies in."""
    features: dict[str, list[Row]] = field(default_factory=dict)
    """The tables "shape" and "intensity", if they were asked for."""
    failures: dict[str, str] = field(default_factory=dict)
    """Of a folder: why each segmentation that was not measured was not."""

    @property
    def tables(self) -> dict[str, list[Row]]:
        """By name."""
        main = {"regions": self.rows, "lesions": self.lesions, "diameters": self.diameters, "location": self.location}
        return main | self.features

    def write_csv(self, path: PathLike) -> None:
        """All tables in one file, told apart by its first column."""
        write_csv([{"table": name} | row for name, rows in self.tables.items() for row in rows], path)

    def write_tables(self, folder: PathLike) -> None:
        """Each table that has rows as NAME.csv."""
        for name, rows in self.tables.items():
            if rows:
                write_csv(rows, Path(folder, f"{name}.csv"))

    @property
    def warnings(self) -> list[str]:
        """Those of the notes that warn."""
        return [note for note in self.notes if isinstance(note, Caution)]

    def _summary(self) -> str:
        if names := {row["segmentation"] for row in self.rows if "segmentation" in row}:
            return f"{len(names)} segmentations"
        return ", ".join(f"{row['region']} {row['volume_ml']:.1f} mL" for row in self.rows[:3])


def measured(
    segmentation: Segmentation,
    head: Volume | None,
    diameters_of: str | None = None,
    scans: Mapping[str, Volume] | None = None,
    earlier: Segmentation | None = None,
    *,
    motion: Matrix | None = None,
) -> Measurements:
    """`head` is a scan or a brain mask. Features are given for `scans`, even if there are none.

    `motion` carries the earlier time point onto the present one; it is None if they are not known to be registered.
    """
    tumour, grid = Tumour(segmentation), segmentation.reference or segmentation.grid
    tumours = [tumour, *([Tumour(earlier if motion is None else earlier.moved(motion))] if earlier else [])]
    grids = [(each.name, each.grid) for each in (segmentation, earlier) if each and each.fills_scan]
    if any(each.oriented for _, each in grids):
        refuse_unplaced(grids)
    if head is not None and segmentation.box != NOWHERE and not head.grid.overlaps(tumour.grid):
        raise InputError("The segmentation lies outside the scan or brain mask. Give the one it was drawn on.")
    sided = knows_sides(grid, head)
    anatomy = find_anatomy(segmentation, head) if sided else None
    outer = next((name for name in tumour.regions if all(name in each.regions for each in tumours)), None)
    if outer is None:
        raise InputError("The two time points show no region in common, so they cannot be compared.")
    title, classes = diameter_classes(tumours, diameters_of)
    now = _TimePoint(tumour, anatomy, outer, title, classes)
    notes = notes_on(tumour, head)
    if not sided and now.lesions:
        assumed = ", and its voxel size of 1 mm may be a default" * is_default(grid)
        notes.append(Caution(f"The header does not say which way the image lies, so no side is given{assumed}."))
    elif now.lesions and not (anatomy and anatomy.registered):
        basis = "Sides are judged from the image's axes, and there is no lobe" if anatomy else "No side is given"
        cause = "a scan or brain mask would place the midline" if head is None else "no whole brain was found"
        notes.append(f"{basis}; {cause}.")
    if earlier is None:
        tables = now.regions, now.lesions, _with_sum(now.diameters)
    else:
        notes += [type(note)(f"Earlier: {note}") for note in notes_on(tumours[1], None)]
        tables = _changes(tumours[1], now, notes, motion is not None)
    if title == "enhancing" and now.lesions and not now.lines:
        notes.append("There is no enhancing lesion, so there are no RANO diameters.")
    elif title != "enhancing" and diameters_of is None:
        notes.append(f"The labels do not mark enhancing tumour, so the diameters are those of '{title}'.")
    return Measurements(*tables, now.lines, notes, now.location, {} if scans is None else feature_tables(tumour, scans))


class _TimePoint:
    def __init__(
        self, tumour: Tumour, anatomy: Anatomy | None, outer: str, title: str, measured: frozenset[str]
    ) -> None:
        """The pieces of the region `outer` are the lesions; diameters are of the classes `measured`, called `title`."""
        self.tumour, self.anatomy, self.outer, self.title, self.measured = tumour, anatomy, outer, title, measured
        self.location: list[Row] = []
        self.regions = self._region_rows()
        self.lesions = self._lesion_rows()
        self.diameters: list[Row] = []
        self.lines: list[Line] = []
        for name, found in zip(self._diameter_names(), tumour.diameters(measured), strict=True):
            ends = [tuple(end) for end in tumour.grid.index_to_ras(found.ends[:, ::-1]).tolist()]
            self.lines += [Line(f"Lesion {name} longest", *ends[:2]), Line(f"Lesion {name} perpendicular", *ends[2:])]
            self.diameters.append(
                {
                    "lesion": name,
                    "region": title,
                    "longest_mm": found.longest_mm,
                    "perpendicular_mm": found.perpendicular_mm,
                    "product_mm2": found.product_mm2,
                    "measurable": found.measurable,
                }
            )

    def _volume(self, mask: Mask) -> float:
        return round(int(np.count_nonzero(mask)) * self.tumour.grid.voxel_ml, 9)

    def _place(self, points: Points) -> Row:
        if not len(points):
            return dict.fromkeys((*PLACE_COLUMNS, *CENTRE_COLUMNS))
        place = (
            self.anatomy.place_of(points, self.tumour.grid.voxel_ml) if self.anatomy else dict.fromkeys(PLACE_COLUMNS)
        )
        return place | dict(zip(CENTRE_COLUMNS, points.mean(axis=0).tolist(), strict=True))

    def _region_rows(self) -> list[Row]:
        tumour, classes = self.tumour, self.tumour.segmentation.visible_classes
        # A class that makes up a region all by itself would only repeat that row.
        alone = [members & set(classes) for members in tumour.regions.values()]
        single = {name: frozenset({name}) for name in classes if {name} not in alone and name not in tumour.regions}
        rows = []
        for name, members in (tumour.regions | single).items():
            mask = tumour.mask(members)
            count = len(tumour.lesions(members)) if name in tumour.regions else None
            points, volume = tumour.positions(mask), self._volume(mask)
            rows.append({"region": name, "volume_ml": volume, "lesions": count} | self._place(points))
            if name in tumour.regions and volume and self.anatomy and self.anatomy.registered:
                self.location += [
                    {"region": name, "structure": structure, "volume_ml": share * volume, "share_percent": 100 * share}
                    for structure, share in self.anatomy.shares(points).items()
                ]
        return rows

    def _lesion_rows(self) -> list[Row]:
        tumour, lesions = self.tumour, self.tumour.lesions(self.tumour.regions[self.outer])
        within = list(tumour.regions)[list(tumour.regions).index(self.outer) :]
        masks = {_volume_column(name): tumour.mask(tumour.regions[name]) for name in within}
        rows = []
        for number, box in enumerate(lesions.boxes, 1):
            inside = lesions.numbers[box] == number
            volumes = {column: self._volume(mask[box] & inside) for column, mask in masks.items()}
            place = self._place(tumour.positions(inside, box))
            rows.append({"lesion": str(number), "volume_ml": None} | volumes | place)
        return rows

    def _diameter_names(self) -> list[str]:
        """The number of the lesion that each lies in; "1.1" and "1.2" where one oedema surrounds two."""
        inner, outer = self.tumour.lesions(self.measured), self.tumour.lesions(self.tumour.regions[self.outer])
        hosts = [int(outer.numbers[box][inner.numbers[box] == at].max()) for at, box in enumerate(inner.boxes, 1)]
        totals, seen = Counter(hosts), Counter[int]()
        names = []
        for number in hosts:
            seen[number] += 1
            names.append(f"{number}.{seen[number]}" if totals[number] > 1 else str(number))
        return names


def _volume_column(region: str) -> str:
    return "volume_ml" if region == "whole" else f"{region}_ml"


def diameter_classes(
    tumours: list[Tumour], wanted: str | None, setting: str = "diameters_of"
) -> tuple[str, frozenset[str]]:
    """By default the innermost that every time point can tell, so that like is compared with like, and no oedema."""
    first = tumours[0]
    regions = {name: members for name, members in first.regions.items() if all(name in t.regions for t in tumours)}
    classes = [name for name in first.segmentation.visible_classes if name != HEALTHY]
    if wanted is not None:
        return named_classes(first.segmentation, regions, wanted, setting)
    name, members = regions.popitem()
    solid = [own for own in classes if own in members - kinds_of(OEDEMA)]
    if name == "whole" and "core" not in first.regions and solid and kinds_of(OEDEMA) & set(classes):
        return " + ".join(solid), frozenset(solid)
    return name, members


def notes_on(tumour: Tumour, head: Volume | None) -> list[str]:
    """What to know before trusting its size."""
    segmentation, outermost = tumour.segmentation, tumour.regions[tumour.outermost]
    notes = [*segmentation.provenance.warnings, *segmentation.reading_notes]
    if CUT_OFF not in notes and _is_cut_off(tumour, head):
        notes.append(CUT_OFF)
    if not segmentation.millilitres(outermost):
        notes.append("The segmentation holds no tumour.")
    if specks := tumour.lesions(outermost).specks:
        notes.append(f"Pieces of {SPECK_MM3} mm3 or less ({specks} here) count in the volumes, but not as lesions.")
    if own := [name for name in dict.fromkeys(segmentation.classes.values()) if name not in CLASSES]:
        treatment = "Counted as tumour" if own[0] in outermost else "Not counted as tumour"
        notes.append(f"{treatment}, though the name does not say: {', '.join(own)}.")
    return notes


def _is_cut_off(tumour: Tumour, head: Volume | None) -> bool:
    segmentation, inside = tumour.segmentation, Volume(tumour.mask(tumour.regions[tumour.outermost]), tumour.grid)
    grid = segmentation.reference or segmentation.grid
    if not segmentation.fills_scan or is_cropped_around(inside, grid):
        return head is not None and is_cut_off(inside, head.grid, head)
    return is_cut_off(inside, grid, head)


def _sum_of_products(diameters: list[Row]) -> float:
    return float(sum(row["product_mm2"] for row in diameters if row["measurable"]))


def _with_sum(diameters: list[Row], earlier: list[Row] | None = None) -> list[Row]:
    total = _sum_of_products(diameters)
    change = {} if earlier is None else change_in("product_mm2", _sum_of_products(earlier), total)
    return [*diameters, {"lesion": SUM_ROW, "product_mm2": total} | change] if diameters or earlier else []


def _changes(
    earlier: Tumour, now: _TimePoint, notes: list[str], registered: bool
) -> tuple[list[Row], list[Row], list[Row]]:
    outer = earlier.regions[now.outer] | now.tumour.regions[now.outer]
    shared = overlaps(earlier, now.tumour, outer)
    aligned = registered or bool(shared) or not (earlier.lesions(outer) and now.lesions)
    measured = earlier.regions.get(now.title, now.measured)
    before = _TimePoint(earlier, now.anatomy if aligned else None, now.outer, now.title, measured)
    regions = region_changes(before.regions, now.regions, aligned)
    if not aligned:
        notes.append("No lesion overlaps an earlier one, so only totals are compared. Are the time points registered?")
        return regions, now.lesions, _with_sum(now.diameters, before.diameters)
    if not registered:
        notes.append(
            "Without scans to register the time points, lesions are matched as they lie, and none is called new."
        )
    inner = overlaps(earlier, now.tumour, measured | now.measured)
    diameters = lesion_changes(
        before.diameters, now.diameters, inner, registered, "product_mm2", ("longest_mm", "perpendicular_mm")
    )
    return (
        regions,
        lesion_changes(before.lesions, now.lesions, shared, registered, _volume_column(now.outer)),
        _with_sum(diameters, before.diameters),
    )
