"""Volumes, lesions, sides, centres and diameters of any tumour segmentation."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from braintumorseg.files import PathLike
from braintumorseg.images.grids import Box, Points
from braintumorseg.images.labels import Convention
from braintumorseg.images.reading import ImageSource, read_image
from braintumorseg.images.segmentations import SegmentationSource, Segmented, read_segmentation
from braintumorseg.progress import Progress, silent
from braintumorseg.reporting.change import CENTRE_COLUMNS, change_in, lesion_changes, overlaps, region_changes
from braintumorseg.reporting.diameters import Mask
from braintumorseg.reporting.sides import Midline, find_midline
from braintumorseg.reporting.tables import Row, write_csv
from braintumorseg.reporting.tumour import SPECK_MM3, Tumour

SUM_ROW = "sum of measurable"


@dataclass(frozen=True)
class Line:
    """One diameter, with its ends in RAS millimetres."""

    name: str
    start: tuple[float, ...]
    end: tuple[float, ...]


@dataclass(frozen=True)
class Measurements:
    rows: list[Row]
    """One for each region and class."""
    lesions: list[Row]
    diameters: list[Row]
    """One for each enhancing lesion, and the sum of the measurable ones' products last."""
    lines: list[Line]
    """The longest and then the perpendicular diameter of each, in the order of `diameters`."""
    notes: list[str]

    @property
    def tables(self) -> dict[str, list[Row]]:
        return {"regions": self.rows, "lesions": self.lesions, "diameters": self.diameters}

    def write_csv(self, path: PathLike) -> None:
        """All three tables in one file, told apart by its first column."""
        write_csv([{"table": name} | row for name, rows in self.tables.items() for row in rows], path)


def measure(
    source: SegmentationSource | Segmented,
    *,
    convention: Convention | None = None,
    earlier: SegmentationSource | Segmented | None = None,
    earlier_convention: Convention | None = None,
    brain: ImageSource | None = None,
    progress: Progress = silent,
) -> Measurements:
    """Measure a label image, a .seg.nrrd or a result of `segment`, and its change since `earlier`.

    `brain`, a brain mask or a scan, places the midline. `earlier_convention` defaults to `convention`.
    """
    progress(0, "Measuring")
    segmented = read_segmentation(source, convention)
    brain = getattr(source, "brain_mask", None) if brain is None else brain
    tumour = Tumour(segmented.label_map)
    head = None if brain is None else read_image(brain)
    if head is not None:
        tumour.refuse_outside(head)
    midline = find_midline(segmented.full_grid, head)
    notes = segmented.notes + _notes_on(tumour)
    if brain is None and tumour.lesions["whole"]:
        basis = "Sides are told from the image's middle" if midline else "The image is too narrow to tell sides"
        notes.append(f"{basis}; a scan or brain mask would place the midline.")
    if earlier is None:
        region = _diameter_region(tumour)
        now = _TimePoint(tumour, midline, region)
        tables = now.regions, now.lesions, _with_sum(now.diameters)
    else:
        progress(0.5, "Measuring")
        previous = read_segmentation(earlier, earlier_convention or convention)
        old_tumour = Tumour(previous.label_map)
        notes += [f"Earlier: {note}" for note in previous.notes + _notes_on(old_tumour)]
        region = _diameter_region(tumour, old_tumour)
        now = _TimePoint(tumour, midline, region)
        tables = _changes(old_tumour, now, notes)
    if region == "enhancing" and tumour.lesions["whole"] and not now.lines:
        notes.append("There is no enhancing lesion, so there are no RANO diameters.")
    elif region != "enhancing":
        notes.append(f"The labels do not mark enhancing tumour, so the diameters are those of the '{region}' region.")
    progress(1, "Measuring")
    return Measurements(*tables, now.lines, notes)


