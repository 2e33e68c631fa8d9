"""One time point's tumour: its regions, its separate lesions and their diameters."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from braintumorseg.errors import InputError
from braintumorseg.images.conversion import NOT_TUMOUR
from braintumorseg.images.grids import Box, Grid, Points, bounding_box
from braintumorseg.images.labels import CORE, CYST, FLAIR_HYPERINTENSITY, NECROSIS, OEDEMA, REGIONS, TUMOUR, LabelMap
from braintumorseg.reporting.diameters import Diameters, Mask, largest_diameters

# BraTS leaves pieces up to this size out of its lesion-wise scores.
SPECK_MM3 = 50
_BESIDE_ANY_TUMOUR = {OEDEMA, FLAIR_HYPERINTENSITY, NECROSIS, CYST}
_TOUCHING = np.ones((3, 3, 3), bool)


@dataclass(frozen=True)
class Lesions:
    numbers: NDArray[np.int32]
    """Each voxel's lesion, numbered from the largest; 0 outside them and in specks."""
    boxes: list[Box]
    specks: int

    def __len__(self) -> int:
        return len(self.boxes)


class Tumour:
    """Held on the box around the labels, turned so that the first array axis steps through axial slices."""

    def __init__(self, label_map: LabelMap) -> None:
        voxels = sitk.GetArrayViewFromImage(label_map.image)
        box = tuple(slice(side.start, max(side.stop, 1)) for side in bounding_box(voxels))
        image = sitk.DICOMOrient(Grid.of(label_map.image).cropped(box).image(voxels[box]), "LPS")
        self.grid = Grid.of(image)
        self._labels = LabelMap(image, label_map.classes)
        self.classes = list(dict.fromkeys(label_map.classes.values()))
        present = {name for name in self.classes if self.mask([name]).any()}
        self.own_classes = [name for name in self.classes if name not in REGIONS["whole"] | NOT_TUMOUR]
        # Beside a class for the tumour itself, a name we do not know is as likely "brain" or "ventricles".
        self.own_are_tumour = not (REGIONS["whole"] - _BESIDE_ANY_TUMOUR) & set(self.classes)
        self.regions = dict(REGIONS)
        """The classes of each region that these labels can tell."""
        if self.own_are_tumour and self.own_classes:
            self.regions = {"whole": REGIONS["whole"] | frozenset(self.own_classes)}
        elif TUMOUR in present:
            del self.regions["core"], self.regions["enhancing"]
        elif CORE in present:
            del self.regions["enhancing"]

    def mask(self, classes: Iterable[str]) -> Mask:
        return self._labels.mask(classes)

    def region(self, name: str) -> Mask:
        return self.mask(self.regions[name])

    @cached_property
    def lesions(self) -> dict[str, Lesions]:
        """By region. The pieces of a broken enhancing rim are one lesion if one core joins them."""
        return {
            name: self._separate(self.region("core" if name == "enhancing" else name), self.region(name))
            for name in self.regions
        }

    def diameters(self, region: str) -> list[Diameters]:
        """One for each of the region's lesions, with ends as array indices of the whole box."""
        lesions, target = self.lesions[region], self.region(region)
        pixel_mm = np.array(self.grid.spacing[1::-1])
        found = []
        for number, box in enumerate(lesions.boxes, 1):
            best = largest_diameters(lesions.numbers[box] == number, target[box], pixel_mm)
            found.append(Diameters(best.longest_mm, best.perpendicular_mm, best.ends + [side.start for side in box]))
        return found

    def positions(self, mask: Mask, box: Box = (slice(None),) * 3) -> Points:
        """In RAS, for a mask that fills the box."""
        return self.grid.cropped(box).index_to_ras(np.transpose(np.nonzero(mask)[::-1]))

    def refuse_outside(self, scan: sitk.Image) -> None:
        grid = Grid.of(scan)
        corners = grid.lps_to_index(self.grid.index_to_lps(self.grid.corners))
        apart = np.any((corners.max(axis=0) < -0.5) | (corners.min(axis=0) > np.subtract(grid.size, 0.5)))
        if apart and self.region("whole").any():
            raise InputError("The segmentation lies outside the scan or brain mask. Give the one it was drawn on.")

    def _separate(self, joined: Mask, counted: Mask) -> Lesions:
        pieces, count = ndimage.label(joined, _TOUCHING)
        sizes = np.bincount(pieces[counted], minlength=count + 1)
        kept = np.count_nonzero(sizes * self.grid.voxel_ml * 1000 > SPECK_MM3 * (1 + 1e-6))
        number_of = np.zeros(count + 1, np.int32)
        number_of[np.argsort(-sizes, kind="stable")[:kept]] = np.arange(1, kept + 1)
        numbers = number_of[pieces]
        return Lesions(numbers, ndimage.find_objects(numbers), int(np.count_nonzero(sizes) - kept))
