"""The component versions that a base repository and one configuration give access to."""

import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import orjson

from discovery_controller.concurrency.threads import ThreadRunner
from discovery_controller.ocm.config import OcmConfig, RegistryCredentials
from discovery_controller.ocm.config.resolvers import Resolvers
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.errors import ConfigError
from discovery_controller.ocm.repository import listing
from discovery_controller.ocm.repository.errors import NotFoundError, RepositoryError
from discovery_controller.ocm.repository.source import Fetched, RepositoryReader
from discovery_controller.ocm.repository_spec import OciSpec, RepositorySpec
from discovery_controller.ocm.semver import Version
from discovery_controller.ocm.storage.store import Requester

_LOCAL_BLOB_TYPES = ("localBlob", "LocalBlob", "localBlob/v1", "LocalBlob/v1")

OpenSource = Callable[[RepositorySpec, RegistryCredentials | None], RepositoryReader]


class OcmCatalog:
    """Reads for one tenant, and raises `RepositoryError`. `Repositories.open` makes it cheaply.

    `not_before` is on the `time.monotonic()` clock: a tag that was checked since then is trusted.
    """

    def __init__(
        self,
        base: RepositorySpec,
        config: OcmConfig,
        tenant: str,
        threads: ThreadRunner,
        open_source: OpenSource,
    ) -> None:
        self.base = base
        self._config = config
        # Most configurations have no resolvers, and a walk looks three times for each version.
        self._has_resolvers = config.resolvers != Resolvers()
        self._caller = partial(Requester, tenant, threads=threads)
        self._open_source = open_source
        self._sources: dict[RepositorySpec, RepositoryReader] = {}

    @cached_property
    def fingerprint(self) -> str:
        """Changes with where components are looked for, and never with credentials."""
        # Statuses store this hash. If its input changes, every Discovery is resolved again.
        where = orjson.dumps([self.base.to_json(), self._config.resolver_fingerprint])
        return hashlib.sha256(where).hexdigest()[:32]

    def repositories_for(
        self, id: ComponentId, *, from_base: bool = False
    ) -> Sequence[RepositorySpec]:
        """The repositories that `fetch` tries, in order."""
        if from_base or not self._has_resolvers:
            return (self.base,)
        return self._config.repositories_for(self.base, id.name, id.version)

    def cached(
        self, id: ComponentId, *, not_before: float, from_base: bool = False
    ) -> Fetched | None:
        """What `fetch` would return, if that is known without waiting for anything."""
        # Absences are not cached, so only the first repository can answer without a request.
        source = self._sources.get(self.repositories_for(id, from_base=from_base)[0])
        return None if source is None else source.cached(id, not_before)

    async def fetch(
        self,
        id: ComponentId,
        *,
        not_before: float,
        from_base: bool = False,
        admit: Callable[[int], None] | None = None,
    ) -> Fetched:
        """Get a descriptor. With `from_base`, resolvers do not apply.

        Before a download, `admit` is told its size in bytes, and may raise to prevent it.
        """
        caller = self._caller(min(not_before, time.monotonic()))
        absences: list[NotFoundError] = []
        for spec in self.repositories_for(id, from_base=from_base):
            try:
                return await (await self._source(spec)).fetch(id, caller, admit)
            except NotFoundError as absence:
                absences.append(absence)
        raise NotFoundError.everywhere(absences)

    async def versions(self, name: str) -> list[str]:
        """Every SemVer version as it is spelled, newest first. This inspects every tag."""
        return await listing.all_versions(await self._listed_in(name), name, self._now())

    async def newest(
        self, name: str, accept: Callable[[Version], bool] | None = None
    ) -> str | None:
        """The newest version that `accept` takes. It may be called from another thread."""
        return await listing.newest_version(await self._listed_in(name), name, self._now(), accept)

    async def check_health(self) -> None:
        """See that the base repository answers. A demand for credentials is an answer."""
        await (await self._source(self.base)).check_health(self._now())

    async def local_blob(self, fetched: Fetched, access: Mapping[str, Any], *, limit: int) -> bytes:
        """The content that a `localBlob` access of the fetched version names, up to `limit`."""
        reference = access.get("localReference")
        if access.get("type") not in _LOCAL_BLOB_TYPES or not isinstance(reference, str):
            raise RepositoryError(
                f"the access (type {str(access.get('type'))[:100]!r}) is not a localBlob with a "
                "localReference",
                repository=fetched.repository,
            )
        source = await self._source(fetched.repository)
        # The blob is read by digest, so it does not matter when tags were last checked.
        return await source.local_blob(fetched, reference, limit, self._caller(float("-inf")))

    def _now(self) -> Requester:
        return self._caller(time.monotonic())

    async def _listed_in(self, name: str) -> list[RepositoryReader]:
        specs = self._config.repositories_for(self.base, name, None)
        return [await self._source(spec) for spec in specs]

    async def _source(self, spec: RepositorySpec) -> RepositoryReader:
        source = self._sources.get(spec)
        if source is None:
            credentials = None
            try:
                if isinstance(spec, OciSpec):
                    credentials = await self._config.find_credentials(spec)
            except ConfigError as error:
                raise RepositoryError(f"repository {spec}: {error}", repository=spec) from None
            source = self._sources[spec] = self._open_source(spec, credentials)
        return source
