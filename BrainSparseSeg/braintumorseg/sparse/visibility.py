"""Which classes a set of sequences can show."""

from collections.abc import Collection

from braintumorseg.images.classes import CORE, ENHANCING, FLAIR_HYPERINTENSITY, HEALTHY, OEDEMA, REGIONS


def can_show_tumour(sequences: Collection[str]) -> bool:
    return bool(set(sequences) - {"t1"})


def visible_classes(classes: tuple[str, ...], trained_on: Collection[str], given: Collection[str]) -> list[str]:
    """What each class is reported as, when some of the sequences that the model was trained on are missing."""

    def lost(*sequences: str) -> bool:
        return not set(sequences).isdisjoint(trained_on) and set(sequences).isdisjoint(given)

    def reported(name: str) -> str:
        if lost("t1c") and ENHANCING in classes and name in REGIONS["core"]:
            return CORE
        return HEALTHY if lost("flair", "t2") and name in (OEDEMA, FLAIR_HYPERINTENSITY) else name

    return [reported(name) for name in classes]
