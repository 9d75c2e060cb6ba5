"""Where keys stand in a YAML text. Only error messages need this, so it is a second pass."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from yaml import YAMLError
from yaml._yaml import CParser
from yaml.events import (
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

KeyPath = tuple[str | int, ...]


@dataclass(slots=True)
class Outline:
    """Where a value stands in the text, and its members by key or index."""

    line: int
    tag: str | None = None
    members: dict[str | int, "Outline"] = field(default_factory=dict)
    repeats: list[tuple[str, int]] = field(default_factory=list)

    def repeated_keys(self, path: KeyPath = ()) -> Iterator[tuple[KeyPath, int]]:
        yield from (((*path, key), line) for key, line in self.repeats)
        for step, member in self.members.items():
            if member.members:
                yield from member.repeated_keys((*path, step))

    def tags(self, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
        if self.tag is not None:
            yield path, self.tag
        for step, member in self.members.items():
            yield from member.tags((*path, step))


def read_outlines(text: str) -> list[Outline]:
    """Return the outline of each document of a text that has already passed the limits."""
    events: Iterator[Any] = iter(CParser(text).get_event, None)
    try:
        return [_outline(next(events), events) for e in events if type(e) is DocumentStartEvent]
    except YAMLError:
        return []  # Some JSON is not YAML, such as a string with an escaped surrogate pair.


def _outline(start: Any, events: Iterator[Any]) -> Outline:
    outline = Outline(start.start_mark.line + 1, getattr(start, "tag", None))
    if type(start) is SequenceStartEvent:
        while type(event := next(events)) is not SequenceEndEvent:
            outline.members[len(outline.members)] = _outline(event, events)
    elif type(start) is MappingStartEvent:
        while type(key := next(events)) is not MappingEndEvent:
            member = _outline(next(events), events)
            member.line = key.start_mark.line + 1
            if type(key) is ScalarEvent:
                if key.value in outline.members and key.value != "<<":
                    outline.repeats.append((key.value, member.line))
                outline.members[key.value] = member
    return outline


def repeated_top_keys(text: str) -> Iterator[tuple[int, str, int]]:
    """The line of a document, a key that it repeats at the top, and the line of that key.

    Unlike an outline, this takes no memory for what lies deeper.
    """
    depth = start = position = 0
    seen: set[str] | None = None
    events: Iterator[Any] = iter(CParser(text).get_event, None)
    with suppress(YAMLError):
        for event in events:
            kind = type(event)
            if kind is MappingEndEvent or kind is SequenceEndEvent:
                depth -= 1
                continue
            if depth == 0:
                start, position = event.start_mark.line + 1, 0
                seen = set() if kind is MappingStartEvent else None
            elif depth == 1 and seen is not None:
                if position % 2 == 0 and kind is ScalarEvent:
                    if event.value in seen:
                        yield start, event.value, event.start_mark.line + 1
                    seen.add(event.value)
                position += 1
            if kind is MappingStartEvent or kind is SequenceStartEvent:
                depth += 1
