"""Reads the cluster for one pass: which types it serves, and what has become of objects.

A failed read never counts as an absent object.
"""

from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from dataclasses import dataclass
from urllib.parse import quote

from discovery_controller.concurrency.tasks import map_concurrently
from discovery_controller.lifecycle.errors import cause_of
from discovery_controller.lifecycle.identity import Identity
from discovery_controller.lifecycle.ownership import NAMESPACES, OWNER, Owner
from discovery_controller.lifecycle.progress import Obstacle, Probe
from discovery_controller.runtime import (
    ApiError,
    Client,
    Forbidden,
    Json,
    Key,
    NotFound,
    ResourceType,
)
from discovery_controller.runtime.kinds.apiregistration_v1 import APIService

Gate = Callable[[], AbstractAsyncContextManager[object]]

CONCURRENCY = 8
_WORTH_A_LIST = 8
# Each lost race is followed by a fresh read. After this many, the work queue backs off.
MAX_CONFLICTS = 5
# After this many refusals, a pass stops sending the same kind of request.
MAX_FAILURES = 10

STORAGE_CLASSES = ResourceType("storage.k8s.io", "v1", "StorageClass", "storageclasses", False)


@dataclass(frozen=True, slots=True)
class Served:
    type: ResourceType
    verbs: frozenset[str]

    @property
    def stores_objects(self) -> bool:
        """A type that cannot be deleted is a view, such as metrics, and holds nobody's data."""
        return {"list", "delete"} <= self.verbs


