"""The one reader and writer of images."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np
import SimpleITK as sitk

from braintumorseg.errors import InputError
from braintumorseg.files import PathLike, atomic_path
from braintumorseg.images import dicom, nifti
from braintumorseg.images.grids import Volume
from braintumorseg.images.integrity import is_intact
from braintumorseg.images.limits import refuse_oversized
from braintumorseg.images.tags import DESCRIPTION_LENGTH, copy_tag, tag_of
from braintumorseg.progress import Progress, silent
from braintumorseg.threads import thread_map

ImageSource: TypeAlias = PathLike | sitk.Image
Result = TypeVar("Result")

# Formats with a separate header cannot be replaced in one step.
WRITTEN_SUFFIXES = (*nifti.SUFFIXES, ".nrrd", ".mha")
# ITK finds this reader by itself only for names in lower case.
_READERS = {".mha": "MetaImageIO", ".mhd": "MetaImageIO"}


@dataclass(frozen=True)
class Channel:
    """One volume of a 4-D file. It serves wherever the path of an image does."""

    path: Path
    index: int

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return f"volume {self.index + 1} of {self.path}"


def describe(source: ImageSource) -> str:
    """What to call it in a message."""
    return "The image" if isinstance(source, sitk.Image) else str(source)


def read_image(source: ImageSource) -> sitk.Image:
    """A 3-D scalar image from a file, a DICOM series (its folder or any one slice) or an image.

    An image that is already such comes back itself: do not change it.
    """
    return _chosen(_read(source), source).image()


def read_images(sources: Mapping[str, ImageSource], progress: Progress = silent) -> dict[str, sitk.Image]:
    return read_into(lambda _, volume: volume.image(), sources, progress)


def read_into(
    convert: Callable[[str, Volume], Result], sources: Mapping[str, ImageSource], progress: Progress = silent
) -> dict[str, Result]:
    """Read and convert on every core, holding no more files in memory than that takes. A 4-D file is read once."""
    paths = {source.path for source in sources.values() if isinstance(source, Channel)}
    stacks = {path: _read(path) for path in paths}

    def converted(name: str) -> Result:
        source = sources[name]
        return convert(name, _chosen(stacks[source.path] if isinstance(source, Channel) else _read(source), source))

    return dict(zip(sources, thread_map(converted, sources, progress, "Reading"), strict=True))


def read_volumes(source: ImageSource) -> list[sitk.Image]:
    """Every 3-D volume, whether they are stacked on a fourth axis or, as Slicer loads them, as components."""
    return [volume.image() for volume in _read(source)]


def _read(source: ImageSource) -> list[Volume]:
    if isinstance(source, sitk.Image):
        refuse_oversized(source.GetSize(), source.GetNumberOfComponentsPerPixel(), describe(source))
        return _volumes(source, describe(source))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"An image must be a path or a SimpleITK image, not {type(source).__name__}.")
    path = Path(source)
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if path.is_dir() or dicom.is_dicom(path):
            return _volumes(dicom.read_series(path), str(path))
        if path.stat().st_size == 0:
            raise InputError(f"{path} is an empty file.")
        if path.name.lower().endswith(nifti.SUFFIXES):
            return nifti.read_nifti(path)
        reader = _header(path)
        refuse_oversized(reader.GetSize(), reader.GetNumberOfComponents(), str(path))
        image = reader.Execute()
        if not is_intact(path):
            raise InputError(f"{path} is truncated or damaged. Copy or export it again.")
        return _volumes(image, str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except RuntimeError as error:
        raise InputError(f"Cannot read {path}: it is truncated, damaged or not an image.") from error


def volume_count(path: Path) -> int:
    """From the header. Where that cannot be read, reading the file names the cause."""
    try:
        if path.name.lower().endswith(nifti.SUFFIXES):
            return math.prod(nifti.read_header(path).size[3:])
        reader = _header(path)
    except (OSError, RuntimeError):
        return len(_read(path))
    return math.prod(reader.GetSize()[3:]) * reader.GetNumberOfComponents()


def written_suffix(path: PathLike) -> str:
    """In lower case."""
    for suffix in WRITTEN_SUFFIXES:
        if Path(path).name.lower().endswith(suffix):
            return suffix
    raise InputError(f"Cannot write {path}: the name must end in {', '.join(WRITTEN_SUFFIXES)}.")


def write_image(image: sitk.Image, path: PathLike) -> None:
    """Atomic and compressed. The class tag is the only metadata that is written."""
    tag = tag_of(image)
    with written(copy_tag(image, without_metadata(image)), path) as partial:
        if partial.name.endswith(nifti.SUFFIXES) and len(tag) > DESCRIPTION_LENGTH:
            nifti.add_comment(partial, tag)


def without_metadata(image: sitk.Image) -> sitk.Image:
    bare = sitk.Image(image)
    bare.MakeUnique()  # Until then it shares its metadata with the caller's image.
    for key in bare.GetMetaDataKeys():
        bare.EraseMetaData(key)
    return bare


@contextmanager
def written(image: sitk.Image, path: PathLike) -> Iterator[Path]:
    """Yield the written file, for last changes before it takes its place."""
    suffix = written_suffix(path)
    with atomic_path(path) as partial:
        plain = partial.with_name("image" + suffix)  # ITK knows its formats only in lower case.
        try:
            sitk.WriteImage(image, str(plain), useCompression=True)
        except RuntimeError as error:
            raise InputError(f"Cannot write {path}: {str(error).strip().splitlines()[-1]}") from error
        yield plain
        plain.replace(partial)


def _header(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(_READERS.get(path.suffix.lower(), ""))
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _chosen(volumes: list[Volume], source: ImageSource) -> Volume:
    if isinstance(source, Channel) and source.index < len(volumes):
        return volumes[source.index]
    if len(volumes) > 1 or isinstance(source, Channel):
        raise InputError(f"{describe(source)} holds {len(volumes)} volumes or colour channels where one is needed.")
    return volumes[0]


def _volumes(image: sitk.Image, what: str) -> list[Volume]:
    kind = image.GetPixelIDTypeAsString()
    if image.GetNumberOfPixels() == 0:
        raise InputError(f"{what} has no voxels.")
    if "complex" in kind or "label" in kind:
        raise InputError(f"{what} has the pixel type '{kind}'; it must hold plain numbers.")
    if not np.isfinite([*image.GetSpacing(), *image.GetOrigin(), *image.GetDirection()]).all():
        raise InputError(f"{what} has a damaged geometry.")
    if image.GetDimension() == 2:
        return _volumes(sitk.JoinSeries(image), what)
    if image.GetDimension() > 3:
        whole = (slice(None),) * (image.GetDimension() - 1)
        return [volume for at in range(image.GetSize()[-1]) for volume in _volumes(image[(*whole, at)], what)]
    if "vector" in kind:
        return [
            Volume.of(sitk.VectorIndexSelectionCast(image, at)) for at in range(image.GetNumberOfComponentsPerPixel())
        ]
    return [Volume.of(image)]
