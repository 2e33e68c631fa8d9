"""4-D files, such as the Decathlon's. Slicer loads one as a sequence, as a vector volume, or as its first volume."""

import SimpleITK as sitk
import slicer

from brain_sparse_panel import jobs
from brain_sparse_panel.scans import add_scans
from braintumorseg.errors import InputError
from braintumorseg.images.dataset_json import declared_channels
from braintumorseg.images.naming import SEQUENCES, sequence_of
from braintumorseg.images.reading import volume_count
from braintumorseg_slicer import space
from braintumorseg_slicer.background.worker import Task, in_worker
from braintumorseg_slicer.settings import Node
from braintumorseg_slicer.volumes import file_of, image_from_volume, name_of


def _sequence_behind(node: Node) -> Node | None:
    browsers = slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode")
    return next((sequence for browser in browsers if (sequence := browser.GetSequenceNode(node))), None)


def _loaded_count(node: Node) -> int:
    if sequence := _sequence_behind(node):
        return sequence.GetNumberOfDataNodes()
    return node.GetImageData().GetNumberOfScalarComponents() if node.GetImageData() else 1


def is_stack(node: Node) -> bool:
    if not (isinstance(node, slicer.vtkMRMLNode) and node.IsA("vtkMRMLVolumeNode")):
        return False
    if _loaded_count(node) > 1:
        return True
    file = file_of(node)
    try:
        return bool(file and file.name.lower().endswith((".nii", ".nii.gz")) and volume_count(file) == len(SEQUENCES))
    except InputError:  # The file has been damaged since, but the volume is in memory.
        return False


def split(node: Node) -> Task[dict[str, Node]]:
    """One new volume a sequence. Their order is that of a dataset.json beside the file, else the Decathlon's."""
    sequence, count = _sequence_behind(node), _loaded_count(node)
    file, to_ras = file_of(sequence or node), space.matrix_from(node.GetIJKToRASMatrix)
    if count == 1:
        images = (yield from in_worker(jobs.read_patient, str(file)))[1]
        images = {name: _placed_like(node, image) for name, image in images.items()}
        return add_scans(node.GetName(), images, like=node)
    names = (declared_channels(file) if file else None) or dict(enumerate(SEQUENCES))
    if sorted(names) != list(range(count)):
        raise InputError(f"{name_of(node)} holds {count} volumes; a 4-D scan must hold FLAIR, T1, T1c and T2.")
    images = {
        sequence_of(name) or name.lower(): (
            space.image_in_world(space.voxels_of(sequence.GetNthDataNode(index).GetImageData()), to_ras, node, False)
            if sequence
            else image_from_volume(node, index)
        )
        for index, name in names.items()
    }
    return add_scans(node.GetName(), images, like=node)


def _placed_like(node: Node, image: sitk.Image) -> sitk.Image:
    return space.image_in_world(sitk.GetArrayViewFromImage(image), space.index_to_ras(image), node, labels=False)
