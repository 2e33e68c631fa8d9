"""Writing a DICOM RT Structure Set."""

import numpy as np
from pydicom.dataset import Dataset

from braintumorseg.files import PathLike
from braintumorseg.geometry.arrays import Mask
from braintumorseg.geometry.boxes import start_of
from braintumorseg.images.dicom.contours import traced
from braintumorseg.images.dicom.derived import Outlines, Source, code, item, label, save
from braintumorseg.images.dicom.instances import IMPLICIT

_STRUCTURE_SET_STORAGE, _STUDY = "1.2.840.10008.5.1.4.1.1.481.3", "1.2.840.10008.3.1.2.3.1"


def write_rtstruct(source: Source, outlines: Outlines, path: PathLike) -> None:
    """No region is given a role in a plan: that is for whoever plans."""
    dataset = source.derived(_STRUCTURE_SET_STORAGE, "RTSTRUCT", outlines)
    images = [source.image(index) for index in range(source.grid.size[2])]
    series = item(SeriesInstanceUID=source.series.first.series_uid, ContourImageSequence=images)
    study = item(
        ReferencedSOPClassUID=_STUDY,
        ReferencedSOPInstanceUID=dataset.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    numbered = list(enumerate(zip(outlines.structures, outlines.masks, strict=True), 1))
    content = item(
        OperatorsName="",
        StructureSetLabel="Tumour",
        StructureSetName=dataset.SeriesDescription,
        StructureSetDate=dataset.InstanceCreationDate,
        StructureSetTime=dataset.InstanceCreationTime,
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[
            item(FrameOfReferenceUID=dataset.FrameOfReferenceUID, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[
            item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=dataset.FrameOfReferenceUID,
                ROIName=label(structure.name),
                ROIGenerationAlgorithm=outlines.algorithm,
            )
            for number, (structure, _) in numbered
        ],
        ROIContourSequence=[
            item(
                ReferencedROINumber=number,
                ROIDisplayColor=[round(255 * part) for part in structure.colour or (1, 1, 1)],
                ContourSequence=_contours(source, outlines, mask, images),
            )
            for number, (structure, mask) in numbered
        ],
        RTROIObservationsSequence=[
            item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIIdentificationCodeSequence=code(structure.code),
                RTROIInterpretedType="",
                ROIInterpreter="",
            )
            for number, (structure, _) in numbered
        ],
    )
    dataset.update(content)
    # The explicit syntax has no room for a long contour.
    save(dataset, IMPLICIT, path)


def _contours(source: Source, outlines: Outlines, mask: Mask, images: list[Dataset]) -> list[Dataset]:
    first, contours = start_of(outlines.box), []
    for at in np.flatnonzero(mask.any(axis=(1, 2))).tolist():
        position = source.series.slices[first[0] + at][1].position
        for polygon in traced(mask[at]):
            points = (polygon + first[:0:-1]) @ source.grid.matrix[:, :2].T + position
            contour = item(
                ContourImageSequence=[images[first[0] + at]],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(points),
            )
            # As ready bytes, since pydicom takes seconds over this many numbers. The implicit syntax writes no type.
            text = "\\".join(map("{:.4f}".format, points.ravel().tolist()))
            contour.add_new("ContourData", "OB", (text + " " * (len(text) % 2)).encode())
            contours.append(contour)
    return contours
