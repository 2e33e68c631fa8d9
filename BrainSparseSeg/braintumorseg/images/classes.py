"""The classes of tissue, the label conventions that number them, and how they are shown."""

import colorsys
import re
import zlib

HEALTHY = "healthy"
NECROSIS = "necrosis"
OEDEMA = "oedema"
NON_ENHANCING = "non-enhancing"
ENHANCING = "enhancing"
UNENHANCED_CORE = "necrotic or non-enhancing"
CORE = "tumour core"
FLAIR_HYPERINTENSITY = "FLAIR hyperintensity"
CAVITY = "resection cavity"
CYST = "cyst"
TUMOUR = "tumour"

CLASSES_KEY = "BrainTumorSeg_classes"
"""The metadata key under which an image says what its values mean."""

CONVENTIONS: dict[str, dict[int, str]] = {
    "brats2012": {1: OEDEMA, 2: CORE},
    "brats2013": {1: NECROSIS, 2: OEDEMA, 3: NON_ENHANCING, 4: ENHANCING},
    "brats2021": {1: UNENHANCED_CORE, 2: OEDEMA, 4: ENHANCING},
    "brats2023": {1: UNENHANCED_CORE, 2: OEDEMA, 3: ENHANCING},
    "brats2024": {1: NON_ENHANCING, 2: FLAIR_HYPERINTENSITY, 3: ENHANCING, 4: CAVITY},
    "brats-paediatric": {1: ENHANCING, 2: NON_ENHANCING, 3: CYST, 4: OEDEMA},
    "decathlon": {1: OEDEMA, 2: NON_ENHANCING, 3: ENHANCING},
}

_CORE_CLASSES = frozenset({NECROSIS, NON_ENHANCING, ENHANCING, UNENHANCED_CORE, CORE, CYST})
REGIONS: dict[str, frozenset[str]] = {
    "whole": _CORE_CLASSES | {OEDEMA, FLAIR_HYPERINTENSITY, TUMOUR},
    "core": _CORE_CLASSES,
    "enhancing": frozenset({ENHANCING}),
}

COLOURS: dict[str, tuple[float, float, float]] = {
    HEALTHY: (0.6, 0.6, 0.6),
    NECROSIS: (0.84, 0.2, 0.2),
    UNENHANCED_CORE: (0.84, 0.2, 0.2),
    OEDEMA: (0.2, 0.72, 0.5),
    FLAIR_HYPERINTENSITY: (0.2, 0.72, 0.5),
    NON_ENHANCING: (0.25, 0.5, 0.92),
    ENHANCING: (0.98, 0.85, 0.2),
    CORE: (0.95, 0.5, 0.15),
    CYST: (0.45, 0.8, 0.95),
    CAVITY: (0.65, 0.45, 0.8),
    TUMOUR: (0.9, 0.4, 0.6),
}

_MASS, _EDEMA, _NECROSIS = "SCT^4147007^Mass", "SCT^79654002^Edema", "SCT^6574001^Necrosis"
_TYPE_CODES = {NECROSIS: _NECROSIS, OEDEMA: _EDEMA, FLAIR_HYPERINTENSITY: _EDEMA}

# The first match wins, so each pattern may count on those above it having failed.
_SPELLINGS = {
    HEALTHY: r"^(background|healthy|normal|not tumou?r)$",
    UNENHANCED_CORE: r"(necro|\bncr\b).*(non ?enh|\bnet\b)|(non ?enh|\bnet\b).*(necro|\bncr\b)",
    NECROSIS: r"necro|^ncr$",
    FLAIR_HYPERINTENSITY: r"flair hyper|^snfh$",
    OEDEMA: r"edema|^ed$",
    NON_ENHANCING: r"(non|un) ?enh|^netc?$",
    ENHANCING: r"enhanc|^et$",
    CAVITY: r"cavity|^rc$",
    CYST: r"cyst|^cc$",
    CORE: r"^(tumou?r )?core$|^tc$",
    TUMOUR: r"^(whole )?tumou?r$|^whole$|^wt$",
}


def class_named(text: str) -> str | None:
    """The class that a segment's or a dataset's own name for it means, such as "Peritumoral edema"."""
    words = " ".join(re.findall(r"[a-z]+", text.lower()))
    return next((name for name, pattern in _SPELLINGS.items() if re.search(pattern, words)), None)


def colour_of(name: str) -> tuple[float, float, float]:
    """Red, green and blue from 0 to 1. A class of the user's own always gets the same colour."""
    return COLOURS.get(name) or colorsys.hsv_to_rgb(zlib.crc32(name.encode()) % 360 / 360, 0.65, 0.9)


def terminology_of(name: str) -> str:
    """The value of a Slicer segment's TerminologyEntry tag."""
    parts = (
        "Segmentation category and type - 3D Slicer General Anatomy list",
        "SCT^49755003^Morphologically Altered Structure",
        _TYPE_CODES.get(name, _MASS),
        "^^",
        "Anatomic codes - DICOM master list",
        "SCT^12738006^Brain",
        "^^",
    )
    return "~".join(parts)
