"""An object stays while another names it."""

import pytest

from discovery_controller.api.installation import Installation
from e2e.discovery.tenant import IN_USE, condition, finalizers

pytestmark = pytest.mark.usefixtures("controller")


@pytest.mark.parametrize("release", ["delete", "retarget"])
def test_a_discovery_holds_its_component_until_it_lets_go(tenant, cluster, release):
    component = tenant.ready_component()
    first, second = tenant.settled(tenant.discovery("a")), tenant.discovery("b", suspend=True)
    tenant.until(component, lambda found: IN_USE in finalizers(found))

    cluster.delete(component)
    message = tenant.failure(component, "DeletionFailed")
    assert message.endswith(f"Discovery {tenant.namespace}/a, Discovery {tenant.namespace}/b")
    assert "being deleted" in tenant.failure(first, "ResourceIsNotAvailable")
    assert tenant.read(first)["status"]["extracted"] == first["status"]["extracted"]

    cluster.delete(second)
    tenant.until(component, lambda found: condition(found)["message"].endswith("/a"))
    if release == "delete":
        cluster.delete(first)
    else:
        tenant.discovery("a", component="another")
    tenant.gone(component)


def test_the_in_use_finalizer_follows_the_reference(tenant):
    old = tenant.ready_component()
    assert IN_USE not in finalizers(old)
    tenant.discovery()
    tenant.until(old, lambda found: IN_USE in finalizers(found))
    tenant.discovery(component="new")
    new = tenant.component("new")
    tenant.until(new, lambda found: IN_USE in finalizers(found))
    tenant.until(old, lambda found: finalizers(found) == ["finalizers.ocm.software/component"])


@pytest.mark.parametrize("release", ["delete", "retarget"])
def test_a_component_holds_its_repository_until_it_lets_go(tenant, cluster, release):
    repository = tenant.repository()
    component = tenant.settled(tenant.component())
    cluster.delete(repository)
    assert f"{tenant.namespace}/app" in tenant.failure(repository, "DeletionFailed")
    tenant.settled(component, "GetResourceFailed")
    if release == "delete":
        cluster.delete(component)
    else:
        tenant.component(repository="another")
    tenant.gone(repository)


def test_the_same_name_in_another_namespace_holds_nothing(tenant, neighbour, cluster):
    neighbour.ready_component()
    neighbour.settled(neighbour.discovery())
    repository, component = tenant.repository(), tenant.ready_component()
    cluster.delete(repository)
    cluster.delete(component)
    tenant.gone(component)
    tenant.gone(repository)


def test_an_installation_that_another_process_serves_holds_the_component_too(tenant, cluster):
    component = tenant.ready_component()
    discovery = tenant.discovery()
    tenant.until(component, lambda found: IN_USE in finalizers(found))
    source = {"ocm": {"componentRef": {"name": "app"}, "resource": {"name": "manifests"}}}
    installation = tenant.apply(Installation, "shop", {"source": source})

    cluster.delete(discovery)
    cluster.delete(component)
    only_user = f": Installation {tenant.namespace}/shop"
    tenant.until(component, lambda found: condition(found)["message"].endswith(only_user))
    assert IN_USE in finalizers(tenant.read(component))

    cluster.delete(installation)
    tenant.until(
        component,
        lambda found: not found or "finalizers.ocm.software/component" not in finalizers(found),
    )
