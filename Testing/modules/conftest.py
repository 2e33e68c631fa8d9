"""Fixtures for tests that need Slicer. The modules import `qt` as they load, so the rig starts with this file."""

import atexit
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

import pytest

from Testing.rig import pythonqt
from Testing.rig.desktop import Desktop

_FOLDER = Path(tempfile.mkdtemp(prefix="slicer-rig-"))
atexit.register(shutil.rmtree, _FOLDER, ignore_errors=True)
_DESKTOP = Desktop(_FOLDER)


def pytest_unconfigure():
    _DESKTOP.quit()


@pytest.fixture(autouse=True)
def desktop(monkeypatch):
    """An empty scene. The test fails if a slot or an observer raised, which Slicer would only print."""
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: pythonqt.swallowed.append(error))
    yield _DESKTOP
    faults = _DESKTOP.reset()
    assert not faults, "".join(line for fault in faults for line in traceback.format_exception(fault))
