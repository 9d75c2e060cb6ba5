"""Finds what a Resource names, with upstream's reasons for each failure."""

from collections.abc import Sequence

from discovery_controller.api import ConfigRef, Resource
from discovery_controller.catalogs.keys import FETCH_FAILED
from discovery_controller.catalogs.opener import Catalogs, registry_failure
from discovery_controller.catalogs.roots import ResolvedComponent
from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.graph.content import Content
from discovery_controller.runtime import Client

RESOURCE_FAILED = "GetOCMResourceFailed"


async def content_of(
    catalogs: Catalogs,
    client: Client,
    resource: Resource,
    resolved: ResolvedComponent,
    config: Sequence[ConfigRef],
    *,
    fresh: bool,
) -> Content:
    """Checks the root's signatures, and each digest on the way down."""
    wanted = resource.spec.resource.by_reference
    catalog = await catalogs.open(client, resolved.repository_spec, config, resource.key.namespace)
    locator = await catalogs.locator(client, resolved, catalog, fresh=fresh)
    try:
        root = await locator.root(resolved.root, resolved.pin)
    except OcmError as error:
        raise registry_failure(FETCH_FAILED, str(resolved.root), error) from error
    try:
        return await locator.find(root, wanted.reference_path or (), wanted.resource, whole=True)
    except OcmError as error:
        raise registry_failure(RESOURCE_FAILED, f"the graph of {resolved.root}", error) from error
