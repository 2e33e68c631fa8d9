"""Measure, report and export, for any segmentation or label map in the scene."""

from typing import TYPE_CHECKING, Any

import numpy as np
import slicer

from brain_sparse_panel import jobs
from brain_sparse_panel.captions import caption_point, tumour_points
from brain_sparse_panel.correcting import is_edited
from brain_sparse_panel.models import absolute
from brain_sparse_panel.record import find_record, remaining_scans
from brain_sparse_panel.scans import reference_of, sequence_of_volume, voxels_of_scans
from brain_sparse_panel.segmenting import require_in_scene
from braintumorseg import Case, InputError, Segmentation, read_tumour
from braintumorseg.frontend import Convention, PathLike, refuse_overwriting
from braintumorseg_slicer.background.worker import Task, in_worker
from braintumorseg_slicer.label_nodes import source_of
from braintumorseg_slicer.segments import drawn_on
from braintumorseg_slicer.settings import Node
from braintumorseg_slicer.tables import create_table, update_table
from braintumorseg_slicer.volumes import add_node, file_of, name_of, stamp_of, voxels_from_volume

if TYPE_CHECKING:
    from braintumorseg import Measurements

_MEASURES, _KIND = "BrainSparseSeg.measures", "BrainSparseSeg.measurement"
LINE, CAPTIONS = "line", "captions"
_CLASS_OF = {LINE: "vtkMRMLMarkupsLineNode", CAPTIONS: "vtkMRMLMarkupsFiducialNode"}


def tumour_of(node: Node, convention: Convention | None = None) -> Segmentation:
    return read_tumour(source_of(node), convention, setting="convention")


def measure(
    node: Node,
    earlier: Node | None = None,
    convention: Convention | None = None,
    csv: PathLike | None = None,
    report: PathLike | None = None,
    *,
    title: str | None = None,
    date: object = None,
    **options: Any,
) -> Task["Measurements"]:
    """`options` are `diameters_of`, `features` and `registered`."""
    csv_path, report_path = (_output(path) if path else None for path in (csv, report))
    source, scans, before = tumour_of(node, convention), _scans_under(node), _scans_under(earlier)
    if earlier:
        options["earlier"] = tumour_of(earlier, convention)
        options["registered"] = options.get("registered") or bool(set(scans.values()) & set(before.values()))
        options["earlier_scans"] = voxels_of_scans(before) if scans and not options["registered"] else None
    if not (report_path or options.get("features") or options.get("earlier_scans")):
        scans = {name: scan for name, scan in scans.items() if scan is reference_of(scans)}
    options["scans"] = voxels_of_scans(scans)
    if report_path:
        options |= {"title": title or node.GetName(), "date": date, **_provenance(node)}
    stamp = stamp_of(node)
    measurements = yield from in_worker(jobs.measure, source, csv_path, report_path, options)
    require_in_scene(node)
    _show_tables(node, measurements)
    _draw_diameters(node, measurements, source)
    outputs_of(node, "regions")[0].measured_stamp = stamp
    return measurements


def export(
    node: Node, output: PathLike, convention: Convention | None, reference: Node | PathLike | None, **options: Any
) -> Task[tuple[dict[int, str], tuple[str, ...]]]:
    """Gives the classes written, and notes. The reference is a volume, or a file or folder such as a DICOM series."""
    path, source = _output(output), tumour_of(node, convention)
    if isinstance(reference, slicer.vtkMRMLNode):
        options["reference"] = voxels_from_volume(reference)
    elif reference:
        options["reference"] = absolute(reference)
    elif scan := drawn_on(node):
        options["reference"] = voxels_from_volume(scan).grid
    return (yield from in_worker(jobs.export, source, path, **options))


def visit_of(node: Node, convention: Convention | None) -> Case:
    """A segmentation with the scans that it was made on."""
    if not (scans := _scans_under(node)):
        raise InputError(f"{name_of(node)} is linked to no scan in the scene, so it cannot be registered.")
    return Case(node.GetName(), voxels_of_scans(scans), tumour_of(node, convention))


def outputs_of(node: Node, kind: str) -> list[Node]:
    """The nodes that show a segmentation's measurements: a table by its name, LINE or CAPTIONS."""
    outputs = slicer.util.getNodesByClass(_CLASS_OF.get(kind, "vtkMRMLTableNode"))
    return [each for each in outputs if each.GetAttribute(_KIND) == kind and each.GetNodeReference(_MEASURES) is node]


