"""Builds JSON values from libyaml's event stream.

PyYAML's composer recurses in C, so deep input overflows the stack, and it holds the GIL for a
whole document. The event parser does neither, and skipping the node tree is several times faster.
"""

import re
import sys
import time
from typing import Any

from yaml import MarkedYAMLError, YAMLError
from yaml._yaml import CParser
from yaml.events import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)
from yaml.reader import ReaderError

from discovery_controller.formats.errors import FormatError, LimitError
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.formats.yaml.scalars import (
    json_number,
    resolve_plain,
    resolve_tagged,
    scalar_text,
)

MAX_DEPTH = 200
MAX_ALIAS_VALUES = 400_000
MAX_ALIAS_TEXT = 16 * MIB
TOO_DEEP = f"nesting is deeper than the limit of {MAX_DEPTH} levels"

# libyaml compares each %TAG directive with all before it and copies its prefix at every use.
_MAX_TAG_DIRECTIVES = 100
_LINE_BREAKS = "\n\x85\u2028\u2029"
_TAG_DIRECTIVE = re.compile(f"(?<![^{_LINE_BREAKS}])%TAG[ \t][^{_LINE_BREAKS}]*")
_MAX_TAG_DIRECTIVE_LENGTH = 1024

# Release the GIL about once a millisecond. Otherwise an event loop on another thread would wait
# 5 ms for it after each system call.
_VALUES_PER_PAUSE = 400

_MERGE_TAG = "tag:yaml.org,2002:merge"  # yq writes it out.

# What the open collection expects next, when that is not the value of a string key.
_ITEM, _KEY, _MERGE, _UNSEEN = object(), object(), object(), object()


def too_many_values(limit: int) -> LimitError:
    return LimitError(f"there are more values than the limit of {limit:,}")


def read_documents(text: str, max_values: int | None) -> list[tuple[Any, int]]:
    """Return the value and first line of each document that is not empty."""
    _check_directives(text)
    try:
        parser = CParser(text)
        builder = _ValueBuilder(parser, max_values)
        documents = []
        while (event := parser.get_event()) is not None:
            if type(event) is DocumentStartEvent:
                line = _line(parser.peek_event())
                if (value := builder.read_document()) is not None:
                    documents.append((value, line))
    except (YAMLError, UnicodeError) as error:
        failure = _describe(error, text)
    else:
        return documents
    # Raised out here so that it carries no link to an exception that holds the input.
    raise failure


class _ValueBuilder:
    def __init__(self, parser: CParser, max_values: int | None) -> None:
        self._max_values = sys.maxsize if max_values is None else max_values
        self._values_left = self._max_values
        self._parser = parser
        self._anchors: dict[str, Any] = {}
        # Keys and many values repeat: resolve each spelling once and share the string.
        self._plain: dict[str, Any] = {}
        self._alias_values = 0
        self._alias_text = 0

    def read_document(self) -> Any:
        # One loop over local names, because it runs once for every token of the file.
        next_event = self._parser.get_event
        plain = self._plain
        values_left = self._values_left
        pause_at = max(values_left - _VALUES_PER_PAUSE, 0)
        anchors = self._anchors = {}
        document: list[Any] = []
        collection: Any = document
        slot: Any = _ITEM
        outer: list[tuple[Any, Any, str | None]] = []
        event: Any = None
        try:
            while True:
                event = next_event()
                kind = type(event)
                if kind is ScalarEvent:
                    value = event.value
                    if event.tag is not None:
                        if event.tag == _MERGE_TAG and slot is _KEY:
                            slot = _MERGE
                            continue
                        value = resolve_tagged(event.tag, value)
                    elif not event.style:
                        text = value
                        value = plain.get(text, _UNSEEN)
                        if value is _UNSEEN:
                            if text == "<<" and slot is _KEY:
                                slot = _MERGE
                                continue
                            value = resolve_plain(text)
                            if text != "<<":
                                plain[text] = value
                    if event.anchor is not None:
                        anchors[event.anchor] = value
                elif kind is MappingStartEvent or kind is SequenceStartEvent:
                    if len(outer) == MAX_DEPTH:
                        raise LimitError(TOO_DEEP)
                    outer.append((collection, slot, event.anchor))
                    if event.anchor is not None:
                        anchors.pop(event.anchor, None)
                    collection, slot = ({}, _KEY) if kind is MappingStartEvent else ([], _ITEM)
                    continue
                elif kind is MappingEndEvent or kind is SequenceEndEvent:
                    value = collection
                    collection, slot, anchor = outer.pop()
                    if anchor is not None:
                        anchors.setdefault(anchor, value)
                elif kind is AliasEvent:
                    value = self._expand(event.anchor, len(outer))
                else:
                    self._values_left = values_left
                    return document[0]

                if slot is _KEY:
                    slot = value if type(value) is str else _key_text(value)
                    continue
                values_left -= 1
                if values_left < pause_at:
                    if values_left < 0:
                        raise too_many_values(self._max_values)
                    pause_at = max(values_left - _VALUES_PER_PAUSE, 0)
                    time.sleep(0)
                if type(value) is float:
                    value = json_number(value)
                if slot is _ITEM:
                    collection.append(value)
                    continue
                if slot is _MERGE:
                    _merge(collection, value)
                else:
                    collection[slot] = value
                slot = _KEY
        except FormatError as error:
            raise type(error)(error.problem, _line(event)) from None

    def _expand(self, anchor: str, depth: int) -> Any:
        if anchor not in self._anchors:
            raise FormatError(
                "an alias names no finished anchor; quote a value that begins with '*'"
            )
        return self._copy(self._anchors[anchor], depth)

    def _copy(self, value: Any, depth: int) -> Any:
        """Copy, so that the limits see the expanded size and no caller meets a shared object."""
        self._alias_values += 1
        if self._alias_values > MAX_ALIAS_VALUES:
            raise LimitError(f"aliases expand past the limit of {MAX_ALIAS_VALUES:,} values")
        kind = type(value)
        if kind is str:
            self._alias_text += len(value)
            if self._alias_text > MAX_ALIAS_TEXT:
                raise LimitError(f"aliases expand past the limit of {format_size(MAX_ALIAS_TEXT)}")
        if kind is not dict and kind is not list:
            return value
        if depth == MAX_DEPTH:
            raise LimitError(TOO_DEEP)
        copy, depth = self._copy, depth + 1
        if kind is list:
            return [copy(item, depth) for item in value]
        return {copy(key, depth): copy(item, depth) for key, item in value.items()}


