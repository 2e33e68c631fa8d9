"""Aligned scans and their transforms as files."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from braintumorseg import itk as sitk
from braintumorseg.errors import OutputError
from braintumorseg.files import PathLike, refuse_overwriting, write_text
from braintumorseg.geometry.grid import Grid
from braintumorseg.images.own_files import is_own_unedited
from braintumorseg.images.writing import write_image
from braintumorseg.threads import thread_map

# ITK's text format, which Slicer opens too. Written by hand, since ITK cannot open every file name on Windows.
_HEADER = "#Insight Transform File V1.0\n#Made by BrainTumorSeg\n"


def refuse_unfit_folder(folder: PathLike, sequences: Iterable[str], inputs: Iterable[object]) -> None:
    """Refuse a folder in which aligned scans would replace anything but earlier ones."""
    inputs = list(inputs)
    for scan, transform in (_paths(folder, name) for name in sequences):
        refuse_overwriting(scan, inputs)
        if not is_own_unedited(scan) or (
            transform.exists() and not transform.read_bytes().startswith(_HEADER.encode())
        ):
            raise OutputError(f"{folder} holds a {transform.stem} that is not ours to replace. Choose another folder.")


def write_aligned(
    folder: PathLike,
    images: Mapping[str, "sitk.Image"],
    transforms: Mapping[str, "sitk.Transform"],
    grid: Grid,
    inputs: Iterable[object],
) -> None:
    """Both are by sequence."""
    refuse_unfit_folder(folder, images, inputs)

    def write(name: str) -> None:
        scan, transform = _paths(folder, name)
        write_image(images[name], scan, grid)
        numbers = " ".join(map(repr, (*transforms[name].GetMatrix(), *transforms[name].GetTranslation())))
        write_text(
            transform,
            f"{_HEADER}Transform: AffineTransform_double_3_3\nParameters: {numbers}\nFixedParameters: 0 0 0\n",
        )

    thread_map(write, images)


def _paths(folder: PathLike, sequence: str) -> tuple[Path, Path]:
    name = "".join(letter if letter.isalnum() else "_" for letter in sequence)
    return Path(folder, f"{name}.nii.gz"), Path(folder, f"{name}.tfm")
