"""Walking a dataset. Every folder that looks like a patient gives a finding, whether or not it can be used."""

import re
from pathlib import Path

from braintumorseg.errors import Caution, InputError
from braintumorseg.images import archives, formats, naming
from braintumorseg.images.candidates import LABELS, Finding
from braintumorseg.images.dicom.series import instances_among
from braintumorseg.images.patient_files import candidates_among, patients_among, role_of, shape_of_name
from braintumorseg.images.patient_series import join_visits, studies_among, study_of

RECORDS_FOLDER = ".records"
"""What a batch keeps in its results, which tells that folder from a patient's."""
CHECKS_FOLDER = "checks"
"""Holds its aligned scans, brain masks and uncertainty volumes."""

# Folders that sort one patient's files, and so do not name a patient.
_SORTING = re.compile(
    r"anat|dwi|func|fmap|perf|pet|meg|i?eeg|dicoms?|dcm|nifti|nii|images(tr|ts)?|scans|raw|resources|files",
    re.IGNORECASE,
)
_NOT_PATIENTS = ("labelsTr", "labelsTs", "derivatives", "sourcedata")
_NOT_IN_BIDS_ROOT = ("code", "stimuli", "phenotype")
_PACKED = (".zip", ".7z", ".rar", ".tar", ".tar.gz", ".tgz", ".iso")
_OTHER_FORMATS = (".par", ".rec", ".mnc", ".img", ".brik", ".mif", ".vtk", ".npy", ".npz", ".h5")


def is_sorting(name: str) -> bool:
    """Whether a folder of this name only sorts one patient's files, as "DICOM" or "anat" does."""
    return bool(_SORTING.fullmatch(name))


def home_of(folder: Path) -> Path:
    """The nearest folder, from this one up, that is not just for sorting."""
    return next((each for each in (folder, *folder.parents) if not is_sorting(each.name)), folder)


def findings_in(folder: Path, above: frozenset[Path] = frozenset()) -> list[Finding]:
    """In a folder or zip file, at any depth. `above` holds the folders that a link must not lead back to."""
    if folder.resolve() in above or (above and (folder / RECORDS_FOLDER).is_dir() and _holds_only_results(folder)):
        return []
    name = home_of(folder).name
    files, folders, series = list[Path](), list[Path](), list[Finding]()
    try:
        files, folders = archives.listing(folder)
        series = studies_among(folder, instances_among(files), name)
    except (InputError, OSError) as error:
        series = [
            Finding(folder, problem=str(formats.unreadable(folder, error) if isinstance(error, OSError) else error))
        ]
    own = candidates_among([path for path in files if path.name.lower().endswith(naming.IMAGE_SUFFIXES)], name)
    is_bids = folder / "dataset_description.json" in files
    skipped = (*_NOT_PATIENTS, *(_NOT_IN_BIDS_ROOT if is_bids else ()))
    inner = {each: findings_in(each, above | {folder.resolve()}) for each in folders if each.name not in skipped}
    below = [finding for found in inner.values() for finding in found]

    parts = [finding for each, found in inner.items() for finding in found if _is_part(finding, each)]
    rest = [finding for finding in below if not _among(finding, parts)]
    if Finding(folder, own).sequences or (any(p.sequences for p in parts) and not any(f.sequences for f in rest)):
        own, below = [*own, *(one for part in parts for one in part.candidates)], rest
    found = [*patients_among(folder, own), *(finding for finding in (*series, *below) if not finding.instances)]
    found += join_visits(folder, [finding for finding in (*series, *below) if finding.instances])
    found = _without_accessories(folder, _with_labels_attached(folder, _one_of_each(folder, found)))
    shapes = {shape_of_name(_unzipped(each)) for each, within in inner.items() if any(f.sequences for f in within)}
    if not any(finding.sequences and home_of(finding.folder) == home_of(folder) for finding in found) or len(found) > 1:
        empty = [each for each, within in inner.items() if not within and not (each / RECORDS_FOLDER).is_dir()]
        numbered = {shape for shape in shapes if "#" in shape}
        found += [
            Finding(each) for each in empty if shape_of_name(_unzipped(each)) in numbered and not each.is_symlink()
        ]
        found += _unread(folder, files, shapes, alone=not found)
    return found


def _holds_only_results(folder: Path) -> bool:
    """Whether each image in a folder with records has one, so that none is a patient's."""
    files, folders = archives.listing(folder)
    images = (naming.stem_of(path.name) for path in files if path.name.lower().endswith(naming.IMAGE_SUFFIXES))
    unknown = (stem for stem in images if not (folder / RECORDS_FOLDER / f"{stem}.json").exists())
    return all(each.name == CHECKS_FOLDER for each in folders) and not any(map(naming.sequence_of, unknown))


