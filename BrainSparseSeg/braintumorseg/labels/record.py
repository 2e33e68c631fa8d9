"""What our files record of themselves. Files of earlier releases hold the tag alone, and must stay readable.

The tag is "BrainTumorSeg 1=NCR;2=ED;#812,40390!enhancing*": each value's class, its voxels, any region that the
scans could not show, and a star for a model's unedited result. It is short, to fit where other programs keep it. The
provenance is percent-encoded JSON.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote, unquote

from braintumorseg.errors import Caution
from braintumorseg.images import annotation
from braintumorseg.labels.classes import ABBREVIATIONS, ENHANCING, REGIONS, regions_of
from braintumorseg.labels.registration import Registration

_SPELT_OUT = {short: name for name, short in ABBREVIATIONS.items()}
# Every sum of more counts than this would be too many to list, and would match anything.
_MOST_REGROUPED = 10


@dataclass(frozen=True)
class Provenance:
    """How a segmentation was made. It travels with the file, through `export` too."""

    settings: dict[str, Any] = field(default_factory=dict)
    """The model, the sequences and so on."""
    doubt: float | None = None
    doubtful: bool = False
    notes: tuple[str, ...] = ()
    unseen: frozenset[str] = frozenset()
    """The regions that the sequences could not show."""
    edited: bool = False
    """Whether the labels have changed since they were made."""
    registration: Registration | None = field(default=None, compare=False)

    @property
    def is_automatic(self) -> bool:
        """Whether the labels are a model's, untouched. Such labels are never anyone's truth."""
        return "model" in self.settings and not self.edited

    @property
    def warnings(self) -> list[str]:
        """Those of the notes that warn."""
        return [note for note in self.notes if isinstance(note, Caution)]


@dataclass(frozen=True)
class Record:
    """A file's own account of its values."""

    classes: dict[int, str]
    counts: dict[int, int] | None = None
    """The voxels of each value as it was written."""
    provenance: Provenance = field(default_factory=Provenance)

    def provenance_of(self, counts: Iterable[int]) -> Provenance:
        """That of labels which carry this record, and now have these voxels in their classes."""
        if self.counts is None or sorted(filter(None, counts)) == sorted(filter(None, self.counts.values())):
            return self.provenance
        return replace(self.provenance, edited=True)

    def is_renumbered(self, counts: Mapping[int, int]) -> bool:
        """Whether whole classes have moved to other values, as a script does it and painting does not."""
        if not self.classes.keys() >= counts.keys():
            return True
        if self.counts is None or counts.items() <= self.counts.items():
            return False
        written = [count for count in self.counts.values() if count]
        sums = _subset_sums(written) if len(written) <= _MOST_REGROUPED else {*written, sum(written)}
        return {*counts.values(), sum(counts.values())} <= sums

    def metadata(self) -> dict[str, str]:
        """The texts to store in an image's header."""
        made = self.provenance
        tag = "".join(
            f"{v}={ABBREVIATIONS.get(name) or '@' + quote(name, safe='')};" for v, name in self.classes.items()
        )
        if self.counts is not None:
            tag += "#" + ",".join(str(self.counts.get(value, 0)) for value in self.classes)
        tag += "".join(f"!{region}" for region in sorted(made.unseen))
        tag += annotation.AUTOMATIC_MARK * made.is_automatic
        stored: dict[str, Any] = {
            "settings": made.settings,
            "doubt": made.doubt,
            "doubtful": made.doubtful,
            "notes": made.notes,
            "edited": made.edited,
        }
        stored["warnings"] = [index for index, note in enumerate(made.notes) if isinstance(note, Caution)]
        if made.registration:
            stored["registration"] = made.registration.stored()
        text = quote(json.dumps(stored, separators=(",", ":")), safe="")
        return annotation.metadata_of(tag, text if made.settings or made.notes else "")


def read_record(metadata: Mapping[str, str]) -> Record | None:
    """From an image's header; None if we did not write it."""
    tag, provenance = annotation.texts_in(metadata)
    entries = re.findall(r"(\d{1,9})=([^;]+);", tag)
    if not entries:
        return None
    classes = {int(value): _SPELT_OUT.get(name) or unquote(name.removeprefix("@")) for value, name in entries}
    numbers = annotation.counts_in(tag)
    counts = dict(zip(classes, numbers, strict=False)) if numbers else None
    unseen = frozenset(re.findall(r"!(\w+)", tag)) if counts else unseen_with(classes)
    return Record(classes, counts, _provenance(provenance, unseen))


def unseen_with(classes: Mapping[int, str]) -> frozenset[str]:
    """The regions that a result could not show, from the classes that it was able to report."""
    names = set(classes.values())
    unseen = REGIONS.keys() - regions_of(names).keys() if names <= REGIONS["whole"] else set()
    only_core = ENHANCING in names and len(names) > 1 and names <= REGIONS["core"]
    return frozenset(unseen | ({"whole"} if only_core else set()))


def _subset_sums(counts: list[int]) -> set[int]:
    sums = {0}
    for count in counts:
        sums |= {total + count for total in sums}
    return sums


def _provenance(text: str, unseen: frozenset[str]) -> Provenance:
    try:
        stored = json.loads(unquote(text))
        notes = tuple((Caution if at in stored["warnings"] else str)(note) for at, note in enumerate(stored["notes"]))
        doubt = None if stored["doubt"] is None else float(stored["doubt"])
        registration = Registration.of_stored(stored["registration"]) if "registration" in stored else None
        doubtful, edited = bool(stored["doubtful"]), bool(stored.get("edited"))
        return Provenance(dict(stored["settings"]), doubt, doubtful, notes, unseen, edited, registration)
    except (ValueError, LookupError, TypeError, RecursionError):
        return Provenance(unseen=unseen)
