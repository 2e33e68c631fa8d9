"""Loading .ui files with Qt's loader, after checking them, since that loader passes over mistakes in silence."""

from xml.etree import ElementTree

from PySide6 import QtCore, QtUiTools

from Testing.rig.names import CLASSES, members_of
from Testing.rig.pythonqt import backing_of

_SCENE_SLOT = "setMRMLScene(vtkMRMLScene*)"


def widget_classes(form):
    return {item.get("name"): item.get("class") for tag in ("widget", "layout") for item in form.iter(tag)}


def _connections(form):
    return [
        [link.findtext(end) for end in ("sender", "signal", "receiver", "slot")] for link in form.iter("connection")
    ]


def faults_in(form):
    classes = widget_classes(form)
    declared = {custom.findtext("class") for custom in form.iter("customwidget")}
    given_scene = {receiver for _, _, receiver, slot in _connections(form) if slot == _SCENE_SLOT}
    for widget in form.iter("widget"):
        name, kind = widget.get("name"), widget.get("class")
        if kind not in CLASSES:
            yield f"{name}: Slicer has no {kind}"
            continue
        if not kind.startswith("Q") and kind not in declared:
            yield f"{name}: {kind} is not among the custom widgets"
        if kind.endswith("NodeComboBox") and name not in given_scene:
            yield f"{name} is never given the scene"
        for setting in widget.findall("property"):
            if setting.get("stdset") != "0" and setting.get("name") not in {"buddy", *members_of(kind).properties}:
                yield f"{name}: {kind} has no property {setting.get('name')}"
    for sender, signal, receiver, slot in _connections(form):
        if signal not in members_of(classes[sender]).signals.get(signal.partition("(")[0], []):
            yield f"{sender} has no signal {signal}"
        if slot.partition("(")[0] not in members_of(classes[receiver]).calls:
            yield f"{receiver} has no slot {slot}"


class QUiLoader(QtUiTools.QUiLoader):
    def createWidget(self, class_name, parent=None, name=""):
        widget = self._widgets[name] = backing_of[class_name](parent)
        widget.setObjectName(name)
        return widget

    def load(self, file):
        form = ElementTree.parse(file.fileName()).getroot()
        if faults := list(faults_in(form)):
            raise ValueError(f"{file.fileName()}: {'; '.join(faults)}")
        # Qt's loader can neither connect signals that carry VTK objects nor read CTK's flags.
        connections = _connections(form)
        for element in form.findall("connections"):
            form.remove(element)
        for flags in form.iter("set"):
            if flags.text.startswith("ctk"):
                flags.tag = "string"
        self._widgets = {}
        source = QtCore.QBuffer()
        source.setData(ElementTree.tostring(form))
        root = super().load(source)
        root._widgets = self._widgets
        for sender, signal, receiver, slot in connections:
            emitter = getattr(self._widgets[sender], signal.partition("(")[0])
            emitter.connect(getattr(self._widgets[receiver], slot.partition("(")[0]))
        return root
