"""Who names an object, asked of the API server.

A cache can lag, and a shard's holds only a part, so a finalizer is released only on a live list.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from discovery_controller.api import Component, Discovery
from discovery_controller.api.common import LIFECYCLE_API_VERSION
from discovery_controller.runtime import (
    ApiError,
    Client,
    Json,
    Key,
    Manager,
    NotFound,
    Object,
    Permission,
    ReconcileError,
    ResourceType,
)
from discovery_controller.runtime.objects.resource import ObjectT


@dataclass(frozen=True, slots=True)
class Referrer:
    """A kind whose objects name another object of their namespace."""

    resource_type: ResourceType
    field: str

    @property
    def permission(self) -> Permission:
        return Permission.on(self.resource_type, "list")

    async def naming(self, client: Client, target: Key) -> list[Key]:
        try:
            try:
                found = await client.raw(self.resource_type).list(
                    namespace=target.namespace,
                    field_selector=f"{self.field}={target.name}",
                    metadata_only=True,
                )
                return [target.sibling(item["metadata"]["name"]) for item in found]
            except ApiError as error:
                if error.code != 400:
                    raise
                # Someone else's CRD, or an old server: the field is not selectable.
                return await self._scan(client, target)
        except NotFound:
            return []  # The kind is not installed.

    async def _scan(self, client: Client, target: Key) -> list[Key]:
        pages = client.raw(self.resource_type).pages(namespace=target.namespace, page_size=20)
        return [
            target.sibling(item["metadata"]["name"])
            async for page in pages
            for item in page["items"]
            if self._named_by(item) == target.name
        ]

    def _named_by(self, document: Json) -> object:
        value: Any = document
        for name in self.field.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value


_LIFECYCLE_GROUP, _LIFECYCLE_VERSION = LIFECYCLE_API_VERSION.split("/")

REPOSITORY_REFERRERS = (Referrer(Component.resource_type, "spec.repositoryRef.name"),)
# Every kind is asked, whichever controllers run here: another process may serve the rest.
COMPONENT_REFERRERS = (
    Referrer(Discovery.resource_type, "spec.componentRef.name"),
    Referrer(
        ResourceType(_LIFECYCLE_GROUP, _LIFECYCLE_VERSION, "Installation", "installations"),
        "spec.source.ocm.componentRef.name",
    ),
)


async def users_of(client: Client, target: Key, referrers: tuple[Referrer, ...]) -> list[str]:
    """`Kind namespace/name` of each object that names the target."""
    return [
        f"{referrer.resource_type.kind} {key}"
        for referrer in referrers
        for key in sorted(await referrer.naming(client, target))
    ]


def still_in_use(target: Object, users: list[str]) -> ReconcileError:
    return ReconcileError(
        "DeletionFailed",
        f"{target.resource_type.kind} {target.key} stays until these are deleted or name "
        f"another: {', '.join(users)}",
    )


def only_terminating(
    manager: Manager, kind: type[Object], targets_of: Callable[[ObjectT], Iterable[Key]]
) -> Callable[[ObjectT], list[Key]]:
    """A mapper that wakes a referrer's target only if that is waiting to be released."""
    cache = manager.cache(kind)

    def waiting_targets(referrer: ObjectT) -> list[Key]:
        targets = (cache.get(kind, key) for key in targets_of(referrer))
        return [target.key for target in targets if target is not None and target.terminating]

    return waiting_targets
