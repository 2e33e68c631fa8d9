"""Copies of the scans that were registered, placed under the result. The user's own nodes stay where they are."""

import slicer

from brain_sparse_panel.record import remaining_scans
from brain_sparse_panel.scans import DERIVED
from braintumorseg import Volume
from braintumorseg.frontend import Provenance
from braintumorseg_slicer.settings import Node
from braintumorseg_slicer.volumes import create_volume, voxels_from_volume

_ALIGNED = "BrainSparseSeg.aligned"


def add_aligned(result: Node, scans: dict[str, Node], made: Provenance) -> list[str]:
    """Gives a note on each copy. No voxel is resampled."""
    motions = (
        {scan.sequence: scan.to_labels for scan in made.registration.scans if scan.moved} if made.registration else {}
    )
    notes = []
    for sequence, scan in scans.items():
        if sequence in motions:
            own = voxels_from_volume(scan)
            image = Volume(own.voxels, own.grid.moved(motions[sequence])).image()
            copy = create_volume(image, f"{scan.GetName()} aligned", like=result)
            copy.SetAttribute(DERIVED, "aligned")
            result.SetNodeReferenceID(_role(sequence), copy.GetID())
            notes.append(
                f"'{copy.GetName()}' lies under the outline, and this module shows it in place of the original."
            )
    return notes


def aligned_scans(result: Node) -> dict[str, Node]:
    """By sequence: the copy of a scan that was moved, else the scan itself."""
    return {name: result.GetNodeReference(_role(name)) or scan for name, scan in remaining_scans(result).items()}


def show_aligned(result: Node) -> None:
    """On a scan that was moved, the outline would lie beside the lesion, and so would any stroke."""
    copies = {
        scan.GetID(): copy.GetID()
        for scan, copy in zip(remaining_scans(result).values(), aligned_scans(result).values(), strict=True)
    }
    for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        view.SetBackgroundVolumeID(copies.get(view.GetBackgroundVolumeID(), view.GetBackgroundVolumeID()))
        view.SetForegroundVolumeID(copies.get(view.GetForegroundVolumeID(), view.GetForegroundVolumeID()))


def _role(sequence: str) -> str:
    return f"{_ALIGNED}.{sequence.encode().hex()}"
