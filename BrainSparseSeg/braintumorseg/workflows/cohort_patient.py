"""One patient of a batch: segment if needed, then measure, score and draw."""

from base64 import b64encode
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from braintumorseg.errors import DamagedFileError, InputError
from braintumorseg.files import atomic_path
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.cases import Case
from braintumorseg.images.folders import CHECKS_FOLDER
from braintumorseg.images.naming import SEQUENCES
from braintumorseg.images.own_files import refuse_replacing
from braintumorseg.images.reading import read_scans, read_volume
from braintumorseg.images.writing import write_image
from braintumorseg.labels.classes import CLASSES, REGIONS, regions_of
from braintumorseg.labels.reading import SegmentationSource
from braintumorseg.labels.segmentation import Segmentation
from braintumorseg.labels.tumour import read_tumour
from braintumorseg.measurement.measure import measure
from braintumorseg.metrics.comparison import compare
from braintumorseg.reporting.pictures import overlay_png
from braintumorseg.sparse.model import Model
from braintumorseg.sparse.result import SegmentationResult
from braintumorseg.sparse.segment import segment
from braintumorseg.tables import Row
from braintumorseg.workflows.cohort_records import (
    PatientRecord,
    digest,
    fingerprint,
    read_patient_record,
    stamp,
    write_patient_record,
)

FAILED, EDITED, DONE = "failed", "edited", "done"
EXTRAS = {"uncertainty": "uncertainty volume", "brain_mask": "brain mask", "aligned": "aligned scans and transforms"}
_VIEW_PIXELS = 176


