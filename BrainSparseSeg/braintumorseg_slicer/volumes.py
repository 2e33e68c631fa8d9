"""Volume nodes to and from SimpleITK images. Images are in world space, so parent transforms are honoured."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
import slicer
import vtk

from braintumorseg import Grid, InputError, Volume
from braintumorseg.frontend import as_text
from braintumorseg_slicer import space
from braintumorseg_slicer.settings import Node


def image_from_volume(node: Node, component: int | None = None) -> sitk.Image:
    """A copy of a scalar volume or a label map, or of one component of a vector volume."""
    return voxels_from_volume(node, component).image()


def voxels_from_volume(node: Node, component: int | None = None) -> Volume:
    if not (isinstance(node, slicer.vtkMRMLNode) and node.IsA("vtkMRMLVolumeNode")):
        raise InputError(f"{name_of(node)} is not a volume.")
    data = node.GetImageData()
    if data is None or data.GetNumberOfPoints() == 0 or data.GetPointData().GetScalars() is None:
        raise InputError(f"{name_of(node)} holds no image.")
    voxels = space.voxels_of(data)
    if voxels.ndim == 4:
        if component is None:
            raise InputError(f"{name_of(node)} has {voxels.shape[3]} values a voxel; a volume with one is needed.")
        voxels = voxels[..., component]
    to_ras = space.matrix_from(node.GetIJKToRASMatrix)
    to_ras[:3, 3] += to_ras[:3, :3] @ data.GetExtent()[::2]
    return space.in_world(voxels, to_ras, node, labels=bool(node.IsA("vtkMRMLLabelMapVolumeNode")))


def create_volume(
    image: sitk.Image, name: str, *, labels: bool = False, like: Node | None = None, temporary: bool = False
) -> Node:
    """A new volume or label map. It moves with the node `like` when that one's transform changes."""
    node = add_node("vtkMRMLLabelMapVolumeNode" if labels else "vtkMRMLScalarVolumeNode", name, temporary)
    space.follow(node, like)
    update_volume(node, image)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetSaveWithScene(not temporary)
    return node


def update_volume(node: Node, image: sitk.Image) -> None:
    set_voxels(node, Grid.of(image), space.fill_vtk_image(vtk.vtkImageData(), sitk.GetArrayViewFromImage(image)))


def set_voxels(node: Node, grid: Grid, voxels: vtk.vtkImageData) -> None:
    """The grid is in world space."""
    parent = space.parent_matrix(node)
    if parent is None:
        node.SetAndObserveTransformNodeID(None)
        parent = np.eye(4)
    with slicer.util.NodeModify(node):
        node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(np.linalg.solve(parent, grid.ras_affine)))
        node.SetAndObserveImageData(voxels)


def add_node(class_name: str, name: str, temporary: bool = False) -> Node:
    """A new node, numbered if its name is taken. A temporary one is neither saved nor offered in selectors."""
    scene, name = slicer.mrmlScene, as_text(name)
    node = scene.CreateNodeByClass(class_name)
    node.UnRegister(None)
    node.SetName(scene.GenerateUniqueName(name) if scene.GetFirstNodeByName(name) else name)
    if temporary:  # Selectors and the subject hierarchy look only once, as the node is added.
        node.SetHideFromEditors(True)
        node.SetSaveWithScene(False)
    return scene.AddNode(node)


def name_of(node: object) -> str:
    return f"'{node.GetName()}'" if isinstance(node, slicer.vtkMRMLNode) else repr(node)


def stamp_of(node: Node) -> tuple[object, ...]:
    """Changes when the voxels of a volume or a segmentation do, or its place in the world."""
    if node.IsA("vtkMRMLSegmentationNode"):
        segmentation = node.GetSegmentation()
        kind = segmentation.GetSourceRepresentationName()
        sources = {each: segmentation.GetSegmentRepresentation(each, kind) for each in segmentation.GetSegmentIDs()}
        stamp = [(each, source and source.GetMTime()) for each, source in sources.items()]
    else:
        stamp = [
            (
                space.matrix_from(node.GetIJKToRASMatrix).tobytes(),
                node.GetImageData() and node.GetImageData().GetMTime(),
            )
        ]
    parent = node.GetParentTransformNode()
    while parent:
        stamp.append((parent.GetID(), parent.GetTransformToParent().GetMTime()))
        parent = parent.GetParentTransformNode()
    return node.GetID(), *stamp


def file_of(node: Node) -> Path | None:
    """The file that a node was read from or saved to, if it is still there."""
    storage = node.GetStorageNode()
    name = storage.GetFullNameFromFileName() if storage and storage.GetFileName() else None
    return Path(name) if name and Path(name).is_file() else None


def is_in_scene(node: Node) -> bool:
    return bool(slicer.mrmlScene.IsNodePresent(node))
