"""Objects as OCM's Go controller leaves them, and life beside it."""

import base64
import hashlib

import pytest

from discovery_controller.testing import eventually
from discovery_controller.testing.admin import documents_of
from e2e.discovery.tenant import Tenant, condition, images
from e2e.harness.cluster import SYSTEM_NAMESPACE, grant_to, remove_our_objects
from e2e.harness.manifests import MANIFESTS
from e2e.installation.objects import annotated, config_map, hook, job
from e2e.installation.site import CONFIG_MAPS, JOBS
from e2e.upstream.product import FLAGS, chain
from tests.ocm.repository.reading import ocmconfig

PART_OF = "applyset.kubernetes.io/part-of"
KINDS = "applyset.kubernetes.io/contains-group-kinds"


def as_go_reports(plane, obj, reason="Succeeded", **status):
    """Its conditions have no observedGeneration."""
    ready = {"type": "Ready", "status": str(reason == "Succeeded"), "reason": reason, "message": ""}
    ready["lastTransitionTime"] = "2026-01-01T00:00:00Z"
    status |= {"conditions": [ready], "observedGeneration": obj["metadata"]["generation"]}
    return plane.patch(obj, {"status": status}, subresource="status")


def left_by_go(product, *objects):
    """Returns the four OCM objects, and the id of the ApplySet."""
    component = product.component()
    repository = product.read(component | {"kind": "Repository", "metadata": {"name": "catalog"}})
    parents = repository, component, product.resource(), product.deployer()
    hashed = hashlib.sha256(f"{product.namespace}..Deployer.delivery.ocm.software".encode())
    id = f"applyset-{base64.urlsafe_b64encode(hashed.digest()).decode().rstrip('=')}-v1"
    for obj in parents[:3]:
        finalizers = [f"finalizers.ocm.software/{obj['kind'].lower()}"]
        as_go_reports(product.plane, product.patch(obj, {"metadata": {"finalizers": finalizers}}))
    deployer = parents[3]
    metadata = {
        "finalizers": ["delivery.ocm.software/applyset-prune", "delivery.ocm.software/watch"],
        "labels": {"applyset.kubernetes.io/id": id},
        "annotations": {
            "applyset.kubernetes.io/tooling": "ocm/v0.4.0",
            KINDS: "ConfigMap,Job.batch",
            "applyset.kubernetes.io/additional-namespaces": product.namespace,
        },
    }
    last = {"apiVersion": "v1", "kind": "ConfigMap", "name": "last"}
    as_go_reports(product.plane, product.patch(deployer, {"metadata": metadata}), deployed=[last])
    owner = {name: deployer[name] for name in ("apiVersion", "kind")} | {
        "name": product.namespace,
        "uid": deployer["metadata"]["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }
    for obj in objects:
        marks = {"labels": {PART_OF: id}, "ownerReferences": [owner]}
        path = product.plane.path(
            obj["apiVersion"], obj["kind"], obj["metadata"]["name"], namespace=product.namespace
        )
        product.plane.request(
            "PATCH",
            f"{path}?fieldManager=delivery.ocm.software/applyset",
            obj | {"metadata": obj["metadata"] | marks},
            content_type="application/apply-patch+yaml",
        )
    return parents, id


def test_taking_over_recreates_and_prunes_nothing(product, start_controller):
    objects = [config_map("a"), config_map("b"), job("migrate"), hook(job("hook"), "pre-install")]
    objects[0]["data"]["old"] = "1"
    product.release("1.0.0", *objects)
    parents, id = left_by_go(product, *objects)
    product.apply(config_map("label-copied", metadata={"labels": {PART_OF: id}}))
    before = product.history(CONFIG_MAPS, JOBS)

    start_controller(*FLAGS)
    deployer = product.reaches(parents[3], "Succeeded", ":1.0.0")
    assert product.history(CONFIG_MAPS, JOBS) == before
    assert {each["name"] for each in deployer["status"]["deployed"]} == {"a", "b", "migrate"}
    # These let Go's controller take the set back.
    assert product.read(objects[0])["metadata"]["labels"][PART_OF] == id
    assert deployer["metadata"]["annotations"][KINDS] == "ConfigMap,Job.batch"

    product.release("1.1.0", config_map("a"))
    product.gone(config_map("b"), job("migrate"))
    assert product.read(config_map("a"))["data"] == {"value": "1"}
    for obj in parents:
        product.delete(obj)
    product.gone(*parents, *objects)
    assert product.untouched(config_map("label-copied"))


@pytest.mark.parametrize("deleted", [False, True])
def test_what_changed_while_no_controller_ran_is_carried_out(product, start_controller, deleted):
    kept = annotated(config_map("kept"), {"helm.sh/resource-policy": "keep"})
    product.release("1.0.0", config_map("a"))
    parents, _ = left_by_go(product, config_map("a"), config_map("dropped"), kept)
    for obj in parents if deleted else ():
        product.delete(obj)

    start_controller(*FLAGS)
    product.gone(config_map("dropped"), *((*parents, config_map("a")) if deleted else ()))
    eventually(lambda: PART_OF not in product.read(kept)["metadata"].get("labels", {}))
    assert "ownerReferences" not in product.read(kept)["metadata"]


def test_a_replication_is_admitted_as_configuration(product):
    entry = {"apiVersion": "delivery.ocm.software/v1alpha1", "kind": "Replication", "name": "r"}
    for obj in (product.component(ocmConfig=[entry]), product.deployer(ocmConfig=[entry])):
        assert obj["spec"]["ocmConfig"][0]["policy"] == "Propagate"
        product.delete(obj)


def test_beside_go_a_resolver_serves_the_root_and_a_new_version_warns_of_nothing(
    product, start_controller
):
    access = {"type": "ociArtifact", "imageReference": "web:1"}
    held = [{"name": "web", "version": "1", "type": "ociImage", "access": access}]
    for version in ("1.0.0", "1.1.0"):
        product.push(chain("acme.org/app", version, held))
    tenant = Tenant(product.plane, product.namespace, f"{product.url}/empty")
    rule = {
        "componentNamePattern": "acme.org/*",
        "repository": {"type": "OCIRepository/v1", "baseUrl": product.url},
    }
    config = ocmconfig({"type": "resolvers.config.ocm.software/v1alpha1", "resolvers": [rule]})
    component = tenant.component()
    info = {
        "component": "acme.org/app",
        "version": "1.0.0",
        "repositorySpec": {"type": "OCIRegistry", "baseUrl": tenant.url},
    }
    entries = [tenant.secret("resolvers", config)]
    as_go_reports(product.plane, component, component=info, effectiveOCMConfig=entries)
    controller = start_controller("--controllers=discovery", f"--namespace={product.namespace}")
    discovery = tenant.settled(tenant.discovery())
    assert images(discovery) == ["web:1"]

    as_go_reports(product.plane, component, "ResolutionInProgress")
    count = "discovery_controller_outcomes_total"
    eventually(lambda: controller.metrics().total(count, reason="ComponentResolving"))
    assert condition(tenant.read(discovery)) == condition(discovery)
    as_go_reports(product.plane, component, component=info | {"version": "1.1.0"})
    tenant.until(discovery, lambda d: d["status"]["summary"]["root"]["version"] == "1.1.0")
    assert "Warning" not in {type_ for type_, _, _ in tenant.events(discovery)}

    for reason in ("ResolutionInProgress", "GetComponentVersionFailed"):
        as_go_reports(product.plane, component, reason)
    tenant.failure(discovery, "ResourceIsNotAvailable")


@pytest.mark.parametrize("flags", [(), ("--controllers=all",)])
def test_without_the_right_to_the_new_kinds_the_rest_is_served(product, start_controller, flags):
    files = [MANIFESTS / each / "rbac.yaml" for each in ("default", "components/installation")]
    roles = list(documents_of(files))
    for rule in (rule for role in roles for rule in role.get("rules", ())):
        new = ("resources", "deployers")
        rule["resources"] = [r for r in rule["resources"] if not r.startswith(new)] or ["none"]
    grant_to(product.plane, "of-0-1-0", roles)
    kubeconfig = product.plane.service_account_kubeconfig(SYSTEM_NAMESPACE, "of-0-1-0")
    controller = start_controller(*flags, kubeconfig=kubeconfig)

    product.release("1.0.0")
    product.uninstall(product.reaches(product.component(), "Succeeded"))
    assert "without resources.delivery.ocm.software, since it may not be" in controller.log()


def test_without_the_crd_the_rest_is_served(product, start_controller):
    remove_our_objects(product.plane)
    crd = MANIFESTS / "crds" / "resources.yaml"
    product.plane.kubectl("delete", "-f", crd)
    try:
        controller = start_controller()
        product.release("1.0.0")
        product.uninstall(product.reaches(product.component(), "Succeeded"))
        assert "without resources.delivery.ocm.software, since it is not in" in controller.log()
    finally:
        product.plane.install_crds(crd)