class _TimePoint:
    def __init__(self, tumour: Tumour, midline: Midline | None, diameter_region: str) -> None:
        self.tumour, self.midline, self.diameter_region = tumour, midline, diameter_region
        self.regions = self._region_rows()
        self.lesions = self._lesion_rows()
        self.diameters: list[Row] = []
        self.lines: list[Line] = []
        for name, found in zip(self._diameter_names(), tumour.diameters(diameter_region), strict=True):
            ends = [tuple(end) for end in tumour.grid.index_to_ras(found.ends[:, ::-1]).tolist()]
            self.lines += [Line(f"Lesion {name} longest", *ends[:2]), Line(f"Lesion {name} perpendicular", *ends[2:])]
            self.diameters.append(
                {
                    "lesion": name,
                    "region": diameter_region,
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
            return dict.fromkeys(("side", *CENTRE_COLUMNS))
        side = self.midline.side_of(points) if self.midline else None
        return {"side": side} | dict(zip(CENTRE_COLUMNS, points.mean(axis=0).tolist(), strict=True))

    def _region_rows(self) -> list[Row]:
        tumour = self.tumour
        parts = dict(tumour.regions)
        # A class that makes up a region all by itself would only repeat that row.
        alone = [classes & set(tumour.classes) for classes in parts.values()]
        parts |= {name: frozenset({name}) for name in tumour.classes if {name} not in alone and name not in parts}
        rows = []
        for name, classes in parts.items():
            mask = tumour.mask(classes)
            count = len(tumour.lesions[name]) if name in tumour.regions else None
            place = self._place(tumour.positions(mask))
            rows.append({"region": name, "volume_ml": self._volume(mask), "lesions": count} | place)
        return rows

    def _lesion_rows(self) -> list[Row]:
        tumour, lesions = self.tumour, self.tumour.lesions["whole"]
        parts = {f"{name}_ml": tumour.region(name) for name in tumour.regions if name != "whole"}
        rows = []
        for number, box in enumerate(lesions.boxes, 1):
            inside = lesions.numbers[box] == number
            volumes = {column: self._volume(mask[box] & inside) for column, mask in parts.items()}
            place = self._place(tumour.positions(inside, box))
            rows.append({"lesion": str(number), "volume_ml": self._volume(inside)} | volumes | place)
        return rows

    def _diameter_names(self) -> list[str]:
        """The number of the lesion that each lies in; "1.1" and "1.2" where one oedema surrounds two."""
        inner, whole = self.tumour.lesions[self.diameter_region], self.tumour.lesions["whole"]

        def host(number: int, box: Box) -> int:
            return int(whole.numbers[box][inner.numbers[box] == number][0])

        hosts = [host(number, box) for number, box in enumerate(inner.boxes, 1)]
        totals, seen = Counter(hosts), Counter[int]()
        names = []
        for number in hosts:
            seen[number] += 1
            names.append(f"{number}.{seen[number]}" if totals[number] > 1 else str(number))
        return names


def _diameter_region(*tumours: Tumour) -> str:
    """The innermost region that every time point can tell, so that like is compared with like."""
    return next(name for name in ("enhancing", "core", "whole") if all(name in tumour.regions for tumour in tumours))


def _notes_on(tumour: Tumour) -> list[str]:
    notes = []
    if not tumour.region("whole").any():
        notes.append("The segmentation holds no tumour.")
    if specks := tumour.lesions["whole"].specks:
        notes.append(f"Pieces of {SPECK_MM3} mm3 or less ({specks} here) count in the volumes, but not as lesions.")
    if tumour.own_classes:
        treatment = "Counted as tumour" if tumour.own_are_tumour else "Not counted as tumour"
        notes.append(f"{treatment}, though the name does not say: {', '.join(tumour.own_classes)}.")
    return notes


def _sum_of_products(diameters: list[Row]) -> float:
    return float(sum(row["product_mm2"] for row in diameters if row["measurable"]))


def _with_sum(diameters: list[Row], earlier: list[Row] | None = None) -> list[Row]:
    total = _sum_of_products(diameters)
    change = {} if earlier is None else change_in("product_mm2", _sum_of_products(earlier), total)
    return [*diameters, {"lesion": SUM_ROW, "product_mm2": total} | change] if diameters or earlier else []


def _changes(earlier: Tumour, now: _TimePoint, notes: list[str]) -> tuple[list[Row], list[Row], list[Row]]:
    shared = overlaps(earlier, now.tumour, "whole")
    aligned = bool(shared) or not (earlier.lesions["whole"] and now.tumour.lesions["whole"])
    before = _TimePoint(earlier, now.midline if aligned else None, now.diameter_region)
    regions = region_changes(before.regions, now.regions, aligned)
    if not aligned:
        notes.append("No lesion overlaps an earlier one, so only totals are compared. Are the time points registered?")
        return regions, now.lesions, _with_sum(now.diameters, before.diameters)
    notes.append("Lesions are matched to earlier ones by overlap, which takes the time points to be registered.")
    inner = overlaps(earlier, now.tumour, now.diameter_region)
    diameters = lesion_changes(
        before.diameters, now.diameters, inner, "product_mm2", ("longest_mm", "perpendicular_mm")
    )
    return (
        regions,
        lesion_changes(before.lesions, now.lesions, shared, "volume_ml"),
        _with_sum(diameters, before.diameters),
    )
