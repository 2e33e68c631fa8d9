"""Moving labels from one convention to another by what they mean."""

from collections.abc import Iterable, Mapping

import numpy as np
import SimpleITK as sitk

from braintumorseg.errors import InputError
from braintumorseg.images import classes as known
from braintumorseg.images.grids import Grid
from braintumorseg.images.labels import Convention, LabelMap, classes_of, tag_classes

# Where a class goes in a convention that lacks it, best first. BraTS 2013 counts cysts as necrosis, and a convention
# with no class for necrosis counts it as non-enhancing.
_WIDER = {
    known.NECROSIS: (known.UNENHANCED_CORE, known.NON_ENHANCING, known.CORE),
    known.CYST: (known.UNENHANCED_CORE, known.NECROSIS, known.NON_ENHANCING, known.CORE),
    known.NON_ENHANCING: (known.UNENHANCED_CORE, known.CORE),
    known.UNENHANCED_CORE: (known.NON_ENHANCING, known.CORE),
    known.ENHANCING: (known.CORE,),
    known.OEDEMA: (known.FLAIR_HYPERINTENSITY,),
    known.FLAIR_HYPERINTENSITY: (known.OEDEMA,),
}
NOT_TUMOUR = frozenset({known.HEALTHY, known.CAVITY})


def convert(label_map: LabelMap, convention: Convention) -> LabelMap:
    """Classes may merge, and what is not tumour may become background. A class is never split."""
    target = classes_of(convention)
    voxels = sitk.GetArrayViewFromImage(label_map.image)
    converted = np.zeros(voxels.shape, np.min_scalar_type(max(target, default=0)))
    for value, name in label_map.classes.items():
        inside, new_value = voxels == value, value_in(target, name)
        if new_value is not None:
            np.copyto(converted, converted.dtype.type(new_value), where=inside)
        elif inside.any():
            raise InputError(_refusal(name, convention))
    return LabelMap(tag_classes(Grid.of(label_map.image).image(converted), target), target)


def value_in(target: Mapping[int, str], name: str) -> int | None:
    """The value that holds this class, 0 for background, or None if there is none."""
    value_of = {held: value for value, held in target.items()}
    if name == known.UNENHANCED_CORE and known.NECROSIS in value_of:
        return value_of.get(name)
    wider = (value_of[held] for held in (name, *_WIDER.get(name, ())) if held in value_of)
    return next(wider, 0 if name in NOT_TUMOUR else None)


def numbered(names: Iterable[str]) -> dict[int, str]:
    """The first convention, ours before the others, that has all these very classes; else values from 1 in order."""
    distinct = list(dict.fromkeys(names))
    for convention in (known.CONVENTIONS["brats2013"], *known.CONVENTIONS.values()):
        if distinct and set(distinct) <= set(convention.values()):
            return dict(convention)
    return dict(enumerate(distinct, 1))


def _refusal(name: str, convention: Convention) -> str:
    able = [other for other, classes in known.CONVENTIONS.items() if value_in(classes, name) is not None]
    remedy = f"These can: {', '.join(able)}." if able else "None can: keep the values, or name the class it is."
    return f"The convention {convention} cannot hold the class '{name}' without guessing. {remedy}"
