"""Holds a descriptor as JSON text, and parses it again for whoever reads it.

As text a usual descriptor takes a quarter of the memory. Text also gives the garbage collector
nothing to visit, and the system gets its memory back when it is freed. Python keeps the memory of
small objects for as long as one of their neighbours lives.
"""

import sys
import threading
from typing import Any
from weakref import ref

import orjson

from discovery_controller.concurrency.lru import LruCache, memory_of
from discovery_controller.formats.sizes import MIB
from discovery_controller.ocm.descriptor.model import Descriptor

RECENT_BYTES = 128 * MIB

# A larger descriptor would not stay among the recent ones, and each read of it would parse it.
_MOST_PACKED = 12 * MIB
_LEAST_RECENT_BYTES = 16 * MIB
# A query that sees a whole graph at once holds both forms, so the text must be much the smaller.
_LEAST_SAVING = 3.5
_OVERHEAD_BYTES = 400


class _Recent:
    """Keeps the descriptors that were read last in their parsed form. Threads share it."""

    def __init__(self) -> None:
        self._cache: LruCache[Descriptor] = LruCache(RECENT_BYTES)
        self._lock = threading.Lock()

    @property
    def used(self) -> int:
        return self._cache.used

    def resize(self, limit: int) -> None:
        with self._lock:
            self._cache.resize(max(limit, _LEAST_RECENT_BYTES))

    def touch(self, descriptor: Descriptor, memory: int) -> None:
        with self._lock:
            if self._cache.get(descriptor) is None:
                self._cache.put(descriptor, descriptor, memory)


recent = _Recent()


class PackedDescriptor(Descriptor):
    """Two reads of `document` give equal values, which need not be the same object."""

    __slots__ = ("_form",)
    _form: "_Form"

    @property
    def document(self) -> dict[str, Any]:
        return unpacked(self).document

    # The constructor sets the field through this, as do `copy` and `dataclasses.replace`.
    @document.setter
    def document(self, document: dict[str, Any]) -> None:
        object.__setattr__(self, "_form", _Form(document))


class _Form:
    __slots__ = ("memory", "packed_memory", "parsed", "resources", "text")

    def __init__(self, document: dict[str, Any]) -> None:
        # The copy drops the spare room that orjson leaves in its buffer.
        self.text = bytes(memoryview(orjson.dumps(document)))
        self.memory = self.packed_memory = len(self.text)
        self.resources = len(document["component"]["resources"] or ())
        self.parsed: ref[Descriptor] | None = None


def pack(descriptor: Descriptor) -> tuple[Descriptor, int]:
    """The form in which to keep a descriptor, and the memory that it takes when it is parsed."""
    references = descriptor.references
    linking = sum(sys.getsizeof(each) + sys.getsizeof(each.target) + 8 for each in references)
    memory = linking + memory_of([descriptor.document, descriptor.stored_component])
    # A walk reads the references, so they stay parsed.
    linked = memory_of([each.document for each in references])
    small = _OVERHEAD_BYTES + descriptor.size + linking + linked
    if descriptor.stored_component or not small * _LEAST_SAVING <= memory <= _MOST_PACKED:
        return descriptor, memory
    packed = PackedDescriptor(descriptor.id, descriptor.document, references, descriptor.size)
    form = packed._form
    form.memory, form.packed_memory, form.parsed = memory, small, ref(descriptor)
    recent.touch(descriptor, memory)
    return packed, memory


def unpacked(descriptor: Descriptor) -> Descriptor:
    """The parsed form. All who ask get the same one, for as long as anybody keeps it."""
    if not isinstance(descriptor, PackedDescriptor):
        return descriptor
    form = descriptor._form
    if (parsed := form.parsed() if form.parsed else None) is None:
        document = orjson.loads(form.text)
        parsed = Descriptor(descriptor.id, document, descriptor.references, descriptor.size)
        form.parsed = ref(parsed)
    recent.touch(parsed, form.memory)
    return parsed


def resident(descriptor: Descriptor, memory: int) -> int:
    """The bytes that keeping a descriptor takes, given those of its parsed form."""
    return descriptor._form.packed_memory if isinstance(descriptor, PackedDescriptor) else memory


def count_resources(descriptor: Descriptor) -> int:
    """It parses nothing."""
    if isinstance(descriptor, PackedDescriptor):
        return descriptor._form.resources
    return len(descriptor.resources)
