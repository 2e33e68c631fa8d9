"""`export`: a segmentation in any label convention and format, on any scan of its study."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from braintumorseg.errors import Caution, InputError, OutputError
from braintumorseg.files import PathLike, refuse_overwriting
from braintumorseg.geometry.boxes import NOWHERE
from braintumorseg.geometry.grid import NO_GRID, Grid
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.dicom.series import Series
from braintumorseg.images.dicom.structures import is_own_structure_file, structure_file
from braintumorseg.images.dicom.tags import is_dicom
from braintumorseg.images.formats import is_image_file
from braintumorseg.images.limits import refuse_oversized
from braintumorseg.images.naming import title_of
from braintumorseg.images.placing import lost_its_place
from braintumorseg.images.reading import Channel, ImageSource, dicom_at, read_volumes
from braintumorseg.images.writing import WRITTEN_SUFFIXES
from braintumorseg.labels.conventions import Convention
from braintumorseg.labels.masks import is_own_stl, region_mask, write_stl
from braintumorseg.labels.placement import on_grid
from braintumorseg.labels.reading import SegmentationSource
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.labels.tumour import convert, read_tumour

FORMATS = ("seg", "rtstruct", "stl")
_BY_ENDING = {".dcm": "seg", ".stl": "stl"}


def export(
    source: SegmentationSource,
    output: PathLike | None = None,
    *,
    to: Convention | None = None,
    convention: Convention | None = None,
    reference: ImageSource | Grid | None = None,
    region: str | None = None,
    margin: float = 0,
    format: str | None = None,
    overwrite: bool = False,
) -> Segmentation:
    """Rewrite a segmentation, and save it if `output` is given.

    Args:
        source: A label map, a .seg.nrrd, a DICOM SEG or RTSTRUCT, or a result.
        output: The file to write. Its ending gives the format: a label map's, .seg.nrrd, .dcm for SEG, or .stl.
        to: The convention to write. By default the values are kept.
        convention: What the source's values mean.
        reference: The image whose grid to fill, and for DICOM the series. By default it is the one that was segmented.
            On a scan of the study that was registered, the labels follow. Labels of its size that were saved without
            their header take its header.
        region: Write only this region or class, as a mask. STL and `margin` take the whole tumour by default.
        margin: Widen that mask by these millimetres.
        format: "rtstruct", "seg" or "stl", whatever the ending.
        overwrite: Replace a file that BrainTumorSeg did not write, or that was edited. An input is never replaced.

    Example:
        >>> bts.export("labels.nii.gz", "brats.nii.gz", to="brats2023")
    """
    refuse_overwriting(output, [source, reference])
    kind = output and _format_of(Path(output), format, overwrite)
    is_mask = bool(region or margin) or kind == "stl"
    if is_mask and to is not None:
        raise InputError("A mask or a surface of one region has no label convention.", "to")
    tumour = read_tumour(source, convention, setting="convention")
    tumour = tumour if to is None else convert(tumour, to)
    if isinstance(reference, str | os.PathLike) and not isinstance(reference, Series | Channel):
        reference = dicom_at(Path(reference)) or reference
    if kind in ("seg", "rtstruct") and not isinstance(reference, Series):
        raise InputError(
            "DICOM refers to the series that it outlines. Give its folder or one of its files.", "reference"
        )
    tumour = _placed(tumour, reference)
    tumour = region_mask(tumour, region, margin) if is_mask else tumour
    if output and kind and tumour.box == NOWHERE:
        raise InputError("There is no voxel to write, and neither DICOM nor STL can be empty.")
    if output and kind == "stl":
        write_stl(tumour, output)
    elif output and kind and isinstance(reference, Series):
        from braintumorseg.labels.to_dicom import write_dicom  # pydicom loads slowly.

        notes = write_dicom(tumour, reference, output, contours=kind == "rtstruct")
        tumour = replace(tumour, reading_notes=(*tumour.reading_notes, *notes))
    elif output:
        tumour.save(output, overwrite=overwrite)
    return tumour


def _format_of(output: Path, stated: str | None, overwrite: bool) -> str | None:
    """One of FORMATS, or None for an image."""
    if stated not in (None, *FORMATS):
        raise InputError(f"The format must be {', '.join(FORMATS)} or left out, not {stated!r}.", "format")
    by_ending = _BY_ENDING.get(output.suffix.lower())
    if stated and (is_image_file(output) or (by_ending and (by_ending == "stl") != (stated == "stl"))):
        raise OutputError(f"Cannot write {output} as {stated}: its ending names another format.")
    kind = stated or by_ending
    if not kind and not output.name.lower().endswith(WRITTEN_SUFFIXES):
        raise OutputError(f"Cannot write {output}: the name must end in {', '.join((*WRITTEN_SUFFIXES, *_BY_ENDING))}.")
    if (
        kind
        and output.is_file()
        and output.stat().st_size
        and not (is_own_stl(output) or is_own_structure_file(output))
    ):
        is_slice = is_dicom(output) and not structure_file(output)
        if is_slice or not overwrite:
            raise OutputError(f"{output} exists and is not ours, so it is not overwritten. Choose another name.")
    return kind


def _placed(tumour: Segmentation, reference: ImageSource | Grid | None) -> Segmentation:
    """Filling the reference's grid, where its anatomy is."""
    if reference is None or isinstance(reference, Grid):
        image: Volume | Grid = reference or tumour.reference or tumour.grid
    elif isinstance(reference, Series) and not (
        tumour.registration and tumour.registration.is_ambiguous(reference.grid())
    ):
        image = reference.grid()
    else:
        image = read_volumes(reference)[reference.index if isinstance(reference, Channel) else 0]
    grid, registration, notes = image if isinstance(image, Grid) else image.grid, tumour.registration, list[str]()
    scan = registration.scan_of(image) if registration and reference is not None else None
    if scan and scan.moved:
        notes.append(f"The labels follow the registration to {title_of(scan.sequence)}.")
        tumour = tumour.moved(np.linalg.inv(scan.to_labels))
    elif registration and not scan and not isinstance(reference, Grid | None) and registration.has_motion:
        notes.append(Caution("The head moved in this study, and the reference is none of its registered scans."))
    if not scan and grid.size == tumour.grid.size and lost_its_place(tumour.grid, grid):
        notes.append(Caution("The labels' header did not place them. They were laid on the reference voxel for voxel."))
        tumour = replace(tumour, grid=grid)
    registration = tumour.registration and tumour.registration.after(np.eye(4), grid)
    provenance = replace(tumour.provenance, registration=registration)
    return replace(_filling(tumour, grid), provenance=provenance, reading_notes=(*tumour.reading_notes, *notes))


def _filling(tumour: Segmentation, grid: Grid) -> Segmentation:
    if grid == NO_GRID:
        raise InputError(f"{tumour.name} is empty, and does not record the image that it was drawn on.", "reference")
    if not tumour.grid.same_as(grid) and tumour.box != NOWHERE:
        refuse_oversized(grid.size, 1, "The reference grid")
        places = tumour.grid.cropped(tumour.box).index_to_lps(np.argwhere(tumour.codes)[:, ::-1])
        if lost := np.count_nonzero(~grid.holds(grid.lps_to_index(places))):
            raise InputError(
                f"{lost * tumour.grid.voxel_ml:.3f} mL of the segmentation lies outside the reference image and would "
                "be lost. Give the scan that it was drawn on as the reference.",
                "reference",
            )
    return replace(on_grid(tumour, grid), reference=None, fills_scan=True)
