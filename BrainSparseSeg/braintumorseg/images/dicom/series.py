"""DICOM series as volumes: which frames belong together, where they lie, and their voxels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from braintumorseg.errors import DamagedFileError, InputError
from braintumorseg.geometry.arrays import Points
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.volume import Volume
from braintumorseg.images import annotation, archives, storage
from braintumorseg.images.acquisition import Acquisition
from braintumorseg.images.dicom.instances import STRUCTURE_MODALITIES, Frame, Instance, read_instance
from braintumorseg.images.dicom.pixels import read_frames, stored_type
from braintumorseg.images.dicom.tags import is_dicom
from braintumorseg.images.limits import FEWEST_SLICES, refuse_oversized

Slice = tuple[Instance, Frame]

# As a share of the slice spacing. Positions are stored as rounded text.
_UNEVENNESS = 0.2
_SAME_POSITION_MM, _SAME_PLANE = 0.01, 0.005
_MOST_SHEAR = 0.02


@dataclass(frozen=True, repr=False)
class Series:
    """The frames of a series that make one volume. It serves wherever the path of an image does.

    Its text never holds a file's name, which some scanners make from the patient's.
    """

    slices: Sequence[Slice]
    """In order of position."""
    damaged: Sequence[Path] = ()
    """Files that cannot be read, and may be more of its slices."""
    left_out: int = field(default=0, compare=False)
    """How many other images the series has, such as a planning image or another echo."""

    def __fspath__(self) -> str:
        return str(self.files[0])

    def __str__(self) -> str:
        return f"DICOM {self.title} in {self.files[0].parent}"

    def __repr__(self) -> str:
        return f"<Series: {self.title}, {len(self.slices)} slices>"

    @property
    def title(self) -> str:
        """Its number and description."""
        description = self.acquisition.description
        return " ".join(filter(None, ["series", self.first.series_number, description and f"'{description}'"]))

    @property
    def first(self) -> Instance:
        """The file that speaks for all."""
        return self.slices[0][0]

    @property
    def acquisition(self) -> Acquisition:
        """How it was scanned."""
        return self.slices[0][1].acquisition

    @property
    def study_date(self) -> date | None:
        """The day of the examination, if that is recorded."""
        return self.first.study.date

    @cached_property
    def files(self) -> list[Path]:
        """In order of name."""
        return sorted({instance.path for instance, _ in self.slices})

    def grid(self) -> Grid:
        """From the slices' positions; Spacing Between Slices is often absent, wrong or negative."""
        (instance, frame), count = self.slices[0], len(self.slices)
        if self.damaged:
            raise _damaged(self, self.damaged[0])
        if not frame.is_placed:
            raise InputError(f"{self} does not say where each slice lies. Export it again from the scanner.")
        axes, spacing = plane_axes(frame), frame.slice_spacing or frame.thickness or 1.0
        if count > 1:
            steps = np.diff([frame.position for _, frame in self.slices], axis=0)
            gaps = steps @ axes[:, 2]
            spacing = float(gaps.mean())
            if gaps.min() < _SAME_POSITION_MM:
                raise InputError(f"{self} holds several images at one position, such as time points.")
            if np.ptp(gaps) > _UNEVENNESS * np.median(gaps):
                raise InputError(f"{self} has missing, damaged or unevenly spaced slices.")
            drift = np.cumsum(steps - np.outer(gaps, axes[:, 2]), axis=0)
            if np.linalg.norm(drift, axis=1).max() > _MOST_SHEAR * gaps.sum():
                raise InputError(f"The slices of {self} are sheared, as by a tilted gantry.")
        size = (instance.pixels.columns, instance.pixels.rows, count)
        return storage.grid_of(size, axes * [*frame.pixel_spacing, spacing], np.array(frame.position), self)

    def read(self) -> Volume:
        """With each frame's own rescaling."""
        grid, layout = self.grid(), self.first.pixels
        refuse_oversized(grid.size, 1, str(self))
        forms = {(frame.slope, frame.intercept, stored_type(instance.pixels)) for instance, frame in self.slices}
        as_stored = forms == {(1, 0, stored_type(layout))} and layout.photometric != "MONOCHROME1"
        voxels = np.empty(grid.shape, stored_type(layout) if as_stored else np.float32)
        places = defaultdict[Path, list[int]](list)
        for place, (instance, _) in enumerate(self.slices):
            places[instance.path].append(place)
        for path, own in places.items():
            instance, frames = self.slices[own[0]][0], [self.slices[place][1] for place in own]
            try:
                for place, frame, values in zip(
                    own, frames, read_frames(instance, [f.index for f in frames]), strict=True
                ):
                    if layout.photometric == "MONOCHROME1":  # Its lowest value is white.
                        values = (-1 if layout.signed else 2**layout.bits_stored - 1) - values.astype(np.float32)
                    voxels[place] = values if as_stored else values * np.float32(frame.slope) + frame.intercept
            except InputError:
                raise
            except ValueError as error:
                raise _damaged(self, path) from error
        metadata = {annotation.MODALITY_KEY: self.first.modality}
        if self.left_out:
            metadata[annotation.NOTE_KEY] = (
                f"{len(self.slices)} of the {len(self.slices) + self.left_out} images of {self.title} were used; "
                "the rest are of another plane, echo or kind."
            )
        return Volume(voxels, grid, metadata=metadata)


def plane_axes(frame: Frame) -> Points:
    """(3, 3): its columns are the directions of a row, of a column and of the normal."""
    row, column = np.reshape(frame.orientation, (2, 3))
    normal = np.cross(row, column)
    axes = np.column_stack([row, np.cross(normal, row), normal])
    return axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-12)


