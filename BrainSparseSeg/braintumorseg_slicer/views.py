"""Bringing results into view."""

from collections.abc import Sequence

import slicer

from braintumorseg_slicer.settings import Node


def centre_views(ras: Sequence[float]) -> None:
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        view.JumpSliceByCentering(*ras)
    for node in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        shift = [to - now for to, now in zip(ras, node.GetFocalPoint(), strict=True)]
        node.SetPosition([now + step for now, step in zip(node.GetPosition(), shift, strict=True)])
        node.SetFocalPoint(list(ras))
        node.ResetClippingRange()


def show_table(node: Node) -> None:
    if layouts := slicer.app.layoutManager():
        layouts.setLayout(slicer.modules.tables.logic().GetLayoutWithTable(layouts.layout))
    slicer.app.applicationLogic().GetSelectionNode().SetActiveTableID(node.GetID())
    slicer.app.applicationLogic().PropagateTableSelection()


def show_chart(node: Node) -> None:
    if layouts := slicer.app.layoutManager():
        layouts.setLayout(slicer.modules.plots.logic().GetLayoutWithPlot(layouts.layout))
    slicer.app.applicationLogic().GetSelectionNode().SetActivePlotChartID(node.GetID())
    slicer.app.applicationLogic().PropagatePlotChartSelection()
