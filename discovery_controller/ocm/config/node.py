"""Typed access to a parsed config document.

An error gives the place of a value and never the value, nor a key that the author chose: in a
broken file, anything may be a password.
"""

import unicodedata
from dataclasses import dataclass, field
from typing import Any

from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.formats.yaml.documents import Document, load_documents
from discovery_controller.ocm.errors import ConfigError

# What a Secret or ConfigMap can hold.
MAX_CONFIG_BYTES = MIB


def read_nodes(data: bytes | str, source: str) -> list["ConfigNode"]:
    """Return the root of each document in a file."""
    if len(data) > MAX_CONFIG_BYTES:
        raise ConfigError(f"{source} is larger than the limit of {format_size(MAX_CONFIG_BYTES)}")
    try:
        documents = load_documents(data)
    except FormatError as error:
        raise ConfigError(f"{source}: {error}") from None
    return [ConfigNode(document.value, source, document) for document in documents]


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name[:100]))).lower()


@dataclass(frozen=True, slots=True)
class ConfigNode:
    value: Any = field(repr=False)
    source: str
    document: Document
    path: tuple[str | int, ...] = field(default=(), repr=False)
    place: str = ""

    def error(self, problem: str) -> ConfigError:
        line = self.document.line_of(self.path)
        return ConfigError(f"{self.source}: line {line}: {self.place or 'the document'} {problem}")

    def __getitem__(self, name: str) -> "ConfigNode":
        """Return a field, whose value is None if absent. As in Go, its case does not matter."""
        mapping = self.mapping()
        key = name
        if key not in mapping:
            key = next((other for other in mapping if other.lower() == name.lower()), name)
        return self._child(mapping.get(key), key, f".{name}" if self.place else name)

    def mapping(self) -> dict[str, Any]:
        if self.value is not None and not isinstance(self.value, dict):
            raise self.error("must be a mapping")
        return self.value or {}

    def entries(self) -> list[tuple[str, "ConfigNode"]]:
        """Return the members of a mapping with free-form keys; errors place them by position."""
        return [
            (key, self._child(value, key, f"[{index}]"))
            for index, (key, value) in enumerate(self.mapping().items())
        ]

    def elements(self) -> list["ConfigNode"]:
        if self.value is not None and not isinstance(self.value, list):
            raise self.error("must be a list")
        return [self._child(item, i, f"[{i}]") for i, item in enumerate(self.value or ())]

    def text(self) -> str:
        if self.value is not None and not isinstance(self.value, str):
            hint = "" if isinstance(self.value, dict | list) else "; put the value in quotes"
            raise self.error(f"must be a string{hint}")
        return self.value or ""

    def integer(self) -> int:
        if type(self.value) is not int:
            raise self.error("must be a whole number")
        return self.value

    def boolean(self) -> bool:
        if type(self.value) is not bool:
            raise self.error("must be true or false")
        return self.value

    def type_name(self, *known: str) -> str:
        """Return the field `type` without its version.

        Where unknown types are skipped, pass the known ones: a slip of case or punctuation in one
        of them is then an error instead of an entry that silently does nothing.
        """
        if not (name := self["type"].text().partition("/")[0]):
            raise self.error("has no type")
        if known and name not in known:
            for candidate in known:
                if _letters(name) == _letters(candidate):
                    raise self["type"].error(f"is misspelt: write {candidate}")
        return name

    def _child(self, value: Any, step: str | int, place: str) -> "ConfigNode":
        return ConfigNode(value, self.source, self.document, (*self.path, step), self.place + place)
