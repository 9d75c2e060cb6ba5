"""The component versions that a base repository and one configuration give access to."""

import hashlib
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import orjson
from yarl import URL

from discovery_controller.concurrency.threads import ThreadRunner
from discovery_controller.ocm.config import OcmConfig, RegistryCredentials
from discovery_controller.ocm.config.credentials import best_credentials
from discovery_controller.ocm.config.resolvers import Resolvers
from discovery_controller.ocm.descriptor.access import (
    AddressError,
    OciAddress,
    access_kind,
    scheme_of,
)
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.errors import ConfigError, RepositorySpecError
from discovery_controller.ocm.repository import listing
from discovery_controller.ocm.repository.contents import Artifacts
from discovery_controller.ocm.repository.errors import NotFoundError, RepositoryError
from discovery_controller.ocm.repository.source import Fetched, RepositoryReader
from discovery_controller.ocm.repository_spec import (
    DEFAULT_PORTS,
    OciSpec,
    RepositorySpec,
    parse_oci_spec,
    split_authority,
)
from discovery_controller.ocm.semver import Version
from discovery_controller.ocm.storage.store import Requester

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
        self.config = config
        # Most configurations have no resolvers, and a walk looks three times for each version.
        self._has_resolvers = config.resolvers != Resolvers()
        self._caller = partial(Requester, tenant, threads=threads)
        self._open_source = open_source
        self._sources: dict[RepositorySpec, RepositoryReader] = {}

    @cached_property
    def fingerprint(self) -> str:
        """Changes with where components are looked for, and never with credentials."""
        # Statuses store this hash. If its input changes, every Discovery is resolved again.
        where = orjson.dumps([self.base.to_json(), self.config.resolver_fingerprint])
        return hashlib.sha256(where).hexdigest()[:32]

    @property
    def identity(self) -> Hashable:
        """Equal for two catalogs that read the same places with the same credentials."""
        return self.base, self.config.digest

    def repositories_for(
        self, id: ComponentId, *, from_base: bool = False
    ) -> Sequence[RepositorySpec]:
        """The repositories that `fetch` tries, in order."""
        if not self._has_resolvers:
            return (self.base,)
        chosen = self.config.repositories_for(self.base, id.name, id.version)
        return [*chosen, self.base] if from_base and self.base not in chosen else chosen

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
        """Get a descriptor. With `from_base`, the base is tried after a resolver's repository.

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
        if access_kind(access) != "localblob" or not isinstance(reference, str):
            raise RepositoryError(
                f"the access (type {str(access.get('type'))[:100]!r}) is not a localBlob with a "
                "localReference",
                repository=fetched.repository,
            )
        source = await self._source(fetched.repository)
        # The blob is read by digest, so it does not matter when tags were last checked.
        return await source.local_blob(fetched, reference, limit, self._caller(float("-inf")))

    async def artifacts_beside(self, fetched: Fetched) -> Artifacts:
        """Where the artifacts are that a component version stores as local blobs."""
        source = await self._source(fetched.repository)
        return Artifacts(source, fetched.descriptor.id.name, self._caller(float("-inf")))

    async def artifacts_at(self, address: str) -> Artifacts:
        """The repository of an OCI address. With no scheme, that of a known repository applies."""
        try:
            parsed = OciAddress.parse(address).qualified()
            spec = parse_oci_spec(f"{scheme_of(address)}{parsed.host}/{parsed.repository}")
        except (AddressError, RepositorySpecError) as error:
            raise RepositoryError(str(error)) from None
        known = (each for each in (self.base, *self._sources) if isinstance(each, OciSpec))
        scheme = next((each.scheme for each in known if each.authority == spec.authority), "")
        source = await self._source(replace(spec, scheme=spec.scheme or scheme))
        return Artifacts(source, "", self._now())

    async def download(self, url: str, *, limit: int, anonymous: bool = False) -> bytes:
        """A file from a web server, such as a Helm repository, behind the registries' guards."""
        try:
            parsed = URL(url)
            if parsed.scheme not in DEFAULT_PORTS or parsed.user is not None:
                raise ValueError
            host, port = split_authority(parsed.host_port_subcomponent or "")
        except (ValueError, RepositorySpecError):
            raise RepositoryError("the address is no HTTP or HTTPS URL without a user") from None
        server = OciSpec(host, port, parsed.scheme)
        folder = replace(server, path=parsed.path.strip("/").rpartition("/")[0])
        login = None if anonymous else best_credentials(self.config.chart_consumers, folder)
        return await self._open_source(server, login).file(parsed.raw_path_qs, limit, self._now())

    def _now(self) -> Requester:
        return self._caller(time.monotonic())

    async def _listed_in(self, name: str) -> list[RepositoryReader]:
        specs = self.config.repositories_for(self.base, name, None)
        return [await self._source(spec) for spec in specs]

    async def _source(self, spec: RepositorySpec) -> RepositoryReader:
        source = self._sources.get(spec)
        if source is None:
            credentials = None
            try:
                if isinstance(spec, OciSpec):
                    credentials = await self.config.find_credentials(spec)
            except ConfigError as error:
                raise RepositoryError(f"repository {spec}: {error}", repository=spec) from None
            source = self._sources[spec] = self._open_source(spec, credentials)
        return source
