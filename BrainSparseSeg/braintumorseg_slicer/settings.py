"""A module's settings, kept in its parameter node so that they are saved with the scene."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

Node = Any
"""An MRML node. Slicer's classes carry no type information."""

# Raise this when the meaning of a stored value changes, and convert older scenes where they are read.
FORMAT_VERSION = 1


class Settings:
    """Values are anything JSON can hold. One that was never set, or cannot be read, is its default."""

    def __init__(self, parameter_node: Node, defaults: Mapping[str, Any]) -> None:
        self.parameter_node = parameter_node
        self._defaults = defaults

    def __getitem__(self, name: str) -> Any:
        try:
            return decode(self.parameter_node.GetParameter(name))
        except ValueError:
            return self._defaults[name]

    def __setitem__(self, name: str, value: object) -> None:
        if name not in self._defaults:
            raise KeyError(name)
        self._stamp()
        self.parameter_node.SetParameter(name, encode(value))

    def node(self, role: str) -> Node | None:
        return self.parameter_node.GetNodeReference(role)

    def set_node(self, role: str, node: Node | None) -> None:
        if node is not self.node(role):
            self._stamp()
            self.parameter_node.SetNodeReferenceID(role, node.GetID() if node else None)
            self.parameter_node.Modified()

    def _stamp(self) -> None:
        self.parameter_node.SetParameter("formatVersion", str(FORMAT_VERSION))


def encode(value: object) -> str:
    """JSON with none of the characters that separate parameters, attributes and tags in a saved scene."""
    return re.sub(r"""[%;:|"'<>& \\]""", lambda found: f"%{ord(found[0]):02X}", json.dumps(value))


def decode(text: str | None) -> Any:
    return json.loads(unquote(text or ""))
