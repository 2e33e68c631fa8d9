"""Checks Slicer, Qt and VTK names in source text, including lines that no test reaches."""

import ast
import re
import unittest
from functools import cache

import SimpleITK
import slicer
import vtk

from Testing.rig import scripted_module
from Testing.rig.names import CLASSES, NOT_IN_EVERY_RELEASE, UTIL, members_of

_ON_SLICER = {"app", "util", "modules", "mrmlScene", "i18n", "ScriptedLoadableModule"}
_CAPITALISED = re.compile(r"[A-Z][a-z]+[A-Z]\w*")
_CAMEL_CASE = re.compile(r"[a-z]+[A-Z]\w*")


@cache
def _vtk_and_itk_names():
    """What at least one class offers in every release."""
    found = set(dir(SimpleITK)) | set(dir(vtk))
    for library in (vtk, slicer, SimpleITK):
        for class_name, kind in vars(library).items():
            if isinstance(kind, type) and class_name not in NOT_IN_EVERY_RELEASE:
                found.update(name for name in vars(kind) if f"{class_name}.{name}" not in NOT_IN_EVERY_RELEASE)
    return found


@cache
def _qt_and_python_names():
    found = set(UTIL) | {"moduleName", "developerMode", "isSingletonParameterNode"}
    for members in map(members_of, CLASSES):
        found.update(members.properties, members.signals, members.calls, members.enums)
    for kind in (*vars(scripted_module).values(), slicer.util.VTKObservationMixin, unittest.TestCase):
        found.update(dir(kind))
    return found


@cache
def _all_signals():
    return {text for name in CLASSES for group in members_of(name).signals.values() for text in group}


def _classes_of(node, widgets):
    """The Qt classes that an expression may be, where its text tells."""
    *_, owner, name = ["", "", *ast.unparse(node).split(".")]
    if (owner, name) == ("slicer", "app"):
        return {"qSlicerApplication"}
    if owner in ("qt", "ctk", "slicer") and name in CLASSES:
        return {name}
    return widgets.get(name, set()) if owner == "ui" else set()


def _attribute_fault(node, widgets, modules, called):
    owner, name = ast.unparse(node.value), node.attr
    if classes := _classes_of(node.value, widgets):
        members = [members_of(kind) for kind in classes if name in members_of(kind)]
        if not members:
            return f"{'/'.join(classes)} has no {name}"
        if called and all(name in found.properties for found in members) and not owner.startswith("qt."):
            return f"{name} is a property, and cannot be called"
        if isinstance(node.ctx, ast.Store) and not any(name in found.properties for found in members):
            return f"{name} is not a property, and cannot be assigned"
        return None
    if owner.rpartition(".")[2] == "ui":
        known = name in widgets
    elif owner in ("qt", "ctk"):
        known = name in CLASSES
    elif owner == "slicer.util":
        known = name in UTIL
    elif owner == "slicer" and name.startswith("vtk"):
        known = hasattr(slicer, name) and name not in NOT_IN_EVERY_RELEASE
    elif owner == "slicer":
        known = name in _ON_SLICER | CLASSES
    elif owner == "vtk":
        known = hasattr(vtk, name)
    elif called and _CAPITALISED.fullmatch(name) and owner not in modules:
        known = name in _vtk_and_itk_names()
    elif _CAMEL_CASE.fullmatch(name):
        known = name in _qt_and_python_names() or name in widgets
    else:
        known = True
    return None if known else f"{owner}.{name} is not in both Slicer 5.10 and 5.12"


def _connection_fault(call, widgets):
    match call:
        case ast.Call(ast.Attribute(sender, "connect"), [ast.Constant(str(signature)), *_]):
            classes = _classes_of(sender, widgets)
            offered = {text for kind in classes for group in members_of(kind).signals.values() for text in group}
            if signature.replace(" ", "") not in (offered or _all_signals()):
                return f"{ast.unparse(sender)} has no signal {signature}"
    return None


def faults_in_source(source, widgets):
    """`widgets` gives the classes of the names in the module's .ui files."""
    nodes = list(ast.walk(ast.parse(source)))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    modules = {node.asname or node.name for node in nodes if isinstance(node, ast.alias) and node.name.islower()}
    for node in nodes:
        if isinstance(node, ast.Attribute):
            fault = _attribute_fault(node, widgets, modules, node in called)
        elif isinstance(node, ast.Constant) and re.fullmatch(r"vtkMRML\w+Node", str(node.value)):
            fault = None if hasattr(slicer, node.value) else f"Slicer has no {node.value}"
        else:
            fault = _connection_fault(node, widgets)
        if fault:
            yield f"line {node.lineno}: {fault}"
