"""The live list that comes before a finalizer is released."""

import pytest

from discovery_controller.api import Discovery
from discovery_controller.runtime import Forbidden, Key, ResourceType
from reconcilers.protection import Referrer


async def test_a_selectable_field_and_a_scan_find_the_same_referrers(tenant, neighbour, client):
    neighbour.discovery("theirs")
    for n in range(25):
        name = "app" if n % 12 == 0 else "other"
        tenant.discovery(f"d{n:02}", component=name, extract={"expression": name})
    target = Key(tenant.namespace, "app")
    for field in ("spec.componentRef.name", "spec.extract.expression"):
        found = await Referrer(Discovery.resource_type, field).naming(client, target)
        assert [key.name for key in found] == ["d00", "d12", "d24"]


async def test_a_kind_that_is_not_installed_names_nothing(tenant, client):
    absent = Referrer(ResourceType("absent.example", "v1", "Ghost", "ghosts"), "spec.name")
    assert await absent.naming(client, Key(tenant.namespace, "app")) == []


async def test_a_list_that_is_refused_is_not_taken_for_an_empty_one(tenant, client):
    referrer = Referrer(Discovery.resource_type, "spec.componentRef.name")
    with pytest.raises(Forbidden):
        await referrer.naming(client.impersonating("nobody"), Key(tenant.namespace, "app"))
