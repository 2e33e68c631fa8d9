"""What a batch remembers of each patient, so that a rerun does only what is missing or out of date."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from braintumorseg.files import PathLike, write_text
from braintumorseg.images import archives
from braintumorseg.images.dicom.series import Series
from braintumorseg.images.folders import RECORDS_FOLDER
from braintumorseg.images.naming import stem_of
from braintumorseg.tables import Row

FOLDER = RECORDS_FOLDER
_FORMAT_VERSION = 1
_SEPARATE_HEADERS = (".mhd", ".nhdr", ".hdr", ".hdr.gz")


@dataclass(frozen=True)
class PatientRecord:
    """What a rerun needs to know of one patient."""

    made_from: str
    """A fingerprint of the scans, the model and the settings."""
    written: str
    """The digest of the label map as the model wrote it."""
    classes: list[tuple[int, str]]
    opinion: Row
    """What the model said of its result."""
    assessed: str = ""
    """A fingerprint of the label map and the truth that `row` and `picture` describe."""
    row: Row = field(default_factory=dict)
    picture: str = ""
    """A PNG in base 64."""
    identity: str = ""
    """That of the patient's case. The first release's records lack this and what follows."""
    requested: str = ""
    """A fingerprint of the scans and of what the user chose, which an update of the program does not change."""
    replaced: str = ""
    """The digest of our earlier label map, which is still there if the run was killed just before replacing it."""
    extras: list[str] = field(default_factory=list)
    """Those that were written with this label map."""


def record_path(output: Path, patient: str) -> Path:
    """Where a patient's record lies."""
    return output / FOLDER / f"{patient}.json"


def read_patient_record(output: Path, patient: str) -> PatientRecord | None:
    """None if there is none that can be read."""
    try:
        fields = json.loads(record_path(output, patient).read_bytes())
        return PatientRecord(**fields) if fields.pop("format_version") == _FORMAT_VERSION else None
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return None


def write_patient_record(output: Path, patient: str, record: PatientRecord) -> None:
    """Write it atomically."""
    write_text(record_path(output, patient), json.dumps({"format_version": _FORMAT_VERSION} | asdict(record)))


def digest(path: PathLike) -> str:
    """The SHA-256 of a file."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(*parts: Any) -> str:
    """A digest of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def stamp(source: PathLike | None, *, as_first_release: bool = False) -> list[Any]:
    """Changes when the image's files are rewritten, but not when their folder is moved."""
    if source is None:
        return []
    path = archives.on_disk(Path(source))
    if path != Path(source):
        files = [path]
    elif isinstance(source, Series):
        files = list(path.parent.iterdir()) if as_first_release else source.files
    elif path.name.lower().endswith(_SEPARATE_HEADERS):
        files = [file for file in path.parent.iterdir() if file.name.startswith(f"{stem_of(path.name)}.")]
    else:
        files = [path]
    states = ((file.name, file.stat()) for file in sorted(files) if file.is_file())
    return [getattr(source, "index", None), *((name, state.st_size, state.st_mtime_ns) for name, state in states)]
