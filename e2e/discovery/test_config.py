"""How configuration passes from Repository to Component to Discovery, and no further."""

import json

import pytest

from e2e.discovery.tenant import LIB, images, lib
from tests.ocm.repository.reading import ocmconfig, resolver

pytestmark = pytest.mark.usefixtures("controller")

PRIVATE = {"policy": "DoNotPropagate"}


def listed(kind, name, **fields):
    return {"apiVersion": "delivery.ocm.software/v1alpha1", "kind": kind, "name": name, **fields}


def effective(obj):
    return [(each["name"], each["policy"]) for each in obj["status"].get("effectiveOCMConfig", ())]


def pull_secret(tenant, store):
    store.demand_basic({"reader": "letmein"})
    auths = {"auths": {store.host: {"username": "reader", "password": "letmein"}}}
    return tenant.secret("pull", json.dumps(auths), key=".dockerconfigjson")


def test_children_inherit_what_is_propagated(tenant, store):
    entries = [pull_secret(tenant, store), tenant.config_map("own") | PRIVATE]
    repository = tenant.repository(ocmConfig=entries)
    component = tenant.component(ocmConfig=[])
    discovery = tenant.settled(tenant.discovery())
    assert effective(tenant.read(repository)) == [("pull", "Propagate"), ("own", "DoNotPropagate")]
    assert effective(tenant.read(component)) == [("pull", "Propagate")]
    assert discovery["status"]["effectiveOCMConfig"] == [
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "name": "pull",
            "namespace": tenant.namespace,
            "policy": "Propagate",
        }
    ]


def test_a_list_replaces_inheritance_in_order_and_with_repeats(tenant):
    a, b, c = tenant.secret("a"), tenant.config_map("b"), tenant.secret("c")
    tenant.repository(ocmConfig=[a, b | PRIVATE])
    component = tenant.component(ocmConfig=[c, listed("Repository", "catalog", **PRIVATE), c])
    assert effective(tenant.settled(component)) == [
        ("c", "Propagate"),
        ("a", "DoNotPropagate"),
        ("c", "Propagate"),
    ]
    discovery = tenant.discovery(ocmConfig=[listed("Repository", "catalog"), b])
    assert effective(tenant.settled(discovery)) == [("a", "Propagate"), ("b", "Propagate")]


def test_credentials_that_are_not_propagated_do_not_reach_the_discovery(tenant, store):
    tenant.ready_component(ocmConfig=[pull_secret(tenant, store) | PRIVATE])
    assert "401" in tenant.failure(tenant.discovery(), "ResolutionFailed")


def test_dropping_an_entry_reaches_the_discovery(tenant):
    tenant.repository(ocmConfig=[tenant.secret("a")])
    tenant.component()
    discovery = tenant.settled(tenant.discovery())
    tenant.repository()
    tenant.until(discovery, lambda found: "effectiveOCMConfig" not in found["status"])


def test_inherited_resolvers_serve_the_walk(tenant, store):
    store.add(lib("elsewhere/lib:1"), prefix="elsewhere")
    rules = ocmconfig(resolver(LIB, f"{store.url}/elsewhere"))
    tenant.repository(ocmConfig=[tenant.config_map("rules", rules)])
    tenant.component()
    assert images(tenant.settled(tenant.discovery())) == ["elsewhere/lib:1"]


@pytest.mark.parametrize("kind", ["repository", "component", "discovery"])
def test_a_source_that_cannot_be_used_fails_every_kind_alike(tenant, kind):
    tenant.ready_component()
    faults = [
        ({"kind": "Secret", "name": "absent"}, "absent is not found"),
        ({"kind": "Secret", "name": "../../configmaps/empty"}, "Secret"),
        (tenant.secret("other", key="config"), "no key .ocmconfig or .dockerconfigjson"),
        (tenant.config_map("docker", "{}", key=".dockerconfigjson"), "no key .ocmconfig"),
        (tenant.config_map("empty", ""), "is empty"),
        (tenant.secret("broken", "a: [hunter2"), "broken"),
        (listed("Component", "absent"), "absent is not found"),
    ]
    make = getattr(tenant, kind)
    applied = [make(f"f{n}", ocmConfig=[entry]) for n, (entry, _) in enumerate(faults)]
    for obj, (_, expected) in zip(applied, faults, strict=True):
        message = tenant.failure(obj, "GetConfigurationFailed")
        assert expected in message
        assert "hunter2" not in message


def test_the_effective_config_is_published_although_it_cannot_be_loaded(tenant):
    tenant.ready_component()
    discovery = tenant.discovery(ocmConfig=[{"kind": "Secret", "name": "late"}])
    assert effective(tenant.settled(discovery, "GetConfigurationFailed")) == [("late", "Propagate")]
    tenant.secret("late")
    tenant.settled(discovery)


def test_objects_that_list_each_other_cannot_grow_without_end(tenant):
    secret = tenant.secret("a")
    itself = tenant.repository("self", ocmConfig=[secret, listed("Repository", "self")])
    assert "lists itself" in tenant.failure(itself, "GetConfigurationFailed")
    tenant.settled(tenant.repository("one", ocmConfig=[secret] * 30))
    tenant.settled(tenant.repository("two", ocmConfig=[listed("Repository", "one")] * 2))
    one = tenant.repository("one", ocmConfig=[listed("Repository", "two")] * 2)
    assert "limit of 64 sources" in tenant.failure(one, "GetConfigurationFailed")


def test_another_namespace_is_out_of_reach(tenant, neighbour, cluster):
    theirs = neighbour.secret("theirs") | {"namespace": neighbour.namespace}
    neighbour.settled(neighbour.repository(ocmConfig=[theirs]))
    for entry in (theirs, listed("Repository", "catalog", namespace=neighbour.namespace)):
        direct = tenant.repository("direct", ocmConfig=[entry])
        assert "--allow-cross-namespace-refs" in tenant.failure(direct, "GetConfigurationFailed")

    # Upstream's controllers, or anyone who may write a status, can hand such an entry down.
    component = tenant.ready_component()
    cluster.patch(component, {"status": {"effectiveOCMConfig": [theirs]}}, subresource="status")
    inherited = tenant.failure(tenant.discovery(), "GetConfigurationFailed")
    assert "--allow-cross-namespace-refs" in inherited
