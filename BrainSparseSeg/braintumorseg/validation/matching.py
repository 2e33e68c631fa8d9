"""Deciding which label or segment of one source is the same structure as which of another."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from braintumorseg.errors import InputError
from braintumorseg.images import classes
from braintumorseg.images.classes import CONVENTIONS, REGIONS
from braintumorseg.images.labels import AmbiguousLabels
from braintumorseg.validation.sources import Part, Source

METHODS = ("auto", "terminology", "name", "value", "merge")
FOREGROUND = "foreground"
ALL_LABELS = "all labels"

Names = list[list[str | None]]
Overrides = Mapping[str, Mapping[str | int, str | None]]
"""By source, the structure for a segment's name or a label's value. None leaves it out."""

_MASK_VALUES = {1, 255}
_BRATS = CONVENTIONS["brats2021"]
_UNENHANCED = {classes.NECROSIS, classes.NON_ENHANCING, classes.UNENHANCED_CORE, classes.CYST}
# What Slicer gives every new segment.
_TISSUE = "85756007"


@dataclass(frozen=True)
class Matching:
    names: Names
    """By source and part, its structure."""
    method: str
    notes: list[str] = field(default_factory=list)

    @cached_property
    def structures(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.names for name in names if name))

    @cached_property
    def of_tumour(self) -> bool:
        return set(self.structures) <= classes.COLOURS.keys() and bool(set(self.structures) & REGIONS["whole"])

    def regions_of(self, source: int) -> list[str]:
        """The tumour regions that a source can show. A plain mask, for one, says nothing about the core."""
        has = set(self.names[source])
        shows = {
            "whole": True,
            "core": classes.TUMOUR not in has or classes.CORE in has,
            "enhancing": classes.ENHANCING in has or not has & {classes.TUMOUR, classes.CORE},
        }
        return [region for region, members in REGIONS.items() if shows[region] and members & set(self.structures)]


def match_structures(sources: Sequence[Source], method: str = "auto", overrides: Overrides | None = None) -> Matching:
    if method not in METHODS:
        raise InputError(f"Structures cannot be matched by '{method}'. Choose from {', '.join(METHODS)}.")
    if method == "auto":
        try:
            matching = _automatic(sources)
        except AmbiguousLabels:
            if not overrides:
                raise
            matching = _by_name(sources, method)
    elif method == "merge":
        matching = _as_one(sources, FOREGROUND)
    else:
        matching = _by_value(sources) if method == "value" else _by_name(sources, method)
    return _overridden(matching, sources, overrides) if overrides else matching


def _automatic(sources: Sequence[Source]) -> Matching:
    named = [source for source in sources if source.named]
    parts = [part for source in sources for part in source.parts]
    meanings = [part.meaning for part in parts if part.name]
    # "Left cyst" and "right cyst" are one class, but whoever drew them meant two structures.
    finer = len(named) == len(sources) and all(
        len({part.meaning for part in source.parts}) < len({part.name for part in source.parts}) for source in named
    )
    of_tumour = bool(named) and all(meanings) and not finer
    if all(len(source.parts) <= 1 for source in sources) and not (of_tumour and len(set(meanings)) > 1):
        values = {part.value for part in parts}
        if named:
            return _as_one(sources, meanings[0] if of_tumour and meanings[0] else _commonest_name(parts))
        return _as_one(sources, parts[0].title if len(values) == 1 and not values & _MASK_VALUES else FOREGROUND)
    if of_tumour:
        return _by_meaning(sources)
    drawn = [{part.value for part in source.parts} for source in sources if not source.named]
    several = set().union(*(values for values in drawn if len(values) > 1))
    if not named and 4 in several and several <= _BRATS.keys():
        return _by_meaning(sources)
    # Beside numbered labels, a lone 1 is a rater who found only the first of them.
    if any(len(values) == 1 and values <= _MASK_VALUES - several for values in drawn):
        note = "A plain mask is among the inputs, so each input's labels were merged into one structure."
        return replace(_as_one(sources, FOREGROUND), notes=[note])
    if named:
        matching = _by_name(sources, "auto")
        shared = Counter(name for names in matching.names for name in set(names))
        if max(shared.values(), default=2) > 1 or sum(bool(source.parts) for source in sources) < 2:
            return matching
        return replace(_by_value(sources), notes=["No names or terminology are shared, so values were matched."])
    if several == {1, 2, 3, 4} and all(values in ({1, 2, 4}, {1, 2, 3}) for values in drawn):
        raise AmbiguousLabels(
            "Some inputs have the labels 1, 2, 4 and others 1, 2, 3, which may be two conventions. "
            "Choose the label convention (--labels), or match by value (--match value)."
        )
    note = "Labels were matched by value. If they are tumour classes, choose the label convention (--labels)."
    return replace(_by_value(sources), notes=[note] if several <= {1, 2, 3, 4} else [])


def _commonest_name(parts: Sequence[Part]) -> str:
    """Where every segment has a name of its own, the names are the raters' and not the structure's."""
    names = Counter(part.name for part in parts if part.name)
    name, uses = names.most_common(1)[0]
    return name if uses > 1 or len(names) == 1 else FOREGROUND


def _as_one(sources: Sequence[Source], name: str) -> Matching:
    return Matching([[name] * len(source.parts) for source in sources], "one structure")


def _by_value(sources: Sequence[Source]) -> Matching:
    return Matching([[f"label {part.value}" for part in source.parts] for source in sources], "value")


def _by_meaning(sources: Sequence[Source]) -> Matching:
    """As tumour classes, whatever their values and spellings."""
    # Beside a map in the BraTS values, one that lacks label 4 is a rater who found no enhancing tumour.
    beside_brats = any(
        {part.value: part.name for part in source.parts} == _BRATS
        if source.named
        else {4} < {part.value for part in source.parts} <= _BRATS.keys()
        for source in sources
    )
    names: Names = []
    notes = []
    vocabularies = []
    for source in sources:
        values = {part.value for part in source.parts}
        if source.named:
            meaning = [part.meaning for part in source.parts]
            names.append([None if name == classes.HEALTHY else name for name in meaning])
            vocabularies.append(set(meaning) if source.is_label_map else set(meaning) & {classes.UNENHANCED_CORE})
        elif beside_brats and values <= _BRATS.keys() and values != {1}:
            names.append([_BRATS[part.value] for part in source.parts])
            vocabularies.append(set(_BRATS.values()))
        elif len(values) <= 1:
            names.append([classes.TUMOUR] * len(values))
            notes += [f"'{source.name}' is a plain mask, taken as the whole tumour."] * len(values)
        else:
            raise AmbiguousLabels(
                f"'{source.name}' has the labels {', '.join(map(str, sorted(values)[:8]))}, whose meaning differs "
                "between conventions. Choose the label convention (--labels), or match by value (--match value)."
            )
    if beside_brats and any(not source.named and len(source.parts) > 1 for source in sources):
        notes.append("The values 1, 2 and 4 were read as brats2021.")
    return Matching(_in_common_terms(names, vocabularies), "meaning", notes)


def _in_common_terms(names: Names, vocabularies: Sequence[set[str | None]]) -> Names:
    """Classes that one convention splits and another does not are joined."""
    used = {name for row in names for name in row}
    joined: dict[str | None, str] = {}
    splits = {frozenset(vocabulary & _UNENHANCED) for vocabulary in vocabularies} - {frozenset()}
    if len(splits) > 1 or any(classes.UNENHANCED_CORE in split for split in splits):
        joined = dict.fromkeys(_UNENHANCED, classes.UNENHANCED_CORE)
    if classes.OEDEMA in used:
        joined[classes.FLAIR_HYPERINTENSITY] = classes.OEDEMA
    return [[joined.get(name, name) for name in row] for row in names]


def _by_name(sources: Sequence[Source], method: str) -> Matching:
    """By name, by terminology, or for "auto" by name and then terminology. Parts with no name go by value."""
    known: dict[tuple[str, object], str] = {}
    names: dict[int, list[str | None]] = {}
    for index, source in sorted(enumerate(sources), key=lambda entry: not entry[1].named):
        codes = [_code(part) if method != "name" else None for part in source.parts]
        # A code that several of one source's segments carry does not tell them apart.
        codes = [code if codes.count(code) == 1 else None for code in codes]
        spellings = [("name", spelling(part.name)) if part.name else ("value", part.value) for part in source.parts]
        by_spelling = [known.get(own) for own in spellings]
        names[index] = []
        for part, code, own, spelt in zip(source.parts, codes, spellings, by_spelling, strict=True):
            coded = known.get(("code", code)) if code else None
            if method == "terminology":
                name = coded or spelt or part.title
            else:
                name = spelt or (coded if coded not in by_spelling else None) or part.title
            names[index].append(name)
            for key in (own, ("code", code), ("value", part.value)):
                known.setdefault(key, name)
    by_value = [source.name for source in sources if source.parts and not source.named]
    notes = [f"'{name}' has no names, so its labels were matched by value." for name in by_value]
    title = "name and terminology" if method == "auto" else method
    return Matching([names[index] for index in range(len(sources))], title, notes)


def spelling(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


def _code(part: Part) -> tuple[str, ...] | None:
    """Type, region and their modifiers, without the wording that differs between lists."""
    entries = part.terminology.split("~")
    if len(entries) != 7 or _TISSUE in entries[2] or not entries[2].strip("^"):
        return None
    return tuple(entries[place].rpartition("^")[0] for place in (2, 3, 5, 6))


def _overridden(matching: Matching, sources: Sequence[Source], overrides: Overrides) -> Matching:
    names = {source.name: list(row) for source, row in zip(sources, matching.names, strict=True)}
    known = {spelling(name): name for name in matching.structures}
    for source_name, changes in overrides.items():
        if source_name not in names:
            raise InputError(f"There is no input called '{source_name}'. The inputs are {', '.join(names)}.")
        parts = next(source.parts for source in sources if source.name == source_name)
        for key, structure in changes.items():
            places = [index for index, part in enumerate(parts) if key in (part.title, part.value)]
            if not places:
                raise InputError(f"'{source_name}' has no segment or label {key!r}.")
            for place in places:
                names[source_name][place] = known.setdefault(spelling(structure), structure) if structure else None
    return Matching(list(names.values()), f"{matching.method}, changed by the user")
