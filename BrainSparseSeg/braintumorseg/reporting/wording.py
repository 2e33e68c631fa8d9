"""Measurements in words, and to the digits that an outline deserves."""

from braintumorseg.tables import Row, Rows

REGION_TITLES = {"whole": "whole tumour", "core": "tumour core", "enhancing": "enhancing tumour"}
_LOBES = ("frontal", "parietal", "temporal", "occipital")


def volume_text(millilitres: float | None) -> str:
    """Two digits, or whole millilitres. Repeating a scan moves a volume by a few percent."""
    if millilitres is None:
        return ""
    return f"{millilitres:.{0 if millilitres >= 9.95 or not millilitres else 1 if millilitres >= 0.995 else 2}f}"


def percent_text(percent: float | None) -> str:
    """A change."""
    return "" if percent is None else f"{percent:+z.0f} %".replace("-", "\N{MINUS SIGN}").replace("+0 ", "0 ")


def size_text(row: Row) -> str:
    """Both diameters, in whole millimetres."""
    return f"{row['longest_mm']:.0f} \N{MULTIPLICATION SIGN} {row['perpendicular_mm']:.0f}"


def place_text(row: Row) -> str:
    """Such as "left temporal lobe"."""
    side, lobe = row.get("side"), row.get("lobe")
    if lobe in _LOBES:
        return f"{lobe} lobes, on both sides" if side == "both" else f"{side} {lobe} lobe"
    if lobe:
        return lobe if side == "both" else f"{side} {lobe}"
    return {"both": "midline", "left": "left side", "right": "right side"}.get(side or "", "")


def summary(regions: Rows, diameters: Rows) -> str:
    """Of `measure`'s tables. A caller adds any warning."""
    outer = dict(regions[0])
    if not outer["volume_ml"]:
        return "No tumour is outlined."
    count, place = outer["lesions"], place_text(outer)
    text = f"The {REGION_TITLES[outer['region']]} measures {volume_text(outer['volume_ml'])} mL"
    text += f" in {count} separate lesions" * (count > 1)
    text += f", with its largest part {'in' if outer.get('lobe') else 'on'} the {place}" * bool(place)
    text += ", and crosses the midline" * bool(outer.get("crosses_midline"))
    if enhancing := next((row for row in regions[1:] if row["region"] == "enhancing"), None):
        text += (
            f"; {volume_text(enhancing['volume_ml'])} mL of it enhances"
            if enhancing["volume_ml"]
            else "; none of it enhances"
        )
    if sized := [dict(row) for row in diameters if row.get("longest_mm")]:
        largest = max(sized, key=lambda row: row["product_mm2"])
        what = "enhancing lesion" if largest["region"] == "enhancing" else "lesion"
        text += f". The {'largest ' * (len(sized) > 1)}{what} is {size_text(largest)} mm across"
    return text + "."
