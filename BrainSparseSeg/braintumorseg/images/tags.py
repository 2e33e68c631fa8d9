"""The record in a label image of what its values mean. Files of earlier releases hold it, so it must stay readable."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

import SimpleITK as sitk

from braintumorseg.images import classes

PREFIX = "BrainTumorSeg "
# Short enough for NIfTI's 80-letter description, which other programs show and keep.
_SHORT = {
    classes.NECROSIS: "NCR",
    classes.OEDEMA: "ED",
    classes.NON_ENHANCING: "NET",
    classes.ENHANCING: "ET",
    classes.UNENHANCED_CORE: "NCR/NET",
    classes.CORE: "TC",
    classes.FLAIR_HYPERINTENSITY: "SNFH",
    classes.CAVITY: "RC",
    classes.CYST: "CC",
    classes.TUMOUR: "WT",
}
_LONG = {short: name for name, short in _SHORT.items()}


def tag_classes(image: sitk.Image, names: Mapping[int, str]) -> sitk.Image:
    """Record the meaning of each value in the image itself, and return that image."""
    entries = (f"{int(value)}={_SHORT.get(name) or '@' + quote(name, safe='')};" for value, name in names.items())
    image.SetMetaData(classes.CLASSES_KEY, PREFIX + "".join(entries))
    return image


def tagged_classes(image: sitk.Image) -> dict[int, str] | None:
    if not image.HasMetaDataKey(classes.CLASSES_KEY):
        return None
    entries = re.findall(r"(\d{1,9})=([^;]+);", image.GetMetaData(classes.CLASSES_KEY))
    return {int(value): _LONG.get(name) or unquote(name.removeprefix("@")) for value, name in entries}