def drawings_of(node: Node) -> list[Node]:
    return [*outputs_of(node, LINE), *outputs_of(node, CAPTIONS)]


def is_out_of_date(node: Node) -> bool:
    """Whether a segmentation has changed since it was measured in this session."""
    stamp = stamp_of(node)
    return any(getattr(table, "measured_stamp", stamp) != stamp for table in outputs_of(node, "regions"))


def _output(path: PathLike) -> str:
    loaded = (
        *slicer.util.getNodesByClass("vtkMRMLVolumeNode"),
        *slicer.util.getNodesByClass("vtkMRMLSegmentationNode"),
    )
    refuse_overwriting(absolute(path), map(file_of, loaded))
    return absolute(path)


def _scans_under(node: Node | None) -> dict[str, Node]:
    if not isinstance(node, slicer.vtkMRMLNode):
        return {}
    scan = drawn_on(node)
    return remaining_scans(node) or ({sequence_of_volume(scan) or "Scan": scan} if scan and scan.GetImageData() else {})


def _provenance(node: Node) -> dict[str, Any]:
    record = find_record(node)
    if record is None:
        return {}
    step = record.steps[-1]
    # A step's tag carries its notes. Those of the first release have none.
    return {
        "settings": step.settings | {"edited by the user": is_edited(node)},
        "notes": [] if step.tag else step.notes,
    }


def _mark(output: Node, node: Node, kind: str) -> None:
    output.SetAttribute(_KIND, kind)
    output.SetNodeReferenceID(_MEASURES, node.GetID())


def _show_tables(node: Node, measurements: "Measurements") -> None:
    for kind in {"shape", "intensity"} - measurements.tables.keys():
        for outdated in outputs_of(node, kind):
            slicer.mrmlScene.RemoveNode(outdated)
    for kind, rows in measurements.tables.items():
        if tables := outputs_of(node, kind):
            update_table(tables[0], rows)
        elif rows or kind != "location":
            _mark(create_table(rows, f"{node.GetName()} {kind}"), node, kind)


def _draw_diameters(node: Node, measurements: "Measurements", source: Segmentation) -> None:
    for old in drawings_of(node):
        if old.GetLocked():  # One that the user unlocked is theirs now.
            slicer.mrmlScene.RemoveNode(old)
    if not measurements.lines:
        return
    selection = slicer.app.applicationLogic().GetSelectionNode()
    placing = selection.GetActivePlaceNodeClassName(), selection.GetActivePlaceNodeID()
    for line in measurements.lines:
        markup = _add_markup(node, LINE, line.name)
        markup.AddControlPoint(*line.start)
        markup.AddControlPoint(*line.end)
    # A line's own caption stands at its middle, on the lesion.
    captions, tumour = _add_markup(node, CAPTIONS, f"{node.GetName()} diameter labels"), tumour_points(source)
    captions.GetDisplayNode().SetGlyphType(slicer.vtkMRMLMarkupsDisplayNode.Vertex2D)
    ends = np.reshape([(line.start, line.end) for line in measurements.lines], (-1, 4, 3))
    for row, own in zip(measurements.diameters, ends, strict=False):  # Further rows are sums, or lesions now gone.
        number = f"{row['lesion']}: " if len(ends) > 1 else ""
        text = f"{number}{row['longest_mm']:.1f} x {row['perpendicular_mm']:.1f} mm"
        captions.AddControlPoint(*caption_point(own, tumour, max(source.grid.spacing)), text)
    captions.SetFixedNumberOfControlPoints(True)
    # Slicer makes each new markup the one that the user's next point goes to.
    selection.SetActivePlaceNodeClassName(placing[0])
    selection.SetActivePlaceNodeID(placing[1])


def _add_markup(node: Node, kind: str, name: str) -> Node:
    markup = add_node(_CLASS_OF[kind], name)
    markup.CreateDefaultDisplayNodes()
    markup.SetLocked(True)
    display = markup.GetDisplayNode()
    display.SetSelectedColor(0.2, 0.9, 1.0)
    display.SetGlyphScale(1.5)
    display.SetPropertiesLabelVisibility(False)
    display.SetVisibility3D(kind == LINE)
    _mark(markup, node, kind)
    return markup
