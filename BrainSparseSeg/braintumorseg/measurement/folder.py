"""The segmentations in a folder, each with its patient's scans."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from braintumorseg.errors import InputError
from braintumorseg.images import archives, formats, naming
from braintumorseg.images.cases import Case, find_cases
from braintumorseg.images.dicom.structures import structure_file
from braintumorseg.images.folders import CHECKS_FOLDER, RECORDS_FOLDER
from braintumorseg.labels.reading import distinct, file_title

_NO_TUMOUR_IN = ("brain", "uncertainty", "probability", "clusters")


def holds_segmentations(source: object) -> bool:
    """Whether it is a folder, other than that of one DICOM SEG or RTSTRUCT."""
    return isinstance(source, str | Path) and archives.is_folder(Path(source)) and not structure_file(Path(source))


def segmentations_in(folder: Path, patients: Path | None) -> list[Case]:
    """Each under its path within the folder. Its scans are those beside it, or its namesake's among `patients`."""
    cases: list[Case] = []
    with suppress(*[InputError] * (patients is None)):
        cases = find_cases(patients or folder)
    scans = {Path(scan).absolute() for case in cases for scan in case.scans.values()}
    files = [file for file in _files_in(folder.absolute(), set()) if file not in scans]
    found = [replace(_case_of(file, folder.absolute(), cases), labels=file) for file in files]
    found += [case for case in cases if patients is None and case.labels and Path(case.labels) not in files]
    if not found:
        raise InputError(f"{folder} holds no segmentation.")
    return [replace(case, name=name) for case, name in zip(found, distinct([case.name for case in found]), strict=True)]


def _files_in(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())
    files, folders = archives.listing(folder)
    for file in filter(formats.is_image_file, files):
        is_other = naming.is_mask_name(file.name) and any(word in file.name.lower() for word in _NO_TUMOUR_IN)
        is_scan = naming.sequence_of(file.name) and not (
            naming.is_labels_name(file.name) or naming.is_mask_name(file.name)
        )
        if not (is_other or is_scan):
            yield file
    for inner in folders:
        if inner.resolve() not in seen and not (inner.name == CHECKS_FOLDER and (folder / RECORDS_FOLDER).is_dir()):
            yield from _files_in(inner, seen)


def _case_of(file: Path, root: Path, cases: list[Case]) -> Case:
    title, usable = file_title(file), [case for case in cases if case.scans]
    name = (file.parent.relative_to(root) / title).as_posix()
    for owners in (
        [case for case in usable if case.labels and Path(case.labels) == file],
        [case for case in usable if title in (case.name, case.short_name)],
        [case for case in usable if any(Path(scan).parent == file.parent for scan in case.scans.values())],
        [case for case in usable if file.parent != root and file.parent.name in (case.name, case.short_name)],
    ):
        if len(owners) == 1:
            return Case(name, owners[0].scans)
    return Case(name, {})
