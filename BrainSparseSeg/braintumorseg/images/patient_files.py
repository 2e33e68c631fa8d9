"""The patients among image files: which file is which sequence, and whose it is."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from braintumorseg.errors import InputError
from braintumorseg.images import annotation, archives, formats, naming, sidecars
from braintumorseg.images.acquisition import Acquisition
from braintumorseg.images.candidates import LABELS, Candidate, Finding
from braintumorseg.images.dataset_json import declared_channels
from braintumorseg.images.limits import FEWEST_SLICES
from braintumorseg.images.own_files import is_unedited_result
from braintumorseg.images.reading import Channel
from braintumorseg.images.storage import Header

_NUMBERED = re.compile(r"(.+)_(\d{4})")


def role_of(name: str) -> str | None:
    """What a file or folder of this name holds."""
    return LABELS if naming.is_labels_name(name) else naming.sequence_of(name)


def shape_of_name(name: str) -> str:
    """The same for names that were made to one pattern, such as "p7" and "p12"."""
    return re.sub(r"\d+|^[a-z]$", "#", name.lower())


def candidates_among(files: Sequence[Path], folder_name: str) -> list[Candidate]:
    """A folder's image files, less masks and our own unedited results. Those of no known use have no role."""
    # A folder that is named for a sequence alone may hold that scan of every patient.
    by_folder = role_of(folder_name) if len(files) == 1 or not naming.subject_of(folder_name) else None
    found = (_candidate(path, folder_name if by_folder else "") for path in files)
    return [candidate for candidate in found if candidate]


def patients_among(folder: Path, candidates: list[Candidate]) -> list[Finding]:
    """Those whose files are named by sequence, else those in 4-D files or numbered as nnU-Net does."""
    if not candidates:
        return []
    if Finding(folder, candidates).sequences:
        groups = _by_visit(candidates) or _by_subject(candidates)
        return [Finding(folder, group, key if len(groups) > 1 else "") for key, group in groups.items()]
    stacked = _in_channels(folder, [one for one in candidates if one.role is None])
    labels = [one for one in candidates if one.role == LABELS]
    if len(stacked) == 1:
        stacked[0].candidates += labels
        return stacked
    subjects = dict.fromkeys(one.subject for one in labels)
    alone = [Finding(folder, [one for one in labels if one.subject == key], key) for key in subjects]
    return [*stacked, *alone] or [Finding(folder, candidates)]


def _candidate(path: Path, folder_name: str) -> Candidate | None:
    header = None
    with suppress(InputError):  # Reading it names the cause.
        header = formats.read_header(path)
    name = path.name if role_of(path.name) or not folder_name or naming.names_other_scan(path.name) else folder_name
    tag = annotation.texts_in(header.metadata)[0] if header else ""
    if naming.is_mask_name(path.name) or (tag and (role_of(name) != LABELS or _is_ours(path, tag))):
        return None
    subject = naming.subject_of(path.name) or naming.subject_of(folder_name)
    if role_of(name) == LABELS:
        return Candidate(LABELS, path, name, subject)
    try:
        acquisition = sidecars.recorded_acquisition(path)
    except (InputError, OSError) as error:
        is_other = naming.names_other_scan(name) or (naming.bids_entities(name) and not role_of(name))
        return Candidate(role_of(name), path, name, subject, Acquisition(), problem=None if is_other else str(error))
    if naming.bids_entities(name):
        # BIDS has settled the weighting. The agent is often left to the sidecar.
        acquisition, role = acquisition or Acquisition(), naming.sequence_of(name)
        role = "t1c" if role == "t1" and acquisition.contrast(name) else role
    else:
        role = acquisition.sequence(name) if acquisition else naming.sequence_of(name)
    if sidecars.has_gradient_table(path) or (acquisition and header and not _is_one_volume(header)):
        role = None
    return Candidate(role, path, name, subject, acquisition, header.grid if header and _is_one_volume(header) else None)


def _is_one_volume(header: Header) -> bool:
    return header.volumes == 1 and min(header.grid.size) >= FEWEST_SLICES


def _is_ours(path: Path, tag: str) -> bool:
    # The first release did not mark its results, but its manual called them this.
    if annotation.counts_in(tag) is None:
        return naming.stem_of(path.name).lower().removesuffix(".seg") == "labels"
    return tag.endswith(annotation.AUTOMATIC_MARK) and is_unedited_result(path)


