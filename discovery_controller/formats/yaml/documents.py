"""YAML and JSON as Go's Kubernetes and OCM tools read them, within limits.

Every result is made of JSON values alone (string keys, finite numbers, integers of at most 64
bits), nests at most 200 deep and shares no list or dict. Reading YAML gives way to other threads
throughout, so a worker thread can parse a large file beside the event loop.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import yaml

from discovery_controller.formats.errors import FormatError, LimitError
from discovery_controller.formats.text import clean_text, decode_text
from discovery_controller.formats.yaml.events import read_documents
from discovery_controller.formats.yaml.json_documents import NotJsonError, read_json
from discovery_controller.formats.yaml.positions import KeyPath, Outline, read_outlines
from discovery_controller.formats.yaml.scalars import resolve_plain

_LIKE_JSON = re.compile(r'[ \t\n]*+(?:\[|\{[ \t\n]*+["}])')


class _Source:
    """The text of a file. Lines are only wanted for errors, so they are found on first use."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def outlines(self) -> dict[int, Outline]:
        return {outline.line: outline for outline in read_outlines(self._text)}


@dataclass(frozen=True, slots=True)
class Document:
    """One document of a file. `number` counts the documents that are not empty, from 1."""

    value: Any = field(repr=False)
    number: int
    line: int
    _source: _Source = field(repr=False, compare=False)

    def line_of(self, path: Iterable[str | int]) -> int:
        """Return the line of a key path like ("spec", "ports", 0), or of as much as exists."""
        outline = self._outline()
        for step in path:
            if step not in outline.members:
                break
            outline = outline.members[step]
        return outline.line

    def repeated_keys(self) -> list[tuple[KeyPath, int]]:
        """Return the path and line of each key that replaces an earlier one, in file order."""
        return sorted(self._outline().repeated_keys(), key=lambda repeat: repeat[1])

    def tags(self) -> list[tuple[KeyPath, str]]:
        """Return the path of each value that is written with a tag, and that tag in full."""
        return list(self._outline().tags())

    def _outline(self) -> Outline:
        return self._source.outlines.get(self.line, Outline(self.line))


def load_documents(data: bytes | str, *, max_values: int | None = None) -> list[Document]:
    """Read every document that is not empty, or raise `FormatError`.

    `max_values` bounds the scalars, lists and mappings written in the file (keys aside), and so
    its size in memory.
    """
    text = clean_text(data) if isinstance(data, str) else decode_text(data)
    source = _Source(text)
    found = _read(text, max_values)
    return [Document(value, number, line, source) for number, (value, line) in enumerate(found, 1)]


def load_yaml(data: bytes | str, *, max_values: int | None = None) -> Any:
    """Read a file of one document; an empty file gives None. Raises `FormatError`."""
    documents = load_documents(data, max_values=max_values)
    if len(documents) > 1:
        raise FormatError("a second document begins here, but one is expected", documents[1].line)
    return documents[0].value if documents else None


def _read(text: str, max_values: int | None) -> list[tuple[Any, int]]:
    if not _LIKE_JSON.match(text):
        return read_documents(text, max_values)
    try:
        return read_json(text, max_values)
    except NotJsonError as error:
        as_json = error
    try:
        return read_documents(text, max_values)
    except LimitError:
        raise
    except FormatError as as_yaml:
        # The reader that got further knows better what the author meant to write.
        raise (as_yaml if (as_yaml.line or 0) > (as_json.line or 0) else as_json) from None


# Line breaks that only some readers know, and the marks that reorder text on a screen.
_ESCAPED = re.compile("[\x85\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # PyYAML quotes what it would misread itself; this adds what Go would.
        style = None
        if not isinstance(resolve_plain(text), str) or _ESCAPED.search(text):
            style = '"'
        elif "\n" in text:
            style = "|"
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(str, _Dumper.represent_text)


def dump_yaml(value: Any) -> str:
    """Write JSON values, keys in their order, so that Go, PyYAML and we all read them back."""
    text = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=-1)
    return _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04X}", text)
