"""What a SEG and an RTSTRUCT share: the patient, study and frame of reference of the series that they outline."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import generate_uid

from braintumorseg import __version__
from braintumorseg.errors import InputError
from braintumorseg.files import PathLike, atomic_path
from braintumorseg.geometry.arrays import Box, Floats, Mask
from braintumorseg.images.dicom.instances import read_tags
from braintumorseg.images.dicom.series import Series
from braintumorseg.images.dicom.structures import MAKER, RECORD_GROUP, Structure

_ALWAYS = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate", "StudyTime",
    "ReferringPhysicianName", "StudyID", "AccessionNumber", "FrameOfReferenceUID", "PositionReferenceIndicator",
)  # fmt: skip
_IF_THERE = ("IssuerOfPatientID", "StudyDescription", "PatientIdentityRemoved", "DeidentificationMethod")
_NEEDED = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
# Viewers list series by number, and scanners use the low ones.
_SERIES_NUMBER = 900


@dataclass(frozen=True)
class Outlines:
    """What is to be written, on the voxels of a series."""

    structures: Sequence[Structure]
    masks: Sequence[Mask]
    """(z, y, x) of the box, one for each structure."""
    box: Box
    algorithm: str
    """AUTOMATIC, SEMIAUTOMATIC or MANUAL."""
    warned: bool
    record: str
    """Our own account of the labels, which other programs pass over."""


def item(**elements: Any) -> Dataset:
    """A dataset with these elements, by keyword."""
    dataset = Dataset()
    for keyword, value in elements.items():
        setattr(dataset, keyword, value)
    return dataset


def code(text: str) -> list[Dataset]:
    """A code sequence, from scheme^value^meaning."""
    scheme, value, meaning = text.split("^")
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def decimals(numbers: Floats | Sequence[float]) -> list[str]:
    """Within the 16 characters of a decimal string."""
    return [f"{number + 0.0:.9g}" for number in numbers]


def label(name: str) -> str:
    """Within the 64 bytes of a long string, and without what would split it."""
    kept = "".join(letter if letter.isprintable() and letter != "\\" else " " for letter in name)
    return kept.encode()[:64].decode(errors="ignore")


class Source:
    """The series that is outlined."""

    def __init__(self, series: Series) -> None:
        self.series, self.grid, self.header = series, series.grid(), read_tags(series.first.path)
        if missing := [keyword for keyword in _NEEDED if not self.header.text(keyword)]:
            raise InputError(f"{series} has no {missing[0]}, so nothing can refer to it.", "reference")
        self.has_frame = bool(self.header.text("FrameOfReferenceUID"))
        """Some anonymisers remove the frame of reference."""

    def image(self, index: int, *, frame: bool = True) -> Dataset:
        """A reference to one slice, or only to its file."""
        instance, own = self.series.slices[index]
        reference = item(ReferencedSOPClassUID=self.header.text("SOPClassUID"), ReferencedSOPInstanceUID=instance.uid)
        if frame and len(instance.frames) > 1:
            reference.ReferencedFrameNumber = own.index + 1
        return reference

    def files(self) -> list[Dataset]:
        """A reference to each."""
        first = {instance.uid: index for index, (instance, _) in reversed(list(enumerate(self.series.slices)))}
        return [self.image(index, frame=False) for index in sorted(first.values())]

    def derived(self, kind: str, modality: str, outlines: Outlines) -> Dataset:
        """A new instance of that SOP class, in a new series of the same study."""
        now = datetime.now()
        copied = {keyword: self.header.text(keyword) for keyword in _ALWAYS}
        copied |= {keyword: text for keyword in _IF_THERE if (text := self.header.text(keyword))}
        if not self.has_frame:
            copied["FrameOfReferenceUID"] = generate_uid(entropy_srcs=[self.series.first.series_uid])
        if copied.get("PatientIdentityRemoved") == "YES":
            copied.setdefault("DeidentificationMethod", "As in the referenced series")
        dataset = item(
            SpecificCharacterSet="ISO_IR 192",
            SOPClassUID=kind,
            SOPInstanceUID=generate_uid(None),
            InstanceCreationDate=f"{now:%Y%m%d}",
            InstanceCreationTime=f"{now:%H%M%S}",
            InstanceNumber=1,
            Modality=modality,
            SeriesInstanceUID=generate_uid(None),
            SeriesNumber=_SERIES_NUMBER + (modality != "SEG"),
            SeriesDescription="Tumour, research only" + ", made with warnings" * outlines.warned,
            Manufacturer=MAKER,
            ManufacturerModelName=MAKER,
            DeviceSerialNumber="1",
            SoftwareVersions=__version__,
            **copied,
        )
        if outlines.record:
            dataset.private_block(RECORD_GROUP, MAKER, create=True).add_new(0, "OB", outlines.record.encode())
        return dataset


def save(dataset: Dataset, syntax: str, path: PathLike) -> None:
    """Atomic."""
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.UID(syntax)
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    with atomic_path(path) as partial, Path(partial).open("wb") as file:
        if pydicom.__version__.startswith("2."):  # Slicer 5.10's.
            dataset.is_little_endian, dataset.is_implicit_VR = True, dataset.file_meta.TransferSyntaxUID.is_implicit_VR
            dataset.save_as(file, write_like_original=False)
        else:
            dataset.save_as(file, enforce_file_format=True)
