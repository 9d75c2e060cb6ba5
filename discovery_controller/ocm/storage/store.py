"""The seam between what is read (component versions) and where it lies (a registry, files)."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from discovery_controller.concurrency.fair_semaphore import FairSlots
from discovery_controller.formats.sizes import KIB

T = TypeVar("T")

_ON_LOOP_BYTES = 128 * KIB


class ReadError(Exception):
    """A failed step. Its text never holds a credential, a signed URL or a response body."""

    def __init__(
        self, problem: str, *, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(problem)
        self.status = status
        self.retry_after = retry_after


class AbsentError(ReadError):
    """The store says that it has no such thing."""


@dataclass(frozen=True, slots=True)
class Requester:
    tenant: str
    not_before: float
    """What a store learnt about its tags before this time (monotonic) is not to be trusted."""


@dataclass(frozen=True, slots=True)
class Stamped:
    data: bytes
    checked_at: float
    """When the store last saw the reference name this data, or earlier."""


class ArtifactStore(Protocol):
    """OCI artifacts by component name. The reader hashes whatever it asked for by digest."""

    @property
    def bulk(self) -> FairSlots:
        """Held while a large descriptor is in memory unparsed."""

    async def manifest(self, name: str, reference: str, caller: Requester) -> Stamped:
        """The manifest or index under a tag or digest."""

    async def blob(self, name: str, digest: str, size: int, caller: Requester) -> bytes:
        """A blob, refused once it is longer than `size`."""

    async def tags(self, name: str, caller: Requester) -> list[str]: ...

    async def ping(self, caller: Requester) -> None: ...


async def process(work: Callable[[bytes], T], data: bytes) -> T:
    """Hash or decode what a store returned: in a thread, if it is large enough to be felt."""
    return work(data) if len(data) <= _ON_LOOP_BYTES else await asyncio.to_thread(work, data)
