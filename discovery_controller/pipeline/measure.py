"""Collects a payload's items while measuring their JSON form, one item at a time."""

import hashlib
import math
from typing import Any, NamedTuple

import orjson

from discovery_controller.pipeline.errors import MarshalError, PayloadTooLargeError
from discovery_controller.pipeline.results import Json, Payload, PayloadLimit
from discovery_controller.pipeline.workers import Work

_BYTES_PER_UNIT = 64


class Measured(NamedTuple):
    items: list[Json]
    size: int
    sha256: str


def measure(payload: Payload, limit: PayloadLimit | None, work: Work) -> Measured:
    """Past the limit items are only counted: the refusal gives the size, and hides no error."""
    items: list[Json] = []
    digest = hashlib.sha256(b"[")
    size = len(b"[]")
    count = 0
    for item in payload.items:
        count += 1
        encoded = _encode(item, count)
        # orjson writes NaN and the infinities as null. Descriptors hold neither.
        if payload.field == "extracted" and b"null" in encoded:
            _refuse_non_finite(item, count)
        separator = b"," if count > 1 else b""
        size += len(separator) + len(encoded)
        if limit is None or size <= limit.max_bytes:
            items.append(item)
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
    return Measured(items, size, digest.hexdigest())


def _encode(item: object, number: int) -> bytes:
    if not isinstance(item, dict):
        raise MarshalError(f"result {number} is a {type(item).__name__}, not an object")
    try:
        return orjson.dumps(item, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError as error:
        raise MarshalError(f"result {number} has no JSON form: {error}") from error


def _refuse_non_finite(item: Json, number: int) -> None:
    for name, field in item.items():
        waiting: list[Any] = [field]
        while waiting:
            value = waiting.pop()
            if isinstance(value, dict):
                waiting.extend(value.values())
            elif isinstance(value, list | tuple):
                waiting.extend(value)
            elif isinstance(value, float) and not math.isfinite(value):
                kind = "NaN" if math.isnan(value) else "an infinity"
                raise MarshalError(
                    f'field "{name}" of result {number} holds {kind}, which JSON cannot express'
                )
