"""The large values of one evaluation: the memory that each takes, and what is known of it.

Holding a value keeps its id from being reused. A sweep lets go of those that nothing else refers
to, so a copy that a loop makes and drops in each round counts once and not once a round.
"""

import sys
from dataclasses import dataclass, field
from typing import Any

from discovery_controller.cel.values import Value

# In units of memory: a record here, and how much may pile up between two sweeps.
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
    """By the id of the value, oldest first."""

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
        # Newest first, since a value that goes may free the older ones inside it.
        for key in list(reversed(self)):
            if _references(self[key]) == _ONLY_HELD:
                self.units -= self.pop(key).units
        # The more there is to look through, the rarer the sweeps.
        self.sweep_at = self.units + _SLACK + 16 * len(self)
