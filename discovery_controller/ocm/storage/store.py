"""The interface that registries and local archives share, for reading OCI artifacts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from discovery_controller.concurrency.fair_semaphore import FairSemaphore
from discovery_controller.concurrency.threads import ThreadRunner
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
    """The tenant that a read is made for, and the threads that its blocking steps run on."""

    tenant: str
    not_before: float
    """A tag that was last checked before this time (monotonic) has to be checked again."""
    threads: ThreadRunner

    async def off_loop(self, work: Callable[[], T]) -> T:
        return await self.threads.run(self.tenant, work)

    async def process(self, work: Callable[[bytes], T], data: bytes) -> T:
        """Hash or decode `data`, on a thread if it is large enough to stall the event loop."""
        if len(data) <= _ON_LOOP_BYTES:
            return work(data)
        return await self.threads.run(self.tenant, work, data)


@dataclass(frozen=True, slots=True)
class Stamped:
    data: bytes
    checked_at: float
    """A time (monotonic) at or after which the reference pointed to this data."""


class ArtifactStore(Protocol):
    """OCI artifacts by component name. The reader hashes whatever it asked for by digest.

    In a registry, the empty name stands for the store's own path, which may hold any artifact.
    """

    @property
    def bulk(self) -> FairSemaphore:
        """Limits how many large descriptors are downloaded and parsed at once."""

    async def manifest(self, name: str, reference: str, caller: Requester) -> Stamped:
        """The manifest or index under a tag or digest."""

    async def blob(self, name: str, digest: str, size: int, caller: Requester) -> bytes:
        """A blob, refused once it is longer than `size`."""

    async def tags(self, name: str, caller: Requester) -> list[str]: ...

    async def file(self, target: str, limit: int, caller: Requester) -> bytes:
        """What the server has at a path and query of its own, such as a Helm repository's index."""

    async def ping(self, caller: Requester) -> None: ...
