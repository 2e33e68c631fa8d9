"""Label maps, segmentations, segments and ROIs of the scene as the core's sources, in world space."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer

from braintumorseg.errors import InputError
from braintumorseg.images.segnrrd import Segment, SegmentFile
from braintumorseg.validation.sources import Source, distinct, read_source
from braintumorseg_slicer import segments, space
from braintumorseg_slicer.settings import Node
from braintumorseg_slicer.volumes import image_from_volume, name_of


@dataclass(frozen=True)
class Choice:
    """One source in the scene."""

    name: str
    node: Node
    segment_ids: tuple[str, ...] = ()


def is_segmentation(node: Node) -> bool:
    return bool(node.IsA("vtkMRMLSegmentationNode"))


def choices_of(inputs: Any, each_segment: bool = False) -> list[Choice]:
    """Each input is a node, or a segmentation and the ID or name of a segment, or a list of them."""
    entries = [inputs] if isinstance(inputs, slicer.vtkMRMLNode) else inputs
    found: list[Choice] = []
    for entry in entries:
        node, wanted = entry if isinstance(entry, tuple | list) and len(entry) == 2 else (entry, None)
        if not isinstance(node, slicer.vtkMRMLNode) or not (is_segmentation(node) or node.IsA("vtkMRMLVolumeNode")):
            raise InputError(f"{name_of(node)} is not a label map or a segmentation.")
        if not is_segmentation(node):
            found.append(Choice(node.GetName(), node))
            continue
        ids = segments.segment_ids(node) if wanted is None else _ids(node, wanted)
        if each_segment or isinstance(wanted, str):
            prefix = f"{node.GetName()}: " if len(entries) > 1 else ""
            found += [Choice(prefix + segments.segment_name(node, one), node, (one,)) for one in ids]
        else:
            found.append(Choice(node.GetName(), node, tuple(ids)))
    names = distinct([choice.name for choice in found])
    return [Choice(name, choice.node, choice.segment_ids) for name, choice in zip(names, found, strict=True)]


def source_of(choice: Choice, convention: Any = None) -> Source:
    if not is_segmentation(choice.node):
        return read_source(image_from_volume(choice.node), choice.name, convention)
    return read_source(_segment_file(choice), choice.name)


def described(node: Node, segment_id: str) -> Segment:
    segment = node.GetSegmentation().GetSegment(segment_id)
    terminology = segments.segment_terminology(node, segment_id)
    return Segment(segment.GetName() or segment_id, 0, segment.GetLabelValue(), segment.GetColor(), terminology)


def region_of(node: Node) -> Source:
    """The voxels to count: all labels of a label map or segmentation, or the inside of an ROI."""
    if not (isinstance(node, slicer.vtkMRMLNode) and node.IsA("vtkMRMLMarkupsROINode")):
        return source_of(choices_of([node])[0])
    if min(node.GetSize()) <= 0:
        raise InputError(f"The ROI {name_of(node)} has not been placed.")
    # One voxel the size of the box, which resampling turns into the voxels inside it.
    to_ras = slicer.util.arrayFromVTKMatrix(node.GetObjectToWorldMatrix()) * [*node.GetSize(), 1]
    return read_source(space.image_at(np.ones((1, 1, 1), np.uint8), to_ras), node.GetName())


def _ids(node: Node, wanted: str | Iterable[str]) -> list[str]:
    known = {segments.segment_name(node, one): one for one in reversed(segments.segment_ids(node))}
    known |= {one: one for one in segments.segment_ids(node)}
    keys = [wanted] if isinstance(wanted, str) else list(wanted)
    if unknown := [key for key in keys if key not in known]:
        raise InputError(f"{name_of(node)} has no segment '{unknown[0]}'.")
    return [known[key] for key in keys]


def _segment_file(choice: Choice) -> SegmentFile:
    node, segmentation = choice.node, choice.node.GetSegmentation()
    if not segmentation.ContainsRepresentation(segments.LABELMAP):
        segmentation = slicer.vtkSegmentation()
        segmentation.DeepCopy(node.GetSegmentation())
        if choice.segment_ids and not segmentation.CreateRepresentation(segments.LABELMAP):
            raise InputError(f"{name_of(node)} cannot be turned into a label map.")
    layers: dict[int, sitk.Image] = {}
    listed = []
    for segment_id in choice.segment_ids:
        segment, index = segmentation.GetSegment(segment_id), segmentation.GetLayerIndex(segment_id)
        data = segment.GetRepresentation(segments.LABELMAP)
        if index not in layers and data and not data.IsEmpty() and data.GetPointData().GetScalars():
            layers[index] = _in_world(data, node)
        # An empty segment is in no layer, which a number past the last one says.
        place = list(layers).index(index) if index in layers else len(choice.segment_ids)
        listed.append(replace(described(node, segment_id), layer=place, value=segment.GetLabelValue()))
    return SegmentFile(list(layers.values()), listed, segments.segmentation_grid(node))


def _in_world(layer: Any, node: Node) -> sitk.Image:
    to_ras = space.matrix_from(layer.GetImageToWorldMatrix)
    voxels, start = space.voxels_of(layer), np.array(layer.GetExtent()[::2])
    if space.parent_matrix(node) is None:  # The rim of background lets a warp find the segments' edges.
        voxels, start = np.pad(voxels, 1), start - 1
    to_ras[:3, 3] += to_ras[:3, :3] @ start
    return space.image_in_world(voxels, to_ras, node, labels=True)
