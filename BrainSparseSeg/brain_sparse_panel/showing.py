"""Bringing scans and results into the slice and 3-D views."""

import numpy as np
import slicer

from brain_sparse_panel.aligning import show_aligned
from brain_sparse_panel.measuring import drawings_of
from brain_sparse_panel.record import BRAIN_MASK, STROKES, UNCERTAINTY, find_record, record_of, remaining_scans
from brain_sparse_panel.scans import reference_of
from braintumorseg_slicer import segments
from braintumorseg_slicer.settings import Node
from braintumorseg_slicer.views import frame_in_3d, show_point


def show_scans(scans: dict[str, Node]) -> None:
    slicer.util.setSliceViewerLayers(background=reference_of(scans), fit=True)


def show_result(node: Node) -> None:
    """Earlier results of this module are hidden, not removed."""
    for other in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if other is not node and find_record(other):
            for part in filter(None, (other, *map(other.GetNodeReference, (STROKES, BRAIN_MASK)), *drawings_of(other))):
                part.SetDisplayVisibility(False)
    show_scans(remaining_scans(node))
    show_uncertainty(node, False)
    show_aligned(node)
    labels, grid = record_of(node).steps[-1].labels, segments.segmentation_grid(node)
    # The middle of the whole could fall between two lesions; the middle of the fullest row cannot.
    slice_index = np.argmax([np.count_nonzero(each) for each in labels])
    row = np.count_nonzero(labels[slice_index], axis=1).argmax()
    columns = np.flatnonzero(labels[slice_index, row])
    if grid and len(columns):
        show_point(grid.index_to_ras([columns[len(columns) // 2], row, slice_index]).tolist())
        frame_in_3d(node)


def shows_uncertainty(node: Node) -> bool:
    volume = node.GetNodeReference(UNCERTAINTY)
    views = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    return bool(volume) and any(view.GetForegroundVolumeID() == volume.GetID() for view in views)


def show_uncertainty(node: Node, visible: bool) -> None:
    if visible:
        slicer.util.setSliceViewerLayers(foreground=node.GetNodeReference(UNCERTAINTY), foregroundOpacity=0.6)
    elif any(map(shows_uncertainty, slicer.util.getNodesByClass("vtkMRMLSegmentationNode"))):
        slicer.util.setSliceViewerLayers(foreground=None)