def _unzipped(folder: Path) -> str:
    return re.sub(r"\.zip$", "", folder.name, flags=re.IGNORECASE)


def _among(finding: Finding, findings: list[Finding]) -> bool:
    return any(finding is each for each in findings)


def _is_part(finding: Finding, folder: Path) -> bool:
    """Whether the folder holds one sequence or the labels of a patient, and is not a patient with a single scan."""
    roles = {one.role for one in finding.candidates} - {None}
    if finding.instances or len(roles) != 1 or home_of(finding.folder) != folder:
        return False
    return role_of(folder.name) is not None


def _one_of_each(folder: Path, found: list[Finding]) -> list[Finding]:
    """Converted files stand for the DICOM study beside them, unless they are fewer sequences."""
    here = [each for each in found if each.sequences and home_of(each.folder) == home_of(folder)]
    converted, studies = [each for each in here if not each.instances], [each for each in here if each.instances]
    if len(converted) != 1 or len(studies) != 1:
        return found
    spare, kept = sorted([*studies, *converted], key=lambda each: len(each.sequences))
    if not any(one.role == LABELS for one in kept.candidates):
        kept.candidates += [one for one in spare.candidates if one.role == LABELS]
    return [each for each in found if each is not spare]


def _with_labels_attached(folder: Path, found: list[Finding]) -> list[Finding]:
    """Labels that lie apart from their scans go to the patient whom they name, or to the only one."""
    patients, kept = [each for each in found if each.sequences], []
    for finding in found:
        owners = []
        if {one.role for one in finding.candidates} == {LABELS} and not finding.instances:
            home = home_of(finding.folder)
            if home == home_of(folder) or (home.parent == folder and role_of(home.name) == LABELS):
                owners = [p for p in patients if finding.key in (p.key or None, _unzipped(home_of(p.folder)))]
                if not owners and len(patients) == 1:
                    name = patients[0].key or _unzipped(home_of(patients[0].folder))
                    owners = patients if shape_of_name(finding.key) != shape_of_name(name) else []
        if len(owners) == 1:
            owners[0].candidates += finding.candidates
        else:
            kept.append(finding)
    return kept


def _without_accessories(folder: Path, found: list[Finding]) -> list[Finding]:
    """What has no scans is no patient of its own if it lies in one's folder, or loose above the patients' folders."""
    patients = [each for each in found if each.sequences]
    owner = patients[0] if len(patients) == 1 and home_of(patients[0].folder) == home_of(folder) else None
    flat = any(each.folder == folder for each in patients)
    kept: list[Finding] = []
    for finding in found:
        if finding.sequences or (finding.key and finding.folder == folder and (flat or finding.problem)):
            kept.append(finding)
        elif finding.instances:
            if not (owner and owner.instances and _is_same_visit(owner, finding)):
                kept.append(finding)
        elif owner and not (owner.key and finding.folder == owner.folder):
            if finding.problem:
                owner.notes.append(Caution("A part of the patient's folder cannot be read, so a scan may be missing."))
        elif patients and finding.folder == folder and not (finding.problem or _named_like(finding, patients)):
            continue
        # The folders of one patient who has no scan, such as "dwi" and "func", make one row.
        elif twin := next((each for each in kept if _is_twin(each, finding)), None):
            twin.candidates += finding.candidates
        else:
            kept.append(finding)
    return kept


def _is_same_visit(one: Finding, other: Finding) -> bool:
    return (study_of(one).person, study_of(one).date) == (study_of(other).person, study_of(other).date)


def _is_twin(one: Finding, other: Finding) -> bool:
    plain = not (one.sequences or one.instances or one.problem or other.problem)
    keys_agree = one.key == other.key or shape_of_name(one.key) != shape_of_name(other.key)
    return plain and keys_agree and home_of(one.folder) == home_of(other.folder)


def _named_like(finding: Finding, patients: list[Finding]) -> bool:
    shapes = {shape_of_name(each.key or home_of(each.folder).name) for each in patients}
    return bool(finding.key) and shape_of_name(finding.key) in shapes


def _unread(folder: Path, files: list[Path], shapes: set[str], alone: bool) -> list[Finding]:
    """Patients who came packed, or in a format that is not read."""
    found = []
    for path in files:
        ending = next((each for each in (*_PACKED, *_OTHER_FORMATS) if path.name.lower().endswith(each)), "")
        stem = path.name[: len(path.name) - len(ending)]
        if ending and (alone or shape_of_name(stem) in shapes) and not archives.is_folder(folder / stem):
            remedy = (
                "is an archive that is not read. Unpack it"
                if ending in _PACKED
                else "is in a format that is not read. Convert it to NIfTI"
            )
            found.append(Finding(folder, key="" if alone else stem, problem=f"A {ending} file in {folder} {remedy}."))
    return found[:1] if alone else found
