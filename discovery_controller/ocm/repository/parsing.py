"""Turns descriptor layers into descriptors, without stalling the event loop."""

from dataclasses import dataclass
from weakref import WeakValueDictionary

from discovery_controller.concurrency import limits
from discovery_controller.concurrency.singleflight import SingleFlight
from discovery_controller.formats.archive import is_gzip, iter_archive
from discovery_controller.formats.errors import FormatError, LimitError
from discovery_controller.formats.sizes import KIB, format_size
from discovery_controller.ocm.descriptor.model import (
    MAX_DESCRIPTOR_BYTES,
    Descriptor,
    parse_descriptor,
)
from discovery_controller.ocm.descriptor.packed import pack
from discovery_controller.ocm.errors import DescriptorError
from discovery_controller.ocm.storage.layout import DESCRIPTOR_MEMBER, Pointer
from discovery_controller.ocm.storage.store import ReadError

_TAR_FRAMING = 64 * KIB
# Below these sizes parsing takes a few milliseconds, which is about what a thread would add.
_INLINE_JSON = 32 * KIB
_INLINE_YAML = 8 * KIB


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Parsed:
    descriptor: Descriptor
    layer: Pointer
    memory: int


def check_layer_size(layer: Pointer) -> None:
    framing = _TAR_FRAMING if layer.media_type.endswith("+tar") else 0
    if layer.size > MAX_DESCRIPTOR_BYTES + framing:
        raise ReadError(
            f"the descriptor ({layer.size:,} bytes) is larger than the limit of "
            f"{format_size(MAX_DESCRIPTOR_BYTES)}"
        )


class Parser:
    """Parses each layer once. Tenants may share the result, since each has downloaded the layer."""

    def __init__(self, flights: SingleFlight) -> None:
        self._flights = flights
        self._known: WeakValueDictionary[Pointer, Parsed] = WeakValueDictionary()
        self._threads = limits.PARSER_THREADS.threads("descriptor-parser")

    async def parse(self, layer: Pointer, data: bytes, tenant: str) -> Parsed:
        parsed = self._known.get(layer)
        if parsed is None:
            if _is_quick(data):
                parsed = _parse(layer, data)
            else:
                parsed = await self._flights.share(
                    layer, lambda: self._threads.run(tenant, _parse, layer, data)
                )
            self._known[layer] = parsed
        return parsed


def _is_quick(data: bytes) -> bool:
    # Gzip hides the real size, and YAML aliases multiply it.
    if len(data) > _INLINE_JSON or is_gzip(data) or (b"&" in data and b"*" in data):
        return False
    # A small tar is mostly padding.
    return data.startswith(b'{"') or len(data) - data.count(0) <= _INLINE_YAML


def _parse(layer: Pointer, data: bytes) -> Parsed:
    try:
        descriptor = parse_descriptor(_untar(data) if layer.media_type.endswith("+tar") else data)
    except (DescriptorError, FormatError) as error:
        raise ReadError(f"layer {layer.digest}: {error}") from None
    kept, memory = pack(descriptor)
    return Parsed(kept, layer, memory)


def _untar(data: bytes) -> bytes:
    try:
        for member in iter_archive(data, limit=MAX_DESCRIPTOR_BYTES + _TAR_FRAMING):
            if member.name == DESCRIPTOR_MEMBER:
                return member.read()
    except LimitError:
        limit = format_size(MAX_DESCRIPTOR_BYTES)
        raise FormatError(f"the archive is past the limit of {limit} for a descriptor") from None
    raise FormatError(f"the archive has no {DESCRIPTOR_MEMBER}")
