"""Whether a Component can serve as the root of a graph."""

from contextlib import suppress
from dataclasses import dataclass

from discovery_controller.api import Component, ComponentDigest
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.repository import Fetched
from discovery_controller.ocm.repository_spec import parse_repository_spec
from discovery_controller.runtime import Cache, InvalidObject, Json, Key, ReconcileError

RESOLVING = "ComponentResolving"


@dataclass(frozen=True, slots=True)
class ResolvedComponent:
    """A Ready Component, and what its status pins."""

    component: Component
    root: ComponentId
    repository_spec: Json
    digest: ComponentDigest | None

    @property
    def pin(self) -> Json | None:
        return self.digest.to_json() if self.digest else None


def is_resolving(cache: Cache, key: Key) -> bool:
    """Whether Go's controller has set the Component to not Ready while it fetches a version.

    That lasts a moment and is no failure, so readers leave their status alone until it is over.
    """
    with suppress(InvalidObject):
        component = cache.get(Component, key)
        return component is not None and _is_resolving(component)
    return False


def _is_resolving(component: Component) -> bool:
    ready = component.status.condition("Ready")
    return ready is not None and ready.reason == "ResolutionInProgress"


def resolved_component(cache: Cache, key: Key) -> ResolvedComponent:
    """`pinned_root` of a cached Component, which may be absent."""
    try:
        component = cache.get(Component, key)
    except InvalidObject as error:
        raise _unavailable(key, f"cannot be read: {error}") from error
    if component is None:
        raise _unavailable(key, "is not found")
    return pinned_root(component)


def pinned_root(component: Component) -> ResolvedComponent:
    """Raises `ResourceIsNotAvailable` with what the Component lacks."""
    if component.terminating:
        raise _unavailable(component.key, "is being deleted")
    if not component.status.is_true("Ready"):
        # The Component's own message is left out: a change of it does not wake the Discovery.
        raise _unavailable(component.key, "is not ready")
    info = component.status.component
    if info is None or not (info.component and info.version and info.repository_spec):
        raise _unavailable(component.key, "has not resolved a version")
    digest = info.digest if info.digest and info.digest.value else None
    root = ComponentId(info.component, info.version)
    return ResolvedComponent(component, root, info.repository_spec, digest)


def what_readers_see(component: Component) -> object:
    """The parts of a Component that its graph depends on, for the `changed` predicate."""
    status = component.status
    ready = status.is_true("Ready"), _is_resolving(component)
    signatures = component.spec.verify
    return status.component, status.effective_ocm_config, ready, component.terminating, signatures


def _unavailable(key: Key, why: str) -> ReconcileError:
    return ReconcileError("ResourceIsNotAvailable", f"Component {key} {why}")


def repository_used(base: Json, fetched: Fetched) -> Json:
    """The Repository's spec as its author wrote it, unless a resolver led elsewhere."""
    if fetched.repository == parse_repository_spec(base):
        return base
    return fetched.repository.to_json()