class Cluster:
    def __init__(self, client: Client, gate: Gate, observer: Client | None = None) -> None:
        self.client = client
        self._observer = observer
        self.gate = gate
        self._versions: dict[str, list[str]] | None = None
        self._kinds: dict[tuple[str, str], dict[str, Served] | ApiError] = {}

    def afresh(self) -> "Cluster":
        """The same cluster, with nothing remembered of its types."""
        return Cluster(self.client, self.gate, self._observer)

    async def groups(self) -> Mapping[str, list[str]]:
        """The versions of each group, the preferred one first."""
        if self._versions is None:
            async with self.gate():
                listed = await self.client.request("GET", "/apis")
            self._versions = {"": ["v1"]} | {
                group["name"]: [each["version"] for each in group["versions"]]
                for group in listed.get("groups") or ()
            }
        return self._versions

    async def kinds(self, group: str, version: str) -> Mapping[str, Served]:
        """Without subresources. Raises ApiError if the server of that version is down."""
        if (group, version) not in self._kinds:
            try:
                self._kinds[group, version] = await self._discover(group, version)
            except ApiError as error:
                self._kinds[group, version] = error
        if isinstance(found := self._kinds[group, version], ApiError):
            raise found.with_traceback(None)
        return found

    async def _discover(self, group: str, version: str) -> dict[str, Served]:
        root = f"/apis/{quote(group, safe='')}" if group else "/api"
        try:
            async with self.gate():
                listed = await self.client.request("GET", f"{root}/{quote(version, safe='')}")
        except NotFound:
            # The API server sets up the route to an APIService in the background, at times only
            # after it has called it Available. Until then it answers 404.
            if group and await self._is_aggregated(name := f"{version}.{group}"):
                raise ApiError(404, f"the APIService {name} does not serve its types") from None
            return {}
        return {
            each["kind"]: Served(
                ResourceType(group, version, each["kind"], each["name"], each["namespaced"]),
                frozenset(each.get("verbs") or ()),
            )
            for each in listed.get("resources") or ()
            if "/" not in each["name"]
        }

    async def _is_aggregated(self, name: str) -> bool:
        with suppress(Forbidden):
            live = await self.consult(APIService.resource_type, name)
            return live is not None and bool(live["spec"].get("service"))
        return False

    async def type_of(self, group: str, kind: str, version: str = "") -> ResourceType | None:
        """At `version` if that is served, or else at any other. Raises ApiError if unsure."""
        doubt = None
        if version:
            try:
                if served := (await self.kinds(group, version)).get(kind):
                    return served.type
            except ApiError as error:
                doubt = error
        for other in (await self.groups()).get(group, ()):
            try:
                if served := (await self.kinds(group, other)).get(kind):
                    return served.type
            except ApiError as error:
                doubt = doubt or error
        if doubt is not None:
            raise doubt
        return None

    async def find(
        self, type_: ResourceType, key: Key, *, metadata_only: bool = False
    ) -> Json | None:
        if type_.namespaced != bool(key.namespace):
            return None  # The kind was defined anew with the other scope.
        try:
            async with self.gate():
                return await self.client.raw(type_).get(key, metadata_only=metadata_only)
        except NotFound as error:
            # A type that is no longer served gives a 404 too, but without the object's name.
            if (error.status.get("details") or {}).get("name") or key.name in error.message:
                return None
            raise

    async def pages(
        self,
        type_: ResourceType,
        namespace: str | None = None,
        *,
        selector: str | None = None,
        metadata_only: bool = True,
    ) -> AsyncGenerator[list[Json], None]:
        pages = self.client.raw(type_).pages(
            namespace=namespace,
            label_selector=selector,
            metadata_only=metadata_only,
            page_size=500 if metadata_only else 100,
        )
        async with aclosing(pages):  # type: ignore[type-var]
            while True:
                async with self.gate():
                    page = await anext(pages, None)
                if page is None:
                    return
                yield page["items"]

    async def observe(
        self, versions: Mapping[Identity, str], owner: Owner, *, metadata_only: bool = False
    ) -> dict[Identity, Json | ApiError | None]:
        """Each object, None for an absent one, or why it cannot be read."""
        seen: dict[Identity, Json | ApiError | None] = {}
        batches: dict[tuple[ResourceType, str], list[Identity]] = {}
        for identity, version in versions.items():
            try:
                if type_ := await self.type_of(identity.group, identity.kind, version):
                    batches.setdefault((type_, identity.namespace), []).append(identity)
                else:
                    seen[identity] = None
            except ApiError as error:
                seen[identity] = error

        async def list_ours(batch: tuple[ResourceType, str]) -> None:
            wanted = {identity.name: identity for identity in batches[batch]}
            selector = f"{OWNER}={owner.label}"
            # The list only saves requests: an account may well lack the right to it.
            with suppress(ApiError):
                async for page in self.pages(
                    *batch, selector=selector, metadata_only=metadata_only
                ):
                    for item in page:
                        if identity := wanted.get(item["metadata"]["name"]):
                            seen[identity] = item

        refusals: dict[tuple[ResourceType, str], list[ApiError]] = {}

        async def get(task: tuple[tuple[ResourceType, str], Identity]) -> None:
            batch, identity = task
            if len(earlier := refusals.setdefault(batch, [])) >= MAX_FAILURES:
                seen[identity] = earlier[0]
                return
            try:
                seen[identity] = await self.find(
                    batch[0], identity.key, metadata_only=metadata_only
                )
            except ApiError as error:
                seen[identity] = error
                earlier.append(error)

        await map_concurrently(
            list_ours, (b for b in batches if len(batches[b]) >= _WORTH_A_LIST), limit=CONCURRENCY
        )
        await map_concurrently(
            get, [(b, i) for b in batches for i in batches[b] if i not in seen], limit=CONCURRENCY
        )
        # The account's rights in a namespace go with that namespace, and so do the objects.
        refused = [identity for identity, found in seen.items() if isinstance(found, Forbidden)]
        for namespace in {identity.namespace for identity in refused}:
            if await self.is_namespace_gone(namespace):
                seen |= {identity: None for identity in refused if identity.namespace == namespace}
        return seen

    async def read(
        self, identity: Identity, version: str, *, metadata_only: bool = False
    ) -> Json | None:
        type_ = await self.type_of(identity.group, identity.kind, version)
        if type_ is None:
            return None
        return await self.find(type_, identity.key, metadata_only=metadata_only)

    async def consult(self, type_: ResourceType, name: str) -> Json | None:
        """Read a cluster-scoped object, which an account often has no right to.

        The observer reads it then. Raises ApiError if neither may.
        """
        async with self.gate():
            try:
                return await self.client.raw(type_).find(Key("", name))
            except Forbidden:
                if self._observer is None:
                    raise
                return await self._observer.raw(type_).find(Key("", name))

    async def is_namespace_gone(self, name: str) -> bool:
        with suppress(ApiError):
            return bool(name) and await self.consult(NAMESPACES, name) is None
        return False

    def until_changed(
        self,
        identity: Identity,
        version: str,
        has_changed: Callable[[Json], bool],
        *,
        metadata_only: bool = True,
    ) -> Probe:
        """Also true once the object has gone, or can no longer be read."""

        async def probe() -> bool:
            try:
                live = await self.read(identity, version, metadata_only=metadata_only)
            except ApiError:
                return True
            return live is None or has_changed(live)

        return probe

    def unreadable(self, identity: Identity, version: str, error: ApiError) -> Obstacle:
        async def probe() -> bool:
            if not await self.is_namespace_gone(identity.namespace):
                await self.afresh().read(identity, version, metadata_only=True)
            return True

        return Obstacle(f"{identity} cannot be read: {cause_of(error)}", probe)
