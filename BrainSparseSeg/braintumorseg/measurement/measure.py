"""The verb `measure`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from braintumorseg.errors import Caution, InputError, NotLabelsError
from braintumorseg.geometry.rigid import Matrix
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.cases import Case
from braintumorseg.images.placing import refuse_unplaced
from braintumorseg.images.reading import ImageSource, describe, read_scans, read_volume
from braintumorseg.labels.conventions import Convention
from braintumorseg.labels.reading import SegmentationSource
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.labels.tumour import read_tumour
from braintumorseg.measurement.folder import holds_segmentations, segmentations_in
from braintumorseg.measurement.measurements import Measurements, measured
from braintumorseg.measurement.scans import Scans, scan_sources
from braintumorseg.preparation.alignment import StrippedScans, aligned_scans, own_sequence, visit_motion
from braintumorseg.progress import Progress, silent
from braintumorseg.threads import single_threaded_blas, thread_map


def measure(
    source: SegmentationSource,
    *,
    convention: Convention | None = None,
    scans: Scans | None = None,
    brain: ImageSource | None = None,
    diameters_of: str | None = None,
    features: bool | None = None,
    earlier: SegmentationSource | None = None,
    earlier_convention: Convention | None = None,
    earlier_scans: Scans | None = None,
    registered: bool = False,
    progress: Progress = silent,
) -> Measurements:
    """Volumes, location, lesions and diameters, and their change since an earlier time point.

    Args:
        source: A label map, a .seg.nrrd or a result; or a folder of segmentations.
        convention: What its values mean.
        scans: A scan, scans by sequence, or the patient's folder. For a folder of segmentations, that of the patients.
        brain: A brain mask or a scan, which places the head if `scans` do not.
        diameters_of: The region or class to take diameters of. By default, the innermost that the labels can tell.
        features: Add shape and intensity features. By default, only a folder gets them.
        earlier: A segmentation to compare with; `earlier_convention` is its own, if that differs.
        earlier_scans: With `scans`, these register the time points. A result brings its own.
        registered: The time points lie in one space already, so a lesion that overlaps none is new.

    Example:
        >>> bts.measure("labels.nii.gz").rows[0]["volume_ml"]
    """
    progress(0, "Measuring")
    if holds_segmentations(source):
        if earlier is not None or brain is not None or not isinstance(scans, str | Path | None):
            raise InputError(
                "A folder of segmentations takes no earlier time point, and a folder of patients as scans."
            )
        options = {"diameters_of": diameters_of, "features": features is not False}
        return _measured_folder(Path(str(source)), scans and Path(scans), convention, options, progress)
    tumour, *before = read_time_points(source, convention, earlier, earlier_convention)
    earlier_sources = {} if registered else scan_sources(earlier_scans) or getattr(earlier, "sources", {})
    sources = scan_sources(scans) or (getattr(source, "sources", {}) if features or earlier_sources else {})
    with single_threaded_blas():
        images = read_scans(sources)
        head = _head(tumour, images, brain, getattr(source, "brain", None))
        motion: Matrix | None = np.eye(4) if registered else None
        if before and earlier_sources and (images or earlier_scans):
            motion = _motion(tumour, images, before[0], read_scans(earlier_sources))
        progress(0.5, "Measuring")
        found = measured(
            tumour, head, diameters_of, aligned_scans(tumour, images) if features else None, *before, motion=motion
        )
    progress(1, "Measuring")
    return found


def read_time_points(
    source: SegmentationSource,
    convention: Convention | None,
    earlier: SegmentationSource | None,
    earlier_convention: Convention | None,
) -> list[Segmentation]:
    """The present segmentation, and the earlier one if there is any."""
    shared = earlier is not None and earlier_convention is None
    read = [read_tumour(source, convention, shared=shared, setting="convention")]
    if earlier is not None:
        read.append(read_tumour(earlier, earlier_convention or convention, shared=shared, setting="earlier_convention"))
    return read


def _head(
    tumour: Segmentation, scans: Mapping[str, Volume], brain: ImageSource | None, own: Volume | None
) -> Volume | None:
    if brain is None and (own is not None or not scans):
        return own
    name = "" if brain is not None else own_sequence(tumour, scans)
    head = scans[name] if brain is None else read_volume(brain)
    if tumour.fills_scan:
        refuse_unplaced([(tumour.name, tumour.reference or tumour.grid), (name or describe(brain), head.grid)])
    return aligned_scans(tumour, {name: head})[name]


def _motion(tumour: Segmentation, scans: dict[str, Volume], earlier: Segmentation, before: dict[str, Volume]) -> Matrix:
    """From the earlier time point to the present one."""
    if not scans:
        raise InputError("Registering the time points takes a scan of each.", "scans")
    try:
        return visit_motion(StrippedScans(aligned_scans(tumour, scans)), StrippedScans(aligned_scans(earlier, before)))
    except InputError as error:
        raise InputError(str(error)) from error


def _measured_folder(
    folder: Path, patients: Any, convention: Convention | None, options: dict[str, Any], progress: Progress
) -> Measurements:
    def one(case: Case) -> Measurements | InputError:
        try:
            tumour = read_tumour(case.labels, convention, shared=True, setting="convention")
            return measure(tumour, scans=case.scans, **options)
        except InputError as error:
            return error

    cases = segmentations_in(folder, patients)
    with single_threaded_blas():
        results = dict(zip((case.name for case in cases), thread_map(one, cases, progress, "Measuring"), strict=True))
    whole = Measurements([], [], [], [], [], [])
    for name, found in results.items():
        if isinstance(found, NotLabelsError):
            whole.notes.append(f"{name} is no segmentation.")
        elif isinstance(found, InputError):
            whole.failures[name] = str(found)
            whole.notes.append(Caution(f"{name} was not measured: {found}"))
        else:
            whole.features.update({table: whole.features.get(table, []) for table in found.features})
            for table, rows in found.tables.items():
                whole.tables[table].extend({"segmentation": name} | row for row in rows)
            whole.notes.extend(type(note)(f"{name}: {note}") for note in found.notes)
    if not whole.rows:
        name, first = min(results.items(), key=lambda entry: isinstance(entry[1], NotLabelsError))
        raise first.about(name) if isinstance(first, InputError) else InputError(f"{folder} holds no segmentation.")
    return whole
