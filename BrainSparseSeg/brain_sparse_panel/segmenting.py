"""Apply, and the images that a result can show: its uncertainty and its brain mask."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from brain_sparse_panel import jobs, needs, stacks
from brain_sparse_panel.aligning import add_aligned
from brain_sparse_panel.record import BRAIN_MASK, UNCERTAINTY, Record, Step, link_scans, pack, record_of, scans_of
from brain_sparse_panel.scans import DERIVED, patient_name, reference_of, voxels_of_scans
from braintumorseg import Grid, InputError, Volume
from braintumorseg.frontend import OEDEMA
from braintumorseg_slicer import segments
from braintumorseg_slicer.background.memory import Forgotten
from braintumorseg_slicer.background.worker import Task, in_worker
from braintumorseg_slicer.installer import ensure_installed
from braintumorseg_slicer.settings import Node
from braintumorseg_slicer.volumes import (
    create_volume,
    is_in_scene,
    name_of,
    stamp_of,
    update_volume,
    voxels_from_volume,
)

MASK_OF = "BrainSparseSeg.maskOf"
"""The role by which a brain mask that we made refers to its scan."""


def segment(
    scans: dict[str, Node], model: str | None, brain_mask: Node | None, smoothness: float | None, force: bool
) -> Task[Node]:
    if not scans:
        raise InputError("Choose at least one scan: FLAIR, T2 or T1c.")
    ensure_installed(needs.SEGMENTING, "Segmenting")
    notes = []
    if stacked := [node for node in scans.values() if stacks.is_stack(node)]:
        if len(set(scans.values())) > 1:
            raise InputError(f"{name_of(stacked[0])} holds several sequences. Choose it alone.")
        scans = yield from stacks.split(stacked[0])
        notes = [f"Split {name_of(stacked[0])} into one volume a sequence."]
    outcome = yield from _code(scans, model, brain_mask, smoothness, force)
    require_in_scene(*scans.values())

    reference = reference_of(scans)
    node = segments.create_segmentation(f"{patient_name(reference)} tumour".strip(), like=reference)
    step = step_of(outcome, outcome.grid, notes + add_aligned(node, scans, outcome.provenance))
    record = Record(model, step.settings["smoothness"], list(scans), outcome.classes, [step])
    segments.set_grid(node, outcome.grid)
    record.show(node, outcome.grid)
    segments.show_surfaces(node)
    if oedema := segments.class_segments(node).get(OEDEMA):  # It wraps the core, which must show through.
        node.GetDisplayNode().SetSegmentOpacity3D(oedema, 0.2)
    link_scans(node, scans)
    node.SetNodeReferenceID(BRAIN_MASK, brain_mask.GetID() if brain_mask else None)
    record.save(node)
    return node


def step_of(outcome: jobs.Outcome, grid: Grid, more_notes: list[str]) -> Step:
    made, labels = outcome.provenance, pack(outcome.labels.on(grid, nearest=True))
    notes = [*made.notes, *more_notes]
    return Step(labels, notes, made.doubt or 0.0, made.doubtful, made.settings, made.warnings, outcome.record)


def require_in_scene(*nodes: Node) -> None:
    for node in nodes:
        if not is_in_scene(node):
            raise InputError(f"{name_of(node)} was removed from the scene while it was being worked on.")


def on_result(node: Node, job: Callable[..., Any], *arguments: Any) -> Task[Any]:
    """Run a job on the likelihoods behind a result, coding its scans again if the worker no longer holds them."""
    record = record_of(node)
    ensure_installed(needs.SEGMENTING, "Working on a result")
    inputs = scans_of(node), record.model, node.GetNodeReference(BRAIN_MASK)
    token = _token(*inputs)
    try:
        answer = yield from in_worker(job, token, *arguments)
    except Forgotten:
        yield from _code(*inputs, record.smoothness, True, token)  # The scans were accepted once.
        answer = yield from in_worker(job, token, *arguments)
    require_in_scene(node)
    return answer


def uncertainty(node: Node) -> Task[Node]:
    image = yield from on_result(node, jobs.image_of_result, "uncertainty")
    if volume := node.GetNodeReference(UNCERTAINTY):
        update_volume(volume, image)
        return volume
    volume = create_volume(image, f"{node.GetName()} uncertainty", like=node)
    volume.SetAttribute(DERIVED, "uncertainty")
    display = volume.GetDisplayNode()
    display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeIron")
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(0, 1)
    display.SetThreshold(0.1, 1)
    display.SetApplyThreshold(True)
    node.SetNodeReferenceID(UNCERTAINTY, volume.GetID())
    return volume


def brain_mask(node: Node) -> Task[Node]:
    """The mask that a result used. From now on the result follows edits to it."""
    if mask := node.GetNodeReference(BRAIN_MASK):
        return mask
    image = yield from on_result(node, jobs.image_of_result, "brain_mask")
    reference = reference_of(scans_of(node))
    mask = segments.create_segmentation(f"{patient_name(reference)} brain mask".strip(), like=reference)
    brain = segments.add_segment(mask, "brain", (0.5, 0.7, 1.0), _BRAIN_TERMINOLOGY)
    segments.set_grid(mask, Grid.of(image))
    segments.write_segments(mask, Volume.of(image), {1: brain})
    mask.GetDisplayNode().SetOpacity2DFill(0.1)
    mask.SetNodeReferenceID(MASK_OF, reference.GetID())
    node.SetNodeReferenceID(BRAIN_MASK, mask.GetID())
    return mask


_BRAIN_TERMINOLOGY = (
    "Segmentation category and type - 3D Slicer General Anatomy list~SCT^123037004^Anatomical Structure"
    "~SCT^12738006^Brain~^^~Anatomic codes - DICOM master list~^^~^^"
)


def _code(
    scans: dict[str, Node],
    model: str | None,
    mask: Node | None,
    smoothness: float | None,
    force: bool,
    token: Hashable = None,
) -> Task[jobs.Outcome]:
    voxels = voxels_of_scans(scans)
    mask_image = _mask_image(mask, reference_of(voxels).grid) if mask else None
    token = token or _token(scans, model, mask)
    request = in_worker(
        jobs.segment, token, voxels, model=model, brain_mask=mask_image, smoothness=smoothness, force=force
    )
    return (yield from request)


def _mask_image(mask: Node, grid: Grid) -> Volume:
    if not isinstance(mask, slicer.vtkMRMLSegmentationNode):
        return voxels_from_volume(mask)
    inside = np.zeros(grid.shape, bool)
    for segment_id in segments.segment_ids(mask):
        inside |= segments.segment_mask(mask, segment_id, grid)
    return Volume(inside.view(np.uint8), grid)


def _token(scans: dict[str, Node], model: str | None, mask: Node | None) -> Hashable:
    """Changes with anything that the likelihoods depend on."""
    written = Path(model).stat().st_mtime_ns if model and Path(model).is_file() else None
    return model, written, mask and stamp_of(mask), *((name, stamp_of(node)) for name, node in scans.items())
