"""Putting an outline into a segmentation: as a new segment, or as more of one that is there."""

import numpy as np

from braintumorseg import InputError, Volume
from braintumorseg.frontend import TUMOUR, enclosing
from braintumorseg_slicer import segments
from braintumorseg_slicer.settings import Node
from braintumorseg_slicer.volumes import name_of


def as_new_segment(segmentation: Node, outline: Volume, name: str) -> None:
    segment_id = segments.add_segment(segmentation, TUMOUR)
    try:
        segments.write_segments(segmentation, outline, {1: segment_id})
    except InputError:
        segmentation.GetSegmentation().RemoveSegment(segment_id)
        raise
    segmentation.GetSegmentation().GetSegment(segment_id).SetName(name.strip() or TUMOUR)


def find_segment(segmentation: Node | None, wanted: str) -> str:
    """By its ID or its name."""
    if segmentation is None:
        raise InputError(f"Give the segmentation that holds the segment '{wanted}'.")
    ids = segments.segment_ids(segmentation)
    found = [wanted] if wanted in ids else [each for each in ids if segments.segment_name(segmentation, each) == wanted]
    if len(found) != 1:
        raise InputError(f"{name_of(segmentation)} has {len(found) or 'no'} segments called '{wanted}'.")
    return found[0]


def add_to_segment(segmentation: Node, outline: Volume, segment_id: str) -> None:
    """The segment keeps its own voxels. In a result of BrainSparseSeg, so do the other classes."""
    old = segments.segment_volume(segmentation, segment_id)
    lattice = old.grid if old else segments.segmentation_grid(segmentation) or outline.grid
    grid = lattice.cropped(enclosing(lattice.covering(part.grid) for part in (outline, old) if part))
    added, own_class = outline.on(grid, nearest=True) > 0, segments.segment_class(segmentation, segment_id)
    for other in segments.segment_ids(segmentation) if own_class not in (None, TUMOUR) else ():
        if segments.segment_class(segmentation, other) not in (None, TUMOUR, own_class):
            added &= ~segments.segment_mask(segmentation, other, grid)
    value = segmentation.GetSegmentation().GetSegment(segment_id).GetLabelValue()
    united = (added | segments.segment_mask(segmentation, segment_id, grid)) * np.min_scalar_type(value).type(value)
    segments.write_segments(segmentation, Volume(united, grid), {value: segment_id})
