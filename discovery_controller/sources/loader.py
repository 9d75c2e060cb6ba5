"""Turns a source into manifests. A ManifestError is final; other errors may pass."""

import hashlib
import math
import time
from collections.abc import Awaitable, Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import orjson

from discovery_controller.api import Helm, Installation, InstallationSpec, OcmSource
from discovery_controller.catalogs.opener import Catalogs, registry_failure
from discovery_controller.catalogs.roots import ResolvedComponent
from discovery_controller.concurrency import limits
from discovery_controller.concurrency.budget import hold, temporarily
from discovery_controller.concurrency.lru import LruCache
from discovery_controller.concurrency.threads import InThread
from discovery_controller.formats.sizes import MIB
from discovery_controller.lifecycle import Manifest, ManifestError, read_manifests
from discovery_controller.lifecycle.cluster.reader import Cluster
from discovery_controller.lifecycle.manifests.read import (
    BYTES_PER_VALUE,
    MAX_SOURCE_BYTES,
    SUFFIXES,
)
from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.graph.content import Content, ContentError
from discovery_controller.ocm.graph.locate import LocateError
from discovery_controller.rendering import helm, kustomize
from discovery_controller.rendering.sandbox import Sandbox
from discovery_controller.rendering.tree import CHART, KUSTOMIZATION, Tree
from discovery_controller.runtime import Client
from discovery_controller.sources.bundles import UNAVAILABLE, Bundle, Finder
from discovery_controller.sources.stored_render import StoredRender
from discovery_controller.sources.values import values_for

_OVERHEAD_BYTES = 1000
# There is room for the largest source.
_REMEMBERED_BYTES = MAX_SOURCE_BYTES + 2 * MIB
_REMEMBERED_VERSIONS = 4096
# The timer for the next pass must find the version that was chosen last out of date.
_SHARE_OF_THE_INTERVAL = 0.9