def _by_visit(candidates: list[Candidate]) -> dict[str, list[Candidate]]:
    """By what tells visits apart for certain: BIDS entities, sidecars, and dates in the names."""
    for visit_of in (_bids_visit, lambda one: sidecars.recorded_visit(Path(one.source)), _named_date):
        visits = [(visit_of(one), one) for one in candidates]
        scanned = dict.fromkeys(visit for visit, one in visits if one.role not in (None, LABELS))
        if len(scanned) > 1 and all(scanned):
            keys = dict.fromkeys(visit for visit, _ in visits if visit)
            groups = {key: _by_subject([one for visit, one in visits if visit == key]) for key in keys}
            return {
                _visit_key(key, subject, len(inner)): group
                for key, inner in groups.items()
                for subject, group in inner.items()
            }
    return {}


def _visit_key(visit: str, subject: str, patients: int) -> str:
    """A sidecar's patient ID is not put into a name, so its files' subject stands in."""
    day = visit.rpartition(" ")[2]
    return subject or (visit if patients == 1 and visit == day else day)


def _bids_visit(one: Candidate) -> str:
    return one.subject if naming.bids_entities(one.name) else ""


def _named_date(one: Candidate) -> str:
    return str(naming.date_in(one.name) or "")


def _by_subject(candidates: list[Candidate]) -> dict[str, list[Candidate]]:
    """One patient, unless the names show several. The key is empty where the files share no subject."""
    scans = [one for one in candidates if one.role not in (None, LABELS)]
    sequences = defaultdict[str, set[str | None]](set)
    for one in scans:
        sequences[one.subject].add(one.role)
    roles = {one.role for one in scans}
    keys = [subject for subject, own in sequences.items() if len(own) > 1 or (len(roles) == 1 and all(sequences))]
    shapes, repeats = set(map(shape_of_name, keys)), len(roles) < len(scans)
    groups = defaultdict[str, list[Candidate]](list)
    strays = []
    for one in candidates:
        subject = one.subject
        owner = max(
            (key for key in keys if not key or re.match(rf"{re.escape(key)}([\W_]|$)", subject)), key=len, default=None
        )
        start = re.match(r"\D*\d+", subject)
        if owner is not None:
            groups[owner].append(one)
        elif start and shape_of_name(start[0]) in shapes and one not in scans:
            groups[start[0]].append(one)
        elif keys and subject and (shape_of_name(subject) in shapes or (repeats and one in scans)):
            groups[subject].append(one)
        else:
            strays.append(one)
    with_scans = [key for key, group in groups.items() if any(one in scans for one in group)]
    if len(with_scans) <= 1:
        groups[next(iter(with_scans), "")] += strays
    elif any(one in scans for one in strays):
        groups[""] += strays
    return dict(groups)


def _in_channels(folder: Path, unnamed: list[Candidate]) -> list[Finding]:
    patients: dict[str, Finding] = {}
    plain = []
    for one in unnamed:
        path = Path(one.source)
        if one.acquisition or naming.names_other_scan(path.name) or sidecars.has_gradient_table(path):
            continue
        name, number = _name_and_number(path)
        try:
            if found := _channels(path, number):
                patients.setdefault(name, Finding(folder, _labels_beside(path, name), name)).candidates += found
            else:
                plain.append(Finding(folder, [one], name))
        except InputError as error:
            patients[name] = Finding(folder, key=name, problem=str(error))
    shapes = set(map(shape_of_name, patients))
    return [*patients.values(), *(each for each in plain if shape_of_name(each.key) in shapes)]


def _name_and_number(path: Path) -> tuple[str, int | None]:
    stem = naming.stem_of(path.name)
    numbered = _NUMBERED.fullmatch(stem)
    if numbered and archives.is_file(path.with_name(path.name.replace(stem, f"{numbered[1]}_0000"))):
        return numbered[1], int(numbered[2])
    return stem, None


def _channels(path: Path, number: int | None) -> list[Candidate]:
    """The scans in a 4-D file, or the one in a file that nnU-Net has numbered."""
    count = 1 if number is not None else formats.read_header(path).volumes
    declared = declared_channels(path)
    if number is None and count == 1 and len(declared or ()) != 1:
        return []
    names = declared or (dict(enumerate(naming.SEQUENCES)) if count == len(naming.SEQUENCES) else {})
    indices = range(count) if number is None else [number]
    if not names.keys() >= set(indices) or (number is None and len(names) != count):
        raise InputError(f"The sequences of {path} are unknown: they need a dataset.json that lists them in order.")
    whole = Candidate(None, path, path.name)
    return [
        replace(
            whole,
            role=naming.sequence_of(names[index]) or names[index].lower(),
            source=Channel(path, index) if count > 1 else path,
        )
        for index in indices
    ]


def _labels_beside(image: Path, name: str) -> list[Candidate]:
    if not image.parent.name.startswith("images"):
        return []
    folder = image.parent.with_name(image.parent.name.replace("images", "labels"))
    paths = (folder / (name + suffix) for suffix in naming.IMAGE_SUFFIXES)
    return [Candidate(LABELS, path, path.name) for path in paths if archives.is_file(path)]
