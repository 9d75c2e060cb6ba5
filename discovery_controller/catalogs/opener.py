"""Opens the catalog that an object describes, with the configuration that it may use."""

import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TypeVar

from discovery_controller.api import ComponentDigest, ConfigRef, Query
from discovery_controller.catalogs import ocm_config
from discovery_controller.catalogs.keys import public_keys
from discovery_controller.catalogs.roots import ResolvedComponent
from discovery_controller.concurrency import limits
from discovery_controller.concurrency.lru import LruCache
from discovery_controller.concurrency.singleflight import SingleFlight
from discovery_controller.ocm.config import ConfigSource, OcmConfig, parse_config
from discovery_controller.ocm.config.signing import PublicKey
from discovery_controller.ocm.errors import ConfigError, OcmError
from discovery_controller.ocm.graph.locate import Locator
from discovery_controller.ocm.repository import Fetched, OcmCatalog, RepositoryError
from discovery_controller.ocm.repository_spec import parse_oci_spec, parse_repository_spec
from discovery_controller.ocm.signing.digest import V4ALPHA1, descriptor_digest
from discovery_controller.pipeline import Graph, Request
from discovery_controller.runtime import (
    Client,
    ConfigMap,
    Json,
    Manager,
    Permission,
    ReconcileError,
    Secret,
)
from discovery_controller.runtime.manager.manager import one_for
from discovery_controller.services import Services

T = TypeVar("T")

_SOURCE_PERMISSIONS = (Permission.on(Secret, "get"), Permission.on(ConfigMap, "get"))

_REMEMBERED_DIGESTS = 4096


def registry_failure(reason: str, subject: str, error: OcmError) -> ReconcileError:
    """A failure whose retry waits at least as long as the registry asked."""
    wait = error.retry_after if isinstance(error, RepositoryError) else None
    return ReconcileError(reason, f"{subject}: {error}", retry_after=wait)


