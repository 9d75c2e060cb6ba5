"""What the /scale subresource of any kind reads and writes."""

from dataclasses import dataclass

from discovery_controller.formats.json_types import Json


@dataclass(frozen=True, slots=True, kw_only=True)
class Scale:
    replicas: int
    """How many are wanted."""
    observed_replicas: int
    selector: str
    resource_version: str
    """The parent's."""


def scale_of(document: Json) -> Scale:
    # The server leaves a zero out.
    spec, status = document.get("spec") or {}, document.get("status") or {}
    return Scale(
        replicas=spec.get("replicas", 0),
        observed_replicas=status.get("replicas", 0),
        selector=status.get("selector", ""),
        resource_version=document["metadata"]["resourceVersion"],
    )
