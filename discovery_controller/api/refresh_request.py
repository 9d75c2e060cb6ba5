"""The RefreshRequest kind."""

from typing import Annotated, ClassVar

from discovery_controller.api.common import LIFECYCLE_API_VERSION
from discovery_controller.runtime.controller.run_once import RequestSpec, RequestStatus
from discovery_controller.runtime.crd.markers import Column, CrdOptions, ValidationRule
from discovery_controller.runtime.objects.resource import LocalRef, Resource


class RefreshRequestSpec(RequestSpec):
    """Which Discovery to refresh."""

    discovery_ref: Annotated[
        LocalRef,
        ValidationRule("self == oldSelf", "a request runs once: create another one instead"),
    ]
    """The Discovery, in the same namespace."""


class RefreshRequestStatus(RequestStatus):
    """How the refresh went: Ready is True with `Refreshed` or `Unchanged`, or False."""


class RefreshRequest(
    Resource[RefreshRequestSpec, RefreshRequestStatus], api_version=LIFECYCLE_API_VERSION
):
    """Makes a Discovery check every tag of its graph again, now and once."""

    crd_options: ClassVar = CrdOptions(
        columns=(
            Column("Discovery", ".spec.discoveryRef.name"),
            Column.condition("Ready"),
            Column.condition("Reason", field="reason"),
            Column.age(),
            Column.condition("Status", field="message", priority=1),
        )
    )