@dataclass(frozen=True)
class PatientJob:
    """What is the same for every patient."""

    output: Path
    model: Model
    labels: str | None
    truth_labels: str | None
    smoothness: float
    force: bool
    settings_fingerprint: str
    request_fingerprint: str
    """Of the settings that the user chose."""
    first_release_fingerprint: str
    """What `settings_fingerprint` was in the first release, for the same request."""
    extras: tuple[str, ...] = ()

    def label_path(self, case: Case) -> Path:
        return self.output / f"{case.name}.nii.gz"

    def finished_row(self, case: Case) -> Row | None:
        """The patient's row, if nothing is left to do."""
        if case.problem:
            return failure(case, case.problem)
        record = read_patient_record(self.output, case.name)
        try:
            if (
                record
                and self._is_current(case, record)
                and record.assessed == self._assessed(case)
                and not self._due(case, record)
            ):
                return None if record.row.get("problem") else record.row
        except OSError:
            pass  # Running the patient names the cause, or writes the missing label map.
        return None

    def __call__(self, case: Case) -> Row:
        try:
            return self._run(case)
        except InputError as error:
            return failure(case, str(error)) | {"setting": error.setting}
        except OSError as error:
            return failure(case, f"{error.strerror or type(error).__name__}.")
        except Exception as error:  # Even a fault of ours must not cost the other patients.
            return failure(case, f"{type(error).__name__}: {error}")

    def earlier_fingerprints(self, case: Case) -> set[str]:
        """Those that a record without an identity has if it was made from these scans, as they are requested now."""
        settings = (self.first_release_fingerprint, self.settings_fingerprint)
        return {_with_scans(each, case, as_first_release=True) for each in settings}

    def _is_current(self, case: Case, record: PatientRecord) -> bool:
        return record.made_from == _with_scans(self.settings_fingerprint, case, as_first_release=not record.requested)

    def _extra_path(self, case: Case, name: str) -> Path:
        return (
            self.output
            / CHECKS_FOLDER
            / case.name
            / (name if name == "aligned" else f"{name.replace('_', '-')}.nii.gz")
        )

    def _due(self, case: Case, record: PatientRecord) -> list[str]:
        """The extras that are wanted and are not there."""
        return [name for name in self.extras if name not in record.extras or not self._extra_path(case, name).exists()]

    def _with_extras(self, case: Case, record: PatientRecord, result: SegmentationResult) -> PatientRecord:
        """Those of an earlier run are written again too, or they would pass for this result's."""
        due = self._due(case, record) + [
            n for n in EXTRAS if n not in record.extras and self._extra_path(case, n).exists()
        ]
        for name in dict.fromkeys(due):
            if name == "aligned":
                result.save_aligned(self._extra_path(case, name))
            else:
                refuse_replacing(self._extra_path(case, name))
                write_image(getattr(result, name), self._extra_path(case, name), result.grid)
        return replace(record, extras=sorted({*record.extras, *due}))

    def _assessed(self, case: Case) -> str:
        return fingerprint(digest(self.label_path(case)), stamp(case.labels), self.truth_labels)

    def _run(self, case: Case) -> Row:
        record = read_patient_record(self.output, case.name)
        stamps: dict[str, Any] = {
            "made_from": _with_scans(self.settings_fingerprint, case),
            "requested": _with_scans(self.request_fingerprint, case),
            "identity": case.identity,
        }
        sources = {name: scan for name, scan in case.scans.items() if name in (*SEQUENCES, *self.model.sequences)}
        if not sources:
            raise InputError(f"The model uses none of this patient's sequences: {', '.join(case.scans)}.")
        # Only the scan whose grid the labels take is sure to be aligned with them.
        reference = "t1c" if "t1c" in sources else next(iter(sources))
        label_map = self._reusable(case, record, stamps["requested"])
        if record and label_map:
            scan = read_volume(sources[reference])
            if self._due(case, record):
                record = self._with_extras(case, record, self._result(replace(case, scans=sources)))
        else:
            scans = read_scans(sources)
            record, label_map = self._segment(replace(case, scans=scans), stamps)
            scan = scans[reference]
        assessed = self._assessed(case)
        edited = digest(self.label_path(case)) != record.written
        row = {"patient": case.name, "status": EDITED if edited else DONE} | _volumes(label_map, scan)
        if case.labels is not None:
            row |= self._scores(case.labels, label_map)
        row |= {"sequences": record.opinion["sequences"]} if edited else record.opinion
        picture = b64encode(overlay_png(scan, label_map, size=_VIEW_PIXELS)).decode()
        record = replace(record, assessed=assessed, row=row, picture=picture, replaced="", **stamps)
        write_patient_record(self.output, case.name, record)
        return row

    def _reusable(self, case: Case, record: PatientRecord | None, requested: str) -> Segmentation | None:
        """The label map on disk if it is up to date. One that a person may have drawn is never written over."""
        path = self.label_path(case)
        if not path.exists():
            return None
        found = digest(path)
        if record is None:
            why = "was not written by batch"
        elif found in (record.written, record.replaced):
            is_current = found == record.written and self._is_current(case, record)
            return read_tumour(read_volume(path), dict(record.classes)) if is_current else None
        else:
            try:
                image = read_volume(path)
            except InputError as error:
                if isinstance(error, DamagedFileError) or path.stat().st_size == 0:
                    # It may be what is left of someone's edit.
                    spare = (path.with_name(f"{path.name}.damaged{number or ''}") for number in count())
                    path.rename(next(each for each in spare if not each.exists()))
                    return None
                raise InputError(f"{error} Move or delete it to segment this patient again.") from error
            if requested == record.requested or record.made_from in self.earlier_fingerprints(case):
                return read_tumour(image, dict(record.classes))
            why = "was edited, and the scans or settings have changed since"
        raise InputError(f"{path} {why}. Move or delete it to segment this patient again.")

    def _result(self, case: Case) -> SegmentationResult:
        return segment(case, model=self.model, labels=self.labels, smoothness=self.smoothness, force=self.force)

    def _segment(self, case: Case, stamps: dict[str, Any]) -> tuple[PatientRecord, Segmentation]:
        path = self.label_path(case)
        before = digest(path) if path.exists() else ""
        result = self._result(case)
        opinion = {
            "doubt": result.doubt,
            "doubtful": result.doubtful,
            "sequences": " ".join(result.sequences),
            "notes": " ".join(result.notes),
        }
        # In this order, a kill at any moment leaves a label map that its record knows.
        with atomic_path(path) as partial:
            result.save(partial)
            if path.exists() and digest(path) != before:
                raise InputError(f"{path} was saved by someone else while the patient was being segmented.")
            classes = list(result.classes.items())
            record = PatientRecord(written=digest(partial), classes=classes, opinion=opinion, replaced=before, **stamps)
            write_patient_record(self.output, case.name, record)
        return self._with_extras(case, record, result), result

    def _scores(self, truth: SegmentationSource, label_map: Segmentation) -> Row:
        # A model's own classes are in no convention: they keep the values of the labels that it learned from.
        own = None if set(self.model.values.values()) <= set(CLASSES) else self.model.values
        try:
            reference = read_tumour(truth, self.truth_labels or own, shared=True, setting="truth_labels")
            if reference.provenance.is_automatic:
                return {"truth_notes": "Not scored: the labels are a model's own unedited result."}
            rows = compare(reference, label_map, regions=None if own else REGIONS).rows
        except InputError as error:
            return {"problem": f"Not scored: {error}", "setting": error.setting}
        scores = {f"{row['region']}_{score}": row[score] for score in ("dice", "hd95_mm") for row in rows}
        return scores | {"truth_notes": " ".join(reference.reading_notes)} if reference.reading_notes else scores


def _with_scans(settings: str, case: Case, as_first_release: bool = False) -> str:
    return fingerprint(
        settings, {name: stamp(scan, as_first_release=as_first_release) for name, scan in case.scans.items()}
    )


def failure(case: Case, problem: str) -> Row:
    """The row of a patient that could not be segmented."""
    return {"patient": case.name, "status": FAILED, "problem": " ".join(problem.split())}


def _volumes(label_map: Segmentation, scan: Volume) -> Row:
    measured = measure(label_map, brain=scan)
    products = measured.diameters[-1]["product_mm2"] if measured.diameters else 0.0
    return {
        **dict.fromkeys(f"{region}_ml" for region in regions_of(label_map.classes.values())),
        **{f"{row['region'].replace(' ', '_')}_ml": row["volume_ml"] for row in measured.rows},
        "lesions": measured.rows[0]["lesions"],
        "side": measured.rows[0]["side"],
        "lobe": measured.rows[0]["lobe"],
        "diameter_products_mm2": products if "enhancing" in label_map.regions else None,
        "warnings": " ".join(measured.warnings),
    }
