"""Finds what each kind of source holds now, and how to download it."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import orjson
from yarl import URL

from discovery_controller.api import (
    ConfigMapSource,
    FluxSource,
    HelmRepositorySource,
    OciSource,
    SecretSource,
)
from discovery_controller.catalogs.opener import Catalogs
from discovery_controller.concurrency.budget import charge
from discovery_controller.formats.text import shown
from discovery_controller.lifecycle import ManifestError
from discovery_controller.lifecycle.cluster.reader import Cluster
from discovery_controller.lifecycle.errors import cause_of
from discovery_controller.lifecycle.manifests.read import MAX_SOURCE_BYTES
from discovery_controller.lifecycle.readiness import holds
from discovery_controller.ocm.config import ConfigSource
from discovery_controller.ocm.descriptor.model import digest_of
from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.graph.content import Content
from discovery_controller.ocm.repository import OcmCatalog
from discovery_controller.ocm.repository.charts import find_chart, newest_of
from discovery_controller.ocm.storage import layout
from discovery_controller.runtime import (
    ApiError,
    ConfigMap,
    Json,
    Key,
    LocalRef,
    ReconcileError,
    Secret,
)
from discovery_controller.runtime.objects.resource import ObjectT

UNAVAILABLE = "SourceUnavailable"

_FLUX = "source.toolkit.fluxcd.io"


@dataclass(frozen=True, slots=True)
class Bundle:
    """One version of a source. `read` raises OcmError."""

    description: str
    id: str
    """Differs whenever the content may."""
    read: Callable[[], Awaitable[Mapping[str, bytes]]] = field(repr=False)
    in_memory: bool = False

    @classmethod
    def of_files(cls, description: str, files: Mapping[str, bytes]) -> "Bundle":
        async def read() -> Mapping[str, bytes]:
            return files

        hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        return cls(description, hashlib.sha256(orjson.dumps(hashes)).hexdigest(), read, True)

    @classmethod
    def of_blob(cls, description: str, id: str, get: Callable[..., Awaitable[bytes]]) -> "Bundle":
        async def read() -> Mapping[str, bytes]:
            return {"": await get(limit=MAX_SOURCE_BYTES)}

        return cls(description, id, read)

    @classmethod
    def of_resource(cls, content: Content) -> "Bundle":
        resource = content.resource
        # A new version of the component with the same chart must not make a new render.
        place = [str(content.fetched.descriptor.id), resource["access"]]
        id = digest_of(resource) or orjson.dumps(place).decode()
        return cls.of_blob(str(content), id, content.read)


@dataclass(frozen=True, slots=True)
class Finder:
    """Reads for one Installation. Objects of the cluster are read as its account."""

    key: Key
    cluster: Cluster
    catalogs: Catalogs

    async def get(self, kind: type[ObjectT], name: str) -> ObjectT:
        try:
            return await self.cluster.client.get(kind, self.key.sibling(name))
        except ApiError as error:
            message = f"{kind.resource_type.kind} {name} cannot be read: {cause_of(error)}"
            raise ReconcileError(UNAVAILABLE, message) from None

    async def keys(self, ref: ConfigMapSource | SecretSource) -> Bundle:
        found: ConfigMap | Secret
        if isinstance(ref, SecretSource):
            found = await self.get(Secret, ref.name)
            names = [*(found.data or ())]
        else:
            found = await self.get(ConfigMap, ref.name)
            names = [*(found.data or ()), *(found.binary_data or ())]
        description = f"{found.resource_type.kind} {ref.name}"
        values = {name: found.value(name) for name in ([ref.key] if ref.key else names)}
        files = {name: data for name, data in values.items() if data is not None}
        if ref.key and not files:
            raise ReconcileError(UNAVAILABLE, f"{description} has no key {ref.key}")
        return Bundle.of_files(description, files)

    async def oci(self, source: OciSource) -> Bundle:
        url = source.url.rstrip("/")
        if ":" in url.partition("://")[2].partition("/")[2]:
            raise ManifestError(f"{shown(url)} has a tag: put it into the field tag")
        artifacts = await (await self._catalog(url, source.secret_ref)).artifacts_at(url)
        tag = "" if source.digest else source.tag or "latest"
        if source.semver and not source.digest:
            # A tag cannot hold the + of a version, so Helm writes _.
            tags = [each.replace("_", "+") for each in await artifacts.tags()]
            choose = partial(newest_of, tags, source.semver)
            if (newest := await self.catalogs.off_loop(self.key.namespace, choose)) is None:
                raise OcmError(f"it has no tag in the range {shown(source.semver)}")
            tag = newest
        manifest = await artifacts.manifest(source.digest or tag.replace("+", "_"))
        digest = source.digest or layout.digest_of(manifest)
        description = f"{url}{tag and ':'}{tag}@{digest}"
        return Bundle.of_blob(description, digest, partial(artifacts.content, manifest))

    async def chart(self, source: HelmRepositorySource) -> Bundle:
        url, wanted = source.url.rstrip("/"), source.version or "*"
        if url.startswith("oci://"):
            address = f"{url}/{source.chart}"
            return await self.oci(
                OciSource(url=address, semver=wanted, secret_ref=source.secret_ref)
            )
        catalog = await self._catalog(url, source.secret_ref)
        in_thread = partial(self.catalogs.off_loop, self.key.namespace)
        chart = await find_chart(catalog, url, source.chart, wanted, in_thread)
        digest = chart.digest and f" ({shown(chart.digest)})"
        description = f"chart {source.chart} {shown(chart.version)}{digest} of {url}"
        return Bundle.of_blob(description, chart.digest or description, chart.download)

    async def flux(self, ref: FluxSource) -> Bundle:
        name = f"{ref.kind} {ref.name}"
        try:
            type_ = await self.cluster.type_of(_FLUX, ref.kind)
            found = type_ and await self.cluster.find(type_, self.key.sibling(ref.name))
        except ApiError as error:
            raise ReconcileError(UNAVAILABLE, f"{name} cannot be read: {cause_of(error)}") from None
        if not found:
            raise ReconcileError(UNAVAILABLE, f"{name} is not found")
        artifact = (found.get("status") or {}).get("artifact") or {}
        url, digest = str(artifact.get("url") or ""), str(artifact.get("digest") or "")
        if not url or holds(found, "Stalled"):
            raise ReconcileError(UNAVAILABLE, f"{name} has no artifact yet, or has stalled")
        if not layout.is_digest(digest):
            raise ManifestError(f"{name} gives no SHA-256 or SHA-512 digest of its artifact")
        catalog = await self._catalog(url, None)

        async def download(limit: int) -> bytes:
            data = await catalog.download(url, limit=limit, anonymous=True)
            charge(len(data))
            if not layout.has_digest(data, digest):
                raise OcmError(f"the artifact does not match its digest {digest}")
            return data

        revision = shown(str(artifact.get("revision") or ""), 200)
        return Bundle.of_blob(f"{name} at {revision} ({digest})", digest, download)

    async def _catalog(self, url: str, ref: LocalRef | None) -> OcmCatalog:
        try:
            server = URL(url).origin()
        except ValueError:
            raise ManifestError(f"{shown(url)} is no address") from None
        configs = _configs_in(await self.get(Secret, ref.name), server) if ref else []
        return await self.catalogs.open_address(str(server), configs, self.key.namespace)


def _configs_in(secret: Secret, server: URL) -> list[ConfigSource]:
    """A Secret as OCM's controller takes it, or as Flux does."""
    name, configs = f"Secret {secret.key}", []
    if data := secret.value(".dockerconfigjson"):
        configs.append(ConfigSource(name, data, "docker"))
    if data := secret.value(".ocmconfig"):
        configs.append(ConfigSource(name, data))
    keys = {"username": "username", "password": "password", "ca.crt": "certificateAuthority"}
    given = {to: v.decode(errors="replace") for key, to in keys.items() if (v := secret.value(key))}
    if given:
        port = {"port": str(server.explicit_port)} if server.explicit_port else {}
        consumer: Json = {
            "identities": [
                {"type": kind, "hostname": server.host, **port}
                for kind in ("OCIRegistry", "HelmChartRepository")
            ],
            "credentials": [{"type": "Credentials/v1", "properties": given}],
        }
        entry = {"type": "credentials.config.ocm.software", "consumers": [consumer]}
        configs.append(ConfigSource(name, orjson.dumps(entry)))
    if not configs:
        wanted = ".dockerconfigjson, .ocmconfig, username and password, or ca.crt"
        raise ReconcileError(UNAVAILABLE, f"{name} has none of the keys {wanted}")
    return configs
