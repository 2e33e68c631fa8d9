"""Writing a binary DICOM SEG."""

import numpy as np
from pydicom.tag import Tag
from pydicom.uid import generate_uid

from braintumorseg.files import PathLike
from braintumorseg.images.dicom.derived import Outlines, Source, code, decimals, item, label, save
from braintumorseg.images.dicom.instances import EXPLICIT
from braintumorseg.images.dicom.structures import MAKER

_SEGMENTATION_STORAGE = "1.2.840.10008.5.1.4.1.1.66.4"
_DIMENSIONS = {
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
    "ImagePositionPatient": "PlanePositionSequence",
}
# From linear sRGB, as shares of its own white.
_TO_XYZ = np.array([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0178, 0.1095, 0.8728]])


def write_seg(source: Source, outlines: Outlines, path: PathLike) -> None:
    """One frame for each segment and each slice that it is in."""
    grid, box, organisation = source.grid, outlines.box, generate_uid(None)
    frames = [
        (number, box[0].start + at, mask[at])
        for number, mask in enumerate(outlines.masks, 1)
        for at in np.flatnonzero(mask.any(axis=(1, 2))).tolist()
    ]
    slices = sorted({index for _, index, _ in frames})
    # Eight frames always fill whole bytes.
    pixels, eight = bytearray(), np.zeros((8, *grid.shape[1:]), bool)
    for first in range(0, len(frames), 8):
        masks = [mask for *_, mask in frames[first : first + 8]]
        eight[: len(masks), *box[1:]] = masks
        pixels += np.packbits(eight[: len(masks)], bitorder="little").tobytes()

    purpose = code("DCM^121322^Source image for image processing operation")
    derivation = code("DCM^113076^Segmentation")

    def of_slice(index: int) -> dict[str, object]:
        image = source.image(index)
        image.PurposeOfReferenceCodeSequence, image.SpatialLocationsPreserved = purpose, "YES"
        return {
            "DerivationImageSequence": [item(SourceImageSequence=[image], DerivationCodeSequence=derivation)],
            "PlanePositionSequence": [item(ImagePositionPatient=decimals(source.series.slices[index][1].position))],
        }

    groups, thickness = {index: of_slice(index) for index in slices}, decimals(grid.spacing[2:])[0]
    measures = item(
        PixelSpacing=decimals(grid.spacing[1::-1]), SliceThickness=thickness, SpacingBetweenSlices=thickness
    )
    orientation = item(ImageOrientationPatient=decimals(source.series.slices[0][1].orientation))
    dataset = source.derived(_SEGMENTATION_STORAGE, "SEG", outlines)
    content = item(
        ImageType=["DERIVED", "PRIMARY"],
        ContentDate=dataset.InstanceCreationDate,
        ContentTime=dataset.InstanceCreationTime,
        ContentLabel="TUMOUR",
        ContentDescription=dataset.SeriesDescription,
        ContentCreatorName="",
        SegmentationType="BINARY",
        SegmentsOverlap="NO",
        SegmentSequence=[_segment(number, outlines) for number in range(1, len(outlines.structures) + 1)],
        LossyImageCompression="01" if source.header.text("LossyImageCompression") == "01" else "00",
        ReferencedSeriesSequence=[
            item(SeriesInstanceUID=source.series.first.series_uid, ReferencedInstanceSequence=source.files())
        ],
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=organisation)],
        DimensionIndexSequence=[
            item(
                DimensionOrganizationUID=organisation, DimensionIndexPointer=Tag(own), FunctionalGroupPointer=Tag(group)
            )
            for own, group in _DIMENSIONS.items()
        ],
        SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])],
        PerFrameFunctionalGroupsSequence=[
            item(
                FrameContentSequence=[item(DimensionIndexValues=[number, slices.index(index) + 1])],
                SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
                **groups[index],
            )
            for number, index, _ in frames
        ],
        NumberOfFrames=len(frames),
        Rows=grid.size[1],
        Columns=grid.size[0],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelRepresentation=0,
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
    )
    dataset.update(content)
    for keyword in ("LossyImageCompressionRatio", "LossyImageCompressionMethod"):
        if dataset.LossyImageCompression == "01" and (text := source.header.text(keyword)):
            setattr(dataset, keyword, text)
    dataset.add_new("PixelData", "OB", bytes(pixels + bytes(len(pixels) % 2)))
    save(dataset, EXPLICIT, path)


def _segment(number: int, outlines: Outlines) -> object:
    structure = outlines.structures[number - 1]
    return item(
        SegmentNumber=number,
        SegmentLabel=label(structure.name),
        SegmentAlgorithmType=outlines.algorithm,
        SegmentedPropertyCategoryCodeSequence=code("SCT^49755003^Morphologically Altered Structure"),
        SegmentedPropertyTypeCodeSequence=code(structure.code),
        AnatomicRegionSequence=code("SCT^12738006^Brain"),
        RecommendedDisplayCIELabValue=_cielab(structure.colour or (1, 1, 1)),
        **{"SegmentAlgorithmName": MAKER} if outlines.algorithm != "MANUAL" else {},
    )


def _cielab(colour: tuple[float, ...]) -> list[int]:
    """From sRGB, each part scaled to 16 bits."""
    rgb = np.array(colour)
    xyz = _TO_XYZ @ np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    shares = np.array([(116 * y - 16) / 100, (500 * (x - y) + 128) / 255, (200 * (y - z) + 128) / 255])
    return np.round(65535 * shares.clip(0, 1)).astype(int).tolist()
