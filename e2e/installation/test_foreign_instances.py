"""What blocks a deletion, and what does not."""

import threading
from contextlib import contextmanager

import pytest

from discovery_controller.testing import eventually
from e2e.harness.aggregated import aggregated_api
from e2e.harness.cluster import loopback_service
from e2e.installation.objects import (
    HOLD,
    a_namespace,
    binding,
    config_map,
    crd,
    dead_api,
    deployment,
    widget,
)
from e2e.installation.operator import FINALIZER, running_operator
from e2e.installation.site import is_marked, phases

ORPHAN = {"delete-policy": "orphan"}
OPERATOR = deployment("operator")


@contextmanager
def api_down(site, group):
    service = site.apply(dead_api(group))
    try:
        eventually(lambda: group in str(site.plane.request("GET", "/apis")))
        yield
    finally:
        site.plane.delete(service)


def held(site, obj):
    eventually(lambda: FINALIZER in site.read(obj)["metadata"].get("finalizers", ()))


def test_a_provider_stays_untouched_until_its_resources_have_gone(site):
    site.apply(crd(site.group))
    theirs = widget(site.group, "theirs", namespace=site.plane.create_namespace())
    site.apply(theirs)
    types = [{"group": f"*.{site.group.partition('.')[2]}", "kind": "Gadget"}]
    types.append({"group": site.group, "kind": "*"})
    installation = site.submit(OPERATOR, config_map("a"), additionalManagedTypes=types)
    site.roll_out(OPERATOR)
    site.reaches(installation, "Ready")
    before = [site.read(OPERATOR), site.read(config_map("a"))]
    with running_operator(site) as finalized:
        held(site, theirs)
        blocked = site.blocked(installation, f"Widget {theirs['metadata']['namespace']}/theirs")
        assert blocked["status"]["state"] == "Deleting"
        assert [site.read(OPERATOR), site.read(config_map("a"))] == before
        site.delete(theirs)
        site.gone(theirs)
        eventually(lambda: site.read(OPERATOR) is None, timeout=5)
    assert set(finalized) == {"theirs"}
    site.gone(installation)


def test_an_instance_comes_after_its_operator_and_goes_before_it(site):
    own = widget(site.group, "own")
    installation = site.submit(own, crd(site.group), OPERATOR)
    site.reaches(installation, "Processing", "Deployment")
    assert site.read(own) is None
    site.roll_out(OPERATOR)
    site.reaches(installation, "Ready")
    with running_operator(site) as finalized:
        held(site, own)
        site.uninstall(installation)
    assert set(finalized) == {"own"}
    site.gone(OPERATOR, crd(site.group))


def test_a_new_api_version_updates_in_place_and_an_unserved_one_is_not_taken_for_gone(site):
    both = crd(site.group, versions=("v1", "v2"))
    site.install(crd(site.group), widget(site.group, "own"))
    uid = site.read(widget(site.group, "own"))["metadata"]["uid"]
    installation = site.install(both, widget(site.group, "own", "v2"))
    assert site.read(widget(site.group, "own"))["metadata"]["uid"] == uid
    assert installation["status"]["inventory"][1]["version"] == "v2"

    both["spec"]["versions"][1]["served"] = False
    site.patch(both, {"spec": both["spec"]})
    eventually(lambda: len(site.plane.request("GET", f"/apis/{site.group}")["versions"]) == 1)
    site.uninstall(installation)


def test_our_label_does_not_make_an_instance_ours_and_a_terminating_one_counts(site):
    installation = site.install(crd(site.group), widget(site.group, "own"))
    labels = site.read(widget(site.group, "own"))["metadata"]["labels"]
    copy = widget(site.group, "copy", metadata={"labels": labels, "finalizers": [HOLD]})
    site.plane.delete(site.apply(copy))
    site.blocked(installation, "copy")
    assert site.untouched(widget(site.group, "own"), crd(site.group))
    site.release(copy)
    site.gone(installation)


