"""The module's verbs on nodes. Each has a task, which the panel runs without blocking."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from braintumorseg import InputError
from braintumorseg.frontend import PathLike, Progress, Row, silent
from braintumorseg_slicer import installer
from braintumorseg_slicer.background.worker import Task, in_worker
from braintumorseg_slicer.logic import ModuleLogic
from braintumorseg_slicer.settings import Node
from braintumorseg_slicer.tables import create_table
from braintumorseg_slicer.volumes import voxels_from_volume
from staple_validation_panel import jobs
from staple_validation_panel.inputs import choices_of, read_choice, region_of
from staple_validation_panel.outputs import StapleNodes

if TYPE_CHECKING:
    from braintumorseg import Study


@dataclass(frozen=True)
class ComparisonNodes:
    rows: list[Row]
    notes: list[str]
    table: Node


@dataclass(frozen=True)
class StudyNodes:
    study: "Study"
    table: Node
    ranking_table: Node


class StapleValidationLogic(ModuleLogic):
    """An input is a label map, a segmentation, or (segmentation, segment). Other keywords are those of the core."""

    defaults: ClassVar[dict[str, Any]] = {
        "inputs": [],
        "eachSegment": False,
        "match": "auto",
        "convention": "",
        "mode": "auto",
        "disputedOnly": False,
        "leaveOneOut": False,
        "missingIsUnrated": False,
        "usePrior": False,
        "alpha": 5.0,
        "beta": 1.5,
        "priorWeight": 10.0,
        "threshold": 0.5,
        "percentile": 95.0,
        "toleranceMm": 1.0,
        "studyFolder": "",
        "resultsFolder": "",
        "expertsOnly": False,
    }
    preloaded = (
        "staple_validation_panel.jobs",
        "braintumorseg:staple",
        "braintumorseg:compare",
        "scipy.spatial",
    )

    def staple(self, inputs: Any, *, progress: Progress = silent, **options: Any) -> StapleNodes:
        """With `each_segment=True`, or given one segmentation alone, every segment is a rater. `mask` may be an ROI."""
        return self.run(self.staple_task(inputs, **options), progress)

    def compare(
        self, reference: Any, candidates: Any, *, progress: Progress = silent, **options: Any
    ) -> ComparisonNodes:
        """Score one input, or a list of them, against the reference."""
        return self.run(self.compare_task(reference, candidates, **options), progress)

    def validate(self, study: PathLike, output: PathLike, *, progress: Progress = silent, **options: Any) -> StudyNodes:
        return self.run(self.validate_task(study, output, **options), progress)

    def save_report(
        self, result: StapleNodes, path: PathLike, scan: Node | None = None, comparison: ComparisonNodes | None = None
    ) -> Path:
        return self.run(self.report_task(result, path, scan, comparison))

    def staple_task(
        self, inputs: Any, *, each_segment: bool = False, labels: Any = None, mask: Node | None = None, **options: Any
    ) -> Task[StapleNodes]:
        choices = choices_of(inputs, each_segment)
        if len(choices) == 1:
            choices = choices_of(inputs, each_segment=True)
        sources = [read_choice(choice, labels) for choice in choices]
        estimate = yield from in_worker(jobs.staple, sources, mask=None if mask is None else region_of(mask), **options)
        # Not as a batch update: the slice controllers hide the segments of a first segmentation that comes in one.
        return StapleNodes(estimate, [choice.node for choice in choices])

    def compare_task(
        self,
        reference: Any,
        candidates: Any,
        *,
        each_segment: bool = False,
        labels: Any = None,
        candidate_labels: Any = None,
        structures: Any = None,
        **options: Any,
    ) -> Task[ComparisonNodes]:
        (truth,) = choices_of([reference])
        one_segment = isinstance(candidates, tuple) and isinstance(candidates[-1], str | list)
        choices = choices_of([candidates] if one_segment else candidates, each_segment)
        others = [choice for choice in choices if (choice.node, choice.segment_ids) != (truth.node, truth.segment_ids)]
        if not others:
            raise InputError("There is nothing but the reference itself to compare.")
        sources = [read_choice(choice, candidate_labels or labels) for choice in others]
        rows, notes = yield from in_worker(
            jobs.compare, read_choice(truth, labels), sources, structures or {}, **options
        )
        return ComparisonNodes(rows, notes, create_table(rows, f"Comparison with {truth.name}"))

    def validate_task(self, study: PathLike, output: PathLike, **options: Any) -> Task[StudyNodes]:
        installer.ensure_installed(("joblib",), "A study")
        found = yield from in_worker("braintumorseg:validate", study, output, **options)
        return StudyNodes(
            found,
            create_table(found.table, f"{found.name} table", found.sources),
            create_table(found.ranking, f"{found.name} ranking"),
        )

    def report_task(
        self, result: StapleNodes, path: PathLike, scan: Node | None, comparison: ComparisonNodes | None
    ) -> Task[Path]:
        image = None if scan is None else voxels_from_volume(scan)
        yield from in_worker(
            jobs.save_report, result.estimate, Path(path), image, comparison.rows if comparison else []
        )
        return Path(path)
