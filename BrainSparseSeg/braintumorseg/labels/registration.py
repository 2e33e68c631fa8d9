"""Where a segmentation lies in relation to the scans of its study, and to the atlas. It travels with the file."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from braintumorseg.geometry.arrays import Points
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.rigid import Matrix
from braintumorseg.geometry.volume import Volume

_SAME_CENTRE_MM = 0.05


@dataclass(frozen=True, eq=False)
class RegisteredScan:
    """One scan of the study."""

    sequence: str
    grid: Grid
    """Upright."""
    centre: Points
    """Its `centre_of_brightness`, which tells it from another scan on the same grid."""
    to_labels: Matrix

    @property
    def moved(self) -> bool:
        """Whether its header puts it elsewhere than the labels."""
        return not np.allclose(self.to_labels, np.eye(4), atol=1e-3)


@dataclass(frozen=True, eq=False)
class Registration:
    """It holds for labels on `grid`, which is upright; if they have been moved since, it does not."""

    grid: Grid
    scans: tuple[RegisteredScan, ...]
    to_atlas: Matrix | None

    @property
    def has_motion(self) -> bool:
        """Whether the head moved between any two scans."""
        return any(scan.moved for scan in self.scans)

    def candidates(self, grid: Grid) -> list[RegisteredScan]:
        """The study's scans that lie on this grid, however its axes are ordered."""
        upright = grid.upright()
        return [scan for scan in self.scans if scan.grid.same_as(upright)]

    def is_ambiguous(self, grid: Grid) -> bool:
        """Whether scans on this grid moved differently, so that only an image's voxels can say which it is."""
        found = self.candidates(grid)
        return any(not np.allclose(scan.to_labels, found[0].to_labels, atol=1e-3) for scan in found)

    def scan_of(self, image: Volume | Grid) -> RegisteredScan | None:
        """The scan that an image is, or whose place it shares. None if it is not of the study, or that is unclear."""
        grid = image if isinstance(image, Grid) else image.grid
        found = self.candidates(grid)
        if self.is_ambiguous(grid):
            centre = np.inf if isinstance(image, Grid) else centre_of_brightness(image)
            found = [scan for scan in found if np.linalg.norm(scan.centre - centre) < _SAME_CENTRE_MM]
        return next(iter(found), None)

    def after(self, motion: Matrix, grid: Grid) -> "Registration":
        """For the labels once they have been moved by `motion` and put on `grid`."""
        scans = tuple(replace(scan, to_labels=motion @ scan.to_labels) for scan in self.scans)
        to_atlas = None if self.to_atlas is None else self.to_atlas @ np.linalg.inv(motion)
        return Registration(grid.upright(), scans, to_atlas)

    def stored(self) -> dict[str, Any]:
        """As JSON holds it. Numbers are in texts, and repeats are left out, since some headers have little room."""
        scans = {
            scan.sequence: [
                "" if scan.grid == self.grid else _grid_text(scan.grid),
                _text(scan.centre, 2),
                _text(scan.to_labels[:3], 6) * scan.moved,
            ]
            for scan in self.scans
        }
        atlas = "" if self.to_atlas is None else _text(self.to_atlas[:3], 4)
        return {"grid": _grid_text(self.grid), "scans": scans, "atlas": atlas}

    @classmethod
    def of_stored(cls, stored: dict[str, Any]) -> "Registration":
        """The inverse of `stored`. Raises ValueError, LookupError or TypeError for anything else."""
        own = _grid(stored["grid"])
        scans = [
            RegisteredScan(name, _grid(grid) if grid else own, _numbers(centre).reshape(3), _matrix(motion))
            for name, (grid, centre, motion) in dict(stored["scans"]).items()
        ]
        return cls(own, tuple(scans), _matrix(stored["atlas"]) if stored["atlas"] else None)


def centre_of_brightness(scan: Volume) -> Points:
    """The same whatever the format, the order of the axes and the scale of intensity."""
    upright = scan.upright()
    sample = np.nan_to_num(upright.voxels[::3, ::3, ::3].astype(float), posinf=0, neginf=0)
    weights = (sample - sample.mean()) ** 2 + 1e-30
    along = [weights.sum(axis=others) for others in ((0, 1), (0, 2), (1, 2))]
    return upright.grid.index_to_lps([3 * np.arange(len(each)) @ each / each.sum() for each in along])


def _text(numbers: Points, decimals: int) -> str:
    return "_".join(np.format_float_positional(number, decimals, trim="-") for number in np.ravel(numbers) + 0.0)


def _numbers(text: str) -> Points:
    return np.asarray_chkfinite(str(text).split("_"), float)


def _matrix(text: str) -> Matrix:
    matrix = np.vstack([_numbers(text).reshape(3, 4), [0, 0, 0, 1]]) if text else np.eye(4)
    if not 0.1 < np.linalg.det(matrix) < 10:
        raise ValueError("not a transform")
    return matrix


def _grid_text(grid: Grid) -> str:
    return _text(np.append(grid.size, grid.ras_affine[:3]), 6)


def _grid(text: str) -> Grid:
    numbers = _numbers(text)
    if not np.linalg.det(numbers[3:].reshape(3, 4)[:, :3]):
        raise ValueError("not a grid")
    return Grid.from_ras_affine(numbers[3:].reshape(3, 4), numbers[:3])
