"""A trained model, and its file: a NumPy zip archive of plain arrays and one JSON header, with no pickle."""

import json
import math
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from braintumorseg.display import Displayed
from braintumorseg.errors import DamagedFileError, InputError
from braintumorseg.files import PathLike, atomic_path
from braintumorseg.geometry.arrays import Array
from braintumorseg.geometry.grid import Grid
from braintumorseg.preparation.study import PreparedStudy
from braintumorseg.sparse.format1.likelihood import StagedLikelihood
from braintumorseg.sparse.likelihood import ResidualLikelihood
from braintumorseg.tables import Row

# How voxels are described is part of the format: changing it needs a new version, and the old one kept for old files.
FORMAT_VERSION = 2
LARGEST_BYTES, MOST_SEQUENCES = 500_000_000, 32
SHIPPED_MODEL = Path(__file__).parents[1] / "models" / "default.btsmodel"
BUILT_IN = ("default", "paper")
_DAMAGE = (ArithmeticError, AttributeError, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True, repr=False)
class Model(Displayed):
    """What `train` returns and `load_model` reads."""

    name: str
    recipe: str
    sequences: tuple[str, ...]
    classes: tuple[str, ...]
    """Healthy first."""
    values: dict[int, str]
    """The label value of each class that the model can report."""
    smoothness: float
    credits: str
    likelihood: ResidualLikelihood | StagedLikelihood
    cross_validation: list[Row] = field(default_factory=list)
    """Mean scores, one row a region."""

    @property
    def rows(self) -> list[Row]:
        """The table that a notebook shows."""
        return self.cross_validation or [{"value": value, "class": name} for value, name in self.values.items()]

    def save(self, path: PathLike) -> None:
        """Write a .btsmodel file atomically."""
        own, arrays = self.likelihood.stored()
        described = {key: value for key, value in vars(self).items() if key != "likelihood"}
        header = json.dumps({"format_version": FORMAT_VERSION} | described | own)
        with atomic_path(path) as partial, partial.open("wb") as file:
            np.savez(file, allow_pickle=False, header=np.array(header), **arrays)

    def _summary(self) -> str:
        return f"{self.name}, {len(self.classes) - 1} classes from {', '.join(self.sequences)}"


def model_path(source: PathLike | None) -> Path:
    """The file that a path or the name of a built-in model stands for."""
    name = source or "default"
    return SHIPPED_MODEL.with_stem(name) if isinstance(name, str) and name in BUILT_IN else Path(name)


def load_model(source: Model | PathLike | None = None) -> Model:
    """The model in a file, or one that ships: "default" or "paper". The latest few stay in memory."""
    if isinstance(source, Model):
        return source
    path = model_path(source)
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    state = path.stat()
    return _read_model(path.resolve(), state.st_ino, state.st_size, state.st_mtime_ns)


@lru_cache(maxsize=2)
def _read_model(path: Path, *_: int) -> Model:
    try:
        arrays = _read_arrays(path)
        header = json.loads(str(arrays.pop("header")))
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(f"The model {path} was saved by a newer BrainTumorSeg. Update to use it.")
        arrays = {key: array.astype(np.float32) for key, array in arrays.items()}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("not finite")
        reader = StagedLikelihood if header["format_version"] == 1 else ResidualLikelihood.of_stored
        model = Model(
            name=str(header["name"]),
            recipe=str(header["recipe"]),
            sequences=tuple(map(str, header["sequences"])),
            classes=tuple(map(str, header["classes"])),
            values={int(value): str(name) for value, name in dict(header["values"]).items()},
            smoothness=float(header["smoothness"]),
            credits=str(header["credits"]),
            likelihood=reader(header, arrays),
            cross_validation=list(header["cross_validation"]),
        )
        _rehearse(model)
    except InputError:
        raise
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
        raise DamagedFileError(f"{path} is damaged or is not a BrainTumorSeg model.") from error
    return model


def _read_arrays(path: Path) -> dict[str, Array]:
    """NumPy would allocate whatever an array's header asks for, so each is checked against the bytes that are there."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > LARGEST_BYTES:
            raise ValueError("too large")
        arrays = {}
        for entry in archive.infolist():
            with archive.open(entry) as file:
                np.lib.format.read_magic(file)
                shape, _, kind = np.lib.format.read_array_header_1_0(file)
                if math.prod(shape) * max(kind.itemsize, 1) > entry.file_size:
                    raise ValueError("an array is larger than its file")
                file.seek(0)
                arrays[entry.filename.removesuffix(".npy")] = np.lib.format.read_array(file, allow_pickle=False)
    return arrays


def _rehearse(model: Model) -> None:
    """Parts that do not fit together must fail now, and not on a patient."""
    if not (0 < len(model.sequences) <= MOST_SEQUENCES and set(model.classes[1:]) <= set(model.values.values())):
        raise ValueError("impossible settings")
    grid = Grid((16, 16, 16))
    brain, intensities = np.ones(grid.shape, bool), np.zeros((len(model.sequences), *grid.shape), np.float32)
    study = PreparedStudy(model.sequences, intensities, intensities == 0, brain, grid, grid, [])
    if model.likelihood.rehearse(study) != {len(model.classes)}:
        raise ValueError("wrong number of classes")
