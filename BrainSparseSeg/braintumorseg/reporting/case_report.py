"""One patient's measurements, overlays and settings as a single HTML file."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from braintumorseg.files import PathLike, write_text
from braintumorseg.images.labels import Convention, LabelMap, colour_of
from braintumorseg.images.naming import title_of
from braintumorseg.images.reading import ImageSource, read_images
from braintumorseg.images.segmentations import SegmentationSource, Segmented, read_segmentation
from braintumorseg.overwriting import refuse_overwriting
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.reporting import html
from braintumorseg.reporting.measurements import Measurements, measure
from braintumorseg.reporting.pictures import overlay_png
from braintumorseg.threads import thread_map

_MOST_LESIONS_SHOWN = 5
_VIEW_PIXELS = 360
_METHOD = (
    "The longest diameter in an axial slice and the longest perpendicular to it, on the slice where their product is "
    "largest. A lesion is measurable when both reach 10 mm. No response category is assigned."
)


def report(
    source: SegmentationSource | Segmented,
    output: PathLike,
    *,
    scans: ImageSource | Mapping[str, ImageSource] | None = None,
    convention: Convention | None = None,
    earlier: SegmentationSource | Segmented | None = None,
    earlier_convention: Convention | None = None,
    brain: ImageSource | None = None,
    title: str | None = None,
    settings: Mapping[str, Any] | None = None,
    notes: Iterable[str] = (),
    progress: Progress = silent,
) -> Measurements:
    """Write the report and return its numbers. A result of `segment` brings its settings, notes and brain mask."""
    sources = scans if isinstance(scans, Mapping) else {} if scans is None else {"Scan": scans}
    refuse_overwriting(output, [source, earlier, brain, *sources.values()])
    segmented = read_segmentation(source, convention)
    images = read_images(sources, part_of(progress, 0, 0.4))
    brain = getattr(source, "brain_mask", next(iter(images.values()), None)) if brain is None else brain
    measurements = measure(
        segmented,
        earlier=earlier,
        earlier_convention=earlier_convention or convention,
        brain=brain,
        progress=part_of(progress, 0.4, 0.6),
    )
    used = {**getattr(source, "settings", {}), **(settings or {})}
    remarks = list(dict.fromkeys([*getattr(source, "notes", ()), *notes, *measurements.notes]))
    parts = [
        html.section("Volumes", html.table(measurements.rows)),
        html.section(
            "Overlays",
            html.legend({name: colour_of(name) for name in segmented.label_map.classes.values()}),
            *_overlays(segmented.label_map, images, measurements, part_of(progress, 0.6, 1)),
        ),
    ]
    if getattr(source, "doubtful", False):
        parts.insert(0, html.paragraph("The model doubts this result. Check it before using it.", "warning"))
    if measurements.lesions:
        parts.append(html.section("Lesions", html.table(measurements.lesions)))
    if measurements.diameters:
        parts.append(html.section("Diameters", html.table(measurements.diameters), html.paragraph(_METHOD, "small")))
    if remarks:
        parts.append(html.section("Notes", html.bullets(remarks)))
    # Names only: the folders of a path often name the patient or the user.
    files = {"segmentation": source, "earlier segmentation": earlier} | {title_of(k): v for k, v in sources.items()}
    used |= {role: Path(file).name for role, file in files.items() if isinstance(file, str | os.PathLike)}
    made_by = html.settings_table(used) if used else html.paragraph("The segmentation does not record how it was made.")
    write_text(output, html.page(title or "Tumour report", *parts, html.section("Model and settings", made_by)))
    return measurements


def _overlays(
    label_map: LabelMap, scans: Mapping[str, sitk.Image], measurements: Measurements, progress: Progress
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
        png = overlay_png(scans.get(name), label_map, centre, _VIEW_PIXELS, lines)
        return html.picture(png, f"{title_of(name)}: axial, coronal and sagittal{where}")

    return thread_map(draw, views, progress, "Drawing")
