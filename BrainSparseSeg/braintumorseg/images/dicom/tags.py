"""Reading a DICOM file's tags. pydicom takes long to import and so waits until needed."""

import math
import warnings
from collections.abc import Iterable
from functools import cache
from io import BytesIO
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from braintumorseg.images import archives
from braintumorseg.images.formats import is_image_file

SUFFIXES = (".dcm", ".ima", ".dicom")
UNDEFINED_LENGTH = 0xFFFFFFFF

_MAGIC, _PREAMBLE_BYTES = b"DICM", 128
_STORED_AS_TEXT = frozenset({"CS", "DA", "DS", "DT", "IS", "LO", "PN", "SH", "TM", "UI"})
_ESCAPE = 0x1B


def is_dicom(path: Path) -> bool:
    """By its ending or its first bytes. Older archives leave out the preamble, and begin with an element."""
    suffix = path.suffix.lower()
    if (is_image_file(path) and suffix != ".img") or not archives.is_file(path):
        return False
    if suffix in SUFFIXES:
        return True
    try:
        with archives.opened(path) as file:
            start = file.read(_PREAMBLE_BYTES + len(_MAGIC))
    except PermissionError:
        if suffix[1:].isalpha():  # Such as a spreadsheet that is open on Windows.
            return False
        raise
    if _MAGIC in (start[_PREAMBLE_BYTES:], start[: len(_MAGIC)]):
        return True
    group, element, rest = start[:2], int.from_bytes(start[2:4], "little"), start[4:8]
    plausible = rest[:2].decode("latin-1") in (*_STORED_AS_TEXT, "UL", "OB") or int.from_bytes(rest, "little") < 256
    return group in (b"\2\0", b"\x08\0") and element <= 0x20 and plausible and b"1.2." in start


class Tags:
    """Elements by keyword. One that is absent, empty or malformed has no value."""

    def __init__(self, dataset: Any, behind: "Tags | None" = None) -> None:
        """What a pydicom dataset lacks is looked up in `behind`."""
        self.dataset, self._behind = dataset, behind
        self._elements = {int(tag): (element, dataset) for tag, element in dataset.items()}

    @classmethod
    def read(cls, file: IO[bytes], *, pixels: bool) -> "Tags":
        """Without `pixels`, the file is left at the element that holds them. Raises ValueError if it is damaged."""
        starts_with_magic = file.read(len(_MAGIC)) == _MAGIC
        file.seek(0)
        whole = BytesIO(bytes(_PREAMBLE_BYTES) + file.read()) if starts_with_magic else file
        try:
            dataset = _pydicom().dcmread(whole, stop_before_pixels=not pixels, force=True)
        except Exception as error:  # pydicom lets out whatever a broken file causes.
            raise ValueError(str(error)) from error
        file.seek(whole.tell() - _PREAMBLE_BYTES * starts_with_magic)
        return cls(dataset, cls(dataset.file_meta))

    @property
    def ends_early(self) -> bool:
        """Whether the file stops within an element, which pydicom passes over."""
        raw = [element for element, _ in self._elements.values() if isinstance(element.value, bytes)]
        return any(len(element.value) < getattr(element, "length", 0) < UNDEFINED_LENGTH for element in raw)

    def value(self, keyword: str) -> Any:
        """As pydicom gives it, or None."""
        return self._converted(keyword, self._find(keyword))

    def text(self, keyword: str) -> str:
        """Several values are joined by backslashes."""
        if (found := self._find(keyword)) is None:
            return ""
        raw = found[0].value
        # pydicom's checked conversion of every value would take longer than reading the file.
        if isinstance(raw, bytes) and _entry(keyword)[1] in _STORED_AS_TEXT and raw.isascii() and _ESCAPE not in raw:
            return raw.decode().strip(" \0")
        value = self._converted(keyword, found)
        several = isinstance(value, list | _pydicom().multival.MultiValue)
        return "" if value is None else "\\".join(map(str, value if several else [value])).strip(" \0")

    def private_text(self, group: int, creator: str) -> str:
        """The first element of a private block, which holds ASCII as bytes."""
        try:
            return bytes(self.dataset.private_block(group, creator)[0].value).decode("ascii").strip(" \0")
        except (LookupError, TypeError, ValueError):
            return ""

    def words(self, keyword: str) -> list[str]:
        """The values of a code string."""
        return [word.strip() for word in self.text(keyword).upper().split("\\") if word.strip()]

    def numbers(self, keyword: str) -> tuple[float, ...]:
        """All of its values, or none."""
        try:
            numbers = tuple(map(float, self.text(keyword).replace(",", ".").split("\\")))
        except ValueError:
            return ()
        return numbers if math.isfinite(sum(numbers)) else ()

    def number(self, *keywords: str) -> float | None:
        """The first value of the first of these that has any."""
        return next((numbers[0] for numbers in map(self.numbers, keywords) if numbers), None)

    def whole(self, keyword: str, default: int = 0) -> int:
        """A count or a code."""
        number = self.number(keyword)
        return default if number is None else int(number)

    def items(self, keyword: str) -> list["Tags"]:
        """Those of a sequence."""
        return [Tags(item) for item in self._items(keyword)]

    def within(self, keyword: str, groups: Iterable[str]) -> list["Tags"]:
        """For each item of a sequence of functional groups, the elements of these groups in front of our own."""
        found, parsed = [Tags(item, self) for item in self._items(keyword)], dict[Any, Any]()
        for tags, group in product(found, groups):
            if entry := tags._elements.get(_entry(group)[0]):
                # Most groups are the same bytes in every frame.
                key = entry[0].value if isinstance(entry[0].value, bytes) else None
                if key is None or key not in parsed:
                    parsed[key] = next((item._elements for item in tags.items(group)), {})
                tags._elements |= parsed[key]
        return found

    def _items(self, keyword: str) -> list[Any]:
        value = self.value(keyword)
        return list(value) if isinstance(value, _pydicom().Sequence) else []

    def _find(self, keyword: str) -> tuple[Any, Any] | None:
        return self._elements.get(_entry(keyword)[0]) or (self._behind._find(keyword) if self._behind else None)

    def _converted(self, keyword: str, found: tuple[Any, Any] | None) -> Any:
        try:
            return found and found[1][_entry(keyword)[0]].value
        except Exception:  # As in `read`.
            return None


def compressed_frames(tags: Tags, count: int) -> list[bytes]:
    """Each frame's stream, from encapsulated pixel data. Raises ValueError if there are fewer."""
    encaps, data = _pydicom().encaps, tags.value("PixelData")
    try:
        if hasattr(encaps, "generate_frames"):  # pydicom 3 renamed it.
            frames = list(encaps.generate_frames(data, number_of_frames=count))
        else:
            frames = list(encaps.generate_pixel_data_frame(data, count))
    except Exception as error:
        raise ValueError(str(error)) from error
    if len(frames) < count:
        raise ValueError("frames are missing")
    return frames


@cache
def _entry(keyword: str) -> tuple[int, str]:
    """Its tag and its value representation."""
    dictionary = _pydicom().datadict
    return int(dictionary.tag_for_keyword(keyword)), dictionary.dictionary_VR(keyword)


@cache
def _pydicom() -> ModuleType:
    import pydicom
    import pydicom.encaps

    # It warns of every departure from the standard, and quotes values that may name the patient.
    warnings.filterwarnings("ignore", module=r"pydicom\.")
    return pydicom
