"""DICOM files as scanners and planning systems write them, made with pydicom from small volumes."""

import zlib

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.volume import Volume

OBLIQUE = sitk.Euler3DTransform((0, 0, 0), 0.3, 0.1, 0.2).GetMatrix()
GRID = Grid((12, 10, 9), (0.9, 1.1, 4.0), (4.0, -7.0, 9.0), OBLIQUE)
CLASSES = {"MR": "4", "enhanced": "4.1", "SEG": "66.4", "RTSTRUCT": "481.3"}
TIMINGS = {
    "flair": {"ScanningSequence": ["SE", "IR"], "RepetitionTime": 9000, "EchoTime": 95, "InversionTime": 2500},
    "t1": {"ScanningSequence": "SE", "RepetitionTime": 550, "EchoTime": 9},
    "t2": {"ScanningSequence": "SE", "RepetitionTime": 4500, "EchoTime": 100},
    "pd": {"ScanningSequence": "SE", "RepetitionTime": 4500, "EchoTime": 12},
}


def scan(seed=0, grid=GRID):
    return Volume(np.random.default_rng(seed).integers(0, 900, grid.shape).astype(np.int16), grid)


def item(**tags):
    dataset = Dataset()
    for keyword, value in tags.items():
        if value is not None:
            setattr(dataset, keyword, value)
    return dataset


def decimals(numbers):
    return [f"{number:.6f}" for number in np.ravel(numbers)]


def header(kind, description, number, patient="7", day="20230105", **tags):
    study = f"1.2.{zlib.crc32(f'{patient} {day}'.encode())}"
    usual = {
        "SOPClassUID": f"1.2.840.10008.5.1.4.1.1.{CLASSES[kind]}",
        "SOPInstanceUID": generate_uid(),
        "Modality": kind.replace("enhanced", "MR"),
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "PatientID": patient,
        "StudyDate": day,
        "StudyInstanceUID": study,
        "SeriesInstanceUID": f"{study}.{number}",
        "SeriesNumber": number,
        "SeriesDescription": description,
    }
    dataset = item(**usual | tags)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    return dataset


def with_pixels(dataset, frames, bits=16):
    frames = np.asarray(frames)
    dataset.Rows, dataset.Columns = frames.shape[-2:]
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = bits, bits, bits - 1
    dataset.PixelRepresentation = int(frames.dtype.kind == "i")
    data = (np.packbits(frames.ravel(), bitorder="little") if bits == 1 else frames).tobytes()
    dataset.add_new("PixelData", "OW" if bits == 16 else "OB", data + b"\0" * (len(data) % 2))
    return dataset


def save(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if pydicom.__version__ >= "3":
        dataset.save_as(path, enforce_file_format=True)
    else:
        syntax = dataset.file_meta.TransferSyntaxUID
        dataset.is_little_endian, dataset.is_implicit_VR = syntax.is_little_endian, syntax.is_implicit_VR
        dataset.save_as(path, write_like_original=False)
    return path


def plane(grid, index):
    return {
        "ImagePositionPatient": decimals(grid.index_to_lps([0, 0, index])),
        "ImageOrientationPatient": decimals(grid.axes.T[:2]),
        "PixelSpacing": decimals(grid.spacing[1::-1]),
    }


def write_series(folder, volume, description, number=1, *, change=None, **tags):
    """A file a slice, in order of position. Their names have no suffix and say nothing of the order."""
    paths = []
    for index, pixels in enumerate(volume.voxels):
        dataset = with_pixels(header("MR", description, number, **plane(volume.grid, index) | tags), pixels)
        if change:
            change(dataset)
        paths.append(save(dataset, folder / f"IM{zlib.crc32(dataset.SOPInstanceUID.encode())}"))
    return paths


def groups(grid, index, **more):
    tags = plane(grid, index)
    return item(
        PlanePositionSequence=[item(ImagePositionPatient=tags["ImagePositionPatient"])],
        PlaneOrientationSequence=[item(ImageOrientationPatient=tags["ImageOrientationPatient"])],
        PixelMeasuresSequence=[item(PixelSpacing=tags["PixelSpacing"], **more.pop("measures", {}))],
        **{keyword: [item(**own)] for keyword, own in more.items()},
    )


def write_enhanced(path, frames, description="", number=1, **tags):
    """From (volume, slice, further functional groups), which are stored in a shuffled order."""
    frames = [frames[at] for at in np.random.default_rng(1).permutation(len(frames))]
    dataset = header("enhanced", description, number, NumberOfFrames=len(frames), **tags)
    dataset.PerFrameFunctionalGroupsSequence = [groups(volume.grid, index, **more) for volume, index, more in frames]
    return save(with_pixels(dataset, [volume.voxels[index] for volume, index, _ in frames]), path)


def write_seg(path, masks, grid, kind="BINARY", measures=None, **tags):
    """From masks by name. As the standard allows, empty frames are left out."""
    frames = [(number, at, mask[at]) for number, mask in enumerate(masks.values(), 1) for at in range(len(mask))]
    frames = [frames[at] for at in np.random.default_rng(2).permutation(len(frames)) if frames[at][2].any()]
    measures = {"SpacingBetweenSlices": grid.spacing[2]} if measures is None else measures
    dataset = header("SEG", "", 300, NumberOfFrames=len(frames), SegmentationType=kind, **tags)
    dataset.SegmentSequence = [item(SegmentNumber=at, SegmentLabel=name) for at, name in enumerate(masks, 1)]
    dataset.ReferencedSeriesSequence = [item(SeriesInstanceUID=f"{dataset.StudyInstanceUID}.1")]
    dataset.PerFrameFunctionalGroupsSequence = [
        groups(grid, at, measures=measures, SegmentIdentificationSequence={"ReferencedSegmentNumber": number})
        for number, at, _ in frames
    ]
    pixels = np.array([mask for *_, mask in frames])
    if kind == "FRACTIONAL":
        dataset.MaximumFractionalValue, pixels = 100, np.where(pixels, 70, 30).astype(np.uint8)
    return save(with_pixels(dataset, pixels, 1 if kind == "BINARY" else 8), path)


def write_rtstruct(path, outlines, grid, roles=None, **tags):
    """From lists of (slice, polygon of x and y indices) by name."""
    dataset = header("RTSTRUCT", "", 400, **tags)
    numbered = list(enumerate(outlines, 11))
    series = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=f"{dataset.StudyInstanceUID}.1")])
    dataset.ReferencedFrameOfReferenceSequence = [item(RTReferencedStudySequence=[series])]
    dataset.StructureSetROISequence = [item(ROINumber=number, ROIName=name) for number, name in numbered]
    dataset.RTROIObservationsSequence = [
        item(ReferencedROINumber=number, RTROIInterpretedType=(roles or {}).get(name, "")) for number, name in numbered
    ]

    def contour(at, polygon):
        points = decimals(grid.index_to_lps([(x, y, at) for x, y in polygon]))
        return item(ContourGeometricType="CLOSED_PLANAR", NumberOfContourPoints=len(polygon), ContourData=points)

    dataset.ROIContourSequence = [
        item(ReferencedROINumber=number, ContourSequence=[contour(*each) for each in outlines[name]])
        for number, name in reversed(numbered)
    ]
    return save(dataset, path)
