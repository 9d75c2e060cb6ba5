"""Whether a Component can serve as the root of a graph."""

from dataclasses import dataclass

from discovery_controller.api import Component, ComponentDigest
from discovery_controller.ocm.descriptor import ComponentId
from discovery_controller.runtime import Cache, InvalidObject, Json, Key, ReconcileError


@dataclass(frozen=True, slots=True)
class ResolvedComponent:
    """A Ready Component, and what its status pins."""

    component: Component
    root: ComponentId
    repository_spec: Json
    digest: ComponentDigest | None


def resolved_component(cache: Cache, key: Key) -> ResolvedComponent:
    """Raises `ResourceIsNotAvailable` with what the Component lacks."""

    def unavailable(why: str) -> ReconcileError:
        return ReconcileError("ResourceIsNotAvailable", f"Component {key} {why}")

    try:
        component = cache.get(Component, key)
    except InvalidObject as error:
        raise unavailable(f"cannot be read: {error}") from error
    if component is None:
        raise unavailable("is not found")
    if component.terminating:
        raise unavailable("is being deleted")
    if not component.status.is_true("Ready"):
        # Its own message says more, but we are not woken when that changes.
        raise unavailable("is not ready")
    info = component.status.component
    if info is None or not (info.component and info.version and info.repository_spec):
        raise unavailable("has not resolved a version")
    digest = info.digest if info.digest and info.digest.value else None
    root = ComponentId(info.component, info.version)
    return ResolvedComponent(component, root, info.repository_spec, digest)
