"""The Repository kind."""

from typing import ClassVar

from discovery_controller.api.common import (
    DELIVERY_API_VERSION,
    ConfiguredSpec,
    ConfiguredStatus,
)
from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.crd.markers import Column, CrdOptions
from discovery_controller.runtime.objects.generated import Duration
from discovery_controller.runtime.objects.resource import Resource


class RepositorySpec(ConfiguredSpec):
    """Where the repository is, and how often to check it."""

    repository_spec: Json
    """An OCM repository specification, such as `{type: OCIRegistry, baseUrl: ghcr.io/acme}`."""
    interval: Duration
    """Time between health checks, such as `10m`."""


class RepositoryStatus(ConfiguredStatus):
    """Whether the repository answers."""


class Repository(Resource[RepositorySpec, RepositoryStatus], api_version=DELIVERY_API_VERSION):
    """A place that holds OCM component versions."""

    crd_options: ClassVar = CrdOptions(
        columns=(Column.condition("Ready", field="message", priority=1), Column.age())
    )
