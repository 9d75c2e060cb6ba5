"""The process's one cache, connection pool and set of guards."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Self
from weakref import WeakValueDictionary

from yarl import URL

from discovery_controller.concurrency import limits
from discovery_controller.concurrency.lru import LruCache
from discovery_controller.concurrency.singleflight import SingleFlight
from discovery_controller.formats.sizes import MIB
from discovery_controller.ocm.config import OcmConfig, RegistryCredentials
from discovery_controller.ocm.repository.catalog import OcmCatalog
from discovery_controller.ocm.repository.errors import RepositoryError
from discovery_controller.ocm.repository.parsing import Parser
from discovery_controller.ocm.repository.source import RepositoryReader, Shared
from discovery_controller.ocm.repository_spec import CtfSpec, OciSpec, RepositorySpec
from discovery_controller.ocm.storage.local.store import LocalStore
from discovery_controller.ocm.storage.oci.egress_policy import Guard
from discovery_controller.ocm.storage.oci.metrics import AccessMetrics, StateCollector
from discovery_controller.ocm.storage.oci.rate_limit import HostPace
from discovery_controller.ocm.storage.oci.tls import TrustStore
from discovery_controller.ocm.storage.store import ArtifactStore
from discovery_controller.proxy import proxy_for

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

    from discovery_controller.ocm.storage.oci.transport import RegistryTransport

# A reader remembers how its registry authenticates, or its archive's index. There is room for
# about 3,000 registries or 15 archives. The descriptors of an evicted reader stay in the cache.
_SOURCE_BYTES = 4 * MIB
_LOCAL_SOURCE_WEIGHT = _SOURCE_BYTES // 16
_TOKEN_BYTES = 16 * MIB


@dataclass(frozen=True, slots=True, kw_only=True)
class AccessOptions:
    """What the operator decides about access to repositories. Tenants cannot override it."""

    cache_bytes: int = 128 * MIB
    """The memory that cached descriptors may occupy."""
    concurrency: int | None = None
    """Requests under way to one registry host. None follows the host's speed, from 16 to 64."""
    ca_file: Path | None = None
    """PEM certificates to trust beside the system's."""
    allowed_registries: Sequence[str] = ()
    """Globs over `host[:port]`. None at all allows every host."""
    deny_loopback: bool = False
    allow_local_paths: bool = False
    longest_wait: timedelta = timedelta(seconds=3)
    """A longer Retry-After is not waited for, but handed to the caller with the failure."""
    proxy_for: Callable[[URL], URL | None] = proxy_for
    """By default HTTPS_PROXY, HTTP_PROXY and NO_PROXY decide."""

    def __post_init__(self) -> None:
        if self.concurrency is not None and self.concurrency < 1:
            raise ValueError("the registry concurrency must be at least 1")
        if self.cache_bytes < 0:
            raise ValueError("the cache size must not be negative")


class Repositories:
    """Use as `async with`, which checks the CA file and, on leaving, ends all fetches."""

    def __init__(
        self, options: AccessOptions | None = None, metrics: "CollectorRegistry | None" = None
    ) -> None:
        self._options = options or AccessOptions()
        flights = SingleFlight()
        self._shared = Shared(
            LruCache(self._options.cache_bytes), flights, Parser(flights), AccessMetrics(metrics)
        )
        self._sources: LruCache[RepositoryReader] = LruCache(_SOURCE_BYTES)
        self._tokens: LruCache[tuple[str, float]] = LruCache(_TOKEN_BYTES)
        self._hosts: WeakValueDictionary[tuple[str, int], HostPace] = WeakValueDictionary()
        self._threads = limits.REPOSITORY_THREADS.threads("repository")
        self._trust = TrustStore(self._options.ca_file)
        self._transport: RegistryTransport | None = None
        if metrics is not None:
            metrics.register(StateCollector(self._shared.cache, self._hosts.values))

    async def __aenter__(self) -> Self:
        if self._options.ca_file is not None:
            await self._trust.context()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._shared.flights.close()
        if self._transport is not None:
            await self._transport.close()

    def open(
        self, spec: RepositorySpec, config: OcmConfig | None = None, *, tenant: str = ""
    ) -> OcmCatalog:
        """Does no I/O. `tenant` gets a fair share of each host; `config` decides what it reads."""
        self._check_allowed(spec)
        given = config or OcmConfig()
        return OcmCatalog(
            spec, given, tenant, self._threads, lambda at, login: self._source(at, login, given)
        )

    def _check_allowed(self, spec: RepositorySpec) -> None:
        if isinstance(spec, CtfSpec) and not self._options.allow_local_paths:
            raise RepositoryError(
                f"repository {spec}: a path in the controller's file system needs "
                "--allow-local-paths",
                repository=spec,
            )

    def _source(
        self, spec: RepositorySpec, credentials: RegistryCredentials | None, config: OcmConfig
    ) -> RepositoryReader:
        self._check_allowed(spec)
        if isinstance(spec, CtfSpec):
            identity = repr(spec)
        else:
            identity = repr((spec, credentials and astuple(credentials), config.http))
        scope = hashlib.sha256(identity.encode()).digest()
        source = self._sources.get(scope)
        if source is None:
            store: ArtifactStore
            if isinstance(spec, CtfSpec):
                store = LocalStore(Path(spec.file_path), self._shared.flights)
                weight = _LOCAL_SOURCE_WEIGHT
            else:
                store, weight = self._registry(spec, credentials, config, scope), len(identity)
            source = RepositoryReader(
                spec, store, self._shared, scope=scope, has_credentials=bool(credentials)
            )
            self._sources.put(scope, source, weight)
        return source

    def _registry(
        self,
        spec: OciSpec,
        credentials: RegistryCredentials | None,
        config: OcmConfig,
        scope: bytes,
    ) -> ArtifactStore:
        # aiohttp takes a fifth of a second to import, and local files do not need it.
        from discovery_controller.ocm.storage.oci.auth import Authenticator
        from discovery_controller.ocm.storage.oci.client import RegistryClient
        from discovery_controller.ocm.storage.oci.redirects import RedirectFollower
        from discovery_controller.ocm.storage.oci.retry import Exchange
        from discovery_controller.ocm.storage.oci.transport import RegistryTransport

        options, shared = self._options, self._shared
        if self._transport is None:
            guard = Guard(allowed=options.allowed_registries, deny_loopback=options.deny_loopback)
            self._transport = RegistryTransport(
                guard, self._trust, options.proxy_for, shared.metrics
            )
        route = RedirectFollower(spec, self._transport, config.http)
        pace = self._hosts.setdefault(route.address, HostPace(options.concurrency))
        authenticator = Authenticator(route, credentials, scope, self._tokens, shared.flights)
        longest_wait = options.longest_wait.total_seconds()
        return RegistryClient(
            spec, Exchange(route, authenticator, pace, longest_wait, shared.metrics)
        )