def test_what_only_our_instances_own_is_awaited_and_does_not_block(site):
    site.plane.install_crds(crd(site.group))  # The garbage collector learns of the type.
    installation = site.install(crd(site.group), widget(site.group, "own"), config_map("a"))
    owner = {"apiVersion": f"{site.group}/v1", "kind": "Widget", "name": "own"}
    owner["uid"] = site.read(widget(site.group, "own"))["metadata"]["uid"]
    child = widget(site.group, "child", metadata={"ownerReferences": [owner], "finalizers": [HOLD]})
    site.apply(child)
    site.delete(installation)
    site.reaches(installation, "DeletionProcessing", "child goes with its owner")
    assert site.untouched(crd(site.group), config_map("a"))
    site.release(child)
    site.gone(installation, crd(site.group))


def test_orphaning_everything_is_the_way_out_of_a_block(site):
    types = [{"group": site.group, "kind": "Widget"}]
    installation = site.install(crd(site.group), config_map("a"), additionalManagedTypes=types)
    theirs = site.apply(widget(site.group, "theirs"))
    site.blocked(installation, "theirs")
    site.patch(installation, {"spec": {"deletePolicy": "Orphan"}})
    site.gone(installation)
    assert site.untouched(theirs, crd(site.group), config_map("a"))
    assert not is_marked(site.read(crd(site.group)))


@pytest.mark.parametrize("orphaned", ["definition", "instance"])
def test_an_orphaned_definition_or_instance_still_blocks_the_rest(site, orphaned):
    instance = widget(site.group, "kept", steer=ORPHAN)
    if orphaned == "definition":
        installation = site.install(crd(site.group, steer=ORPHAN), config_map("a"))
        site.apply(instance)
    else:
        installation = site.install(crd(site.group), instance, config_map("a"))
    site.blocked(installation, "kept")
    assert site.untouched(instance, crd(site.group), config_map("a"))
    site.delete(instance)
    site.gone(installation, config_map("a"))
    assert site.untouched(crd(site.group)) == (orphaned == "definition")


def test_nothing_is_pruned_while_a_pruned_type_has_foreign_instances(site):
    site.install(crd(site.group), config_map("old"), config_map("stays"))
    theirs = site.apply(widget(site.group, "theirs"))
    installation = site.reaches(site.submit(config_map("stays")), "Processing", "theirs")
    assert site.untouched(theirs, crd(site.group), config_map("old"))
    site.delete(theirs)
    assert phases(site.reaches(installation, "Ready")) == {"stays": "Ready"}
    site.gone(crd(site.group), config_map("old"))


def test_orphan_ends_a_blocked_pruning(site):
    old, stays = [crd(site.group), config_map("old")], config_map("stays")
    site.install(*old, stays)
    theirs = site.apply(widget(site.group, "theirs"))
    site.reaches(site.submit(stays), "Processing", "set deletePolicy to Orphan")
    assert phases(site.install(stays, deletePolicy="Orphan")) == {"stays": "Ready"}
    assert site.untouched(theirs, *old)
    assert not any(is_marked(site.read(each)) for each in old)


def test_a_type_that_the_account_may_not_list_blocks(site):
    site.plane.install_crds(crd(site.group))
    site.apply(binding("RoleBinding", "edit", "cluster-admin", site.namespace, "local"))
    types = [{"group": site.group, "kind": "Widget"}]
    installation = site.install(
        config_map("a"), serviceAccountName="local", additionalManagedTypes=types
    )
    site.blocked(installation, "HTTP 403")
    assert site.untouched(config_map("a"))
    site.apply(binding("ClusterRoleBinding", site.group, "cluster-admin", site.namespace, "local"))
    site.gone(installation)


def test_an_api_that_is_down_blocks_only_where_a_managed_type_could_be_in_it(site):
    group, space = f"down.{site.group}", a_namespace(f"{site.namespace}-own")
    with api_down(site, group):
        unrelated = [{"group": f"*.{group}", "kind": "*"}]
        site.uninstall(site.install(config_map("a"), space, additionalManagedTypes=unrelated))
        site.warned("cannot be listed in full")
        assert site.untouched(space)
        related = [{"group": f"*.{site.group}", "kind": "Widget"}]
        installation = site.install(config_map("a"), additionalManagedTypes=related)
        site.blocked(installation, "HTTP 503")
        assert site.untouched(config_map("a"))
    site.gone(installation)


