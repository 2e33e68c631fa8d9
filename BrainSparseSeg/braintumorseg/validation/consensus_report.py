"""One STAPLE estimate as a self-contained page, and the pieces that a study's page shares with it."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
import SimpleITK as sitk

from braintumorseg.files import PathLike, write_text
from braintumorseg.images.classes import COLOURS, ENHANCING, NON_ENHANCING, TUMOUR, colour_of
from braintumorseg.images.grids import resample
from braintumorseg.images.labels import LabelMap
from braintumorseg.reporting import charts, html
from braintumorseg.reporting.html import Html, element
from braintumorseg.reporting.pictures import overlay_png
from braintumorseg.reporting.tables import Row, Rows, columns_of, format_cell
from braintumorseg.validation.agreement import matrix_rows
from braintumorseg.validation.boxes import NOWHERE, reframed
from braintumorseg.validation.consensus_result import Consensus
from braintumorseg.validation.surfaces import DEFINITION

_MARGIN_MM = 15
_VIEW_PIXELS = 176


def write_report(result: Consensus, path: PathLike, scan: sitk.Image | None = None, comparison: Rows = ()) -> None:
    parts = [
        *(html.paragraph(note, "warning") for note in result.notes),
        html.section("Consensus", html.table(result.summary), overlays(result, scan)),
    ]
    for region in result.structures:
        rows, pairs = ([row for row in table if row["region"] == region] for table in (result.rows, result.agreement))
        chart = performance_chart({row["source"]: [row] for row in rows}, "region")
        matrices = [
            element("div", element("h3", title), html.table(without(matrix_rows(pairs, score), "region")))
            for title, score in (("Dice between sources", "dice"), ("Cohen's kappa between sources", "kappa"))
        ]
        cards = element("div", html.table(without(rows, "region")), chart, *matrices, class_="cards")
        parts.append(html.section(f"Region: {region}", cards))
    if comparison:
        parts.append(html.section("Comparison with the reference", *_narrow_tables(comparison)))
    write_text(path, html.page("STAPLE consensus", *parts, method(result.settings)))


def _narrow_tables(rows: Rows) -> Iterator[Html]:
    """Overlap, then volume and distance, then lesions: one table of them all would run off the page."""
    columns = columns_of(rows)
    cuts = [columns.index(first) for first in ("dice", "reference_ml", "lesion_dice")]
    for start, stop in pairwise([*cuts, None]):
        table = html.table([{key: row[key] for key in columns[: cuts[0]] + columns[start:stop]} for row in rows])
        yield element("figure", table)


def without(rows: Rows, column: str) -> list[Row]:
    return [{key: value for key, value in row.items() if key != column} for row in rows]


def performance_chart(by_source: Mapping[str, Rows], tip: str) -> Html:
    points = {
        source: [
            (row["specificity"], row["sensitivity"], row[tip])
            for row in rows
            if None not in (row["specificity"], row["sensitivity"])
        ]
        for source, rows in by_source.items()
    }
    return charts.scatter_chart(
        points, "Specificity", "Sensitivity", "Sensitivity against specificity; top right is best."
    )


def method(settings: Mapping[str, str | float]) -> Html:
    return html.section(
        "Method",
        html.paragraph(
            "Sensitivity and specificity are STAPLE's estimates (Warfield, Zou and Wells 2004). Specificity rises with "
            f"the amount of background counted, so compare it only between sources. HD95: {DEFINITION}."
        ),
        html.table(
            [{"choice": html.heading_of(name), "value": format_cell(value)} for name, value in settings.items()]
        ),
    )


def overlays(result: Consensus, scan: sitk.Image | None) -> Html:
    """Close-ups of the consensus and of the dispute, through one point."""
    ballot = result.ballot
    if ballot.box == NOWHERE:
        return Html("")
    margins = np.ceil(_MARGIN_MM / np.array(ballot.grid.spacing[::-1])).astype(int).tolist()
    box = tuple(
        slice(max(side.start - margin, 0), min(side.stop + margin, length))
        for side, margin, length in zip(ballot.box, margins, ballot.grid.shape, strict=True)
    )
    grid = ballot.grid.cropped(box)
    dispute = np.where(result.fusion.disagreement() > 1e-9, 2, result.decided.any(axis=0)).astype(np.uint8)
    labels, dispute = (
        reframed(result.in_box(row), ballot.box, box) for row in (result.values_of(result.decided), dispute)
    )
    centre = result.centre()
    background = None if scan is None else resample(scan, grid)

    def figure(voxels: np.ndarray, titles: Mapping[int, str], like: Mapping[int, str], caption: str) -> Html:
        png = overlay_png(background, LabelMap(grid.image(voxels), dict(like)), centre, _VIEW_PIXELS)
        key = html.legend({titles[value]: colour_of(like[value]) for value in np.unique(voxels).tolist() if value})
        return element("div", html.picture(png, caption), key)

    looks = result.classes
    if len(looks) == 1 and not COLOURS.keys() & looks.values():
        looks = dict.fromkeys(looks, TUMOUR)
    return element(
        "div",
        figure(labels, result.classes, looks, "The consensus."),
        figure(dispute, {1: "all agree", 2: "disputed"}, {1: NON_ENHANCING, 2: ENHANCING}, "Where the sources differ."),
        class_="cards",
        style="margin-top:.6em",
    )
