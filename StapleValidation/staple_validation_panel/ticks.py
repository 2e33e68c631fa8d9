"""The tree in which label maps, segmentations and segments are ticked."""

from typing import Any

import qt
import slicer

from braintumorseg_slicer import segments
from braintumorseg_slicer.panel import ModulePanel
from braintumorseg_slicer.settings import Node
from staple_validation_panel.inputs import is_segmentation
from staple_validation_panel.outputs import RESULT_ATTRIBUTE

Entry = dict[str, Any]
"""As stored: "role" of the node's reference, "segments" (None for all) and "structures" (the user's matching)."""


class Ticks:
    def __init__(self, panel: ModulePanel) -> None:
        self._panel, self._tree = panel, panel.ui.inputTree
        self._nodes: list[Node] = []
        self._listed: list[object] = []
        self._watched: list[tuple[Node, object]] = []
        self._tree.connect("itemChanged(QTreeWidgetItem*,int)", self._ticked)

    def entries(self) -> dict[Node, Entry]:
        """Those whose nodes are still there, in the order of the tree."""
        settings = self._panel.settings
        stored = {settings.node(entry["role"]): entry for entry in settings["inputs"]}
        return {node: stored[node] for node in self._nodes if node in stored and self._ids(node, stored[node]) != []}

    def inputs(self) -> list[Any]:
        """As the logic takes them."""
        return [
            node if entry["segments"] is None else (node, self._ids(node, entry))
            for node, entry in self.entries().items()
        ]

    def store(self, entries: dict[Node, Entry]) -> None:
        settings = self._panel.settings
        with slicer.util.NodeModify(settings.parameter_node):
            for number, node in enumerate(entries):
                settings.set_node(f"input{number}", node)
            for number in range(len(entries), len(settings["inputs"])):
                settings.set_node(f"input{number}", None)
            settings["inputs"] = [entry | {"role": f"input{number}"} for number, entry in enumerate(entries.values())]

    def tick_all(self, ticked: bool) -> None:
        """Results of this module are not raters."""
        old = self.entries()
        nodes = [node for node in self._nodes if ticked and not node.GetAttribute(RESULT_ATTRIBUTE)]
        self.store({node: old.get(node, {"structures": {}}) | {"segments": None} for node in nodes})

    def refresh(self) -> None:
        kinds = ("vtkMRMLLabelMapVolumeNode", "vtkMRMLSegmentationNode")
        self._nodes = [
            node for kind in kinds for node in slicer.util.getNodesByClass(kind) if not node.GetHideFromEditors()
        ]
        listed = [(node, node.GetName(), _segment_names(node)) for node in self._nodes]
        if listed != self._listed:
            self._listed = list(listed)
            self._rebuild()
        entries = self.entries()
        for row, node in enumerate(self._nodes):
            item, every = self._tree.topLevelItem(row), list(_segment_names(node))
            chosen = self._ids(node, entries[node]) if node in entries else []
            chosen = every if chosen is None else chosen
            whole = qt.Qt.Checked if len(chosen) == len(every) else qt.Qt.PartiallyChecked
            item.setCheckState(0, whole if node in entries else qt.Qt.Unchecked)
            for place, segment_id in enumerate(every):
                item.child(place).setCheckState(0, qt.Qt.Checked if segment_id in chosen else qt.Qt.Unchecked)

    def _rebuild(self) -> None:
        panel = self._panel
        for node, event in self._watched:
            panel.removeObserver(node, event, panel.update)
        kinds = slicer.vtkSegmentation
        events = (
            "ModifiedEvent",
            kinds.SegmentAdded,
            kinds.SegmentRemoved,
            kinds.SegmentModified,
            kinds.SegmentsOrderModified,
        )
        self._watched = [(node, event) for node in self._nodes for event in events]
        for node, event in self._watched:
            panel.addObserver(node, event, panel.update)
        self._tree.clear()
        for node in self._nodes:
            item = qt.QTreeWidgetItem()
            item.setText(0, node.GetName())
            for name in _segment_names(node).values():
                child = qt.QTreeWidgetItem()
                child.setText(0, name)
                item.addChild(child)
            self._tree.addTopLevelItem(item)

    def _ticked(self, item: Any, _column: int) -> None:
        if self._panel.updating:
            return
        top = item.parent() or item
        node, entries = self._nodes[self._tree.indexOfTopLevelItem(top)], self.entries()
        entry = entries.pop(node, {"structures": {}})
        if item.parent():
            every = list(_segment_names(node))
            chosen = [one for place, one in enumerate(every) if top.child(place).checkState(0) == qt.Qt.Checked]
            if chosen:
                entries[node] = entry | {"segments": None if chosen == every else chosen}
        elif item.checkState(0) == qt.Qt.Checked:
            entries[node] = entry | {"segments": None}
        self.store(entries)

    @staticmethod
    def _ids(node: Node, entry: Entry) -> list[str] | None:
        return entry["segments"] and [one for one in _segment_names(node) if one in entry["segments"]]


def _segment_names(node: Node) -> dict[str, str]:
    return (
        {one: segments.segment_name(node, one) for one in segments.segment_ids(node)} if is_segmentation(node) else {}
    )