def test_an_api_service_is_applied_late_and_does_not_block_if_it_never_came_up(site):
    service = dead_api(site.group)
    installation = site.submit(service, widget(site.group, "own"), OPERATOR)
    site.reaches(installation, "Processing", "Deployment")
    assert site.read(service) is None
    site.roll_out(OPERATOR)
    site.reaches(installation, "Processing", "Available")
    eventually(lambda: site.group in str(site.plane.request("GET", "/apis")))
    site.uninstall(installation)
    site.gone(service, OPERATOR)


def test_an_api_service_that_we_did_not_create_blocks_while_its_instances_are_unknown(site):
    with api_down(site, site.group):
        installation = site.submit(dead_api(site.group), config_map("a"))
        site.reaches(installation, "Processing", "Available")
        site.blocked(installation, "HTTP 503")
        assert site.untouched(dead_api(site.group), config_map("a"))
    site.gone(installation, config_map("a"))


@pytest.mark.parametrize("deletable", [False, True])
def test_only_objects_that_can_be_deleted_block_and_an_api_that_was_up_blocks_when_down(
    site, deletable
):
    service = dead_api(site.group)
    service["spec"]["service"]["name"] = site.namespace
    verbs = ["get", "list", "delete"] if deletable else ["get", "list"]
    with aggregated_api(f"{site.group}/v1", site.namespace, "default", verbs) as (port, _):
        site.plane.apply(loopback_service("default", site.namespace, port))
        installation = site.install(service, config_map("a"))
        if not deletable:
            site.uninstall(installation)
            return
        site.blocked(installation, "View seen")
    try:
        site.request(installation)
        site.reaches(installation, "DeletionBlocked", "HTTP 503")
        assert site.untouched(service, config_map("a"))
    finally:
        site.plane.delete(service)
    site.gone(installation)


@pytest.mark.parametrize("in_the_set", [True, False])
def test_an_available_api_that_answers_404_is_not_taken_for_empty(site, in_the_set):
    """The API server answers so by itself until it has set up the route to a new APIService."""
    service = dead_api(site.group)
    service["spec"]["service"]["name"] = site.namespace
    hidden = threading.Event()
    with aggregated_api(f"{site.group}/v1", site.namespace, "default", hidden=hidden) as (port, _):
        site.plane.apply(loopback_service("default", site.namespace, port))
        try:
            if in_the_set:
                installation = site.install(service, config_map("a"))
            else:
                site.apply(service)
                types = [{"group": site.group, "kind": "*"}]
                installation = site.install(config_map("a"), additionalManagedTypes=types)
            eventually(lambda: site.plane.request("GET", f"/apis/{site.group}/v1"))
            hidden.set()
            site.blocked(installation, "are unknown")
            assert site.untouched(service, config_map("a"))
        finally:
            if site.read(service):
                site.plane.delete(service)
    site.gone(installation)


def test_instances_with_finalizers_go_before_the_last_workload_whatever_the_orders(site):
    own = widget(site.group, "own")
    installation = site.submit(
        own, crd(site.group), deployment("operator", steer={"delete-order": -1})
    )
    site.roll_out(OPERATOR)
    site.reaches(installation, "Ready")
    with running_operator(site) as finalized:
        held(site, own)
        site.uninstall(installation)
    assert set(finalized) == {"own"}


def test_pruning_the_last_workload_warns_of_foreign_instances(site):
    installation = site.submit(crd(site.group), OPERATOR)
    site.roll_out(OPERATOR)
    site.reaches(installation, "Ready")
    site.apply(widget(site.group, "theirs"))
    site.install(crd(site.group))
    site.warned(f"without a controller for Widget {site.namespace}/theirs")
    assert site.read(OPERATOR) is None
