"""What the panel does: it watches the points and settings, and keeps the preview equal to them."""

from dataclasses import asdict
from functools import partial
from typing import Any

import qt
import slicer
import vtk

from braintumorseg import ClusterSettings, InputError
from braintumorseg_slicer.background.worker import Task
from braintumorseg_slicer.panel import ModulePanel
from braintumorseg_slicer.presentation import volume_text
from braintumorseg_slicer.segments import segment_ids, segment_name
from braintumorseg_slicer.settings import Node
from spectral_tumor_panel import points
from spectral_tumor_panel.logic import CHANNEL_ROLES, Request
from spectral_tumor_panel.points import INSIDE, OUTSIDE, TOGGLES
from spectral_tumor_panel.preview import Preview

_BOUND = {
    "volumeSelector": "volume",
    "loosenessSlider": "looseness",
    "showClustersBox": "show_clusters",
    "segmentationSelector": "segmentation",
    "segmentNameEdit": "segment_name",
    "roiSelector": "roi",
    **{f"{role}Selector": role for role in CHANNEL_ROLES},
    "plainPickBox": "plain_pick",
    "difPixelsBox": "dif_pixels",
    "difClustersBox": "dif_clusters",
    "windowBox": "window",
    "radiusBox": "radius",
    "sliceWiseBox": "slice_wise",
    "resolutionBox": "resolution_mm",
    "tissueSpreadBox": "tissue_spread",
}
_MARKUPS, _VOLUME = slicer.vtkMRMLMarkupsNode, slicer.vtkMRMLVolumeNode
_ANY_NODE_EVENTS = (vtk.vtkCommand.ModifiedEvent, slicer.vtkMRMLTransformableNode.TransformModifiedEvent)
_SEGMENTS = slicer.vtkSegmentation
_SEGMENT_EVENTS = (_SEGMENTS.SegmentAdded, _SEGMENTS.SegmentRemoved, _SEGMENTS.SegmentModified)
_MARKUPS_EVENTS = (_MARKUPS.PointModifiedEvent, _MARKUPS.PointPositionDefinedEvent, _MARKUPS.PointRemovedEvent)


