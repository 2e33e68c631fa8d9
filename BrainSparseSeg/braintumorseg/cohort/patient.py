"""One patient of a batch: segment if needed, then measure, score and draw."""

from base64 import b64encode
from dataclasses import dataclass, replace
from pathlib import Path

import SimpleITK as sitk

from braintumorseg.cohort.records import Record, digest, fingerprint, read_record, stamp, write_record
from braintumorseg.errors import InputError
from braintumorseg.files import atomic_path
from braintumorseg.images.cases import SEQUENCES, Case
from braintumorseg.images.conversion import NOT_TUMOUR
from braintumorseg.images.labels import REGIONS, AmbiguousLabels, LabelMap, read_labels
from braintumorseg.images.reading import ImageSource, read_image, read_images, write_image
from braintumorseg.images.segmentations import read_segmentation
from braintumorseg.reporting.measurements import measure
from braintumorseg.reporting.pictures import overlay_png
from braintumorseg.reporting.tables import Row
from braintumorseg.sparse.model import Model
from braintumorseg.sparse.segmentation import segment
from braintumorseg.validation.comparison import compare

FAILED, EDITED, DONE = "failed", "edited", "done"
_VIEW_PIXELS = 176


@dataclass(frozen=True)
class Job:
    """What is the same for every patient."""

    output: Path
    model: Model
    labels: str | None
    truth_labels: str | None
    smoothness: float
    settings_fingerprint: str

    def label_path(self, case: Case) -> Path:
        return self.output / f"{case.name}.nii.gz"

    def finished_row(self, case: Case) -> Row | None:
        """The patient's row, if nothing is left to do."""
        if case.problem:
            return failure(case, case.problem)
        record = read_record(self.output, case.name)
        try:
            if record and (record.made_from, record.assessed) == (self._made_from(case), self._assessed(case)):
                return None if record.row.get("problem") else record.row
        except OSError:
            pass  # Running the patient names the cause, or writes the missing label map.
        return None

    def __call__(self, case: Case) -> Row:
        try:
            return self._run(case)
        except (InputError, OSError) as error:
            return failure(case, str(error))
        except Exception as error:  # Even a fault of ours must not cost the other patients.
            return failure(case, f"{type(error).__name__}: {error}")

    def _made_from(self, case: Case) -> str:
        return fingerprint(self.settings_fingerprint, {name: stamp(scan) for name, scan in case.scans.items()})

    def _assessed(self, case: Case) -> str:
        return fingerprint(digest(self.label_path(case)), stamp(case.labels), self.truth_labels)

    def _run(self, case: Case) -> Row:
        made_from, record = self._made_from(case), read_record(self.output, case.name)
        sources = {name: scan for name, scan in case.scans.items() if name in (*SEQUENCES, *self.model.sequences)}
        if not sources:
            raise InputError(f"The model uses none of this patient's sequences: {', '.join(case.scans)}.")
        # Only the scan whose grid the labels take is sure to be aligned with them.
        reference = "t1c" if "t1c" in sources else next(iter(sources))
        label_map = self._reusable(case, record, made_from)
        if record and label_map:
            scan = read_image(sources[reference])
        else:
            scans = read_images(sources)
            record, label_map = self._segment(case, scans, made_from)
            scan = scans[reference]
        assessed = self._assessed(case)
        edited = digest(self.label_path(case)) != record.written
        row = {"patient": case.name, "status": EDITED if edited else DONE} | _volumes(label_map, scan)
        if case.labels is not None:
            row |= self._scores(case.labels, label_map)
        row |= {"sequences": record.opinion["sequences"]} if edited else record.opinion
        picture = b64encode(overlay_png(scan, label_map, size=_VIEW_PIXELS)).decode()
        write_record(self.output, case.name, replace(record, assessed=assessed, row=row, picture=picture))
        return row

    def _reusable(self, case: Case, record: Record | None, made_from: str) -> LabelMap | None:
        """The label map on disk if it is up to date. One that a person may have drawn is never written over."""
        path = self.label_path(case)
        try:
            image = read_image(path)
        except InputError:
            return None
        if record and record.made_from == made_from:
            return read_labels(image, dict(record.classes))
        if record and record.written == digest(path):
            return None
        why = "was edited, and the scans or settings have changed since" if record else "was not written by batch"
        raise InputError(f"{path} {why}. Move or delete it to segment this patient again.")

    def _segment(self, case: Case, scans: dict[str, sitk.Image], made_from: str) -> tuple[Record, LabelMap]:
        result = segment(**scans, model=self.model, labels=self.labels, smoothness=self.smoothness)
        opinion = {
            "doubt": result.doubt,
            "doubtful": result.doubtful,
            "sequences": " ".join(result.sequences),
            "notes": " ".join(result.notes),
        }
        path = self.label_path(case)
        # In this order, a kill at any moment leaves either no label map or one that its record knows.
        with atomic_path(path) as partial:
            write_image(result.labels, partial)
            record = Record(made_from, digest(partial), list(result.classes.items()), opinion)
            path.unlink(missing_ok=True)
            write_record(self.output, case.name, record)
        return record, LabelMap(result.labels, result.classes)

    def _scores(self, truth: ImageSource, label_map: LabelMap) -> Row:
        # A model's own classes are in no convention: they keep the values of the labels that it learned from.
        own = self.model.values if _has_own_classes(self.model.values) else None
        try:
            reference = read_segmentation(truth, self.truth_labels or own).label_map
            rows = compare(reference, label_map, regions=None if own else REGIONS).rows
        except AmbiguousLabels:
            return {"problem": f"Not scored: name the convention of {truth} with --truth-labels."}
        except InputError as error:
            return {"problem": f"Not scored: {error}".replace("--labels", "--truth-labels")}
        return {f"{row['region']}_{score}": row[score] for score in ("dice", "hd95_mm") for row in rows}


def failure(case: Case, problem: str) -> Row:
    return {"patient": case.name, "status": FAILED, "problem": " ".join(problem.split())}


def _has_own_classes(classes: dict[int, str]) -> bool:
    return not set(classes.values()) <= REGIONS["whole"] | NOT_TUMOUR


def _volumes(label_map: LabelMap, scan: sitk.Image) -> Row:
    measured = measure(label_map, brain=scan)
    whole = measured.rows[0]
    of_enhancing = any(row["region"] == "enhancing" and row["lesions"] is not None for row in measured.rows)
    products = measured.diameters[-1]["product_mm2"] if measured.diameters else 0.0
    return {
        **{f"{row['region'].replace(' ', '_')}_ml": row["volume_ml"] for row in measured.rows},
        "lesions": whole["lesions"],
        "side": whole["side"],
        "diameter_products_mm2": products if of_enhancing else None,
    }
