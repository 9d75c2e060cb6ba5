"""Decides whether an apply may take an object that exists already."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import structlog

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.client.endpoint import Endpoint
from discovery_controller.runtime.errors import Forbidden, NotWatched, OwnershipConflict
from discovery_controller.runtime.objects.resource import Key, Object, ResourceType

Adopt = Literal["unowned", "never", "always"]


def _not_cached(served: ResourceType, key: Key) -> Json | None:
    raise NotWatched


def _log_warning(reason: str, message: str) -> None:
    structlog.get_logger().warning(message, reason=reason)


@dataclass(frozen=True, slots=True)
class Adoption:
    """In a reconcile it has that reconcile's cache and Events."""

    cached: Callable[[ResourceType, Key], Json | None] = _not_cached
    warn: Callable[[str, str], None] = _log_warning

    async def check(
        self, endpoint: Endpoint, key: Key, owner: Object | None, adopt: Adopt, manager: str
    ) -> str | None:
        """Raises OwnershipConflict. Returns what to warn of once the object is applied."""
        if adopt not in ("unowned", "never", "always"):
            raise ValueError(f'adopt is "unowned", "never" or "always", not {adopt!r}')
        if owner is None and adopt != "never":
            return None
        live = await self._read(endpoint, key, owner)
        if live is None or _is_ours(live, owner, manager):
            return None
        name, controller = f"{endpoint.resource_type.kind} {key}", _controller_of(live)
        if controller is not None and adopt != "always":
            raise OwnershipConflict(f"{name} belongs to {controller['kind']} {controller['name']}")
        if adopt == "never":
            raise OwnershipConflict(f"{name} exists already, and is not ours: rename or delete it")
        if controller is not None:
            # An object has one controller, and an apply cannot remove what another manager set.
            metadata = live["metadata"]
            others = [each for each in metadata["ownerReferences"] if each is not controller]
            patch = {"resourceVersion": metadata["resourceVersion"], "ownerReferences": others}
            await endpoint.patch(key, {"metadata": patch}, metadata_only=True)
        return f"{name} existed already and is adopted, so it is deleted with its new owner"

    async def _read(self, endpoint: Endpoint, key: Key, owner: Object | None) -> Json | None:
        try:
            cached = self.cached(endpoint.resource_type, key)
            # Only the server knows an object's managers, and a refusal must not rest on a cache.
            if cached is None or (owner is not None and _is_ours(cached, owner, "")):
                return cached
        except NotWatched:
            pass
        try:
            return await endpoint.find(key, metadata_only=True)
        except Forbidden:
            return None


def _controller_of(live: Json) -> Json | None:
    references = live["metadata"].get("ownerReferences") or ()
    return next((each for each in references if each.get("controller")), None)


def _is_ours(live: Json, owner: Object | None, manager: str) -> bool:
    if owner is not None:
        return (_controller_of(live) or {}).get("uid") == owner.metadata.uid
    return any(
        each.get("manager") == manager for each in live["metadata"].get("managedFields") or ()
    )
