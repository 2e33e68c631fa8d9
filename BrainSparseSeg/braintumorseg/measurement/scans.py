"""The scans that a user gives beside a segmentation."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from braintumorseg.errors import InputError
from braintumorseg.images.cases import find_case, is_patient
from braintumorseg.images.dicom.series import Series, series_at
from braintumorseg.images.naming import sequence_of
from braintumorseg.images.reading import Channel, ImageSource

Scans: TypeAlias = ImageSource | Mapping[str, ImageSource] | list[ImageSource]
"""A scan or a patient's folder, a list of these, or scans by sequence."""


def scan_sources(scans: Scans | None) -> dict[str, ImageSource]:
    """By sequence, or as "Scan" where nothing tells that."""
    if isinstance(scans, Mapping) or scans is None:
        return dict(scans or {})
    sources: dict[str, ImageSource] = {}
    for name, scan in (entry for each in (scans if isinstance(scans, list) else [scans]) for entry in _named(each)):
        sources[f"{name} ({len(sources) + 1})" if name in sources else name] = scan
    return sources


def _named(source: ImageSource) -> Iterable[tuple[str, ImageSource]]:
    if not isinstance(source, str | os.PathLike) or isinstance(source, Series | Channel):
        return [("Scan", source)]
    if not is_patient(path := Path(source)):
        return [(sequence_of(path.name) or "Scan", source)]
    try:
        return find_case(path).scans.items()
    except InputError:
        with suppress(InputError):  # A lone series will do, whatever its sequence.
            return [("Scan", series_at(path))]
        raise