def _key_text(value: Any) -> str:
    if value is None:
        raise FormatError("a key is empty or null; quote it")
    if isinstance(value, dict | list):
        raise FormatError("a key is a list or a mapping; quote text that begins with '{' or '['")
    return scalar_text(value)


def _merge(mapping: dict[str, Any], value: Any) -> None:
    """Apply `<<` where it stands: as in Go, it also replaces keys written above it."""
    for source in reversed(value) if isinstance(value, list) else (value,):
        if not isinstance(source, dict):
            raise FormatError("the merge key '<<' needs a mapping or a list of mappings")
        mapping.update(source)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _check_directives(text: str) -> None:
    if "%TAG" not in text:
        return
    for count, directive in enumerate(_TAG_DIRECTIVE.finditer(text), 1):
        if count > _MAX_TAG_DIRECTIVES or len(directive[0]) > _MAX_TAG_DIRECTIVE_LENGTH:
            raise LimitError(
                f"%TAG directives are past the limit of {_MAX_TAG_DIRECTIVES}, "
                f"each of {_MAX_TAG_DIRECTIVE_LENGTH:,} characters"
            )


def _describe(error: Exception, text: str) -> FormatError:
    """Translate a parser error. libyaml's own phrases are constants and quote nothing."""
    if isinstance(error, ReaderError):
        line = text.encode().count(b"\n", 0, error.position) + 1
        return FormatError(f"invalid YAML: {error.reason}", line)
    if not isinstance(error, MarkedYAMLError) or error.problem_mark is None:
        return FormatError("invalid YAML: the text holds a malformed Unicode character")
    mark = error.problem_mark
    # Newer builds of libyaml have a higher limit of their own, which they meet while looking ahead.
    if "nesting depth" in (error.problem or ""):
        return LimitError(TOO_DEEP, mark.line + 1)
    problem = f"invalid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != mark.line:
        problem += f" {error.context} that begins on line {error.context_mark.line + 1}"
    # The parser often notices a fault one line after it.
    *before, faulty = text.split("\n", mark.line + 1)[: mark.line + 1][-2:]
    return FormatError(problem + _hint(faulty, "".join(before)), mark.line + 1)


def _hint(line: str, line_before: str) -> str:
    if line.lstrip(" ").startswith("\t"):
        return "; indent with spaces, not tabs"
    if line.startswith("```"):
        return "; remove the Markdown code fence"
    if "\N{NO-BREAK SPACE}" in line + line_before:
        return "; replace the no-break space on this line or the one before with a plain one"
    if any(text.lstrip().startswith("//") for text in (line, line_before)):
        return "; '//' does not begin a comment in JSON or YAML"
    return ""
