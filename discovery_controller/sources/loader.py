"""Loads an Installation's manifests. A ManifestError is final; other errors may pass."""

import hashlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass

import orjson

from discovery_controller.api.installation import ConfigMapSource, Installation, OcmSource
from discovery_controller.catalogs.opener import Catalogs, registry_failure
from discovery_controller.catalogs.roots import resolved_component
from discovery_controller.concurrency.fair_semaphore import FairSemaphore
from discovery_controller.concurrency.lru import LruCache
from discovery_controller.formats.sizes import MIB
from discovery_controller.formats.text import shown
from discovery_controller.lifecycle import Manifest, ManifestError, read_manifests
from discovery_controller.lifecycle.errors import cause_of
from discovery_controller.lifecycle.manifests.manifest import NO_HELM, NO_KUSTOMIZE
from discovery_controller.lifecycle.manifests.read import MAX_SOURCE_BYTES
from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.graph.content import Content, ContentError
from discovery_controller.ocm.graph.locate import LocateError
from discovery_controller.runtime import ApiError, Cache, Client, ConfigMap, Key, ReconcileError

_OVERHEAD_BYTES = 1000
# There is room for the largest source.
_REMEMBERED_BYTES = MAX_SOURCE_BYTES + 2 * MIB
_UNAVAILABLE = "SourceUnavailable"


@dataclass(frozen=True, slots=True)
class Loaded:
    description: str
    manifests: list[Manifest]


class Sources:
    """Remembers parsed sources by their content, as a rollout takes many passes."""

    def __init__(self, catalogs: Catalogs) -> None:
        self._catalogs = catalogs
        self._parsed: LruCache[list[Manifest]] = LruCache(_REMEMBERED_BYTES)
        self._downloads = FairSemaphore(sys.maxsize, per_tenant=4)

    async def load(
        self, installation: Installation, cache: Cache, own: Client, tenant: Client
    ) -> Loaded:
        """`own` has the controller's rights, for a Component's configuration alone."""
        source, key = installation.spec.source, installation.key
        if source.ocm is not None:
            async with self._downloads.hold(key.namespace):
                return await self._from_component(key, source.ocm, cache, own)
        if source.config_map_ref is not None:
            return await self._from_config_map(key, source.config_map_ref, tenant)
        return await self._from_files(key, "inline", {"": (source.inline or "").encode()})

    async def _from_config_map(self, key: Key, ref: ConfigMapSource, tenant: Client) -> Loaded:
        description = f"ConfigMap {ref.name}"
        try:
            found = await tenant.get(ConfigMap, key.sibling(ref.name))
        except ApiError as error:
            message = f"{description} cannot be read: {cause_of(error)}"
            raise ReconcileError(_UNAVAILABLE, message) from None
        names = [ref.key] if ref.key else [*(found.data or ()), *(found.binary_data or ())]
        files = {name: data for name in names if (data := found.value(name)) is not None}
        if ref.key and not files:
            raise ReconcileError(_UNAVAILABLE, f"{description} has no key {ref.key}")
        return await self._from_files(key, description, files)

    async def _from_files(self, key: Key, description: str, files: Mapping[str, bytes]) -> Loaded:
        hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        content = key.namespace, hashlib.sha256(orjson.dumps(hashes)).hexdigest()
        if (manifests := self._parsed.get(content)) is None:
            try:
                manifests = await self._catalogs.off_loop(
                    key.namespace, lambda: read_manifests(files)
                )
            except ManifestError as error:
                raise ManifestError(f"{description}: {error}") from None
            self._remember(content, manifests)
        return Loaded(description, manifests)

    async def _from_component(
        self, key: Key, source: OcmSource, cache: Cache, own: Client
    ) -> Loaded:
        resolved = resolved_component(cache, key.sibling(source.component_ref.name))
        catalog = await self._catalogs.open_component(own, resolved)
        locator = await self._catalogs.locator(own, resolved, catalog, fresh=False)
        try:
            root = await locator.root(resolved.root, resolved.pin)
            content = await locator.find(root, source.reference_path or (), source.resource)
        except LocateError as error:
            raise ManifestError(str(error)) from None
        except OcmError as error:
            raise registry_failure(_UNAVAILABLE, f"the graph of {resolved.root}", error) from error
        _refuse_unsupported(content)
        return await self.from_resource(key.namespace, content)

    async def from_resource(self, namespace: str, content: Content) -> Loaded:
        resource = hashlib.sha256(orjson.dumps(content.resource)).hexdigest()
        key = namespace, f"{content.fetched.manifest_digest} {resource}"
        if (manifests := self._parsed.get(key)) is None:
            try:
                blob = await content.read(limit=MAX_SOURCE_BYTES)
                manifests = await self._catalogs.off_loop(namespace, lambda: read_manifests(blob))
            except (ContentError, ManifestError) as error:
                raise ManifestError(f"{content}: {error}") from None
            except OcmError as error:
                raise registry_failure(_UNAVAILABLE, str(content), error) from error
            self._remember(key, manifests)
        return Loaded(str(content), manifests)

    def _remember(self, content: tuple[str, str], manifests: list[Manifest]) -> None:
        size = sum(len(each.encoded) + _OVERHEAD_BYTES for each in manifests)
        self._parsed.put(content, manifests, size)


def _refuse_unsupported(located: Content) -> None:
    access = located.resource["access"] or {}
    access_type = str(access.get("type", "none"))
    described = f"{located.resource['type']} {access_type} {access.get('mediaType', '')}".lower()
    for word, refusal in (("helm", NO_HELM), ("kustomiz", NO_KUSTOMIZE)):
        if word in described:
            raise ManifestError(f"{located}: {refusal}")
    if access_type.lower().removesuffix("/v1") != "localblob":
        raise ManifestError(f"{located} has the access {shown(access_type)}, not localBlob")
