"""Converts between JSON values and CEL values."""

import base64
from decimal import Decimal
from typing import Any

from discovery_controller.cel.errors import CostError, EvaluationError
from discovery_controller.cel.library.time_text import go_duration, rfc3339
from discovery_controller.cel.meter import COST_LIMIT, VISIT, Budget, text_cost
from discovery_controller.cel.values import (
    INT_MAX,
    NONE,
    SECOND,
    Duration,
    Optional,
    Timestamp,
    Uint,
    Value,
    describe,
    plain_key,
)

# Deeper than any descriptor is nested, and shallow enough for JSON encoders.
MAX_RESULT_DEPTH = 230

_EXACT = 2**53
_REPORT_EVERY = 2_000


def from_json(value: Any) -> Value:
    """The value with every number a double. Parts that hold no integer are shared, not copied."""
    kind = type(value)
    if kind is dict:
        entries = value.items()
    elif kind is list:
        entries = enumerate(value)
    else:
        return float(value) if kind is int else value
    result = value
    for key, item in entries:
        if type(item) is not str and (converted := from_json(item)) is not item:
            if result is value:
                result = value.copy()
            result[key] = converted
    return result


def to_json(value: Value, budget: Budget | None = None) -> Any:
    """A result as JSON values. NaN and the infinities stay, for the encoder to refuse.

    The result has a cost limit of its own, on its size once written out. A part that occurs
    twice is converted once, stays shared, and counts twice.
    """
    conversion = _Conversion(budget)
    result = conversion.convert(value, 0)
    conversion.account()
    return result


class _Conversion:
    __slots__ = ("_budget", "_cost", "_done", "_height", "_reported")

    def __init__(self, budget: Budget | None) -> None:
        self._budget = budget
        self._cost = self._reported = 0.0
        self._height = 0  # the deepest level reached inside the container being converted
        self._done: dict[int, tuple[Any, float, int]] = {}

    def account(self) -> None:
        if self._cost > COST_LIMIT:
            raise CostError(
                f"cost limit exceeded: a result may take {COST_LIMIT:,} units, about 30 MB as JSON"
            )
        if self._budget is not None:
            self._budget.spend(self._cost - self._reported)
        self._reported = self._cost

    def convert(self, value: Value, depth: int) -> Any:
        while type(value) is Optional:
            self._cost += VISIT
            value = None if value is NONE else value.value
        kind = type(value)
        if kind is not dict and kind is not list:
            # Bytes are priced before they are encoded, as they may be large.
            result = value if kind is str or kind is bytes else _scalar(value)
            if kind is bytes:
                self._cost += text_cost(value, len(value) * 4 // 3)
            self._cost += VISIT + (text_cost(result) if type(result) is str else 0)
            if self._cost - self._reported > _REPORT_EVERY:
                self.account()
            return base64.b64encode(value).decode() if kind is bytes else result
        if (done := self._done.get(id(value))) is None:
            done = self._done[id(value)] = self._container(value, depth)
        else:
            self._cost += done[1]
        self._height = max(self._height, depth + done[2])
        if self._height > MAX_RESULT_DEPTH:
            raise _too_deep()
        if self._cost - self._reported > _REPORT_EVERY:
            self.account()
        return done[0]

    def _container(self, value: Value, depth: int) -> tuple[Any, float, int]:
        """The converted container, its cost and its number of levels."""
        if depth >= MAX_RESULT_DEPTH:
            raise _too_deep()
        cost_before, height_outside = self._cost, self._height
        self._cost += 2 * VISIT
        self._height = depth = depth + 1
        result: Any
        if type(value) is list:
            result = []
            for item in value:
                result.append(self.convert(item, depth))
        else:
            result = {}
            for key, item in value.items():
                if type(key) is not str:
                    found = describe(plain_key(key))
                    raise EvaluationError(f"a map in a result needs string keys, found {found}")
                self._cost += text_cost(key)
                result[key] = self.convert(item, depth)
        levels, self._height = self._height - depth + 1, height_outside
        return result, self._cost - cost_before, levels


def _too_deep() -> EvaluationError:
    return EvaluationError(f"the result is nested deeper than the limit of {MAX_RESULT_DEPTH}")


def _scalar(value: Value) -> Any:
    kind = type(value)
    if value is None or kind is bool or kind is int:
        return value
    if kind is float:
        if not value.is_integer() or abs(value) > INT_MAX:
            return value
        # Go writes the shortest digits that identify the double, and pads them with zeros.
        return int(value) if abs(value) <= _EXACT else int(Decimal(repr(value)))
    if kind is Uint:
        return int(value)
    if kind is Duration:
        return go_duration(value)
    if kind is Timestamp:
        return rfc3339(Timestamp(value.nanoseconds // SECOND * SECOND))
    raise EvaluationError(f"{describe(value)} cannot be written as JSON")
