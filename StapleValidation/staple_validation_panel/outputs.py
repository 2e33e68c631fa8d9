"""A STAPLE estimate as ordinary nodes, in one folder of the Data module."""

import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from typing import Literal

import slicer
import vtk

from braintumorseg import Consensus, consensus_from_bytes, consensus_to_bytes
from braintumorseg.frontend import Row, matrix_rows, series_colours
from braintumorseg_slicer import segments, space
from braintumorseg_slicer.settings import Node
from braintumorseg_slicer.tables import create_table, update_table
from braintumorseg_slicer.volumes import add_node, set_voxels

MapKind = Literal["probability", "disagreement"]

RESULT_ATTRIBUTE = "StapleValidation.Result"
_ESTIMATE = "StapleValidation.estimate"
_ROLES = (
    "consensus", "majority", "probability", "disagreement", "table", "summary_table", "agreement_table",
    "settings_table", "chart",
)  # fmt: skip
_LONGEST_LEGEND = 24


class StapleNodes:
    def __init__(self, estimate: Consensus, inputs: Sequence[Node]) -> None:
        self.estimate, self.inputs = estimate, inputs
        # Results move with their inputs only if those move together.
        self._like = inputs[0] if len({node.GetTransformNodeID() for node in inputs}) == 1 else None
        self.consensus = self._segmentation("STAPLE consensus")
        self._written = _fingerprint(self.consensus)
        self.majority = self._segmentation("STAPLE majority vote", by_majority=True)
        self.majority.SetDisplayVisibility(False)
        self.probability = self._volume("probability", 1.0)
        self.disagreement = self._volume("disagreement", 0.5)
        self.table = create_table(estimate.rows, "STAPLE performance")
        self.summary_table = create_table(estimate.summary, "STAPLE summary")
        agreement = [
            {"score": score, **row} for score in ("dice", "kappa") for row in matrix_rows(estimate.agreement, score)
        ]
        self.agreement_table = create_table(agreement, "STAPLE agreement", estimate.names)
        self.settings_table = create_table(self._record(), "STAPLE settings")
        tables = [self.table, self.summary_table, self.agreement_table, self.settings_table]
        if len(estimate.structures) > 1 and estimate.confusion is not None:
            tables.append(create_table(_confusion_rows(estimate), "STAPLE confusion"))
        self.chart, points = _chart(estimate)
        _gather([self.consensus, self.majority, self.probability, self.disagreement, *tables, self.chart, points])

    def store(self, holder: Node, *, estimate: bool) -> None:
        """Write the threshold, the nodes' roles and, once, the estimate into a node that is saved with the scene."""
        if estimate:
            holder.SetAttribute(_ESTIMATE, urlsafe_b64encode(consensus_to_bytes(self.estimate)).decode())
        holder.SetAttribute(f"{_ESTIMATE}.threshold", repr(float(self.estimate.threshold)))
        for role in _ROLES:
            node = getattr(self, role)
            holder.SetNodeReferenceID(f"{_ESTIMATE}.{role}", node.GetID() if node and node.GetScene() else None)

    @classmethod
    def stored_in(cls, holder: Node) -> "StapleNodes | None":
        """The inverse of `store`. None if there is no estimate, or its tables or volumes have been deleted."""
        found = {role: holder.GetNodeReference(f"{_ESTIMATE}.{role}") for role in _ROLES}
        if not (text := holder.GetAttribute(_ESTIMATE)) or not all(found[role] for role in _ROLES[1:]):
            return None
        estimate = consensus_from_bytes(urlsafe_b64decode(text)).at(
            float(holder.GetAttribute(f"{_ESTIMATE}.threshold"))
        )
        nodes = cls.__new__(cls)
        vars(nodes).update(found, estimate=estimate, inputs=[], _like=found["majority"])
        # Saving rearranges a segmentation's layers, so only its voxels can tell whether it was edited.
        nodes._written = _fingerprint(nodes.consensus) if nodes.consensus and nodes._is_as_estimated() else []
        return nodes

    def _is_as_estimated(self) -> bool:
        layers, listed = self.estimate.segmentation().layers()
        ids = segments.segment_ids(self.consensus)
        for segment, segment_id in zip(listed, ids, strict=False):
            wanted, drawn = (
                layers[segment.layer].voxels == segment.value,
                segments.segment_volume(self.consensus, segment_id),
            )
            shared = wanted & segments.segment_mask(self.consensus, segment_id, layers[segment.layer].grid)
            if not wanted.sum() == shared.sum() == (drawn.voxels.sum() if drawn else 0):
                return False
        return len(ids) == len(listed)

    def set_threshold(self, threshold: float) -> None:
        """Cut the same estimate again. A consensus that was edited or deleted is left so, and a new one is made."""
        self.estimate = self.estimate.at(threshold)
        present = slicer.mrmlScene.IsNodePresent
        if self.consensus and present(self.consensus) and _fingerprint(self.consensus) == self._written:
            self._fill(self.consensus, segments.segment_ids(self.consensus))
        else:
            self.consensus = self._segmentation("STAPLE consensus")
        self._written = _fingerprint(self.consensus)
        update_table(self.table, self.estimate.rows)
        update_table(self.summary_table, self.estimate.summary)
        update_table(self.settings_table, self._record())

    def show_probability_of(self, structure: str | None) -> None:
        """Fill the probability volume for one structure, or with None for any."""
        self._fill_map(self.probability, "probability", structure)

    def _fill_map(self, node: Node, kind: MapKind, structure: str | None = None) -> None:
        image, grid = vtk.vtkImageData(), self.estimate.votes.grid
        image.SetDimensions(grid.size)
        image.AllocateScalars(vtk.VTK_FLOAT, 1)
        self.estimate.fill_map(space.voxels_of(image), kind, structure)
        set_voxels(node, grid, image)

    def _volume(self, kind: MapKind, white: float) -> Node:
        node = add_node("vtkMRMLScalarVolumeNode", f"STAPLE {kind}")
        space.follow(node, self._like)
        # The window is set before there are voxels, or Slicer would first make a histogram of them.
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetAutoWindowLevel(False)
        node.GetDisplayNode().SetWindowLevelMinMax(0.0, white)
        self._fill_map(node, kind)
        return node

    def _segmentation(self, name: str, by_majority: bool = False) -> Node:
        node = segments.create_segmentation(name)
        node.SetAttribute(RESULT_ATTRIBUTE, "1")
        space.follow(node, self._like)
        self._fill(node, [], by_majority)
        return node

    def _fill(self, node: Node, ids: list[str], by_majority: bool = False) -> None:
        found = self.estimate.segmentation(by_majority)
        layers, listed = found.layers()
        segments.set_grid(node, found.grid)
        ids = ids or [segments.add_segment(node, s.title, s.colour, s.terminology or None) for s in listed]
        for index, layer in enumerate(layers):
            own = {s.value: one for s, one in zip(listed, ids, strict=True) if s.layer == index}
            segments.write_segments(node, layer, own)

    def _record(self) -> list[Row]:
        settings = [{"setting": name, "value": str(value)} for name, value in self.estimate.settings.items()]
        return settings + [{"setting": "note", "value": note} for note in self.estimate.notes]


