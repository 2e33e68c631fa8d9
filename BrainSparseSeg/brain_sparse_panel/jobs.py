"""What runs in the worker. Nothing here imports Slicer, and scikit-learn loads only when a job is run."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import SimpleITK as sitk

import braintumorseg as bts
from braintumorseg.images.cases import find_case
from braintumorseg.images.reading import read_images
from braintumorseg.progress import Progress
from braintumorseg.threads import thread_map
from braintumorseg_slicer.background.memory import forget, recall, remember
from braintumorseg_slicer.background.voxels import Voxels

Images = dict[str, sitk.Image]


@dataclass(frozen=True)
class Outcome:
    """What Slicer needs of a result; the class likelihoods stay in the worker."""

    labels: sitk.Image
    classes: dict[int, str]
    notes: list[str]
    doubt: float
    doubtful: bool
    settings: dict[str, Any]


def _outcome(result: Any) -> Outcome:
    return Outcome(result.labels, result.classes, result.notes, result.doubt, result.doubtful, result.settings)


def images_of(scans: Mapping[str, Voxels]) -> Images:
    return dict(zip(scans, thread_map(Voxels.image, scans.values()), strict=True))


def segment(token: Hashable, scans: dict[str, Voxels], progress: Progress, **options: Any) -> Outcome:
    forget()
    images = images_of(scans)
    scans.clear()  # Or every scan would be in memory twice.
    result = bts.segment(**images, **options, progress=progress)
    remember(token, result)
    return _outcome(result)


def correct(token: Hashable, strokes: Images, smoothness: float, progress: Progress) -> Outcome:
    return _outcome(bts.correct(recall(token), strokes, smoothness=smoothness, progress=progress))


def image_of_result(token: Hashable, name: str, progress: Progress) -> sitk.Image:
    return getattr(recall(token), name)


def read_patient(source: str, progress: Progress) -> tuple[str, Images]:
    case = find_case(source)
    return case.name, read_images(case.scans, progress)


def sample(progress: Progress) -> tuple[str, Images]:
    from braintumorseg.images.phantom import make_phantom

    progress(0.2, "Generating a phantom")
    return "Phantom", dict(make_phantom().scans)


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


def export(source: Any, path: str, progress: Progress, **options: Any) -> dict[int, str]:
    progress(0.2, "Writing")
    return bts.export(source, path, **options).classes


def measure(
    source: Any,
    scans: dict[str, Voxels],
    csv: str | None,
    report: str | None,
    options: Mapping[str, Any],
    progress: Progress,
) -> Any:
    """The first scan places the midline."""
    images = images_of(scans)
    options = {**options, "brain": next(iter(images.values()), None)}
    if report:
        measurements = bts.report(source, report, scans=images, **options, progress=progress)
    else:
        measurements = bts.measure(source, **options, progress=progress)
    if csv:
        measurements.write_csv(csv)
    return measurements
