"""The follow-up report: the response, the growth curve, and the visits side by side."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from braintumorseg.errors import Caution
from braintumorseg.files import write_text
from braintumorseg.geometry.grid import RAS_TO_LPS
from braintumorseg.images.naming import title_of
from braintumorseg.labels.classes import REGIONS
from braintumorseg.measurement.change import CENTRE_COLUMNS
from braintumorseg.measurement.head import Head
from braintumorseg.measurement.response import BASELINE, NOT_EVALUABLE, REPEATABILITY, THRESHOLDS
from braintumorseg.reporting import html, pictures, svg, wording
from braintumorseg.reporting.case_report import outline_legend, shown_sequences
from braintumorseg.reporting.charts import scatter_chart
from braintumorseg.tables import Row
from braintumorseg.threads import thread_map
from braintumorseg.workflows.visits import Visit

_PIXELS, _MOST_LESIONS_SHOWN = 360, 3
_VERDICTS = {
    "complete": "complete response",
    "partial": "partial response",
    "minor": "minor response",
    "stable": "stable disease",
}


def write_follow_report(
    path: Path,
    rows: list[Row],
    lesions: list[Row],
    notes: Sequence[str],
    visits: Sequence[Visit],
    by: str,
    title: str | None,
    date: object,
) -> None:
    """The visits lie in the baseline's space."""
    strips = _side_by_side(visits, lesions)
    page = html.page(
        title or "Tumour follow-up",
        html.paragraph("" if date is None else str(date), "date"),
        html.paragraph(_summary(rows, by), "summary"),
        *(html.paragraph(note, "warning") for note in notes if isinstance(note, Caution)),
        html.table([_shown(row, by) for row in rows]),
        html.paragraph(_repeatability(rows), "small"),
        *(html.paragraph(f"{row['visit']}: {row['reason']}", "small") for row in rows if row["reason"]),
        html.element("div", *_curves(rows, visits), class_="beside"),
        *strips[:1],
        outline_legend(dict.fromkeys(region for visit in visits for region in visit.tumour.regions)),
        html.element(
            "div",
            *([html.section("Further slices", *strips[1:])] if strips[1:] else []),
            *([html.section("Lesions", html.table([_shown_lesion(row) for row in lesions]))] if lesions else []),
            html.section("Method", html.paragraph(_method(rows[0]["region"], by))),
            html.section("Notes", html.bullets(note for note in notes if not isinstance(note, Caution))),
            class_="details",
        ),
    )
    write_text(path, page)


def _summary(rows: list[Row], by: str) -> str:
    last, region = rows[-1], wording.REGION_TITLES.get(rows[0]["region"], rows[0]["region"])
    when = f"At the last visit ({last['date'] or last['visit']})"
    if last["response"] == BASELINE:
        return "There is only a baseline, so nothing to compare."
    if last["response"] == NOT_EVALUABLE:
        return f"{when} the response is not evaluable. {last['reason']}"
    changes = [
        f"{wording.percent_text(percent)} from the {since}"
        for since in ("baseline", "nadir")
        if (percent := last[f"{by}_from_{since}_percent"]) is not None
    ]
    size = f" The {'product of diameters' if by == 'product' else 'volume'} of the {region} is {' and '.join(changes)}."
    verdict = _VERDICTS.get(last["response"], last["response"])
    return f"{when} imaging shows {verdict}.{size * bool(changes)} {last['reason']}".strip()


def _shown(row: Row, by: str) -> Row:
    def change(kind: str, since: str) -> str:
        limit = REPEATABILITY.get(row["region"] if kind == "volume" else kind)
        text = wording.percent_text(row[f"{kind}_from_{since}_percent"])
        return f"{text} (\N{PLUS-MINUS SIGN}{limit})" if text and limit else text

    other = next(kind for kind in THRESHOLDS if kind != by)
    return {
        "visit": svg.label(row["visit"]),
        **({"date": row["date"]} if row["date"] not in (None, row["visit"]) else {}),
        **{f"{name}_ml": wording.volume_text(row[f"{name}_ml"]) for name in REGIONS if row[f"{name}_ml"] is not None},
        "product_mm2": None if row["product_mm2"] is None else round(row["product_mm2"]),
        **{
            f"{kind}_from_{since}": change(kind, since)
            for kind, since in ((by, "baseline"), (by, "nadir"), (other, "baseline"))
        },
        "new_lesions": row["new_lesions"],
        "response": row["response"],
    }


