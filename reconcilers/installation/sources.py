"""Loads an Installation's manifests. A ManifestError is final; other errors may pass."""

import hashlib
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import orjson

from discovery_controller.api.installation import ConfigMapSource, Installation, OcmSource
from discovery_controller.catalogs.opener import Catalogs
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
from discovery_controller.ocm.graph.locate import Located, LocateError, locate
from discovery_controller.runtime import ApiError, Cache, Client, ConfigMap, Key, ReconcileError
from reconcilers.conventions import registry_failure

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

    def __init__(self, catalogs: Catalogs, tag_ttl: timedelta) -> None:
        self._catalogs = catalogs
        self._tag_ttl = tag_ttl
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
        try:
            located = await locate(
                catalog,
                resolved.root,
                pin=resolved.digest.to_json() if resolved.digest else None,
                signed=bool(resolved.component.spec.verify),
                reference_path=source.reference_path or (),
                resource=source.resource,
                not_before=time.monotonic() - self._tag_ttl.total_seconds(),
                in_thread=partial(self._catalogs.off_loop, key.namespace),
            )
            _refuse_unsupported(located)
            resource = hashlib.sha256(orjson.dumps(located.resource)).hexdigest()
            content = key.namespace, f"{located.fetched.manifest_digest} {resource}"
            if (manifests := self._parsed.get(content)) is not None:
                return Loaded(str(located), manifests)
            access = located.resource["access"]
            blob = await catalog.local_blob(located.fetched, access, limit=MAX_SOURCE_BYTES)
        except LocateError as error:
            raise ManifestError(str(error)) from None
        except OcmError as error:
            raise registry_failure(_UNAVAILABLE, f"the graph of {resolved.root}", error) from error

        def read() -> list[Manifest]:
            located.check(blob)
            return read_manifests(blob)

        try:
            manifests = await self._catalogs.off_loop(key.namespace, read)
        except (LocateError, ManifestError) as error:
            raise ManifestError(f"{located}: {error}") from None
        self._remember(content, manifests)
        return Loaded(str(located), manifests)

    def _remember(self, content: tuple[str, str], manifests: list[Manifest]) -> None:
        size = sum(len(each.encoded) + _OVERHEAD_BYTES for each in manifests)
        self._parsed.put(content, manifests, size)


def _refuse_unsupported(located: Located) -> None:
    access = located.resource["access"] or {}
    access_type = str(access.get("type", "none"))
    described = f"{located.resource['type']} {access_type} {access.get('mediaType', '')}".lower()
    for word, refusal in (("helm", NO_HELM), ("kustomiz", NO_KUSTOMIZE)):
        if word in described:
            raise ManifestError(f"{located}: {refusal}")
    if access_type.lower().removesuffix("/v1") != "localblob":
        raise ManifestError(f"{located} has the access {shown(access_type)}, not localBlob")