class Controls:
    def __init__(self, panel: ModulePanel) -> None:
        self.panel, self.preview = panel, Preview()
        self._entered = self._accepting = False
        self._asked: tuple[Request | str | None, bool] | None = None
        """The request that the preview shows, or is about to."""
        self._watched: list[Node] = []
        self._placed: list[tuple[Node, str]] = []
        """Each point's list and ID, oldest first."""
        self._targets: dict[str, str] = {}
        """By ID, the names of the segments that Accept can add to."""
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._catch_up)

        ui = panel.ui
        self._buttons = {INSIDE: ui.insideButton, OUTSIDE: ui.outsideButton, TOGGLES: ui.toggleButton}
        for name, setting in _BOUND.items():
            panel.bind(getattr(ui, name), setting)
        for role, button in self._buttons.items():
            button.connect("clicked(bool)", partial(self._place, role))
        ui.clearButton.connect("clicked()", self._clear_points)
        ui.undoButton.connect("clicked()", self._undo_point)
        ui.segmentBox.connect("currentIndexChanged(int)", self._choose_target)
        ui.acceptButton.connect("clicked()", self._accept)
        ui.paperButton.connect("clicked()", lambda: self._use(ClusterSettings.paper(), plain_pick=True))
        ui.defaultsButton.connect("clicked()", lambda: self._use(ClusterSettings(), plain_pick=False))
        ui.volumeSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._show_volume)
        panel.addObserver(points.interaction(), points.interaction().InteractionModeChangedEvent, self._show_placing)
        panel.addObserver(points.selection(), vtk.vtkCommand.ModifiedEvent, self._show_placing)
        panel.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._forget)

    @property
    def settled(self) -> bool:
        """Whether the preview has caught up with the last change."""
        return not self.panel.busy and not self._timer.active

    def enter(self) -> None:
        self._entered = True

    def exit(self) -> None:
        self._entered = False
        self._stop_placing()
        if not self._accepting:
            self.panel.cancel()
        self._timer.stop()
        self._forget()

    def refresh(self) -> None:
        ui, settings = self.panel.ui, self.panel.settings
        self._watch([settings.node(role) for role in ("volume", "roi", "segmentation", *CHANNEL_ROLES, *self._buttons)])
        has_outline = self.preview.outline is not None
        self._accepting = self._accepting and self.panel.busy
        ui.insideButton.enabled = ui.outsideButton.enabled = settings.node("volume") is not None
        ui.toggleButton.enabled = has_outline
        ui.loosenessSlider.enabled = not settings["plain_pick"]
        ui.acceptButton.enabled = has_outline and not self._accepting
        if not has_outline:
            ui.volumeLabel.text = "No outline"
        self._show_targets()
        self._show_placing()
        self._schedule()

    def _show_targets(self) -> None:
        ui, segmentation = self.panel.ui, self.panel.settings.node("segmentation")
        ids = segment_ids(segmentation) if segmentation else []
        targets = {"": "A new segment"} | {each: segment_name(segmentation, each) for each in ids}
        if list(targets.items()) != list(self._targets.items()):
            self._targets = targets
            ui.segmentBox.clear()
            ui.segmentBox.addItems(list(targets.values()))
        ui.segmentBox.currentIndex = list(targets).index(self._target)
        ui.segmentNameEdit.enabled = not self._target

    @property
    def _target(self) -> str:
        return self.panel.settings["segment"] if self.panel.settings["segment"] in self._targets else ""

    def _choose_target(self, index: int) -> None:
        if not self.panel.updating:
            self.panel.settings["segment"] = list(self._targets)[index]

    def _watch(self, chosen: list[Node | None]) -> None:
        nodes = [node for node in chosen if node is not None]
        if nodes == self._watched:
            return
        self._watched = nodes
        self.panel.removeObservers(self._schedule)
        self.panel.removeObservers(self._toggle_placed)
        self.panel.removeObservers(self._segments_changed)
        if segmentation := self.panel.settings.node("segmentation"):
            for event in _SEGMENT_EVENTS:
                self.panel.addObserver(segmentation, event, self._segments_changed)
        for node in set(nodes) - {segmentation}:
            own_events = (_VOLUME.ImageDataModifiedEvent,) if node.IsA("vtkMRMLVolumeNode") else _MARKUPS_EVENTS
            for event in (*_ANY_NODE_EVENTS, *own_events):
                self.panel.addObserver(node, event, self._schedule)
        if toggles := self.panel.settings.node(TOGGLES):
            self.panel.addObserver(toggles, _MARKUPS.PointPositionDefinedEvent, self._toggle_placed)

    def _segments_changed(self, *_: object) -> None:
        self.panel.update()

    def _schedule(self, *_: object) -> None:
        # The many events of one drag or one click come to one look at the scene.
        if self._entered:
            self._timer.start(0)

    def _catch_up(self) -> None:
        panel = self.panel
        if slicer.mrmlScene.IsBatchProcessing() or self._accepting:
            return
        if panel.settings.node("volume") is None:
            panel.settings.set_node("volume", _volume_in_view())
        self._note_points()
        request: Request | str | None
        try:
            request = panel.logic.stored_request()
        except InputError as error:
            request = str(error)
        asked = request, panel.settings["show_clusters"]
        if asked == self._asked or (panel.busy and _same_clusters(request, self._asked and self._asked[0])):
            return  # A running job is left to finish, so that the outline keeps moving during a drag.
        self._asked = asked
        if isinstance(request, Request):
            panel.start(self._preview_task(request, asked[1]))
        else:
            panel.cancel()
            self._hide()
            panel.status.show(request or "", failed=bool(request))
            panel.update()

    def _preview_task(self, request: Request, with_clusters: bool) -> Task[None]:
        try:
            reply = yield from self.panel.logic.ask("outline", request)
            self.preview.show_outline(reply.image)
            self.panel.ui.volumeLabel.text = volume_text(reply.volume_ml)
            if not with_clusters:
                self.preview.hide_clusters()
                return
            clustering, image = yield from self.panel.logic.ask("clusters", request, self.preview.clustering)
            if image is not None:
                self.preview.show_clusters(image, clustering)
        except (Exception, GeneratorExit):  # An outline that no longer matches the points must not stay on show.
            self._hide()
            raise

    def _accept(self) -> None:
        panel, settings = self.panel, self.panel.settings

        def accept() -> Task[str]:
            if (request := panel.logic.stored_request()) is None:
                raise InputError("Place at least one point inside the tumour.")
            chosen, target = settings.node("segmentation"), self._target
            segmentation = yield from panel.logic.segment_task(request, chosen, settings["segment_name"], target)
            self._asked = request, settings["show_clusters"]
            self._hide()
            settings.set_node("segmentation", segmentation)
            what = f"the outline to '{segment_name(segmentation, target)}' in" if target else "a segment to"
            return f"Added {what} {segmentation.GetName()}. Clear the points to outline another tumour."

        self._stop_placing()
        panel.start(accept(), then=str)
        self._accepting = panel.busy
        panel.update()

    def _place(self, role: str, wanted: bool) -> None:
        if wanted:
            points.start_placing(points.point_list(self.panel.settings, role))
            if role == TOGGLES:
                self.panel.settings["show_clusters"] = True
        else:
            self._stop_placing()
        self._show_placing()

    def _stop_placing(self) -> None:
        if any(points.is_placing(self.panel.settings.node(role)) for role in self._buttons):
            points.stop_placing()

    def _show_placing(self, *_: object) -> None:
        if not slicer.mrmlScene.IsBatchProcessing():
            for role, button in self._buttons.items():
                button.checked = points.is_placing(self.panel.settings.node(role))

    def _toggle_placed(self, node: Node, _: Any) -> None:
        if points.is_placing(node) and (placed := points.placed(node)):
            node.SetNthControlPointSelected(placed[-1], not self.preview.holds(points.position(node, placed[-1])))

    def _note_points(self) -> None:
        lists = filter(None, map(self.panel.settings.node, self._buttons))
        present = [(node, node.GetNthControlPointID(index)) for node in lists for index in points.placed(node)]
        self._placed = [point for point in dict.fromkeys(self._placed + present) if point in present]
        self.panel.ui.clearButton.enabled = self.panel.ui.undoButton.enabled = bool(present)

    def _undo_point(self) -> None:
        self._note_points()
        if self._placed:
            node, point_id = self._placed.pop()
            node.RemoveNthControlPoint(node.GetControlPointIndexByID(point_id))

    def _clear_points(self) -> None:
        for role in self._buttons:
            if node := self.panel.settings.node(role):
                node.RemoveAllControlPoints()

    def _use(self, clustering: ClusterSettings, plain_pick: bool) -> None:
        with slicer.util.NodeModify(self.panel.settings.parameter_node):
            for name, value in {**asdict(clustering), "plain_pick": plain_pick}.items():
                self.panel.settings[name] = value

    def _show_volume(self, volume: Node | None) -> None:
        # The selector also takes the scene's first volume by itself, before that has an image.
        if self._entered and not self.panel.updating and volume is not None and volume.GetImageData():
            slicer.util.setSliceViewerLayers(background=volume)

    def _hide(self) -> None:
        self.preview.hide_outline()
        self.preview.hide_clusters()

    def _forget(self, *_: object) -> None:
        self._asked = None
        self._hide()


def _same_clusters(one: object, other: object) -> bool:
    if not (isinstance(one, Request) and isinstance(other, Request)):
        return False
    return (one.stamps, one.options["settings"]) == (other.stamps, other.options["settings"])


def _volume_in_view() -> Node | None:
    """Failing that, the first one loaded."""
    shown = [view.GetBackgroundVolumeID() for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")]
    volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
    scans = [
        node for node in volumes if node.GetClassName() == "vtkMRMLScalarVolumeNode" and not node.GetHideFromEditors()
    ]
    return min(scans, key=lambda node: node.GetID() not in shown, default=None)
