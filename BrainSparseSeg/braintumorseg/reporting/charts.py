"""The kinds of chart in a report. Each series keeps its `Style` from chart to chart, and names keep their order."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from braintumorseg.reporting import svg
from braintumorseg.reporting.html import Html
from braintumorseg.reporting.svg import COLUMN_WIDTH, Drawing, Style

Point = tuple[float, float, str]
"""x, y, and what the point stands for."""
Styles = Mapping[str, Style]

_TOP, _RIGHT_MARGIN, _PLOT_HEIGHT = 6, 14, 140
_INSET = 5
_ROW_HEIGHT = 19
_WIDEST = 2 * COLUMN_WIDTH + 14
_PANEL_WIDTH, _PANEL_HEIGHT, _PANELS_ACROSS = 170, 105, 3


def series_colours(names: Sequence[str]) -> dict[str, tuple[float, ...]]:
    """Red, green and blue from 0 to 1 for each series, for charts that are drawn elsewhere."""
    codes = {name: bytes.fromhex(style.colour[1:]) for name, style in svg.styles_of(names).items()}
    return {name: tuple(part / 255 for part in code) for name, code in codes.items()}


@dataclass(frozen=True)
class Axis:
    """Calling it gives a value's place in the drawing."""

    title: str
    ticks: dict[float, str]
    start: float = 0
    end: float = 0

    @classmethod
    def over(cls, title: str, values: Iterable[float], most_steps: int = 5) -> "Axis":
        """Round ticks that pass the values by less than a step, so that a score's never pass 0 or 1."""
        low, high = min(numbers := list(values) or [0, 1]), max(numbers)
        rough = max(high - low, 1e-6 if high > low else 0.04 * (abs(high) or 1)) / most_steps
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first, last = math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6)
        if first == last:
            first, last = (first - 1, last) if first else (0, 1)
        decimals = max(0, -math.floor(math.log10(step) + 1e-9))
        return cls(title, {at * step: _number(at * step, f".{decimals}f") for at in range(first, last + 1)})

    @property
    def margin(self) -> float:
        """The width of the title and numbers of an upright axis."""
        return 20 + max(map(svg.width_of, self.ticks.values()))

    def between(self, start: float, end: float) -> "Axis":
        return replace(self, start=start, end=end)

    def __call__(self, value: float) -> float:
        inset, (low, *_, high) = math.copysign(_INSET, self.end - self.start), self.ticks
        return self.start + inset + (value - low) / (high - low) * (self.end - self.start - 2 * inset)

    def below(self, top: float, bottom: float) -> list[Html]:
        parts = [svg.text((self.start + self.end) / 2, bottom + 24, self.title)]
        for tick, words in self.ticks.items():
            x = self(tick)
            parts += [svg.line(x, top, x, bottom, svg.FAINT, 0.4), svg.line(x, bottom, x, bottom + 3)]
            parts.append(svg.text(x, bottom + 12, words))
        return [*parts, svg.line(self.start, bottom, self.end, bottom)]

    def beside(self, left: float, right: float) -> list[Html]:
        parts = [svg.text(left - self.margin + 10, (self.start + self.end) / 2, self.title, turn=-90)]
        for tick, words in self.ticks.items():
            y = self(tick)
            parts += [svg.line(left, y, right, y, svg.FAINT, 0.4), svg.line(left - 3, y, left, y)]
            parts.append(svg.text(left - 5, y + 2.8, words, "end"))
        return [*parts, svg.line(left, self.start, left, self.end)]


