"""Membership tests. A list is scanned until the scans have cost as much as indexing it."""

from collections.abc import Iterable

from discovery_controller.cel.comparison import equal
from discovery_controller.cel.meter import COMPARED_CHARACTER, COPY, VISIT, WORTH_A_NOTE, Meter
from discovery_controller.cel.values import NONE, NUMBER_CLASSES, Optional, Value, plain_key

# Shorter lists are never indexed: a scan costs about as much as a lookup.
_MANY_STRINGS = 64
_MANY_VALUES = 8
# What the scans of a list may cost, for each item, before it is indexed.
_SCANS_BEFORE_INDEX = 3.0


def contains(meter: Meter, items: list[Value], wanted: Value) -> bool:
    text = type(wanted) is str
    scan = _scan_for_string if text else _scan
    if len(items) < (_MANY_STRINGS if text else _MANY_VALUES):
        return scan(meter, items, wanted)
    # The note holds the cost of the scans so far, until it is replaced by the index.
    notes = meter.notes_on(items)
    note = notes.get(scan, 0.0)
    if type(note) is ValueSet:
        return note.has(meter, wanted)
    if type(note) is set:
        meter.charge(len(wanted) * COMPARED_CHARACTER)
        return wanted in note
    before = meter.spent
    found = scan(meter, items, wanted)
    notes[scan] = note = note + meter.spent - before
    if note > len(items) * _SCANS_BEFORE_INDEX:
        notes[scan] = (
            _strings_of(meter, items)
            if text
            else ValueSet(meter, [item for item in items if type(item) is not str])
        )
    return found


def _scan_for_string(meter: Meter, items: list[Value], wanted: str) -> bool:
    # Python's own search is right here, since a string equals nothing but a string.
    meter.charge(len(items) * (COPY / 4 + len(wanted) * COMPARED_CHARACTER / 4))
    return wanted in items


def _scan(meter: Meter, items: list[Value], wanted: Value) -> bool:
    if type(wanted) is dict and len(items) >= _MANY_VALUES:
        # A descriptor is usually looked up in the list that it came from, so try identity first.
        meter.charge(len(items) * COPY / 2)
        if id(wanted) in map(id, items) and equal(meter, wanted, wanted):
            return True
    meter.charge(0)
    for item in items:
        meter.fuel -= VISIT
        if equal(meter, wanted, item):
            return True
    return False


def _strings_of(meter: Meter, items: list[Value]) -> set[str]:
    meter.charge(2 * len(items))
    strings = [item for item in items if type(item) is str]
    meter.charge(sum(map(len, strings)) * COMPARED_CHARACTER)
    return set(strings)


class ValueSet:
    """A set under CEL's equality, for values that Python cannot hash or would confuse.

    Methods take the meter as an argument. The meter may hold this set, so storing the meter here
    would make a reference cycle that outlives the evaluation.
    """

    def __init__(self, meter: Meter, values: Iterable[Value] = ()) -> None:
        self._buckets: dict[int, list[Value]] = {}
        for value in values:
            self._bucket_for(meter, value).append(value)

    def add(self, meter: Meter, value: Value) -> bool:
        """Add the value, and return whether it was new."""
        bucket = self._bucket_for(meter, value)
        if _scan(meter, bucket, value):
            return False
        bucket.append(value)
        return True

    def has(self, meter: Meter, value: Value) -> bool:
        meter.charge(1)
        for candidate in self._buckets.get(_fingerprint(meter, value), ()):
            meter.fuel -= VISIT
            if equal(meter, value, candidate):
                return True
        return False

    def _bucket_for(self, meter: Meter, value: Value) -> list[Value]:
        meter.charge(2)
        return self._buckets.setdefault(_fingerprint(meter, value), [])


def _fingerprint(meter: Meter, value: Value) -> int:
    """A hash that is the same for values that are equal in CEL."""
    kind = type(value)
    if kind in NUMBER_CLASSES:
        # Numbers are hashed as text, whose hash is salted, so collisions cannot be arranged.
        meter.fuel -= VISIT
        return hash((value + 0.0).hex())
    if kind is Optional:
        meter.charge(VISIT)
        return 0 if value is NONE else _fingerprint(meter, value.value)
    if kind is not list and kind is not dict:
        return hash(value)
    held = meter.holdings.get(id(value))
    if held is not None and _fingerprint in held.notes:
        noted: int = held.notes[_fingerprint]
        return noted
    before = meter.spent
    meter.charge(1 + len(value) * VISIT)
    total = 0
    if kind is list:
        for item in value:
            total = hash((total, item if type(item) is str else _fingerprint(meter, item)))
    else:
        for key, item in value.items():
            name = key if type(key) is str else _fingerprint(meter, plain_key(key))
            total ^= hash((name, item if type(item) is str else _fingerprint(meter, item)))
    if meter.spent - before > WORTH_A_NOTE:
        meter.notes_on(value)[_fingerprint] = total
    return total