class Catalogs:
    """One per process. Calls may queue behind other tenants, so make them in `ctx.waiting()`."""

    def __init__(self, services: Services) -> None:
        self.memory = services._memory
        self._services = services
        self._settings = services.settings
        self._reads = limits.CONFIG_READS.semaphore()
        self._threads = limits.INPUT_THREADS.threads("catalogs")
        self._digests: LruCache[ComponentDigest] = LruCache(max_entries=_REMEMBERED_DIGESTS)
        self._digesting = SingleFlight()

    @classmethod
    def of(cls, manager: Manager) -> "Catalogs":
        """The manager's instance. This also declares the right to read Secrets and ConfigMaps."""

        def make() -> Catalogs:
            manager.needs(*_SOURCE_PERMISSIONS)
            return cls(manager.require(Services))

        return one_for(manager, cls, make)

    async def effective_config(
        self, client: Client, obj: ocm_config.Configured, parent: ocm_config.Parent | None
    ) -> list[ConfigRef]:
        """What belongs in `status.effectiveOCMConfig`. Needs `INHERITANCE_PERMISSIONS`."""
        allowed = self._settings.allow_cross_namespace_refs
        async with self._reads.hold((parent or obj).key.namespace):
            return await ocm_config.effective_config(client, obj, parent, cross_namespace=allowed)

    async def open(
        self, client: Client, repository_spec: Json, entries: Sequence[ConfigRef], namespace: str
    ) -> OcmCatalog:
        """Raises `GetConfigurationFailed` or `GetRepositoryFailed`. No registry is contacted."""
        config = await self._load(client, entries, namespace)
        try:
            spec = parse_repository_spec(repository_spec)
            return self._services.repositories.open(spec, config, tenant=namespace)
        except OcmError as error:
            raise ReconcileError("GetRepositoryFailed", str(error)) from error

    async def open_address(
        self, url: str, sources: Sequence[ConfigSource], namespace: str
    ) -> OcmCatalog:
        """For artifacts and files at a server that holds no components. Raises OcmError too."""
        config = await self._parse(sources, namespace)
        return self._services.repositories.open(parse_oci_spec(url), config, tenant=namespace)

    async def open_component(self, client: Client, resolved: ResolvedComponent) -> OcmCatalog:
        """The Catalog of a Component's graph, with the configuration that it propagates."""
        component = resolved.component
        entries = ocm_config.propagated(component.status)
        return await self.open(client, resolved.repository_spec, entries, component.key.namespace)

    async def locator(
        self, client: Client, resolved: ResolvedComponent, catalog: OcmCatalog, *, fresh: bool
    ) -> Locator:
        """Finds resources in a Component's graph. With `fresh`, it trusts no cached tag."""
        namespace = resolved.component.key.namespace
        async with self._reads.hold(namespace):
            keys = await public_keys(client, resolved.component, catalog.config)
        age = 0 if fresh else self._settings.resolver_cache_ttl.total_seconds()
        return Locator(catalog, keys, time.monotonic() - age, partial(self.off_loop, namespace))

    async def keys_for(
        self, client: Client, resolved: ResolvedComponent, catalog: OcmCatalog, query: Query
    ) -> list[PublicKey]:
        """The signatures that the query has to check, if it verifies the graph."""
        if not query.verify_graph:
            return []
        try:
            async with self._reads.hold(resolved.component.key.namespace):
                return await public_keys(client, resolved.component, catalog.config)
        except ReconcileError as error:
            raise ReconcileError("VerificationFailed", error.message) from None

    def request(
        self,
        resolved: ResolvedComponent,
        catalog: OcmCatalog,
        query: Query,
        *,
        name: str,
        not_before: float,
        after_push: Callable[[], float],
        keys: Sequence[PublicKey] = (),
        graph_hashes: Collection[str | None] = (),
    ) -> Request:
        """A request for a Component's graph that is resolved again if our cached tags are stale.

        They are stale if the Component has another digest for the root, or if the graph differs
        from one of the `graph_hashes` that other replicas saw. `after_push` then gives the new
        `not_before`.
        """

        async def recheck(graph: Graph) -> float | None:
            differs = any(seen is not None and seen != graph.hash for seen in graph_hashes)
            stale = differs or await self._root_differs(graph, resolved)
            return after_push() if stale else None

        return Request(
            query=query,
            catalog=catalog,
            root=resolved.root,
            not_before=not_before,
            tenant=resolved.component.key.namespace,
            name=name,
            recheck=recheck,
            keys=keys,
            pin=resolved.pin,
        )

    async def digest_of(self, fetched: Fetched, namespace: str) -> ComponentDigest:
        """The digest that a Component publishes for this descriptor."""
        key = fetched.manifest_digest

        async def compute() -> ComponentDigest:
            computed = await self._threads.run(namespace, descriptor_digest, fetched.descriptor)
            digest = ComponentDigest.model_validate(computed.to_json())
            self._digests.put(key, digest)
            return digest

        return self._digests.get(key) or await self._digesting.share((namespace, key), compute)

    async def _root_differs(self, graph: Graph, resolved: ResolvedComponent) -> bool:
        """Whether the root that a walk has found has another digest than the Component reports.

        The Component may have seen a newer push, with other credentials or in another process. If
        the old graph were published under the new digest, every later reconcile would skip it.
        """
        theirs = resolved.digest
        if theirs is None or theirs.normalisation_algorithm != V4ALPHA1:
            return False
        ours = await self.digest_of(graph.nodes[graph.root], resolved.component.key.namespace)
        return ours.hash_algorithm == theirs.hash_algorithm and ours.value != theirs.value

    async def off_loop(self, namespace: str, work: Callable[[], T]) -> T:
        """Run blocking work on a tenant's input on a thread, one call at a time for each tenant."""
        return await self._threads.run(namespace, work)

    async def _load(
        self, client: Client, entries: Sequence[ConfigRef], namespace: str
    ) -> OcmConfig:
        if not entries:
            return OcmConfig()
        settings = self._settings
        async with self._reads.hold(namespace):
            sources = await ocm_config.read_sources(
                client, entries, namespace, cross_namespace=settings.allow_cross_namespace_refs
            )
            return await self._parse(sources, namespace)

    async def _parse(self, sources: Sequence[ConfigSource], namespace: str) -> OcmConfig:
        allowed = self._settings.allow_local_paths
        try:
            return await self.off_loop(
                namespace, lambda: parse_config(sources, allow_local_paths=allowed)
            )
        except ConfigError as error:
            raise ocm_config.configuration_error(str(error)) from error