def _fingerprint(node: Node) -> list[object]:
    """Changes when a segment is painted, added, removed or reordered."""
    segmentation = node.GetSegmentation()
    ids = segments.segment_ids(node)
    marks: list[object] = [ids, node.GetTransformNodeID()]
    for layer in dict.fromkeys(segmentation.GetSegment(one).GetRepresentation(segments.LABELMAP) for one in ids):
        if layer and layer.GetPointData().GetScalars():
            marks.append((layer.GetExtent(), zlib.crc32(space.voxels_of(layer).data)))
    return marks


def _confusion_rows(estimate: Consensus) -> list[Row]:
    names = ["background", *estimate.structures]
    return [
        {"source": source, "truth": truth} | {f"drawn as {name}": share for name, share in zip(names, row, strict=True)}
        for source, matrix in zip(estimate.names, [] if estimate.confusion is None else estimate.confusion, strict=True)
        for truth, row in zip(names, matrix.tolist(), strict=True)
    ]


def _chart(estimate: Consensus) -> tuple[Node, Node]:
    """One series a source and one point a structure, and the table behind them. The best lie at the top left."""
    lines: dict[str, Row] = {region: {"region": region} for region in estimate.structures}
    widest = 0.0
    for row in estimate.rows:
        if None not in (row["sensitivity"], row["specificity"]):
            false_percent = 100 * (1 - row["specificity"])
            widest = max(widest, false_percent)
            lines[row["region"]] |= {
                f"{row['source']} sensitivity": row["sensitivity"],
                f"{row['source']} false-positive-%": false_percent,
            }
    # VTK logs an error each time that it draws a series of one point, so a lone row is given twice.
    rows = list(lines.values()) * (2 if len(lines) == 1 else 1)
    table = create_table(rows, "STAPLE plot points", estimate.names, rounded=False)
    chart = add_node("vtkMRMLPlotChartNode", "STAPLE plot")
    chart.SetTitle("Estimated performance")
    chart.SetXAxisTitle("1 - specificity (%)")
    chart.SetYAxisTitle("Sensitivity")
    # Slicer draws the legend at the top right, inside the axes, so the right half is kept free for it.
    chart.SetXAxisRangeAuto(False)
    chart.SetXAxisRange(-0.05 * (widest or 1), 2.2 * (widest or 1))
    chart.SetYAxisRangeAuto(False)
    chart.SetYAxisRange(-0.05, 1.05)
    chart.SetLegendFontSize(12)
    for source, colour in series_colours(estimate.names).items():
        if table.GetColumnIndex(f"{source} sensitivity") < 0:
            continue
        series = add_node("vtkMRMLPlotSeriesNode", "STAPLE series")
        series.SetName(source if len(source) <= _LONGEST_LEGEND else f"...{source[3 - _LONGEST_LEGEND :]}")
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetPlotType(series.PlotTypeScatter)
        series.SetXColumnName(f"{source} false-positive-%")
        series.SetYColumnName(f"{source} sensitivity")
        series.SetLabelColumnName("region")
        series.SetLineStyle(series.LineStyleNone)
        series.SetMarkerStyle(series.MarkerStyleCircle)
        series.SetMarkerSize(12)
        series.SetColor(*colour)
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return chart, table


def _gather(nodes: Sequence[Node]) -> None:
    hierarchy = slicer.vtkMRMLSubjectHierarchyNode.GetSubjectHierarchyNode(slicer.mrmlScene)
    folder = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), slicer.mrmlScene.GenerateUniqueName("STAPLE"))
    for node in nodes:
        hierarchy.CreateItem(folder, node)
