"""Cohort: a folder of patients, segmented into another folder."""

from typing import Any

from brain_sparse_panel.sections import Section
from braintumorseg_slicer.dialogs import open_in_browser
from braintumorseg_slicer.panel import ModulePanel
from braintumorseg_slicer.table_view import TableView


class CohortSection(Section):
    def __init__(self, panel: ModulePanel) -> None:
        super().__init__(panel, "Cohort")
        panel.bind(self.ui.cohortFolder, "cohortFolder")
        panel.bind(self.ui.cohortOutput, "cohortOutput")
        self.bind_conventions(self.ui.cohortConvention, "cohortConvention")
        self.bind_conventions(self.ui.cohortTruthConvention, "cohortTruthConvention")
        panel.bind(self.ui.cohortChecks, "cohortChecks")
        self.ui.measureAllButton.connect("clicked()", self._measure)
        self.table = TableView(self.ui.cohortTable)
        self.ui.cohortButton.connect("clicked()", self._run)

    def refresh(self) -> None:
        settings = self.settings
        self.ui.cohortButton.enabled = self.ui.measureAllButton.enabled = (
            bool(settings["cohortFolder"] and settings["cohortOutput"]) and not self.panel.busy
        )
        self.table.show(settings.node("cohortTable"))

    def _run(self) -> None:
        settings = self.settings
        options = {
            "model": settings["model"] or None,
            "smoothness": settings["smoothness"],
            "labels": self.convention("cohortConvention"),
            "truth_labels": self.convention("cohortTruthConvention"),
            **dict.fromkeys(("save_uncertainty", "save_brain_mask", "save_aligned"), settings["cohortChecks"]),
        }
        task = self.logic.batch_task(settings["cohortFolder"], settings["cohortOutput"], options)
        self.panel.start(task, _finished, self.ui.cohortStatus)

    def _measure(self) -> None:
        def finished(found: Any) -> str:
            return "\n".join([f"Wrote the tables in {output}.", *found.warnings])

        output, options = self.settings["cohortOutput"], {"convention": self.convention("cohortTruthConvention")}
        task = self.logic.measure_folder_task(self.settings["cohortFolder"], output, options)
        self.panel.start(task, finished, self.ui.cohortStatus)


def _finished(cohort: Any) -> str:
    open_in_browser(cohort.contact_sheet)
    skipped = [f"Skipped {patient}: {why}" for patient, why in cohort.failures.items()]
    return "\n".join([f"Wrote {cohort.table} and {cohort.contact_sheet}.", *skipped])
