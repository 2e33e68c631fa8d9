"""The panel, one file and one form a section."""

from pathlib import Path
from typing import Any

import qt
import slicer

from braintumorseg.images.classes import CONVENTIONS
from braintumorseg_slicer.panel import ModulePanel, Widget
from braintumorseg_slicer.settings import Settings


class Section:
    def __init__(self, panel: ModulePanel, form: str | None) -> None:
        self.panel, self.logic = panel, panel.logic
        self.ui = panel.load_form(f"BrainSparseSeg{form}", panel.layout) if form else panel.ui

    @property
    def settings(self) -> Settings:
        return self.panel.settings

    def bind_conventions(self, combo: Widget, name: str) -> None:
        """The list starts with the setting's default, which names no convention."""
        combo.addItems([self.logic.defaults[name], *CONVENTIONS])
        self.panel.bind(combo, name)

    def convention(self, name: str) -> str | None:
        return self.settings[name] if self.settings[name] in CONVENTIONS else None

    def ask_save_path(self, title: str, name: str, formats: dict[str, str]) -> str:
        """`formats` gives a description by suffix. Empty if the user declines."""
        suffixes = tuple(formats)
        filters = ";;".join(f"{description} (*{suffix})" for suffix, description in formats.items())
        safe_name = "".join(letter if letter.isalnum() or letter in " -_" else "_" for letter in name)
        path = qt.QFileDialog.getSaveFileName(self.panel.parent, title, safe_name + suffixes[0], filters)
        if not path or path.lower().endswith(suffixes):
            return path
        # The dialog has asked about replacing the name that was typed, not this one.
        path += suffixes[0]
        return path if not Path(path).exists() or slicer.util.confirmOkCancelDisplay(f"Replace {path}?") else ""


def open_in_browser(path: Any) -> None:
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))
