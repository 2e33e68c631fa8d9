"""A segmentation as a DICOM SEG or RTSTRUCT of a series."""

from braintumorseg.errors import Caution
from braintumorseg.files import PathLike
from braintumorseg.images.dicom.derived import Outlines, Source
from braintumorseg.images.dicom.rtstruct import write_rtstruct
from braintumorseg.images.dicom.seg import write_seg
from braintumorseg.images.dicom.series import Series
from braintumorseg.images.dicom.structures import Structure
from braintumorseg.labels.classes import colour_of, outside_in, type_code_of
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.labels.segnrrd import record_tag


def write_dicom(tumour: Segmentation, series: Series, path: PathLike, *, contours: bool) -> list[str]:
    """One segment for each class that has voxels. The tumour lies on the series' grid. Gives any warning."""
    names = [name for name in outside_in(tumour.visible_classes) if tumour.millilitres([name])]
    structures = [Structure(at, name, type_code_of(name), colour=colour_of(name)) for at, name in enumerate(names, 1)]
    made = tumour.provenance
    algorithm = "AUTOMATIC" if made.is_automatic else "SEMIAUTOMATIC" if made.settings else "MANUAL"
    masks, record = [tumour.mask(name) for name in names], record_tag(tumour.metadata())
    outlines = Outlines(structures, masks, tumour.box, algorithm, bool(made.warnings), record)
    (write_rtstruct if contours else write_seg)(source := Source(series), outlines, path)
    warning = "The series has no frame of reference, so one was made up. A program that compares the two may object."
    return [Caution(warning)] * (not source.has_frame)
