"""A file that lacks a label may not show its convention, where the same source's other files do."""

from collections.abc import Iterable
from dataclasses import dataclass

from braintumorseg.labels.conventions import CONVENTIONS, convention_by_values
from braintumorseg.labels.segmentation import Segmentation

Classes = dict[int, str]

_MASK_VALUES = ({1}, {255})


@dataclass(frozen=True)
class LabelUse:
    """What one label map shows of its convention."""

    values: frozenset[int]
    classes: Classes | None
    """None if neither its header, its name nor its values say."""

    @classmethod
    def of(cls, source: Segmentation) -> "LabelUse":
        """From a label map as it was read."""
        if source.named:
            return cls(frozenset(), source.classes)
        return cls(frozenset(source.classes), CONVENTIONS.get(convention_by_values(source.classes) or ""))

    @property
    def is_open(self) -> bool:
        """Whether other files may explain it. A lone 1 may as well be a plain mask, which says nothing of the core."""
        return not self.classes and bool(self.values) and self.values not in _MASK_VALUES


def inferred_conventions(patients: list[dict[str, LabelUse]]) -> list[dict[str, Classes]]:
    """For each patient, the classes of those sources' files that the rest of the study explains.

    A source's own files come first. One whose files all say nothing follows the others that have bare values.
    """
    by_source: dict[str, list[LabelUse]] = {}
    for uses in patients:
        for name, use in uses.items():
            by_source.setdefault(name, []).append(use)
    bare = [use for uses in by_source.values() for use in uses if use.values]
    conventions = {
        name: _shared(uses, uses if any(use.classes for use in uses) else bare) for name, uses in by_source.items()
    }
    return [
        {name: classes for name, use in uses.items() if use.is_open and (classes := conventions[name])}
        for uses in patients
    ]


def _shared(uses: list[LabelUse], evidence: Iterable[LabelUse]) -> Classes | None:
    """The one convention that the evidence shows, if it has every value that a source ever uses."""
    shown = [use.classes for use in evidence if use.classes]
    values = {value for use in uses if use.values not in _MASK_VALUES for value in use.values}
    return shown[0] if shown and all(each == shown[0] for each in shown) and values <= shown[0].keys() else None
