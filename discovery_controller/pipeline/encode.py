"""Encodes a payload as JSON, one item at a time, to get its size and its hash."""

import hashlib
import math
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from discovery_controller.api import Summary
from discovery_controller.formats.json_types import Json
from discovery_controller.pipeline.errors import MarshalError, PayloadTooLargeError
from discovery_controller.pipeline.results import Payload, PayloadLimit
from discovery_controller.pipeline.scheduler import Work

# A comma and a position.
ITEM_OVERHEAD = 9

_BYTES_PER_UNIT = 64
_MOST_FIELDS = 1000
# orjson reserves some 250 bytes for each entry of a list, and crashes if it cannot get them.
_MAX_ENTRIES = 1_000_000


class EncodedItems:
    """The items of a result as JSON text. As objects they could take 25 times the memory."""

    def __init__(self) -> None:
        self._text = bytearray()
        self._starts = array("Q", [0])

    def __len__(self) -> int:
        return len(self._starts) - 1

    @property
    def memory(self) -> int:
        return len(self._text) + self._starts.itemsize * len(self._starts)

    def append(self, item: bytes) -> None:
        self._text += item
        self._text += b","
        self._starts.append(len(self._text))

    def between(self, start: int, end: int) -> memoryview:
        """The items from `start` up to `end`, joined by commas and without brackets."""
        return memoryview(self._text)[self._starts[start] : self._starts[end]][:-1]


@dataclass(frozen=True, slots=True)
class EncodedResult:
    items: EncodedItems
    hash: str
    graph_hash: str
    summary: Summary


class Measured(NamedTuple):
    items: list[Json]
    results: int
    size: int
    sha256: str
    fields: set[str]
    """The keys that the items have, or the first thousand of them."""


def measure(
    payload: Payload,
    limit: PayloadLimit | None,
    work: Work,
    keep_text: Callable[[bytes], None] | None = None,
) -> Measured:
    """Collect the items, or with `keep_text` pass each on as JSON and keep none as an object.

    Items past the limit are encoded and then dropped, so that the error can state the full size
    and a later item's own error is still reported.
    """
    items: list[Json] = []
    digest = hashlib.sha256(b"[")
    size = len(b"[]")
    count = 0
    fields: set[str] = set()
    for item in payload.items:
        count += 1
        if not isinstance(item, dict):
            raise MarshalError(f"result {count} is a {type(item).__name__}, not an object")
        # The other payload holds descriptors, whose values were checked when they were read.
        if payload.field == "extracted":
            _check_values(item, count, work)
        if len(fields) < _MOST_FIELDS:
            fields.update(item)
        encoded = _encode(item, count)
        separator = b"," if count > 1 else b""
        size += len(separator) + len(encoded)
        if limit is None or size <= limit.max_bytes:
            if keep_text is None:
                items.append(item)
            else:
                keep_text(encoded)
            digest.update(separator + encoded)
        else:
            items.clear()
        work.step(8 + len(encoded) // _BYTES_PER_UNIT)
    if limit is not None and size > limit.max_bytes:
        results = "1 result takes" if count == 1 else f"{count} results take"
        raise PayloadTooLargeError(
            f"{results} {size} bytes, over the limit of {limit.max_bytes}: {limit.advice}"
        )
    digest.update(b"]")
    return Measured(items, count, size, digest.hexdigest(), fields)


def _encode(item: Json, number: int) -> bytes:
    try:
        return orjson.dumps(item, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError as error:
        raise MarshalError(f"result {number} has no JSON form: {error}") from error


def _check_values(item: Json, number: int, work: Work) -> None:
    """Refuse what orjson would mishandle. It writes NaN and the infinities as null."""
    for name, field in item.items():
        if type(field) is str:
            continue
        waiting: list[Any] = [field]
        while waiting:
            value = waiting.pop()
            if isinstance(value, (dict, list, tuple)):
                if len(value) > _MAX_ENTRIES:
                    raise PayloadTooLargeError(
                        f'field "{name}" of result {number} holds {len(value):,} entries in one '
                        f"list or object, over the limit of {_MAX_ENTRIES:,}"
                    )
                work.step(len(value))
                waiting.extend(value.values() if isinstance(value, dict) else value)
            elif isinstance(value, float) and not math.isfinite(value):
                kind = "NaN" if math.isnan(value) else "an infinity"
                raise MarshalError(
                    f'field "{name}" of result {number} holds {kind}, which JSON cannot express'
                )
