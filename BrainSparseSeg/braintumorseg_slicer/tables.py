"""Rows as table nodes."""

import math
from numbers import Integral, Real

import slicer
import vtk

from braintumorseg.reporting.tables import Rows, columns_of, format_cell
from braintumorseg_slicer.settings import Node
from braintumorseg_slicer.volumes import add_node


def create_table(rows: Rows, name: str) -> Node:
    node = add_node("vtkMRMLTableNode", name)
    update_table(node, rows)
    return node


def update_table(node: Node, rows: Rows) -> None:
    """Columns of numbers stay numbers, so that they can be plotted; a missing one is NaN. Counts with gaps are text."""
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for name in columns_of(rows):
            values = [row.get(name) for row in rows]
            given = [value for value in values if value is not None]
            numeric = all(isinstance(value, Real) and not isinstance(value, bool) for value in given)
            counts_with_gaps = len(given) < len(values) and all(isinstance(value, Integral) for value in given)
            if given and numeric and not counts_with_gaps:
                column, cells = vtk.vtkDoubleArray(), [math.nan if value is None else value for value in values]
            else:
                column, cells = vtk.vtkStringArray(), [format_cell(value, name) for value in values]
            column.SetName(name)
            for cell in cells:
                column.InsertNextValue(cell)
            node.GetTable().AddColumn(column)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)
        node.GetTable().Modified()
        node.Modified()
