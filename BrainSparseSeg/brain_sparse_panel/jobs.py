"""What runs in the worker. Nothing here imports Slicer, and PyMaxflow loads only when a job is run."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import SimpleITK as sitk

import braintumorseg as bts
from braintumorseg import Grid, Volume
from braintumorseg.frontend import Progress, Provenance, read_scans, record_tag
from braintumorseg_slicer.background.memory import forget, recall, remember

Volumes = dict[str, Volume]


@dataclass(frozen=True)
class Outcome:
    """What Slicer needs of a result; the class likelihoods stay in the worker."""

    labels: Volume
    """The box around the tumour."""
    grid: Grid
    classes: dict[int, str]
    provenance: Provenance
    record: str


def _outcome(result: "bts.SegmentationResult") -> Outcome:
    return Outcome(result.values(), result.grid, result.classes, result.provenance, record_tag(result.metadata()))


def segment(token: Hashable, scans: dict[str, Any], progress: Progress, **options: Any) -> Outcome:
    forget()
    result = bts.segment(**scans, **options, progress=progress)
    remember(token, result)
    return _outcome(result)


def correct(token: Hashable, strokes: Volumes, smoothness: float, progress: Progress) -> Outcome:
    return _outcome(bts.correct(recall(token), strokes, smoothness=smoothness, progress=progress))


def image_of_result(token: Hashable, name: str, progress: Progress) -> sitk.Image:
    return getattr(recall(token), name)


def read_patient(source: str, progress: Progress) -> tuple[str, dict[str, sitk.Image]]:
    case = bts.find_case(source)
    return case.name, {name: scan.image() for name, scan in read_scans(case.scans, progress).items()}


def sample(progress: Progress) -> tuple[str, dict[str, sitk.Image]]:
    progress(0.2, "Generating a phantom")
    return "Phantom", dict(bts.make_phantom().scans)


@dataclass(frozen=True)
class ModelCard:
    path: str
    name: str
    sequences: list[str]
    classes: list[str]
    smoothness: float
    cross_validation: list[dict[str, Any]]


def _card(model: Any, path: str) -> ModelCard:
    classes = list(model.classes[1:])
    return ModelCard(path, model.name, list(model.sequences), classes, model.smoothness, model.cross_validation)


def describe_model(path: str, progress: Progress) -> ModelCard:
    return _card(bts.load_model(path), path)


def train(datasets: Any, path: str, options: Mapping[str, Any], progress: Progress) -> ModelCard:
    forget()
    model = bts.train(datasets, **options, progress=progress)
    progress(1.0, "Saving the model")
    model.save(path)
    return _card(model, path)


def export(source: Any, path: str, progress: Progress, **options: Any) -> tuple[dict[int, str], tuple[str, ...]]:
    progress(0.2, "Writing")
    written = bts.export(source, path, **options)
    return written.classes, written.reading_notes


def measure(source: Any, csv: str | None, report: str | None, options: Mapping[str, Any], progress: Progress) -> Any:
    if report:
        measurements = bts.report(source, report, **options, progress=progress)
    else:
        measurements = bts.measure(source, **options, progress=progress)
    if csv:
        measurements.write_csv(csv)
    return measurements


def measure_folder(folder: str, output: str, options: Mapping[str, Any], progress: Progress) -> Any:
    measurements = bts.measure(folder, **options, progress=progress)
    measurements.write_tables(output)
    return measurements


def follow(visits: list[Any], output: str, options: Mapping[str, Any], progress: Progress) -> Any:
    forget()
    return bts.follow(visits, output, **options, progress=progress)
