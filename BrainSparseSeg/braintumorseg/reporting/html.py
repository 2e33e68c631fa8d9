"""Self-contained HTML pages. Every `str` is escaped; only `Html` passes as markup."""

import re
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from braintumorseg import __version__
from braintumorseg.tables import Rows, columns_of, format_cell, is_numeric

RESEARCH_ONLY = "For research only; not a medical device."

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; max-width: 1100px; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.6em; overflow-wrap: anywhere; } h2 { font-size: 1.2em; margin: 1.5em 0 .4em; }
h3 { font-size: 1em; margin: 0 0 .3em; overflow-wrap: anywhere; }
.scroll { overflow-x: auto; } table { border-collapse: collapse; font-size: .92em; }
th, td { padding: .25em .5em; border-bottom: 1px solid #d8dde4; text-align: left; }
th { background: #f1f3f6; vertical-align: bottom; }
.number { text-align: right; font-variant-numeric: tabular-nums; }
figure { margin: .8em 0; break-inside: avoid; } img, svg { max-width: 100%; }
figcaption, footer, .small { color: #566170; font-size: .88em; } footer { margin-top: 3em; }
.warning { background: #fff3dc; border-left: 4px solid #d98200; padding: .4em .8em; }
.swatch { display: inline-block; width: .9em; height: .9em; margin-right: .35em; print-color-adjust: exact; }
.legend span:not(.swatch) { margin-right: 1.2em; }
.cards { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 440px), 1fr)); gap: 1.4em; }
.cards p, .cards figure { margin: .3em 0; } p:empty { display: none; }
.date { margin-top: -.8em; color: #566170; } .summary { font-size: 1.15em; }
.beside { display: flex; flex-wrap: wrap; gap: 0 3em; } .beside figure { flex: 1 1 40%; }
.strip { display: grid; grid-template-columns: repeat(auto-fit, minmax(22%, 1fr)); gap: 0 .4em; }
.strip figure { margin: 0; max-width: 360px; } .kept { break-inside: avoid; margin: .8em 0; }
body > .scroll td { white-space: nowrap; } .details { border-top: 2px solid #d8dde4; margin-top: 2em; }
@page { margin: 14mm; }
@media print {
  body { font-size: 10pt; margin: 0; padding: 0; } .scroll { overflow: visible; } tr { break-inside: avoid; }
  .details { break-before: page; border: 0; margin: 0; } .details table { font-size: .8em; }
  h2, h2 + .legend { break-after: avoid; }
  .strip figure { max-width: 56mm; } .warning { print-color-adjust: exact; margin: .4em 0; }
}
"""
# The browser itself then refuses scripts and any request to the network.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_CAPITALS = re.compile(r"[ras]|hd[\d.]*|ppv")
_UNITS = {"ml": "mL", "mm": "mm", "mm2": "mm²", "percent": "%"}


class Html(str):
    """Markup that is known to be safe."""


def _escape(text: str) -> str:
    # A file name that is not UTF-8 arrives with surrogates, which could not be written.
    return escape(text.encode(errors="replace").decode())


def join(parts: Iterable[str]) -> Html:
    """Escape the parts that are not markup, and put them together."""
    return Html("".join(part if isinstance(part, Html) else _escape(part) for part in parts))


def element(tag: str, *children: str, **attributes: str) -> Html:
    """`element("p", text, class_="small")`. Underscores in an attribute's name become hyphens."""
    pairs = "".join(f' {name.strip("_").replace("_", "-")}="{_escape(value)}"' for name, value in attributes.items())
    return Html(f"<{tag}{pairs}>{join(children)}</{tag}>")


def section(heading: str, *children: str) -> Html:
    """A heading and what comes under it."""
    return element("section", element("h2", heading), *children)


def paragraph(text: str, style: str = "") -> Html:
    """The styles are "small", "warning", "date" and "summary"."""
    return element("p", text, class_=style)


def bullets(items: Iterable[str]) -> Html:
    """A list."""
    return element("ul", *(element("li", item) for item in items))


def heading_of(column: str) -> str:
    """ "volume_ml" becomes "Volume (mL)"."""
    *words, last = (word.upper() if _CAPITALS.fullmatch(word) else word for word in column.split("_"))
    text = " ".join([*words, f"({_UNITS[last]})" if words and last in _UNITS else last])
    return text[:1].upper() + text[1:]


def table(rows: Rows) -> Html:
    """Rows under readable headings."""
    styles = {
        column: "number" if is_numeric(rows, column) or column.rpartition("_")[2] in _UNITS else ""
        for column in columns_of(rows)
    }
    head = element("tr", *(element("th", heading_of(column), class_=style) for column, style in styles.items()))
    body = (
        element("tr", *(element("td", format_cell(row.get(key), key), class_=style) for key, style in styles.items()))
        for row in rows
    )
    return element("div", element("table", element("thead", head), element("tbody", *body)), class_="scroll")


def settings_table(settings: Mapping[str, object]) -> Html:
    """One line a setting."""
    values = {name: f"{value:g}" if isinstance(value, float) else value for name, value in settings.items()}
    return table([{"setting": heading_of(name), "value": format_cell(value)} for name, value in values.items()])


def picture(png: bytes, caption: str) -> Html:
    """A PNG embedded in the page, with its caption."""
    image = Html(f'<img src="data:image/png;base64,{b64encode(png).decode()}" alt="{_escape(caption)}">')
    return element("figure", image, element("figcaption", caption))


def colour_code(colour: Sequence[float]) -> str:
    """Of red, green and blue from 0 to 1."""
    return f"#{bytes(round(255 * part) for part in colour).hex()}"


def legend(colours: Mapping[str, Sequence[float]]) -> Html:
    """A swatch beside each name."""
    entries = [
        element("span", element("span", class_="swatch", style=f"background:{colour_code(colour)}"), name)
        for name, colour in colours.items()
    ]
    return element("p", *entries, class_="legend")


def page(title: str, *children: str) -> Html:
    """A whole document."""
    footer = element("footer", f"BrainTumorSeg {__version__}. {RESEARCH_ONLY}")
    return Html(
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"{element('title', title)}<style>{_STYLE}</style></head>\n"
        f"{element('body', element('h1', title), *children, footer)}</html>\n"
    )
