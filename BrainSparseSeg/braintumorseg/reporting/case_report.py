"""One patient's report as a single HTML file: a first page to print, and then the details."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from braintumorseg.errors import Caution
from braintumorseg.files import PathLike, refuse_overwriting, refuse_replacing_data, write_text
from braintumorseg.geometry.grid import RAS_TO_LPS
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.dicom.series import Series
from braintumorseg.images.dicom.structures import StructureFile
from braintumorseg.images.dicom.tags import is_dicom
from braintumorseg.images.formats import is_image_file
from braintumorseg.images.naming import title_of
from braintumorseg.images.reading import read_scans
from braintumorseg.labels.classes import colour_of
from braintumorseg.labels.conventions import Convention
from braintumorseg.labels.reading import SegmentationSource
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.measurement.head import Head
from braintumorseg.measurement.measure import measure, read_time_points
from braintumorseg.measurement.measurements import Measurements
from braintumorseg.measurement.scans import Scans, scan_sources
from braintumorseg.preparation.alignment import aligned_scans
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.reporting import html, pictures, wording
from braintumorseg.tables import Row
from braintumorseg.threads import thread_map

_MOST_LESIONS_SHOWN, _MOST_ROWS_FIRST = 5, 3
_VIEW_PIXELS, _CLOSE_UP_PIXELS = 360, 480
_METHOD = (
    "The longest diameter in an axial slice and the longest perpendicular to it, on the slice where their product is "
    "largest. A lesion is measurable when both reach 10 mm."
)
_LOCATION = "From the brain's outline, laid on a model of the SRI24 atlas. It does not follow tissue that is displaced."


def report(
    source: SegmentationSource,
    output: PathLike,
    *,
    scans: Scans | None = None,
    title: str | None = None,
    date: object = None,
    settings: Mapping[str, Any] | None = None,
    notes: Iterable[str] = (),
    convention: Convention | None = None,
    earlier: SegmentationSource | None = None,
    earlier_convention: Convention | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Measurements:
    """Write one patient's report as HTML, and return its numbers.

    Args:
        source: A label map, a .seg.nrrd or a result. Ours bring their model, settings and warnings.
        output: The file to write.
        scans: A scan, scans by sequence or the patient's folder, to draw the labels on. A result brings its own.
        title: The heading; `date` is printed under it as it is given.
        settings: Further entries for the table of settings; `notes` are further notes.

    The other keywords are those of `measure`.

    Example:
        >>> bts.report(result, "report.html", title="Study 7, patient 12", date="3 March 2025")
    """
    sources = scan_sources(scans) or getattr(source, "sources", {})
    refuse_overwriting(output, [source, earlier, options.get("brain"), *sources.values()])
    refuse_replacing_data(output)
    tumour, *previous = read_time_points(source, convention, earlier, earlier_convention)
    images = read_scans(sources, part_of(progress, 0, 0.4))
    measurements = measure(
        tumour, scans=images, earlier=next(iter(previous), None), **options, progress=part_of(progress, 0.4, 0.6)
    )
    images = aligned_scans(tumour, images)
    remarks = list(dict.fromkeys([*tumour.notes, *notes, *measurements.notes]))
    first = [
        html.paragraph("" if date is None else str(date), "date"),
        html.paragraph(wording.summary(measurements.rows, measurements.diameters), "summary"),
        *(html.paragraph(note, "warning") for note in remarks if isinstance(note, Caution)),
        html.element("div", *_main_tables(tumour, measurements), class_="beside"),
        *_close_ups(tumour, images, measurements),
        html.paragraph(html.RESEARCH_ONLY, "small"),
    ]

    details = [html.section("Volumes", html.table(_rounded(measurements.rows)))]
    for name, heading, method in (
        ("lesions", "Lesions", ""),
        ("diameters", "Diameters", _METHOD),
        ("location", "Location", _LOCATION),
    ):
        if rows := measurements.tables[name]:
            rows = _by_structure(rows) if name == "location" else _rounded(rows)
            details.append(html.section(heading, html.table(rows), html.paragraph(method, "small")))
    legend = html.legend({name: colour_of(name) for name in tumour.visible_classes})
    details.append(
        html.section("Overlays", legend, *_overlays(tumour, images, measurements, part_of(progress, 0.6, 1)))
    )
    if routine := [note for note in remarks if not isinstance(note, Caution)]:
        details.append(html.section("Notes", html.bullets(routine)))
    # Names only: the folders of a path often name the patient or the user.
    files = {"segmentation": source, "earlier segmentation": earlier} | {title_of(k): v for k, v in sources.items()}
    used = {**tumour.provenance.settings, **(settings or {})}
    used |= {role: _name_of(file) for role, file in files.items() if isinstance(file, str | os.PathLike)}
    made_by = html.settings_table(used) if used else html.paragraph("The segmentation does not record how it was made.")
    details.append(html.section("Model and settings", made_by))
    write_text(output, html.page(title or "Tumour report", *first, html.element("div", *details, class_="details")))
    return measurements


def _name_of(file: PathLike) -> str:
    """Some scanners name DICOM files and their folders after the patient."""
    if isinstance(file, Series | StructureFile):
        return f"DICOM {file.title}"
    return Path(file).name if is_image_file(Path(file)) and not is_dicom(Path(file)) else "DICOM"


def _main_tables(tumour: Segmentation, measurements: Measurements) -> list[html.Html]:
    def change(row: Row) -> Row:
        return {"change": wording.percent_text(row["change_percent"])} if "change_percent" in row else {}

    volumes = [
        {
            "region": wording.REGION_TITLES[row["region"]].capitalize(),
            "volume_ml": wording.volume_text(row["volume_ml"]),
        }
        | change(row)
        for row in measurements.rows
        if row["region"] in tumour.regions
    ]
    sized = [row for row in measurements.diameters if row.get("longest_mm")]
    diameters = [
        {"lesion": row["lesion"], "diameters_mm": wording.size_text(row), "measurable": row["measurable"]} | change(row)
        for row in sized[:_MOST_ROWS_FIRST]
    ]
    if len(sized) > _MOST_ROWS_FIRST:
        diameters.append({"lesion": f"and {len(sized) - _MOST_ROWS_FIRST} more"})
    return [html.table(rows) for rows in (volumes, diameters) if rows]


def _rounded(rows: list[Row]) -> list[Row]:
    """Volumes to one more digit than on the first page. The CSV file has them all."""

    def text(millilitres: float) -> str:
        return f"{millilitres:z.{1 if abs(millilitres) >= 1 else 2}f}"

    return [{key: text(v) if key.endswith("_ml") and v is not None else v for key, v in row.items()} for row in rows]


def _by_structure(location: list[Row]) -> list[Row]:
    rows: dict[str, Row] = {}
    for row in location:
        if row["share_percent"] >= 0.5:
            own = rows.setdefault(row["structure"], {"structure": row["structure"]})
            own[f"{row['region']}_percent"] = round(row["share_percent"])
    return list(rows.values())


def _close_ups(tumour: Segmentation, scans: Mapping[str, Volume], measurements: Measurements) -> list[html.Html]:
    """The slice of the largest diameters, on the scan that shows enhancement and on one that shows oedema."""
    lines = [(line.start, line.end) for line in measurements.lines]
    place = np.mean(lines[0], axis=0) * RAS_TO_LPS if lines else pictures.thickest_place(tumour)
    if place is None:
        return []
    axes, figures = tumour.grid.upright().axes, []
    near = pictures.close_up(place, [tumour], axes, _CLOSE_UP_PIXELS)
    for index, name in enumerate(shown_sequences(scans) or ["Labels"]):
        scan = scans.get(name)
        head = Head(tumour.grid.index_to_lps(tumour.grid.corners), (0, 1)) if scan is None else Head.of(scan)
        middle, width_mm = pictures.frame_around(head.points, axes)
        far = pictures.Slice.through(place, middle, axes, pictures.AXIAL, width_mm, _CLOSE_UP_PIXELS)
        clean = near.grey(scan, head.window)
        views = [
            far.marked(far.outlined(far.grey(scan, head.window), tumour)),
            *([] if scan is None else [near.marked(clean)]),
            near.marked(near.outlined(clean, tumour), () if index else lines),
        ]
        caption = (
            f"{title_of(name)}, axial: the whole slice, and the tumour {'without and ' * bool(scan)}with its outlines"
        )
        figures.append(html.picture(pictures.png_of(views, 8), caption + " and diameters" * bool(lines and not index)))
    return [*figures, outline_legend(tumour.regions)]


def shown_sequences(names: Iterable[str]) -> list[str]:
    """At most two: for enhancement, and for oedema."""
    names = list(names)
    chosen = [next((name for name in wanted if name in names), None) for wanted in (["t1c"], ["flair", "t2"])]
    return list(filter(None, chosen)) or names[:1]


def outline_legend(regions: Iterable[str]) -> html.Html:
    """The colours of the regions' outlines."""
    return html.legend({wording.REGION_TITLES[name]: pictures.OUTLINE_COLOURS[name] for name in regions})


def _overlays(
    tumour: Segmentation, scans: Mapping[str, Volume], measurements: Measurements, progress: Progress
) -> list[html.Html]:
    """Every scan through the largest lesion, then further lesions on the scan that shows enhancement."""
    lines = [(line.start, line.end) for line in measurements.lines]
    places: list[tuple[str, Any]] = [
        (f", through the diameters of lesion {row['lesion']}", np.mean(longest, axis=0))
        for row, longest in zip(measurements.diameters, lines[::2][:_MOST_LESIONS_SHOWN], strict=False)
    ] or [("", None)]
    names = list(scans) or ["Labels"]
    views = [(name, *places[0]) for name in names]
    views += [("t1c" if "t1c" in scans else names[0], *place) for place in places[1:]]

    def draw(view: tuple[str, str, Any]) -> html.Html:
        name, where, centre = view
        png = pictures.overlay_png(scans.get(name), tumour, centre, _VIEW_PIXELS, lines)
        return html.picture(png, f"{title_of(name)}: axial, coronal and sagittal{where}")

    return thread_map(draw, views, progress, "Drawing")
