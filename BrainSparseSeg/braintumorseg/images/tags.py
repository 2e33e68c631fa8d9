"""The record in a label image of what its values mean. Files of earlier releases hold it, so it must stay readable."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

import SimpleITK as sitk

from braintumorseg.images import classes

PREFIX = "BrainTumorSeg "
DESCRIPTION_LENGTH = 79
# SimpleITK's name for NIfTI's description: the only text that its own reader and writer carry through that format.
_DESCRIPTION_KEY = "ITK_FileNotes"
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
    tag = PREFIX + "".join(entries)
    image.SetMetaData(classes.CLASSES_KEY, tag)
    if len(tag) <= DESCRIPTION_LENGTH:
        image.SetMetaData(_DESCRIPTION_KEY, tag)
    elif image.HasMetaDataKey(_DESCRIPTION_KEY):
        image.SetMetaData(_DESCRIPTION_KEY, "")  # It may hold an earlier tag.
    return image


def tag_of(image: sitk.Image) -> str:
    """Empty if there is none."""
    texts = (image.GetMetaData(key) for key in (classes.CLASSES_KEY, _DESCRIPTION_KEY) if image.HasMetaDataKey(key))
    return next((text for text in texts if text.startswith(PREFIX)), "")


def tagged_classes(image: sitk.Image) -> dict[int, str] | None:
    if not (tag := tag_of(image)):
        return None
    entries = re.findall(r"(\d{1,9})=([^;]+);", tag)
    return {int(value): _LONG.get(name) or unquote(name.removeprefix("@")) for value, name in entries}


def copy_tag(source: sitk.Image, target: sitk.Image) -> sitk.Image:
    names = tagged_classes(source)
    return target if names is None else tag_classes(target, names)
