"""Columns, numbers and messages as people read them. Files keep the core's column names and full precision."""

import re

_UNITS = {"ml": "mL", "mm": "mm", "mm2": "mm²", "percent": "%"}
_TITLES = {
    "source": "Rater",
    "centre_r": "Centre R",
    "centre_a": "Centre A",
    "centre_s": "Centre S",
    "dice_low": "Dice, 95 % interval from",
    "dice_high": "Dice, 95 % interval to",
    "fleiss_kappa": "Fleiss' kappa",
    "shift": "Centre moved",
    "diameter_products": "Sum of products",
}
_SPELLINGS = {"dice": "Dice", "jaccard": "Jaccard", "hausdorff": "Hausdorff", "ppv": "PPV"}
_COUNT = re.compile(r"(earlier_)?lesions(_\w+)?|new_lesions|voxels|patients|(\w+_)?rank")


def heading(column: str) -> tuple[str, str]:
    """The title and the unit: "centre_r_mm" is "Centre R" in "mm"."""
    stem, _, suffix = column.rpartition("_")
    name, unit = (stem, _UNITS[suffix]) if stem and suffix in _UNITS else (column, "")
    words = (word.upper() if re.match(r"hd\d", word) else _SPELLINGS.get(word, word) for word in name.split("_"))
    title = _TITLES.get(name) or " ".join(words)
    return title[:1].upper() + title[1:], unit


def is_count(column: str) -> bool:
    return bool(_COUNT.fullmatch(column))


def decimals(value: float, column: str) -> int:
    if column.endswith("_ml"):
        return 1 if abs(value) >= 1 or value == 0 else 2 if abs(value) >= 0.1 else 3
    if column.endswith(("_mm", "_percent")):
        return 1
    if column.endswith("_mm2") or is_count(column):
        return 0
    # Background swamps specificity, so its differences lie in the later decimals.
    return 5 if column.endswith("specificity") else 3


def number_text(value: float, column: str) -> str:
    return f"{value:z.{decimals(value, column)}f}"


def volume_text(millilitres: float) -> str:
    return f"{number_text(millilitres, 'volume_ml')} mL"
