"""The panel's buttons and choices."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import slicer

from braintumorseg import InputError
from braintumorseg.frontend import CONVENTIONS
from braintumorseg_slicer import views
from braintumorseg_slicer.background.worker import Task
from braintumorseg_slicer.dialogs import ask_save_path, open_in_browser
from braintumorseg_slicer.panel import ModulePanel
from braintumorseg_slicer.presentation import volume_text
from braintumorseg_slicer.table_view import TableView
from staple_validation_panel.logic import ComparisonNodes, StapleValidationLogic, StudyNodes
from staple_validation_panel.matching_table import MatchingTable
from staple_validation_panel.outputs import StapleNodes
from staple_validation_panel.ticks import Ticks

# By setting: what is stored, and what the combo box shows for it.
_LISTS = {
    "match": {
        "auto": "Automatic",
        "terminology": "Terminology",
        "name": "Name",
        "value": "Label value",
        "merge": "Merge all into one structure",
    },
    "convention": {"": "Automatic", **{name: name for name in CONVENTIONS}},
    "mode": {
        "auto": "Automatic",
        "labels": "All labels together",
        "separate": "Each structure alone",
        "regions": "Whole, core and enhancing tumour",
    },
}
_BOUND = (
    "eachSegment", "disputedOnly", "leaveOneOut", "missingIsUnrated", "usePrior", "alpha", "beta", "priorWeight",
    "threshold", "percentile", "toleranceMm", "studyFolder", "resultsFolder", "expertsOnly",
    "mask", "reference", "scan",
)  # fmt: skip
_MOST_NOTES = 6


class Controls:
    def __init__(self, panel: ModulePanel) -> None:
        self._panel, self.ui = panel, panel.ui
        self._logic: StapleValidationLogic = panel.logic
        self.result: StapleNodes | None = None
        self.comparison: ComparisonNodes | None = None
        self.study: StudyNodes | None = None
        self.ticks = Ticks(panel)
        self.matching = MatchingTable(panel, self.ticks)
        self.performance = TableView(self.ui.performanceView, ("source", "dice"), grouped_by="region")
        self.scores = TableView(self.ui.comparisonView, ("source", "dice", "hd95_mm"), grouped_by="region")
        for name in _BOUND:
            panel.bind(getattr(self.ui, name), name)
        for name in _LISTS:
            self._bind_list(name)
        clicks: dict[str, Callable[[], object]] = {
            "allButton": lambda: self.ticks.tick_all(True),
            "noneButton": lambda: self.ticks.tick_all(False),
            "resetButton": self.matching.reset,
            "applyButton": lambda: panel.start(self._staple(), self._show_consensus),
            "tableButton": lambda: views.show_table(self.result.table) if self.result else None,
            "plotButton": lambda: views.show_chart(self.result.chart) if self.result else None,
            "reportButton": self._save_report,
            "compareButton": lambda: panel.start(self._compare(), self._show_comparison, self.ui.compareStatusLayout),
            "studyButton": lambda: panel.start(self._validate(), self._show_study, self.ui.studyStatusLayout),
            "openButton": lambda: open_in_browser(self.study.study.report) if self.study else None,
        }
        for name, action in clicks.items():
            getattr(self.ui, name).connect("clicked()", action)
        self.ui.threshold.connect("valueChanged(double)", self._move_threshold)
        self.ui.probabilityOf.connect("currentIndexChanged(int)", self._choose_probability)
        panel.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._forget)

    def refresh(self) -> None:
        settings, idle = self._panel.settings, not self._panel.busy
        if self.result is None and (stored := self._stored()):
            self._take(stored)
        for name, entries in _LISTS.items():
            getattr(self.ui, name).currentIndex = (
                list(entries).index(settings[name]) if settings[name] in entries else 0
            )
        self.ticks.refresh()
        self.ui.matchingLabel.text = self.matching.refresh(settings["match"], settings["convention"] or None)
        self.ui.resetButton.enabled = any(entry["structures"] for entry in self.ticks.entries().values())
        self.ui.alpha.enabled = self.ui.beta.enabled = self.ui.priorWeight.enabled = settings["usePrior"]
        self.ui.applyButton.enabled = idle and len(self.matching.choices()) > 1
        self.ui.compareButton.enabled = idle and bool(self.ticks.entries()) and settings.node("reference") is not None
        self.ui.studyButton.enabled = idle and bool(settings["studyFolder"])
        self.ui.openButton.enabled = self.study is not None
        self.ui.resultsSection.enabled = self.result is not None
        self.ui.reportButton.enabled = idle
        for view, shown in ((self.performance, self.result), (self.scores, self.comparison)):
            view.show(shown.table if shown and slicer.mrmlScene.IsNodePresent(shown.table) else None)

    def _bind_list(self, name: str) -> None:
        def store(index: int) -> None:
            if not self._panel.updating:
                self._panel.settings[name] = list(_LISTS[name])[index]

        getattr(self.ui, name).addItems(list(_LISTS[name].values()))
        getattr(self.ui, name).connect("currentIndexChanged(int)", store)

    def _reading(self, split_lone: bool) -> dict[str, Any]:
        settings = self._panel.settings
        structures = self.matching.overrides(self.matching.choices(split_lone), settings["convention"] or None)
        return self._matching() | {"each_segment": settings["eachSegment"], "structures": structures}

    def _matching(self) -> dict[str, Any]:
        return {"labels": self._panel.settings["convention"] or None, "match": self._panel.settings["match"]}

    def _estimating(self) -> dict[str, Any]:
        settings = self._panel.settings
        return {
            "mode": settings["mode"],
            "disputed_only": settings["disputedOnly"],
            "leave_one_out": settings["leaveOneOut"],
            "unrated": "missing" if settings["missingIsUnrated"] else None,
            "prior": (settings["alpha"], settings["beta"]) if settings["usePrior"] else None,
            "prior_weight": settings["priorWeight"],
            "threshold": settings["threshold"],
        }

    def _staple(self) -> Task[StapleNodes]:
        options = self._reading(split_lone=True) | self._estimating()
        return (
            yield from self._logic.staple_task(self.ticks.inputs(), mask=self._panel.settings.node("mask"), **options)
        )

    def _compare(self) -> Task[ComparisonNodes]:
        settings = self._panel.settings
        options = self._reading(split_lone=False) | {
            "percentile": settings["percentile"],
            "tolerance_mm": settings["toleranceMm"],
        }
        return (yield from self._logic.compare_task(settings.node("reference"), self.ticks.inputs(), **options))

    def _validate(self) -> Task[StudyNodes]:
        settings = self._panel.settings
        output = settings["resultsFolder"] or Path(settings["studyFolder"], "results")
        options = self._matching() | self._estimating() | {"experts_only": settings["expertsOnly"]}
        return self._logic.validate_task(settings["studyFolder"], output, **options)

    def _show_consensus(self, result: StapleNodes) -> str:
        if self.result and self.result.consensus:
            self.result.consensus.SetDisplayVisibility(False)
        estimate = result.estimate
        self._take(result)
        result.store(self._panel.settings.parameter_node, estimate=True)
        self._move_threshold()  # It may have been moved during the run.
        if centre := estimate.centre():
            views.show_point(centre)
        for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
            if view.GetLabelVolumeID() in [node.GetID() for node in result.inputs]:
                view.SetLabelVolumeID(None)  # Or one rater's labels would pass for the consensus.
        self.ui.resultsSection.collapsed = False
        self._panel.reveal(self.ui.performanceView)
        return self._outcome()

    def _take(self, result: StapleNodes) -> None:
        self._forget()
        self.ui.probabilityOf.addItems(["Any structure", *result.estimate.structures])
        self.result = result

    def _stored(self) -> StapleNodes | None:
        try:
            return StapleNodes.stored_in(self._panel.settings.parameter_node)
        except InputError:  # Damaged, or from a newer release. The nodes are still there, and Apply makes new ones.
            return None

    def _outcome(self) -> str:
        assert self.result
        estimate = self.result.estimate
        volumes = ", ".join(
            f"{row['region']} {volume_text(row['consensus_ml'])}"
            for row in estimate.summary[:4]
            if "consensus_ml" in row
        )
        return _with_notes(
            f"Consensus of {len(estimate.names)} in {estimate.iterations} iterations: {volumes}.", estimate.notes
        )

    def _show_comparison(self, comparison: ComparisonNodes) -> str:
        self.comparison = comparison
        self._panel.reveal(self.ui.comparisonView)
        return _with_notes(f"The scores are in '{comparison.table.GetName()}'.", comparison.notes)

    def _show_study(self, nodes: StudyNodes) -> str:
        self.study, study = nodes, nodes.study
        views.show_table(nodes.table)
        skipped = [f"Skipped {patient}: {why}" for patient, why in study.failures.items()]
        return _with_notes(f"Patients: {len(study.patients)}. Wrote {study.report}", skipped + study.notes)

    def _move_threshold(self, *_: object) -> None:
        def move() -> str:
            assert self.result
            self.result.set_threshold(self.ui.threshold.value)
            self.result.store(self._panel.settings.parameter_node, estimate=False)
            return self._outcome()

        if self.result and not self._panel.updating and self.result.estimate.threshold != self.ui.threshold.value:
            self._panel.attempt(move, self.ui.statusLayout)

    def _choose_probability(self, index: int) -> None:
        if self.result and index >= 0:
            self.result.show_probability_of([None, *self.result.estimate.structures][index])

    def _save_report(self) -> None:
        path = ask_save_path(self._panel.parent, "Save the report", "staple", {".html": "Web page"})
        if path and self.result:
            task = self._logic.report_task(self.result, path, self._panel.settings.node("scan"), self.comparison)
            self._panel.start(task, lambda saved: f"Saved {saved}")

    def _forget(self, *_: object) -> None:
        self.result = self.comparison = None
        self.ui.probabilityOf.clear()


def _with_notes(line: str, notes: Sequence[str]) -> str:
    more = [f"There are {len(notes) - _MOST_NOTES} more notes."] if len(notes) > _MOST_NOTES else []
    return "\n".join([line, *notes[:_MOST_NOTES], *more])