@dataclass(frozen=True, slots=True)
class Loaded:
    description: str
    manifests: list[Manifest]

    def revision(self, spec: InstallationSpec) -> str:
        # Without defaults, so that a field added by a later release changes no revision.
        fields = spec.model_dump(mode="json", exclude={"suspend"}, exclude_defaults=True)
        inputs = [fields, self.description, [manifest.digest for manifest in self.manifests]]
        return hashlib.sha256(orjson.dumps(inputs, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]


class Sources:
    """Remembers manifests by what they were made from, as a rollout takes many passes.

    Call it on a memory account, which then holds what a pass over the manifests takes.
    """

    def __init__(self, catalogs: Catalogs, sandbox: Sandbox, *, writes: bool = True) -> None:
        self._catalogs = catalogs
        self._sandbox = sandbox
        self._writes = writes
        self._made: LruCache[list[Manifest]] = LruCache(_REMEMBERED_BYTES)
        self._chosen: LruCache[tuple[float, Bundle]] = LruCache(max_entries=_REMEMBERED_VERSIONS)
        self._loads = limits.SOURCE_LOADS.semaphore()
        catalogs.memory.add_cache(self._made, _REMEMBERED_BYTES)

    async def load(
        self,
        installation: Installation,
        root: ResolvedComponent | None,
        own: Client,
        cluster: Cluster,
    ) -> Loaded:
        """`own` has the controller's rights, for the configuration of an `ocm` source's `root`."""
        spec, finder = installation.spec, Finder(installation.key, cluster, self._catalogs)
        in_thread = partial(self._catalogs.off_loop, installation.key.namespace)
        with temporarily():
            bundle = await self._bundle(installation, finder, root, own)
            made_from = installation.key.namespace, bundle.id, spec.path or ""
            with _naming(bundle.description):
                manifests = self._made.get(made_from) if spec.helm is None else None
                if manifests is None:
                    manifests = await self._make(installation, bundle, made_from, finder, root)
                if changes := spec.kustomize:
                    patch = partial(kustomize.patch, self._sandbox, manifests, changes, in_thread)
                    kept = {(m.kind, m.name) for m in manifests if helm.is_in_crds(m)}
                    key = _hash([m.digest for m in manifests], changes.to_json())
                    manifests = await self._once((made_from, key), patch)
                    manifests = [_kept(m) if (m.kind, m.name) in kept else m for m in manifests]
        return _held(Loaded(bundle.description, manifests))

    async def from_resource(self, namespace: str, content: Content) -> Loaded:
        """Plain manifests, as a Deployer takes them."""
        bundle = Bundle.of_resource(content)

        async def make() -> list[Manifest]:
            files = await self._read(namespace, bundle)
            return await self._catalogs.off_loop(namespace, partial(read_manifests, files))

        with temporarily(), _naming(bundle.description):
            manifests = await self._once((namespace, bundle.id, None), make)
        return _held(Loaded(bundle.description, manifests))

    async def _bundle(
        self,
        installation: Installation,
        finder: Finder,
        root: ResolvedComponent | None,
        own: Client,
    ) -> Bundle:
        source = installation.spec.source
        if ref := source.config_map_ref or source.secret_ref:
            return await finder.keys(ref)
        if source.flux_ref is not None:
            with _naming(f"{source.flux_ref.kind} {source.flux_ref.name}", manifest_errors=False):
                return await finder.flux(source.flux_ref)
        if source.oci is not None:
            return await self._followed(
                installation, source.oci.url, partial(finder.oci, source.oci)
            )
        if chart := source.helm_repository:
            return await self._followed(installation, chart.url, partial(finder.chart, chart))
        if source.ocm is not None and root is not None:
            async with self._loads.hold(installation.key.namespace):
                return await self._in_component(source.ocm, root, own)
        return Bundle.of_files("inline", {"": (source.inline or "").encode()})

    async def _in_component(
        self, source: OcmSource, root: ResolvedComponent, own: Client
    ) -> Bundle:
        catalog = await self._catalogs.open_component(own, root)
        locator = await self._catalogs.locator(own, root, catalog, fresh=False)
        with _naming(f"the graph of {root.root}"):
            top = await locator.root(root.root, root.pin)
            content = await locator.find(top, source.reference_path or (), source.resource)
        return Bundle.of_resource(content)

    async def _followed(
        self, installation: Installation, url: str, find: Callable[[], Awaitable[Bundle]]
    ) -> Bundle:
        """A registry is asked once an interval, after an edit or a failure, and on request."""
        metadata, status, now = installation.metadata, installation.status, time.monotonic()
        key = metadata.uid, metadata.generation, status.last_handled_reconcile_at
        interval = installation.spec.requeue_interval.total_seconds() or math.inf
        chosen = self._chosen.get(key) if status.state not in ("Error", "Pending") else None
        if chosen is None or now - chosen[0] >= _SHARE_OF_THE_INTERVAL * interval:
            async with self._loads.hold(installation.key.namespace):
                with _naming(url, manifest_errors=False):
                    self._chosen.put(key, chosen := (now, await find()))
        return chosen[1]

    async def _make(
        self,
        installation: Installation,
        bundle: Bundle,
        made_from: Hashable,
        finder: Finder,
        root: ResolvedComponent | None,
    ) -> list[Manifest]:
        spec, status, namespace = installation.spec, installation.status, installation.key.namespace
        in_thread: InThread = partial(self._catalogs.off_loop, namespace)
        settings = spec.helm or Helm()
        values = await values_for(settings, finder, root)
        release = helm.HelmRelease(
            settings.release_name or installation.key.name,
            spec.namespace or namespace,
            bool(status.release and status.release.installed),
            values.merged,
            frozenset(values.secrets),
        )
        # The cluster's capabilities are no input: a new CRD must not rotate a password.
        inputs = _hash(made_from, release.name, release.namespace, release.values)
        stored = StoredRender(installation, finder.cluster.client, inputs, in_thread)

        async def read(output: bytes) -> list[Manifest]:
            manifests: list[Manifest] = await in_thread(partial(helm.manifests_in, output))
            return [_kept(each) if helm.is_in_crds(each) else each for each in manifests]

        async def read_stored(packed: bytes) -> list[Manifest]:
            return await read(await stored.unpack(packed))

        if (packed := await stored.find()) is not None:
            return await self._once((namespace, status.render), partial(read_stored, packed))
        files = await self._read(namespace, bundle)
        tree: Tree = await in_thread(partial(Tree.of, files, spec.path or ""))
        if tree.has(*CHART):
            output = await helm.render(self._sandbox, tree, release, finder.cluster, in_thread)
            manifests = await read(output)
            if self._writes:
                await stored.store(output)
                self._remember((namespace, status.render), manifests)
            return manifests
        if spec.helm is not None:
            raise ManifestError("spec.helm is set, but there is no Chart.yaml: is spec.path right?")
        status.render = None
        if tree.has(*KUSTOMIZATION):
            manifests = await kustomize.build(self._sandbox, tree, in_thread)
        else:
            plain = {n: data for n, data in tree.below.items() if n.lower().endswith(SUFFIXES)}
            manifests = await in_thread(partial(read_manifests, plain if spec.path else files))
        self._remember(made_from, manifests)
        return manifests

    async def _read(self, namespace: str, bundle: Bundle) -> Mapping[str, bytes]:
        async with nullcontext() if bundle.in_memory else self._loads.hold(namespace):
            return await bundle.read()

    async def _once(
        self, key: Hashable, make: Callable[[], Awaitable[list[Manifest]]]
    ) -> list[Manifest]:
        if (manifests := self._made.get(key)) is None:
            self._remember(key, manifests := await make())
        return manifests

    def _remember(self, key: Hashable, manifests: list[Manifest]) -> None:
        self._made.put(key, manifests, sum(len(m.encoded) + _OVERHEAD_BYTES for m in manifests))


def _hash(*inputs: object) -> bytes:
    return hashlib.sha256(orjson.dumps(inputs, option=orjson.OPT_SORT_KEYS)).digest()


def _kept(manifest: Manifest) -> Manifest:
    """As with Helm, what is in `crds/` is not deleted, and serves every release of the chart."""
    policy = manifest.directives.delete_policy or "Orphan"
    return replace(
        manifest, directives=replace(manifest.directives, delete_policy=policy, shared=True)
    )


def _held(loaded: Loaded) -> Loaded:
    """A pass has each object three times: as a manifest, as it is live, and in managedFields."""
    text = sum(len(each.encoded) for each in loaded.manifests)
    values = sum(each.encoded.count(b'":') for each in loaded.manifests)
    hold(loaded, 3 * text + 2 * BYTES_PER_VALUE * values)
    return loaded


@contextmanager
def _naming(subject: str, *, manifest_errors: bool = True) -> Iterator[None]:
    try:
        yield
    except (ContentError, LocateError) as error:
        raise ManifestError(f"{subject}: {error}") from None
    except OcmError as error:
        raise registry_failure(UNAVAILABLE, subject, error) from error
    except ManifestError as error:
        if manifest_errors:
            error.message = f"{subject}: {error.message}"
            error.args = (error.message,)
        raise
