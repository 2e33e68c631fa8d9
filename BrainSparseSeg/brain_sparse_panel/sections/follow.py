"""Follow-up: one patient's visits, as folders or as segmentations in the scene."""

import re
from typing import Any

import qt

from brain_sparse_panel.sections import Section
from braintumorseg import InputError
from braintumorseg_slicer.dialogs import open_in_browser
from braintumorseg_slicer.panel import ModulePanel
from braintumorseg_slicer.table_view import TableView

_COLUMNS = ("visit", "response", "product_mm2", "new_lesions")


class FollowSection(Section):
    def __init__(self, panel: ModulePanel) -> None:
        super().__init__(panel, "Follow")
        for name in ("visitOutline", "visitDates", "followOutput", "followBy"):
            panel.bind(getattr(self.ui, name), name)
        self.ui.addVisitFolderButton.connect("clicked()", self._add_folder)
        self.ui.addVisitButton.connect("clicked()", self._add_outline)
        self.ui.removeVisitButton.connect("clicked()", self._remove)
        self.ui.followButton.connect("clicked()", lambda: panel.attempt(self._run, self.ui.followStatus))
        self.table = TableView(self.ui.followTable, _COLUMNS)
        self._lines: list[str] = []

    def refresh(self) -> None:
        settings = self.settings
        lines = [
            visit if isinstance(visit, str) else visit.GetName() if visit else "Removed from the scene"
            for visit in self._visits()
        ]
        if lines != self._lines:
            self._lines = lines
            self.ui.visits.clear()
            self.ui.visits.addItems(lines)
        self.ui.addVisitButton.enabled = settings.node("visitOutline") is not None
        self.ui.removeVisitButton.enabled = bool(lines)
        self.ui.followButton.enabled = bool(lines and settings["followOutput"]) and not self.panel.busy
        self.table.show(settings.node("followTable"))

    def _visits(self) -> list[Any]:
        """A visit is stored as its folder, or as the number of a node reference."""
        return [
            each if isinstance(each, str) else self.settings.node(f"visit{each}") for each in self.settings["visits"]
        ]

    def _add_folder(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.panel.parent, "The folder of one visit"):
            self.settings["visits"] = [*self.settings["visits"], folder]

    def _add_outline(self) -> None:
        stored = self.settings["visits"]
        number = 1 + max((each for each in stored if isinstance(each, int)), default=0)
        self.settings.set_node(f"visit{number}", self.settings.node("visitOutline"))
        self.settings["visits"] = [*stored, number]

    def _remove(self) -> None:
        stored = list(self.settings["visits"])
        del stored[self.ui.visits.currentRow]  # With no row selected, this is the last.
        self.settings["visits"] = stored

    def _run(self) -> None:
        settings = self.settings
        if None in self._visits():
            raise InputError("A visit's segmentation was removed from the scene. Remove it from the list too.")
        options = {
            "dates": re.findall(r"[^\s,;]+", settings["visitDates"]) or None,
            "by": settings["followBy"],
            "labels": self.convention("convention"),
            "model": settings["model"] or None,
            "force": settings["force"],
            "title": settings["reportTitle"].strip() or None,
            "date": settings["reportDate"].strip() or None,
        }
        task = self.logic.follow_task(self._visits(), settings["followOutput"], options)
        self.panel.start(task, _finished, self.ui.followStatus)


def _finished(found: Any) -> str:
    open_in_browser(found.report)
    reasons = [f"{row['visit']}: {row['reason']}" for row in found.rows if row["reason"]]
    return "\n".join([f"Wrote {found.report}.", *reasons, *found.warnings])
