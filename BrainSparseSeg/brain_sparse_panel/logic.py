"""The module's verbs for the Python console. Each blocks until it is done; the panel runs the same tasks."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from brain_sparse_panel import aligning, correcting, jobs, measuring, models, needs, scans, segmenting, showing
from brain_sparse_panel.record import record_of
from braintumorseg import Case, InputError, read_tumour
from braintumorseg.frontend import Convention, PathLike, Progress, silent
from braintumorseg_slicer.background.worker import Task, in_worker
from braintumorseg_slicer.installer import ensure_installed
from braintumorseg_slicer.label_nodes import source_of
from braintumorseg_slicer.logic import ModuleLogic
from braintumorseg_slicer.settings import Node
from braintumorseg_slicer.tables import create_table

if TYPE_CHECKING:
    from braintumorseg import Measurements

SceneCases = Sequence[Mapping[str, Node]]
"""Each holds a patient's volumes by sequence, and its segmentation or label map under "labels"."""

AUTOMATIC, AS_STORED = "automatic", "as stored"


class BrainSparseSegLogic(ModuleLogic):
    preloaded = ("brain_sparse_panel.jobs", "braintumorseg:segment", "braintumorseg:correct")
    defaults: ClassVar[Mapping[str, Any]] = {
        "model": "",
        "otherSequences": "",
        "smoothness": 1.0,
        "force": False,
        "diametersOf": "",
        "convention": AUTOMATIC,
        "registered": False,
        "features": False,
        "reportTitle": "",
        "reportDate": "",
        "visits": [],
        "visitDates": "",
        "followBy": "product",
        "followOutput": "",
        "exportRegion": "",
        "exportMargin": 0.0,
        "exportSeries": "",
        "cohortChecks": False,
        "exportConvention": AS_STORED,
        "trainingSource": "a folder",
        "trainingFolder": "",
        "trainingCases": [],
        "trainingConvention": AUTOMATIC,
        "ownClasses": "",
        "folds": 0,
        "recipe": "default",
        "effort": 1.0,
        "voxelSize": 1,
        "sparsity": 0.0,
        "atoms": 0,
        "patchSize": "automatic",
        "cohortFolder": "",
        "cohortOutput": "",
        "cohortConvention": "default",
        "cohortTruthConvention": AUTOMATIC,
    }

    def load_sample(self) -> dict[str, Node]:
        """Four volumes of a generated phantom, by sequence."""
        return self.run(self.load_task(None))

    def load_patient(self, source: PathLike, progress: Progress = silent) -> dict[str, Node]:
        """From a patient's folder of images or DICOM series, or from a 4-D file."""
        return self.run(self.load_task(source), progress)

    def find_scans(self) -> dict[str, Node]:
        """The volumes of the study that was loaded last, by their names."""
        found = scans.candidates()
        for sequence, nodes in found.items():
            if len(nodes) > 1:
                raise InputError(scans.rivalry(sequence, nodes))
        return {sequence: nodes[0] for sequence, nodes in found.items()}

    def segment(
        self,
        flair: Node | None = None,
        t1: Node | None = None,
        t1c: Node | None = None,
        t2: Node | None = None,
        *,
        model: PathLike | None = None,
        brain_mask: Node | None = None,
        smoothness: float | None = None,
        force: bool = False,
        progress: Progress = silent,
        **other_sequences: Node | None,
    ) -> Node:
        """A new segmentation node. With no volume given, `find_scans` chooses them; a 4-D one is given alone."""
        given = {"flair": flair, "t1": t1, "t1c": t1c, "t2": t2} | other_sequences
        chosen = {sequence: node for sequence, node in given.items() if node is not None} or self.find_scans()
        return self.run(self.segment_task(chosen, model, brain_mask, smoothness, force), progress)

    def notes(self, result: Node) -> list[str]:
        """What was used and done, and any warning."""
        return list(record_of(result).steps[-1].notes)

    def doubt(self, result: Node) -> float:
        return record_of(result).steps[-1].doubt

    def strokes(self, result: Node) -> Node:
        """The segmentation to paint corrections in."""
        return correcting.strokes_of(result)

    def correct(self, result: Node, smoothness: float | None = None, progress: Progress = silent) -> Node:
        """Update a result in place from its strokes and from edits made on it."""
        return self.run(correcting.update(result, smoothness), progress)

    def undo(self, result: Node) -> None:
        correcting.undo(result)

    def aligned(self, result: Node) -> dict[str, Node]:
        """The volumes that lie under a result, by sequence: copies of those that were registered."""
        return aligning.aligned_scans(result)

    def uncertainty(self, result: Node, progress: Progress = silent) -> Node:
        return self.run(segmenting.uncertainty(result), progress)

    def brain_mask(self, result: Node, progress: Progress = silent) -> Node:
        return self.run(segmenting.brain_mask(result), progress)

    def measure(
        self,
        node: Node,
        *,
        earlier: Node | None = None,
        convention: Convention | None = None,
        csv: PathLike | None = None,
        report: PathLike | None = None,
        progress: Progress = silent,
        **options: Any,
    ) -> "Measurements":
        """Also adds table nodes and the diameters' lines to the scene, and writes the files that are named.

        `options` are `diameters_of`, `features` and `registered`, and the report's `title` and `date`.
        """
        return self.run(measuring.measure(node, earlier, convention, csv, report, **options), progress)

    def export(
        self,
        node: Node,
        output: PathLike,
        *,
        convention: Convention | None = None,
        reference: Node | PathLike | None = None,
        **options: Any,
    ) -> dict[int, str]:
        """As `braintumorseg.export`, with a volume node or a path as the reference. Returns each value's class."""
        return self.run(measuring.export(node, output, convention, reference, **options))[0]

    def follow(
        self, visits: Sequence[Node | PathLike], output: PathLike, *, progress: Progress = silent, **options: Any
    ) -> Any:
        """Each visit is a folder, or a segmentation with its scans. `options` are those of `braintumorseg.follow`."""
        return self.run(self.follow_task(visits, output, options), progress)

    def measure_folder(self, folder: PathLike, output: PathLike, *, progress: Progress = silent, **options: Any) -> Any:
        """Write the tables of a folder of segmentations. `options` are those of `braintumorseg.measure`."""
        return self.run(self.measure_folder_task(folder, output, options), progress)

    def train(
        self, data: PathLike | SceneCases, output: PathLike, *, progress: Progress = silent, **options: Any
    ) -> jobs.ModelCard:
        """Save a new model and add it to the model list. `options` are those of `braintumorseg.train`."""
        return self.run(self.train_task(data, output, options), progress)

    def batch(self, dataset: PathLike, output: PathLike, *, progress: Progress = silent, **options: Any) -> Any:
        """Segment a folder of patients. `options` are those of `braintumorseg.batch`."""
        return self.run(self.batch_task(dataset, output, options), progress)

    def load_task(self, source: PathLike | None) -> Task[dict[str, Node]]:
        request = in_worker(jobs.sample) if source is None else in_worker(jobs.read_patient, models.absolute(source))
        loaded = scans.add_scans(*(yield from request))
        showing.show_scans(loaded)
        return loaded

    def segment_task(
        self,
        chosen: dict[str, Node],
        model: PathLike | None,
        brain_mask: Node | None,
        smoothness: float | None,
        force: bool = False,
    ) -> Task[Node]:
        path = (
            None
            if model in (None, "", "default")
            else models.PAPER
            if model == models.PAPER
            else models.absolute(model)
        )
        result = yield from segmenting.segment(chosen, path, brain_mask, smoothness, force)
        showing.show_result(result)
        self.settings.set_node("result", result)
        self.settings.set_node("measured", result)
        return result

    def train_task(
        self, data: PathLike | SceneCases, output: PathLike, options: dict[str, Any]
    ) -> Task[jobs.ModelCard]:
        ensure_installed(needs.SEGMENTING, "Training")
        if isinstance(data, Sequence) and not isinstance(data, str):
            datasets: Any = [
                _case_of(case, options.get("labels")) if isinstance(case, Mapping) else case for case in data
            ]
        else:
            datasets = models.absolute(data)
        card = yield from models.train(datasets, output, options)
        if card.cross_validation:
            self.settings.set_node(
                "crossValidation", create_table(card.cross_validation, f"{card.name} cross-validation")
            )
        return card

    def follow_task(self, visits: Sequence[Node | PathLike], output: PathLike, options: dict[str, Any]) -> Task[Any]:
        cases = [
            models.absolute(visit)
            if isinstance(visit, str | os.PathLike)
            else measuring.visit_of(visit, options.get("labels"))
            for visit in visits
        ]
        if not all(isinstance(case, Case) for case in cases):
            ensure_installed(needs.SEGMENTING, "Following a patient")
        found = yield from in_worker(jobs.follow, cases, models.absolute(output), options)
        self.settings.set_node("followTable", create_table(found.rows, "Follow-up"))
        return found

    def measure_folder_task(self, folder: PathLike, output: PathLike, options: dict[str, Any]) -> Task[Any]:
        found = yield from in_worker(jobs.measure_folder, models.absolute(folder), models.absolute(output), options)
        self.settings.set_node("cohortTable", create_table(found.rows, "Measurements"))
        return found

    def batch_task(self, dataset: PathLike, output: PathLike, options: dict[str, Any]) -> Task[Any]:
        ensure_installed(needs.COHORT, "Segmenting a cohort")
        cohort = yield from in_worker(
            "braintumorseg:batch", models.absolute(dataset), models.absolute(output), **options
        )
        self.settings.set_node("cohortTable", create_table(cohort.rows, "Cohort"))
        return cohort


def _case_of(nodes: Mapping[str, Node], convention: Convention | None) -> Case:
    volumes = {sequence: node for sequence, node in nodes.items() if sequence != "labels"}
    if not (volumes and nodes.get("labels")):
        raise InputError("Each training case needs at least one scan, and its labels.")
    labels = read_tumour(source_of(nodes["labels"]), convention)
    # Cross-validation keeps the cases of one name together, so two outlines of one scan must share theirs.
    reference = scans.reference_of(volumes)
    return Case(f"{reference.GetName()} ({reference.GetID()})", dict(scans.voxels_of_scans(volumes)), labels)
