"""The values and names that a consensus has as a label map."""

from collections.abc import Sequence

from braintumorseg.images import classes
from braintumorseg.validation.ballot import REGIONS, Ballot
from braintumorseg.validation.matching import FOREGROUND, Matching
from braintumorseg.validation.sources import Source


def output_classes(ballot: Ballot, sources: Sequence[Source], matching: Matching) -> dict[int, str]:
    """One entry a structure, in their order, and then any classes of the convention that nobody drew."""
    names = [structure.name for structure in ballot.structures]
    every = names + [name for name in matching.structures if name not in names]
    if ballot.mode == REGIONS:
        # Each region shows as what is left of it outside the next.
        shown = {region for source in range(len(sources)) for region in matching.regions_of(source)}
        every = [
            classes.OEDEMA if "core" in shown else classes.TUMOUR,
            classes.UNENHANCED_CORE if "enhancing" in shown else classes.CORE,
            classes.ENHANCING,
        ]
        left = dict(zip(classes.REGIONS, every, strict=True))
        names = [left[name] for name in names]
        every = names + [left[region] for region in left if region in shown and left[region] not in names]
    if not matching.of_tumour:
        every = names
    if every in ([FOREGROUND], [classes.TUMOUR]):
        return {1: every[0]}

    given: dict[str, set[int]] = {}
    for source, row in zip(sources, matching.names, strict=True):
        for part, name in zip(source.parts, row, strict=True):
            # A segment's value is an accident of the order of drawing.
            if source.is_label_map or matching.method == "value":
                given.setdefault(name or "", set()).add(part.value)
    agreed = {name: min(values) for name, values in given.items() if len(values) == 1}
    conventions = [{name: value for value, name in named.items()} for named in classes.CONVENTIONS.values()]
    for value_of in [agreed, *conventions]:
        if len({value_of[name] for name in every if name in value_of}) == len(every):
            return {value_of[name]: name for name in every}
    return dict(enumerate(every, 1))