def scatter_chart(
    points: Mapping[str, Sequence[Point]],
    styles: Styles,
    x_title: str,
    y_title: str,
    caption: str,
    *,
    joined: bool = False,
) -> Drawing:
    """Each series' points, on one pair of axes. `joined` by lines, they make a low chart that starts at zero."""
    everything, bottom = (
        [point for series in points.values() for point in series],
        _TOP + _PLOT_HEIGHT * (0.6 if joined else 1),
    )
    y = Axis.over(y_title, [point[1] for point in everything] + [0] * joined).between(bottom, _TOP)
    x = Axis.over(x_title, (point[0] for point in everything), 4).between(y.margin, COLUMN_WIDTH - _RIGHT_MARGIN)
    parts = [*x.below(_TOP, bottom), *y.beside(x.start, x.end)]
    for name, series in points.items():
        steps = "L".join(f"{x(across):.1f} {y(up):.1f}" for across, up, _ in series)
        parts += [svg.path(f"M{steps}", styles[name].colour, 1.2)] * (joined and len(series) > 1)
        parts += [svg.marker(x(across), y(up), styles[name], f"{name}: {tip}") for across, up, tip in series]
    key, height = svg.legend({name: styles[name] for name in points}, x.start, COLUMN_WIDTH, bottom + 30)
    return Drawing(COLUMN_WIDTH, height, parts + key, caption)


def category_chart(
    categories: Sequence[str], values: Mapping[str, Mapping[str, float]], styles: Styles, y_title: str, caption: str
) -> Drawing:
    """Each series' value in any of the categories, which stand in the order given."""
    bottom = _TOP + _PLOT_HEIGHT
    y = Axis.over(y_title, (value for series in values.values() for value in series.values())).between(bottom, _TOP)
    width = COLUMN_WIDTH if len(categories) * len(values) <= 48 else _WIDEST
    left, right = y.margin, width - 4
    band = (right - left) / len(categories)
    middle = {category: left + (at + 0.5) * band for at, category in enumerate(categories)}
    longest = max(svg.width_of(svg.label(category)) for category in categories)
    turned = longest > band - 2
    parts = [
        *(svg.rectangle(x - band / 2, _TOP, band, _PLOT_HEIGHT, "#f5f5f5") for x in list(middle.values())[1::2]),
        *y.beside(left, right),
        svg.line(left, bottom, right, bottom),
    ]
    for category in categories[:: math.ceil((svg.FONT_SIZE + 1) / band)]:
        x, words = middle[category], svg.label(category)
        parts.append(svg.text(x + 2.8, bottom + 4, words, "end", -90) if turned else svg.text(x, bottom + 11, words))
    for at, (name, series) in enumerate(values.items()):
        shift = 0.75 * band * ((at + 0.5) / len(values) - 0.5)
        parts += [
            svg.marker(middle[category] + shift, y(value), styles[name], f"{name}, {category}: {value:.6g}")
            for category, value in series.items()
        ]
    top = bottom + (longest + 6 if turned else 17)
    key, height = svg.legend({name: styles[name] for name in values}, left, width, top)
    return Drawing(width, height, parts + key, caption)


def box_chart(values: Mapping[str, Mapping[str, float]], styles: Styles, x_title: str, caption: str) -> Drawing:
    """A box for each series, under all its values: the quartiles, and whiskers within 1.5 times the box's length."""
    names = [f"{svg.label(name)} (n = {len(series)})" for name, series in values.items()]
    frame, x, levels = _rows(names, x_title, (value for series in values.values() for value in series.values()))
    parts = list(frame.parts)
    for (name, series), y in zip(values.items(), levels, strict=True):
        numbers, style = np.array(list(series.values())), styles[name]
        first, median, third = np.percentile(numbers, (25, 50, 75)).tolist()
        reach = 1.5 * (third - first)
        near = [first, third, *numbers[(numbers >= first - reach) & (numbers <= third + reach)]]
        for edge, end in ((first, min(near)), (third, max(near))):
            parts += [svg.line(x(edge), y, x(end), y), svg.line(x(end), y - 3, x(end), y + 3)]
        outline = {"fill_opacity": "0.15", "stroke": svg.BLACK, "stroke_width": "0.6"}
        parts.append(svg.rectangle(x(first), y - 6.5, x(third) - x(first), 13, style.colour, **outline))
        # Steps of the golden ratio spread the points evenly, and alike in every run.
        parts += [
            svg.marker(x(value), y + 8 * ((0.5 + 0.618 * at) % 1 - 0.5), style, f"{name}, {tip}: {value:.4g}")
            for at, (tip, value) in enumerate(series.items())
        ]
        parts.append(svg.line(x(median), y - 6.5, x(median), y + 6.5, width=1.3))
    return replace(frame, parts=parts, caption=caption)


