"""What the dataset.json of the Decathlon and of nnU-Net says about channels and labels."""

import json
from pathlib import Path
from typing import Any

from braintumorseg.errors import InputError
from braintumorseg.images.classes import CORE, ENHANCING, OEDEMA, TUMOUR, UNENHANCED_CORE, class_named


def declared_channels(image: Path) -> dict[int, str] | None:
    description = _description(image)
    channels = description.get("channel_names") or description.get("modality")
    if not isinstance(channels, dict):
        return None
    return {int(index): str(name) for index, name in channels.items() if index.isdecimal()}


def declared_classes(labels: Path) -> dict[int, str] | None:
    """Names that we do not know stay as they are."""
    entries = _description(labels).get("labels")
    if not isinstance(entries, dict):
        return None
    members: dict[str, set[int]] = {}
    for key, entry in entries.items():
        name, values = (str(entry), key) if key.isdecimal() else (key, entry)
        numbers = {int(value) for value in (values if isinstance(values, list) else [values]) if str(value).isdecimal()}
        members.setdefault(class_named(name) or name, set()).update(numbers - {0})
    # nnU-Net may list nested regions; each value then belongs to the smallest region that holds it.
    remainder = {}
    if members.get(CORE, set()) & members.get(TUMOUR, set()):
        remainder[TUMOUR] = OEDEMA
    if ENHANCING in members:
        remainder[CORE] = UNENHANCED_CORE
    largest_first = sorted(members, key=lambda name: -len(members[name]))
    return dict(sorted({value: remainder.get(name, name) for name in largest_first for value in members[name]}.items()))


def _description(member: Path) -> dict[str, Any]:
    """It lies beside the file or beside the file's folder."""
    for folder in member.absolute().parents[:2]:
        path = folder / "dataset.json"
        if path.is_file():
            try:
                content = json.loads(path.read_bytes())
            except UnicodeDecodeError as error:
                raise InputError(f"Cannot read {path}: it is not saved as UTF-8, as JSON must be.") from error
            except (OSError, ValueError, RecursionError) as error:
                raise InputError(f"Cannot read {path}: {error}.") from error
            return content if isinstance(content, dict) else {}
    return {}
