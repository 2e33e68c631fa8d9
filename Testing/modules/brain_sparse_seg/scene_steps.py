"""Reading and painting segments with Slicer's own helpers, as an oracle for ours."""

import numpy as np
import slicer


def id_of(node, name):
    segment_id = node.GetSegmentation().GetSegmentIdBySegmentName(name)
    assert segment_id, f"No segment is named {name}"
    return segment_id


def mask_of(node, name):
    return slicer.util.arrayFromSegmentBinaryLabelmap(node, id_of(node, name)) > 0


def masks_of(node):
    segmentation = node.GetSegmentation()
    names = [segmentation.GetSegment(each).GetName() for each in segmentation.GetSegmentIDs()]
    return {name: mask_of(node, name) for name in names}


def whole_of(node):
    return np.any(list(masks_of(node).values()), axis=0)


def same_masks(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


def set_mask(node, name, mask):
    slicer.util.updateSegmentBinaryLabelmapFromArray(mask.astype(np.uint8), node, id_of(node, name))


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def dab(shape, centre):
    mask = np.zeros(shape, bool)
    mask[tuple(slice(at - 1, at + 2) for at in centre)] = True
    return mask


def names_in_scene():
    return sorted(node.GetName() for node in slicer.util.getNodesByClass("vtkMRMLStorableNode"))