def interval_chart(intervals: Mapping[str, Sequence[float]], styles: Styles, x_title: str, caption: str) -> Drawing:
    """One line for each series, from its value, low end and high end."""
    ends = (value for interval in intervals.values() for value in interval)
    frame, x, levels = _rows([svg.label(name) for name in intervals], x_title, ends)
    parts = list(frame.parts)
    for (name, (value, low, high)), y in zip(intervals.items(), levels, strict=True):
        parts.append(svg.line(x(low), y, x(high), y, styles[name].colour, 1.2))
        parts.append(svg.marker(x(value), y, styles[name], f"{name}: {value:.3f} ({low:.3f} to {high:.3f})"))
    return replace(frame, parts=parts, caption=caption)


def bland_altman_chart(
    points: Mapping[str, Sequence[Point]], limits: Mapping[str, Sequence[float]], styles: Styles, caption: str
) -> Drawing:
    """A panel for each series' (mean, difference) in mL, on shared axes, with any bias, lower and upper limit."""
    everything = [point for series in points.values() for point in series]
    heights = [0, *(point[1] for point in everything), *(level for own in limits.values() for level in own)]
    means = Axis.over("Mean of source and reference (mL)", (point[0] for point in everything), 4)
    differences = Axis.over("Source \N{MINUS SIGN} reference (mL)", heights)
    across = 2 if len(points) == 4 else min(len(points), _PANELS_ACROSS)
    width = max(_PANEL_WIDTH, *(differences.margin + svg.width_of(svg.label(name)) + 8 for name in points))
    height, parts = _PANEL_HEIGHT + 58, []
    for at, (name, series) in enumerate(points.items()):
        left, top = at % across * width, at // across * height + 25
        x = means.between(left + differences.margin, left + width - 8)
        y = differences.between(top + _PANEL_HEIGHT, top)
        parts += [*x.below(y.end, y.start), *y.beside(x.start, x.end), svg.line(x.start, y(0), x.end, y(0), svg.GREY)]
        parts.append(svg.text(x.start, top - 14, svg.label(name), "start", font_weight="bold"))
        if name in limits:
            bias, lower, upper = (_number(level, f".{_decimals(max(map(abs, heights)))}f") for level in limits[name])
            parts.append(svg.text(x.start, top - 4, f"Bias {bias}, limits {lower} to {upper}", "start", font_size="7"))
            for index, level in enumerate(limits[name]):
                parts.append(svg.line(x.start, y(level), x.end, y(level), styles[name].colour, 0.9, dashed=index > 0))
        parts += [svg.marker(x(mean), y(gap), styles[name], f"{name}, {tip}: {gap:.4g}") for mean, gap, tip in series]
    return Drawing(across * width, math.ceil(len(points) / across) * height, parts, caption)


def _rows(names: Sequence[str], x_title: str, values: Iterable[float]) -> tuple[Drawing, Axis, list[float]]:
    """An empty chart with one named row each, its axis, and the level of each row."""
    left, bottom = max(map(svg.width_of, names)) + 8, _TOP + _ROW_HEIGHT * len(names)
    width = max(COLUMN_WIDTH, left + 160)
    x = Axis.over(x_title, values, 4).between(left, width - _RIGHT_MARGIN)
    levels = [_TOP + _ROW_HEIGHT * (at + 0.5) for at in range(len(names))]
    labels = (svg.text(left - 4, y + 2.8, name, "end") for name, y in zip(names, levels, strict=True))
    parts = [*x.below(_TOP, bottom), svg.line(left, _TOP, left, bottom), *labels]
    return Drawing(width, bottom + 29, parts, ""), x, levels


def _decimals(largest: float) -> int:
    """Enough for three figures of the largest value."""
    return max(0, 2 - math.floor(math.log10(largest))) if largest > 1e-9 else 0


def _number(value: float, form: str) -> str:
    return f"{value:z{form}}".replace("-", "\N{MINUS SIGN}")
