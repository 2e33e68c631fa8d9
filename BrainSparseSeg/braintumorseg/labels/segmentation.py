"""The one type for any segmentation: a result, a label map or overlapping segments, from a file or from the scene."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from braintumorseg import itk as sitk
from braintumorseg.display import Displayed
from braintumorseg.errors import Caution
from braintumorseg.files import PathLike
from braintumorseg.geometry.arrays import Box, Indices, Labels, Mask
from braintumorseg.geometry.boxes import NOWHERE, bounding_box, shape_of, shifted, start_of
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.rigid import Matrix
from braintumorseg.geometry.volume import Volume, with_metadata
from braintumorseg.images.own_files import refuse_replacing
from braintumorseg.images.writing import write_volumes
from braintumorseg.labels import segnrrd
from braintumorseg.labels.classes import CLASSES, CORE, TUMOUR, innermost_region, outside_in, regions_of
from braintumorseg.labels.patterns import key_totals, looked_up
from braintumorseg.labels.record import Provenance, Record
from braintumorseg.labels.registration import Registration
from braintumorseg.labels.segment import Segment


@dataclass(frozen=True, repr=False, kw_only=True)
class Segmentation(Displayed):
    """Held as small codes in the box that it fills. Each code stands for the segments that hold a voxel."""

    grid: Grid
    box: Box
    codes: Labels
    """(z, y, x) of the box. Code 0 is the background, as is everything outside."""
    segments: list[Segment]
    """For a label map, every value of its convention, whether or not it occurs."""
    holds: Mask
    """(codes, segments)"""
    is_label_map: bool = True
    """Whether the values mean something. A segment's value is an accident of the order of drawing."""
    name: str = ""
    reference: Grid | None = None
    """That of the image that was segmented, if not `grid`: Slicer may store segments on a finer one."""
    fills_scan: bool = True
    """False for segments that record only the box around themselves."""
    provenance: Provenance = field(default_factory=Provenance)
    reading_notes: tuple[str, ...] = ()
    """What was assumed in reading it."""

    @classmethod
    def of_labels(cls, labels: Volume, classes: Mapping[int, str], grid: Grid | None = None, **more: Any) -> Any:
        """From small whole numbers, each 0 or a key of `classes`. They may fill just a box of `grid`."""
        box = bounding_box(labels.voxels)
        on_grid = box if grid is None or box == NOWHERE else shifted(box, start_of(grid.covering(labels.grid)))
        return cls(
            grid=grid or labels.grid,
            box=on_grid,
            codes=np.ascontiguousarray(labels.voxels[box], np.min_scalar_type(max(classes, default=0))),
            segments=[Segment.of_class(value, name) for value, name in classes.items()],
            holds=np.arange(max(classes, default=0) + 1)[:, None] == np.array(list(classes), int),
            **more,
        )

    @property
    def classes(self) -> dict[int, str]:
        """The class of each value of `labels`."""
        return {segment.value: segment.class_name or segment.title for segment in self.segments}

    @property
    def named(self) -> bool:
        """Whether anything says what its segments are."""
        return any(segment.name for segment in self.segments)

    @property
    def notes(self) -> list[str]:
        """What was used, done and assumed, and any warning."""
        return [*self.provenance.notes, *self.reading_notes]

    @property
    def warnings(self) -> list[str]:
        """Those of the notes that warn."""
        return [note for note in self.notes if isinstance(note, Caution)]

    @property
    def registration(self) -> Registration | None:
        """How the study's scans and the atlas lie to these labels, unless the labels have been moved since."""
        recorded, grid = self.provenance.registration, self.reference or self.grid
        return recorded if recorded and all(grid.size) and recorded.grid.same_as(grid.upright()) else None

    def plain(self) -> Segmentation:
        """Without what a result keeps of its run."""
        return Segmentation(**{name: getattr(self, name) for name in Segmentation.__dataclass_fields__})

    def moved(self, rigid: Matrix) -> Segmentation:
        """The same voxels in another place."""
        grid, reference = self.grid.moved(rigid), self.reference and self.reference.moved(rigid)
        registration = self.registration and self.registration.after(rigid, reference or grid)
        provenance = replace(self.provenance, registration=registration)
        return replace(self.plain(), grid=grid, reference=reference, provenance=provenance)

    @cached_property
    def code_counts(self) -> Indices:
        """The voxels of each code within the box."""
        return key_totals(self.codes.ravel(), len(self.holds)).astype(np.int64)

    @property
    def regions(self) -> dict[str, frozenset[str]]:
        """The classes of each region that it can tell: of "whole", "core" and "enhancing", from the outside in."""
        return self.regions_as([segment.class_name or TUMOUR for segment in self.segments])

    def regions_as(self, names: Sequence[str | None]) -> dict[str, frozenset[str]]:
        """The same, if its segments were of these classes."""
        drawn = {name for name, count in zip(names, self.code_counts @ self.holds, strict=True) if name and count}
        # An empty segment "tumour" does not make the rest a plain mask, and no tumour at all has no core either.
        classes = {name for name in names if name and (name != TUMOUR or name in drawn)}
        unseen = self.provenance.unseen - {innermost_region(name) for name in drawn}
        return {region: members for region, members in regions_of(classes).items() if region not in unseen}

    @property
    def visible_classes(self) -> list[str]:
        """Its classes, less the empty ones that the sequences could not have shown."""
        unseen = self.provenance.unseen | ({"core"} if "enhancing" in self.provenance.unseen else set())
        names = dict.fromkeys(self.classes.values())
        return [
            name for name in names if name == CORE or innermost_region(name) not in unseen or self.millilitres([name])
        ]

    def mask(self, classes: Collection[str] | str) -> Mask:
        """(z, y, x) of the box: where any of these classes is."""
        wanted = {classes} if isinstance(classes, str) else classes
        return self.mask_of_codes(self.holds @ np.array([s.class_name in wanted for s in self.segments], bool))

    def mask_of_codes(self, chosen: Mask) -> Mask:
        """(z, y, x) of the box, from a flag for each code."""
        return self.codes != 0 if chosen[1:].all() else looked_up(chosen, self.codes)

    def millilitres(self, classes: Collection[str]) -> float:
        """Of these classes together."""
        chosen = self.holds @ np.array([segment.class_name in classes for segment in self.segments], bool)
        return round(int(self.code_counts @ chosen) * self.grid.voxel_ml, 9)

    def topmost(self, names: Sequence[str | None]) -> Mask:
        """`holds` with one segment a code, if they were of these classes: the inner class wins, else the smaller."""
        sizes = self.code_counts @ self.holds
        rank = {name: index for index, name in enumerate(outside_in(CLASSES))}
        order = sorted(range(len(names)), key=lambda at: (bool(names[at]), rank.get(names[at] or "", -1), -sizes[at]))
        height = np.argsort(order) + 1
        return self.holds & (height == (self.holds * height).max(axis=1, initial=0, keepdims=True))

    def values(self) -> Volume:
        """The label values in the box, which is one voxel of background if it is empty."""
        if self.box == NOWHERE:
            return Volume(np.zeros((1, 1, 1), self._value_of_code.dtype), replace(self.grid, size=(1, 1, 1)))
        same = np.array_equal(self._value_of_code, np.arange(len(self.holds)))
        voxels = self.codes if same else looked_up(self._value_of_code, self.codes)
        return Volume(voxels, self.grid.cropped(self.box))

    @cached_property
    def labels(self) -> sitk.Image:
        """A SimpleITK image on the whole grid, whose header records what the values mean."""
        values = self.values()
        image = self.grid.pasted(self.box if self.box != NOWHERE else (slice(0, 1),) * 3, values.voxels)
        return with_metadata(image, self.metadata())

    def metadata(self) -> dict[str, str]:
        """The texts for a header. Values that nothing explains get none."""
        if (
            not self.segments
            or not all(segment.name for segment in self.segments)
            or not (len(self.segments) > 1 or self.segments[0].made_for)
        ):
            return {}
        counts = dict.fromkeys(self.classes, 0)
        for value, count in zip(self._value_of_code[1:].tolist(), self.code_counts[1:].tolist(), strict=True):
            counts[value] = counts.get(value, 0) + count
        return Record(self.classes, counts, self.provenance).metadata()

    def layers(self) -> tuple[list[Volume], list[Segment]]:
        """As Slicer stores it: label maps of the box in which no segments overlap, and each segment with its layer."""
        if self.holds.sum(axis=1).max() <= 1:
            return [self.values()], [replace(segment, layer=0) for segment in self.segments]
        tables: list[Labels] = []
        segments = []
        for segment, inside in zip(self.segments, self.holds.T, strict=True):
            layer = next((at for at, taken in enumerate(tables) if not taken[inside].any()), len(tables))
            if layer == len(tables):
                tables.append(np.zeros_like(self._value_of_code))
            tables[layer][inside] = segment.value
            segments.append(replace(segment, layer=layer))
        return [Volume(looked_up(table, self.codes), self.grid.cropped(self.box)) for table in tables], segments

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a label map, or named and coloured segments if the name ends in .seg.nrrd. Atomic.

        Without `overwrite`, it replaces only a file that BrainTumorSeg wrote and that nobody has edited.
        """
        if not overwrite:
            refuse_replacing(path, by_model=self.provenance.is_automatic)
        layers, segments = self.layers() if segnrrd.names_segments(path) else ([self.values()], [])
        metadata = self.metadata()
        if segnrrd.names_segments(path):
            metadata = segnrrd.fields_of(self.grid, segments, metadata)
        write_volumes([layer.on(self.grid, nearest=True) for layer in layers], self.grid, metadata, path)

    @cached_property
    def _value_of_code(self) -> Labels:
        values = np.array([segment.value for segment in self.segments], np.int64)
        table = self.topmost([segment.class_name or segment.title for segment in self.segments]) @ values
        return table.astype(np.min_scalar_type(values.max(initial=0)))

    def _summary(self) -> str:
        parts = self.regions if self.named else {}
        volumes = ", ".join(f"{region} {self.millilitres(members):.1f} mL" for region, members in parts.items())
        size = " x ".join(map(str, shape_of(self.box)[::-1]))
        return (volumes or f"{len(self.segments)} labels in {size} voxels") + (", with warnings" * bool(self.warnings))
