"""The rig must behave like PythonQt, and must catch the mistakes that would break a panel in the app."""

import functools
from pathlib import Path
from xml.etree import ElementTree

import ctk
import pytest
import qt
import slicer

from Testing.rig import pythonqt
from Testing.rig.ui_files import faults_in

# Each line was run on PythonQt 4.1.0 with Qt 5.15.8.
RECORDED = Path(pythonqt.__file__).with_name("pythonqt_recorded.txt").read_text(encoding="utf-8").splitlines()
REFUSED_ONLY_BY_THE_RIG = "qt.Qt.CheckState"


@pytest.mark.parametrize("line", [line for line in RECORDED if REFUSED_ONLY_BY_THE_RIG not in line])
def test_the_rig_answers_as_pythonqt_did(line):
    code, expected = line.split("  ->  ")
    *steps, question = code.split("; ")
    widgets = {"b": qt.QPushButton("x"), "c": qt.QComboBox(), "s": qt.QSpinBox(), "k": qt.QCheckBox(), "t": qt.QTimer()}
    scope = {"qt": qt, "functools": functools, "got": [], **widgets}
    try:
        exec("\n".join(steps), scope)
        answer = repr(eval(question, scope))
    except Exception as error:
        answer = f"raises {type(error).__name__}"
    pythonqt.swallowed.clear()
    assert answer == expected


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: ctk.ctkSliderWidget().setRange(0, 1),
        lambda: ctk.ctkCollapsibleButton().setCollapsed(True),
        lambda: slicer.qMRMLNodeComboBox().setNodeTypes([]),
        lambda: slicer.qMRMLNodeComboBox().currentNodeID(),
        lambda: slicer.getNode,
    ],
)
def test_names_that_slicer_lacks_are_refused(mistake):
    with pytest.raises((AttributeError, TypeError)):
        mistake()


def test_an_error_in_a_slot_is_reported(desktop):
    button = qt.QPushButton()
    button.connect("clicked()", lambda: 1 / 0)
    button.click()
    assert [type(fault) for fault in desktop.reset()] == [ZeroDivisionError]


def test_mistakes_in_a_form_are_found():
    form = ElementTree.fromstring(
        '<ui><widget class="qMRMLNodeComboBox" name="scan"><property name="nodeType"/></widget></ui>'
    )
    assert list(faults_in(form)) == [
        "scan: qMRMLNodeComboBox is not among the custom widgets",
        "scan is never given the scene",
        "scan: qMRMLNodeComboBox has no property nodeType",
    ]