def _shown_lesion(row: Row) -> Row:
    sizes = {"volume_ml": wording.volume_text(row["volume_ml"]), "diameters_mm": wording.size_text(row)}
    return {"lesion": row["lesion"], "visit": row["visit"]} | sizes | {"measurable": row["measurable"]}


def _repeatability(rows: list[Row]) -> str:
    text = (
        "In brackets, the model's repeatability in percent: 19 in 20 simulated repeats of a scan changed less. "
        "Another scanner, protocol or dose of contrast agent adds to that."
    )
    return text + " That of outlines by people is not known." * any(row["outlined_by"] != "model" for row in rows)


def _method(region: str, by: str) -> str:
    progression, partial, minor = THRESHOLDS[by]
    size = "sum of the products of diameters, over lesions that have been measurable," if by == "product" else "volume"
    return (
        f"Each visit was registered rigidly to the baseline, on whose slices all diameters were taken. The response is "
        f"judged on the {size} of the {wording.REGION_TITLES.get(region, region)}. Progression is {progression} % or "
        f"more above the nadir, or a new measurable lesion; "
        f"a partial response is {partial} % or more below the baseline"
        + f", and a minor one {minor} %" * (region != "enhancing")
        + ". A change counts only if the volume has moved that way by more than its repeatability."
    )


def _curves(rows: list[Row], visits: Sequence[Visit]) -> list[html.Html]:
    days = [(visit.date - visits[0].date).days for visit in visits if visit.date and visits[0].date]
    dated = len(days) == len(visits) and any(days)
    times, x_title = (days, "Days since the baseline") if dated else (range(1, len(rows) + 1), "Visit")

    def series(column: str) -> list[tuple[float, float, str]]:
        return [(at, row[column], row["visit"]) for at, row in zip(times, rows, strict=True) if row[column] is not None]

    volumes = {wording.REGION_TITLES[name]: own for name in REGIONS if (own := series(f"{name}_ml"))}
    products = {str(wording.REGION_TITLES.get(rows[0]["region"], rows[0]["region"])): series("product_mm2")}
    styles = svg.styles_of(list(dict.fromkeys([*volumes, *products])))
    # A region has one colour on the page. Those of the outlines are darkened, to show on white.
    for region, colour in pictures.OUTLINE_COLOURS.items():
        if (name := wording.REGION_TITLES[region]) in styles:
            styles[name] = replace(styles[name], colour=html.colour_code([0.85 * part for part in colour]))
    return [
        scatter_chart(volumes, styles, x_title, "Volume (mL)", "Growth curve", joined=True).figure(),
        scatter_chart(
            products, styles, x_title, "Sum of products (mm²)", "Products of diameters", joined=True
        ).figure(),
    ]


def _side_by_side(visits: Sequence[Visit], lesions: list[Row]) -> list[html.Html]:
    """The same slice of every visit, through each of the largest lesions."""
    largest: dict[int, Row] = {}
    for row in sorted(lesions, key=lambda row: -row["volume_ml"]):
        largest.setdefault(row["lesion"], row)
    places = [
        (f", through lesion {number}", np.array([row[column] for column in CENTRE_COLUMNS]) * RAS_TO_LPS)
        for at, (number, row) in enumerate(largest.items())
        if at < _MOST_LESIONS_SHOWN and (row["measurable"] or not at)
    ]
    places = (
        places or [("", place) for visit in visits if (place := pictures.thickest_place(visit.tumour)) is not None][:1]
    )
    axes, tumours = visits[0].tumour.grid.upright().axes, [visit.tumour for visit in visits]
    names = shown_sequences(dict.fromkeys(name for visit in visits for name in visit.scans))
    windows = {
        (visit.name, name): Head.of(visit.scans[name]).window
        for visit in visits
        for name in names
        if name in visit.scans
    }
    strips = []
    for where, place in places:
        view = pictures.close_up(place, tumours, axes, _PIXELS)
        for name in names:

            def draw(visit: Visit, name: str = name, view: pictures.Slice = view) -> html.Html:
                grey = view.grey(visit.scans.get(name), windows.get((visit.name, name), (0, 1)))
                caption = f"{visit.date or visit.name}" + f" (no {title_of(name)})" * (name not in visit.scans)
                return html.picture(pictures.png_of([view.marked(view.outlined(grey, visit.tumour))]), caption)

            strip = html.element("div", *thread_map(draw, visits), class_="strip")
            strips.append(html.element("section", html.element("h3", f"{title_of(name)}{where}"), strip, class_="kept"))
    return strips
