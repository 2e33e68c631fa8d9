"""The names that Python can reach in both Slicer 5.10 and 5.12.

slicer_names.json was read from the headers of Slicer 5.12.3 and its CTK, and from PythonQt 4.1's Qt 5.15 wrappers, less
what 5.10 lacks. A call is written `name/` and the argument counts it accepts; `!` marks a read-only property.
"""

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

_FACTS = json.loads(Path(__file__).with_name("slicer_names.json").read_text(encoding="utf-8"))
CLASSES = frozenset(_FACTS["classes"])
UTIL = frozenset(_FACTS["util"].split())
NOT_IN_EVERY_RELEASE = frozenset(_FACTS["not_in_every_release"].split())


@dataclass
class Members:
    properties: dict = field(default_factory=dict)
    signals: dict = field(default_factory=dict)
    calls: dict = field(default_factory=dict)
    enums: set = field(default_factory=set)

    def __contains__(self, name):
        return name in self.properties or name in self.signals or name in self.calls or name in self.enums


def lineage(class_name):
    yield class_name
    for base in _FACTS["classes"][class_name].get("bases", "").split():
        yield from lineage(base)


@cache
def members_of(class_name):
    members = Members()
    for ancestor in lineage(class_name):
        facts = _FACTS["classes"][ancestor]
        members.properties = facts.get("properties", {}) | members.properties
        members.enums.update(facts.get("enums", "").split())
        for signature in facts.get("signals", []):
            members.signals.setdefault(signature.partition("(")[0], []).append(signature)
        for call in facts.get("calls", "").split():
            name, counts = call.rsplit("/", 1)
            members.calls.setdefault(name, set()).update(map(int, counts))
    return members
