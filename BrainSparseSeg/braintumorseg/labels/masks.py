"""One region of a tumour as a plain mask, with a margin if wished, and as a surface."""

import struct
from dataclasses import replace
from pathlib import Path

import numpy as np

from braintumorseg.errors import InputError
from braintumorseg.files import PathLike, atomic_path
from braintumorseg.geometry.boxes import reframed, widened
from braintumorseg.geometry.mesh import Mesh
from braintumorseg.geometry.volume import Volume
from braintumorseg.labels.classes import HEALTHY, REGION_CLASSES
from braintumorseg.labels.names import class_named, spelling
from braintumorseg.labels.segmentation import Segmentation

MOST_MARGIN_MM = 50
# Slicer reads the last words.
_STL_HEADER = b"BrainTumorSeg. Millimetres. SPACE=LPS"


def named_classes(
    tumour: Segmentation, regions: dict[str, frozenset[str]], wanted: str, setting: str
) -> tuple[str, frozenset[str]]:
    """The one of these regions, or the class of the tumour, that a user means, and its classes."""
    choices = {name: frozenset({name}) for name in tumour.visible_classes if name != HEALTHY} | regions
    chosen = next((name for name in choices if spelling(name) == spelling(wanted)), class_named(wanted))
    chosen = next((region for region in regions if REGION_CLASSES[region] == chosen), chosen)
    if chosen not in choices:
        raise InputError(f"There is no '{wanted}' in the labels. Choose from {', '.join(choices)}.", setting)
    return chosen, choices[chosen]


def region_mask(tumour: Segmentation, region: str | None, margin_mm: float) -> Segmentation:
    """1 in a region or class, by default the outermost region, and within the margin of its voxels' centres."""
    if not 0 <= margin_mm <= MOST_MARGIN_MM:
        raise InputError(f"The margin must be from 0 to {MOST_MARGIN_MM} mm.", "margin")
    name, classes = named_classes(tumour, tumour.regions, region or next(iter(tumour.regions)), "region")
    grid, box, mask = tumour.grid, tumour.box, tumour.mask(classes)
    title = REGION_CLASSES.get(name, name)
    if margin_mm and mask.any():
        from scipy import ndimage

        spacing = np.array(grid.spacing[::-1])
        box = widened(box, np.ceil(margin_mm / spacing), grid.shape)
        mask = ndimage.distance_transform_edt(~reframed(mask, tumour.box, box), spacing) <= margin_mm + 1e-6
    # With a margin it is no longer the tumour, and must not be read as that.
    title += f" + {margin_mm:g} mm" * bool(margin_mm)
    labels = Volume(mask.view(np.uint8), grid.cropped(box))
    unseen = frozenset(REGION_CLASSES) - {name} if name in REGION_CLASSES and not margin_mm else frozenset[str]()
    return Segmentation.of_labels(
        labels,
        {1: title},
        grid,
        provenance=replace(tumour.provenance, unseen=unseen),
        reading_notes=tumour.reading_notes,
    )


def write_stl(mask: Segmentation, path: PathLike) -> None:
    """Binary, smoothed and closed. The mask is not empty."""
    mesh = Mesh.of(mask.codes != 0, mask.grid.cropped(mask.box)).smoothed()
    triangles = np.zeros(len(mesh.faces), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    triangles["normal"] = mesh.normals / (np.linalg.norm(mesh.normals, axis=1, keepdims=True) + 1e-30)
    triangles["corners"] = mesh.vertices[mesh.faces]
    with atomic_path(path) as partial:
        partial.write_bytes(struct.pack("<80sI", _STL_HEADER.ljust(80), len(triangles)) + triangles.tobytes())


def is_own_stl(path: Path) -> bool:
    """Other programs write a header of their own when they save it."""
    with path.open("rb") as file:
        return file.read(len(_STL_HEADER)) == _STL_HEADER
