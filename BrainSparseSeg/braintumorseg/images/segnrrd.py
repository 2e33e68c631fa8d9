"""Slicer's .seg.nrrd. All its forms are read: shared layers, one layer a segment, and the oldest, 4-D form."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from braintumorseg.errors import InputError
from braintumorseg.files import PathLike
from braintumorseg.images.grids import Grid
from braintumorseg.images.reading import without_metadata, written
from braintumorseg.images.tags import tag_classes

_MOST_VOXELS = 2_000_000_000
_RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])


@dataclass(frozen=True)
class Segment:
    name: str
    layer: int
    value: int
    colour: tuple[float, ...] | None = None
    terminology: str = ""
    """Slicer's TerminologyEntry tag."""


@dataclass(frozen=True)
class SegmentFile:
    layers: list[sitk.Image]
    """On one grid, which Slicer may have cropped to the segments. Segments that overlap are in different layers."""
    segments: list[Segment]
    reference: Grid | None
    """The grid of the image that was segmented, where the file records it."""


def names_segments(path: PathLike) -> bool:
    return Path(path).name.lower().endswith(".seg.nrrd")


def holds_segments(path: PathLike) -> bool:
    """Told by the header, since people rename these files."""
    if Path(path).suffix.lower() not in (".nrrd", ".nhdr") or not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        header = re.split(rb"\r?\n\r?\n", file.read(1 << 16), maxsplit=1)[0]
    return re.search(rb"\nSegment(0_ID|0_Name|ation_\w+):=", header) is not None


def read_segments(path: PathLike) -> SegmentFile:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        if np.prod(reader.GetSize(), dtype=float) * reader.GetNumberOfComponents() > _MOST_VOXELS:
            raise InputError(f"{path} is too large: its layers hold more than {_MOST_VOXELS:,} voxels.")
        image = reader.Execute()
    except RuntimeError as error:
        raise InputError(f"Cannot read {path}: it is damaged, cut short or not NRRD.") from error
    # Bytes that are not UTF-8 arrive as surrogates, which could not be written to a report.
    fields = {key: image.GetMetaData(key).encode(errors="replace").decode() for key in image.GetMetaDataKeys()}
    try:
        layers = _layers(image, fields)
        numbers = sorted({int(match[1]) for key in fields if (match := re.match(r"Segment(\d+)_", key))})
        segments = [_segment(fields, number) for number in numbers]
        geometry = re.search(r"Reference image geometry\|([^|]*)", fields.get("Segmentation_ConversionParameters", ""))
        reference = reference_grid(geometry[1]) if geometry else None
        if any(not 0 <= segment.layer < len(layers) for segment in segments):
            raise ValueError("a segment is in a layer that the file lacks")
    except (ValueError, KeyError, IndexError, RuntimeError) as error:
        raise InputError(f"The segment fields of {path} are damaged. Save it again from Slicer.") from error
    if "Segment0_LabelValue" not in fields:
        layers = [layer != 0 for layer in layers]
    return SegmentFile(layers, segments, reference)


def write_segments(layers: list[sitk.Image], segments: list[Segment], path: PathLike) -> None:
    """Atomic. The layers share one grid, which becomes the reference geometry."""
    image = without_metadata(layers[0] if len(layers) == 1 else sitk.Compose(layers))
    if len(layers) == 1:
        tag_classes(image, {segment.value: segment.name for segment in segments})
    for key, text in _fields(Grid.of(image), segments).items():
        image.SetMetaData(key, " ".join(text.split()))
    with written(image, path) as partial:
        if len(layers) > 1:  # ITK calls the layers' axis a vector, and Slicer expects a list.
            partial.write_bytes(partial.read_bytes().replace(b"\nkinds: vector ", b"\nkinds: list ", 1))


def reference_grid(geometry: str) -> Grid | None:
    """From Slicer's text form: a 4x4 index-to-RAS matrix, then the first and last index along each axis."""
    numbers = np.array([float(number) for number in geometry.split(";") if number.strip()])
    if len(numbers) != 22 or not np.isfinite(numbers).all():
        return None
    matrix, (first, last) = numbers[:12].reshape(3, 4) * _RAS_TO_LPS[:, None], numbers[16:].reshape(3, 2).T
    axes, spacing = matrix[:, :3], np.linalg.norm(matrix[:, :3], axis=0)
    if (last < first).any() or not np.linalg.det(axes):
        return None
    return Grid(
        tuple((last - first + 1).astype(int).tolist()),
        tuple(spacing.tolist()),
        tuple((matrix[:, 3] + axes @ first).tolist()),
        tuple((axes / spacing).ravel().tolist()),
    )


def _segment(fields: dict[str, str], number: int) -> Segment:
    def field(name: str, default: str = "") -> str:
        return fields.get(f"Segment{number}_{name}", default)

    terminology = re.search(r"(?:^|\|)TerminologyEntry:([^|]*)", field("Tags"))
    colour = tuple(float(part) for part in field("Color", field("DefaultColor")).split())
    return Segment(
        name=field("Name") or field("ID") or f"Segment_{number + 1}",
        layer=int(field("Layer", str(number))),
        value=int(field("LabelValue", "1")),
        colour=colour if len(colour) == 3 else None,
        terminology=terminology[1] if terminology else "",
    )


def _layers(image: sitk.Image, fields: dict[str, str]) -> list[sitk.Image]:
    if image.GetDimension() == 3:
        count = image.GetNumberOfComponentsPerPixel()
        return [image] if count == 1 else [sitk.VectorIndexSelectionCast(image, index) for index in range(count)]
    # The oldest form is in RAS without saying so, and its origin is that of the uncropped image.
    first = [int(index) for index in fields["Segmentation_Extent"].split()[::2]]
    layers = [image[:, :, :, index] for index in range(image.GetSize()[3])]
    for layer in layers:
        origin = layer.TransformIndexToPhysicalPoint(first)
        layer.SetDirection((np.reshape(layer.GetDirection(), (3, 3)) * _RAS_TO_LPS[:, None]).ravel().tolist())
        layer.SetOrigin((origin * _RAS_TO_LPS).tolist())
    return layers


def _fields(grid: Grid, segments: list[Segment]) -> dict[str, str]:
    to_ras = np.column_stack([grid.matrix, grid.origin]) * _RAS_TO_LPS[:, None]
    extent = [index for length in grid.size for index in (0, length - 1)]
    geometry = "".join(f"{number};" for number in (*to_ras.ravel().tolist(), 0, 0, 0, 1, *extent))
    fields = {
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ConversionParameters": f"Reference image geometry|{geometry}|The segmented image's grid.&",
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    for number, segment in enumerate(segments):
        own = {
            "ID": f"Segment_{number + 1}",
            "Name": segment.name,
            "NameAutoGenerated": "0",
            "Color": " ".join(f"{part:.6g}" for part in segment.colour or (0.5, 0.5, 0.5)),
            "ColorAutoGenerated": "0",
            "Layer": str(segment.layer),
            "LabelValue": str(segment.value),
            "Extent": " ".join(map(str, extent)),
            "Tags": f"TerminologyEntry:{segment.terminology}|" if segment.terminology else "|",
        }
        fields |= {f"Segment{number}_{key}": text for key, text in own.items()}
    return fields
