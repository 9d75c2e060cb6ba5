"""Deployer: upstream's marks, on our engine."""

import json

import pytest

from discovery_controller.testing import eventually
from e2e.installation.objects import annotated, config_map, crd, job, make, widget

pytestmark = pytest.mark.usefixtures("controller")


def test_objects_get_upstreams_marks_and_a_new_version_reruns_no_job(product):
    deployer = product.reaches(product.deploy(config_map("a"), job("once")), "Succeeded")
    product.release("1.1.0+build.5", config_map("a"), job("once"))
    product.reaches(deployer, "Succeeded", "Applied acme.org/app:1.1.0+build.5, resource it")
    assert product.runs() == ["once"]

    resource, metadata = product.resource(), product.read(config_map("a"))["metadata"]
    info = resource["status"]["resource"]
    assert (
        metadata["labels"].items()
        >= {
            "app.kubernetes.io/name": "it",
            "app.kubernetes.io/component": "it",
            "app.kubernetes.io/version": "1.1.0_build.5",
            "app.kubernetes.io/instance": resource["metadata"]["uid"],
            "app.kubernetes.io/part-of": product.namespace,
            "app.kubernetes.io/managed-by": "deployer.delivery.ocm.software",
            "applyset.kubernetes.io/part-of": deployer["metadata"]["labels"][
                "applyset.kubernetes.io/id"
            ],
        }.items()
    )
    annotations = metadata["annotations"]
    assert annotations["component.delivery.ocm.software/name"] == "acme.org/app"
    assert annotations["identity.resource.delivery.ocm.software/version"] == "1.1.0+build.5"
    assert annotations["digest.resource.delivery.ocm.software/value"] == info["digest"]["value"]
    assert json.loads(annotations["resource.delivery.ocm.software/access"]) == info["access"]


def test_deletion_waits_for_foreign_instances_keeps_what_is_marked_and_frees_the_resource(product):
    kept = annotated(config_map("kept"), {"helm.sh/resource-policy": "keep"})
    definition, own = crd(product.group), widget(product.group, "own")
    deployer = product.reaches(product.deploy(definition, own, kept), "Succeeded")
    foreign, resource = product.apply(widget(product.group, "foreign")), product.resource()
    product.delete(resource)
    product.reaches(resource, "DeletionFailed", f"Deployer {product.namespace}")

    product.delete(product.deployer(suspend=True))
    product.reaches(deployer, "DeletionFailed", "foreign")
    product.delete(foreign)
    product.gone(deployer, definition, resource)
    assert "applyset.kubernetes.io/part-of" not in product.read(kept)["metadata"]["labels"]


def test_a_member_of_another_apply_set_is_refused(product):
    labels = {"applyset.kubernetes.io/part-of": "applyset-other-v1"}
    product.apply(config_map("a", "theirs", metadata={"labels": labels}))
    deployer = product.reaches(product.deploy(config_map("a")), "ApplyFailed", "applyset-other-v1")
    product.uninstall(deployer)
    assert product.read(config_map("a"))["data"] == {"value": "theirs"}


def test_it_acts_as_the_named_account(product):
    rights = product.read(make("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "deployer"))
    product.delete(rights)
    try:
        deployer = product.deploy(config_map("a"))
        product.reaches(deployer, "ApplyFailed", "system:serviceaccount:discovery-system:deployer")
    finally:
        product.apply(rights | {"metadata": {"name": "deployer"}})
    eventually(lambda: product.read(config_map("a")))


@pytest.mark.parametrize("spec", [{}, {"spec": {"resourceRef": {"name": "it"}}}])
def test_one_that_names_no_namespace_says_so(product, spec):
    deployer = product.apply(make("delivery.ocm.software/v1alpha1", "Deployer", "bare", **spec))
    product.uninstall(product.reaches(deployer, "ResourceIsNotAvailable", "and a namespace"))