def instances_among(files: Iterable[Path]) -> list[Instance]:
    """The headers of those that are DICOM."""
    return [read_instance(path) for path in files if is_dicom(path)]


def series_among(instances: Sequence[Instance]) -> list[Series]:
    """Every volume that these files make. One series may hold several, such as two echoes."""
    groups: dict[tuple[Any, ...], dict[tuple[Any, ...], Slice]] = defaultdict(dict)
    for instance in (each for each in instances if each.modality not in STRUCTURE_MODALITIES):
        slices = groups[instance.series_uid, instance.series_number, instance.study.person, instance.study.date]
        for frame in instance.frames:
            # A file that was copied twice counts once.
            slices.setdefault((instance.uid, frame.index, frame.position, frame.acquisition), (instance, frame))
    broken = [each for each in instances if each.is_damaged]
    found = []
    for (uid, *_), slices in groups.items():
        # A file cut off before its series is named may be of any series in its folder.
        folders = {instance.path.parent for instance, _ in slices.values()} if broken else set()
        damaged = [
            each.path
            for each in broken
            if each.series_uid == uid or (not each.frames and uid.startswith(each.series_uid))
            if each.path.parent in folders
        ]
        found += [Series(stack, damaged, len(slices) - len(stack)) for stack in _stacks(slices.values())]
    return found


def series_at(path: Path) -> Series:
    """The scan in a folder, or that a file is a slice of, as in Slicer."""
    if archives.is_folder(path):
        instances = _nearest_instances(path)
        found = series_among(instances)
        if not found and any(instance.is_damaged for instance in instances):
            raise archives.damaged(f"The DICOM series in {path}")
        if not found:
            raise InputError(f"{path} is a folder without a DICOM series. Give an image file.")
    else:
        own = read_instance(path)
        if not own.frames:
            raise (DamagedFileError if own.is_damaged else InputError)(
                f"{path} is a damaged DICOM file or holds no image."
            )
        others = (file for file in archives.listing(path.parent)[0] if file != path)
        found = series_among([own, *instances_among(others)])
        found = [each for each in found if _identity(each.first) == _identity(own)]
    titles = {_identity(each.first): each.title for each in found}
    if len(titles) > 1:
        listed = "; ".join(list(titles.values())[:12])
        raise InputError(f"{path} holds {len(titles)} DICOM series. Give a file of one: {listed}.")
    return main_volume(found, path)


def _identity(instance: Instance) -> tuple[Any, ...]:
    return instance.series_uid, instance.series_number, instance.study.person


def _nearest_instances(folder: Path) -> list[Instance]:
    """Those of the first level that has any: archives bury a series under several folders."""
    level, seen = [folder], set[Path]()
    while level := [each for each in level if each.resolve() not in seen]:
        seen.update(each.resolve() for each in level)
        listings = [archives.listing(each) for each in level]
        instances = instances_among(file for files, _ in listings for file in files)
        if any(instance.frames or instance.is_damaged for instance in instances):
            return instances
        level = [inner for _, folders in listings for inner in folders]
    return []


def main_volume(volumes: list[Series], given: Path | None = None) -> Series:
    """The one anatomical scan among the volumes of a series; failing that, the one that the file `given` is in."""
    deepest = max(len(each.slices) for each in volumes)
    left = [each for each in volumes if len(each.slices) >= min(FEWEST_SLICES, deepest / 2 + 0.5)]
    for suits in (
        lambda each: not each.acquisition.is_other_kind,
        lambda each: not each.acquisition.is_derived,
        lambda each: each.acquisition.sequence() is not None,
        lambda each: (each.acquisition.echo_time or 0) >= 60,  # T2 beside proton density.
        lambda each: given in each.files,
    ):
        left = list(filter(suits, left)) or left
    if len(left) > 1:
        raise InputError(
            f"{left[0]} holds {len(left)} volumes, such as echoes or planes, where one is needed. "
            "Give a slice of the one to use, or convert it."
        )
    return left[0]


def _stacks(slices: Iterable[Slice]) -> list[list[Slice]]:
    """Parallel frames of one size and kind, each in order of position."""
    planes: dict[tuple[Any, ...], list[Slice]] = {}
    for instance, frame in slices:
        kind = (instance.pixels.rows, instance.pixels.columns, frame.is_placed, frame.acquisition.is_other_kind)
        key = (kind, frame.orientation + frame.pixel_spacing if frame.is_placed else ())
        if key not in planes:
            alike = (old for old in planes if old[0] == kind and np.allclose(old[1], key[1], 0, _SAME_PLANE))
            key = next(alike, key)
        planes.setdefault(key, []).append((instance, frame))
    return [stack for plane in planes.values() for stack in _by_acquisition(plane)]


def _by_acquisition(plane: list[Slice]) -> list[list[Slice]]:
    if not plane[0][1].is_placed:
        return [plane]
    heights = np.array([frame.position for _, frame in plane]) @ plane_axes(plane[0][1])[:, 2]
    repeats = len(plane) > 1 and np.diff(np.sort(heights)).min() < _SAME_POSITION_MM
    stacks = defaultdict[Any, list[Slice]](list)
    for index in np.argsort(heights, kind="stable"):
        made = plane[index][1].acquisition
        # Timings can waver from slice to slice, so they part only frames that would otherwise lie on each other.
        stacks[replace(made, repetition_time=None) if repeats else "DERIVED" in made.image_type].append(plane[index])
    return list(stacks.values())


def _damaged(series: Series, path: Path) -> DamagedFileError:
    files = archives.listing(path.parent)[0]
    which = f"File {files.index(path) + 1} of {len(files)}, in order of name," if path in files else "A file"
    return DamagedFileError(f"{which} is truncated or damaged, so {series} may be incomplete.")
