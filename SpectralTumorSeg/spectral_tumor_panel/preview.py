"""The outline and the cluster map as shown while the user works. Neither is saved with the scene."""

from collections.abc import Hashable, Sequence

import numpy as np
import SimpleITK as sitk
import slicer

from braintumorseg.images.classes import TUMOUR
from braintumorseg.images.grids import Grid
from braintumorseg_slicer.segments import add_segment, create_segmentation, segment_ids, write_segments
from braintumorseg_slicer.settings import Node
from braintumorseg_slicer.volumes import create_volume

_PREVIEW_COLOUR = (1.0, 0.85, 0.1)
_RANDOM_COLOURS, _COLOUR_COUNT = "vtkMRMLColorTableNodeRandom", 255


class Preview:
    def __init__(self) -> None:
        self.outline: Node | None = None
        self.cluster_map: Node | None = None
        self.clustering: Hashable = None
        self._image: sitk.Image | None = None

    def show_outline(self, image: sitk.Image) -> None:
        node = self.outline
        if node is None or node.GetScene() is None or not segment_ids(node):
            self.hide_outline()
            node = self.outline = create_segmentation("Tumour preview")
            add_segment(node, TUMOUR, _PREVIEW_COLOUR)
            node.GetDisplayNode().SetOpacity2DFill(0.15)
            _make_temporary(node)
        write_segments(node, image, {1: segment_ids(node)[0]})
        self._image = image

    def holds(self, point: Sequence[float]) -> bool:
        if self._image is None:
            return False
        index = np.floor(Grid.of(self._image).ras_to_index(point) + 0.5).astype(int)
        return bool(((index >= 0) & (index < self._image.GetSize())).all() and self._image[index.tolist()])

    def show_clusters(self, image: sitk.Image, clustering: Hashable) -> None:
        self.hide_clusters()
        numbers = sitk.GetArrayViewFromImage(image)
        colours = np.append(0, np.arange(numbers.max()) % _COLOUR_COUNT + 1).astype(np.uint8)
        node = create_volume(Grid.of(image).image(colours[numbers]), "Cluster preview", labels=True)
        node.GetDisplayNode().SetAndObserveColorNodeID(_RANDOM_COLOURS)
        _make_temporary(node)
        slicer.util.setSliceViewerLayers(label=node, labelOpacity=0.45)
        self.cluster_map, self.clustering = node, clustering

    def hide_outline(self) -> None:
        node, self.outline, self._image = self.outline, None, None
        _remove(node)

    def hide_clusters(self) -> None:
        node, self.cluster_map, self.clustering = self.cluster_map, None, None
        _remove(node)


def _make_temporary(node: Node) -> None:
    node.SetHideFromEditors(True)
    node.SetSaveWithScene(False)
    node.GetDisplayNode().SetSaveWithScene(False)


def _remove(node: Node | None) -> None:
    if node is not None and node.GetScene() is not None:
        display = node.GetDisplayNode()
        slicer.mrmlScene.RemoveNode(node)
        if display is not None and display.GetScene() is not None:
            slicer.mrmlScene.RemoveNode(display)
