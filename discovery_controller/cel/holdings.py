"""Tracks the large values of one evaluation: their memory, and results cached for them.

Holding a value keeps its id from being reused. A sweep drops the values that nothing else refers
to, so a temporary copy that a loop makes in each round counts toward the limit only once.
"""

import sys
from dataclasses import dataclass, field
from typing import Any

from discovery_controller.cel.values import Value

# In cost units: the memory of one `Held`, and how much may accumulate between two sweeps.
_RECORD = 5.0
_SLACK = 4_096.0


@dataclass(slots=True)
class Held:
    value: Value
    units: float = _RECORD
    notes: dict[object, Any] = field(default_factory=dict)


def _references(held: Held) -> int:
    return sys.getrefcount(held.value)


_ONLY_HELD = _references(Held([]))


class Holdings(dict[int, Held]):
    """The tracked values by id, oldest first."""

    __slots__ = ("sweep_at", "units")

    def __init__(self) -> None:
        self.units = 0.0
        self.sweep_at = _SLACK

    def hold(self, value: Value, units: float) -> Held:
        held = self.get(id(value))
        if held is None:
            held = self[id(value)] = Held(value, _RECORD + units)
            self.units += held.units
        return held

    def sweep(self) -> None:
        # Newest first, because dropping a value may free the older ones inside it.
        for key in list(reversed(self)):
            if _references(self[key]) == _ONLY_HELD:
                self.units -= self.pop(key).units
        # Sweep less often as the table grows, to keep the total work linear.
        self.sweep_at = self.units + _SLACK + 16 * len(self)
