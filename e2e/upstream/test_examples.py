"""Upstream's own example manifests."""

import base64

import pytest

from discovery_controller.testing import eventually
from discovery_controller.testing.admin import documents_of
from e2e.harness.manifests import of_kind
from e2e.installation.objects import config_map, deployment
from e2e.installation.site import as_text
from e2e.upstream.product import blob_resource, chain
from tests.ocm.signing.test_signatures import PUBLIC
from tests.public_data import public_data

EXAMPLES = public_data("ocm/examples")


def test_every_file_passes_a_dry_run(plane):
    done = plane.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", EXAMPLES)
    files = sorted(EXAMPLES.glob("*.yaml"))
    assert done.stdout.count("(server dry run)") == len(list(documents_of(files))) > 40


@pytest.mark.parametrize(
    "name", ["applyset-pruning", "k8s-manifest-simple", "helm-nested", "helm-nested-signed"]
)
def test_an_example_gets_ready_follows_a_version_and_is_deleted(product, controller, name):
    files = [EXAMPLES / f"{name}.yaml", *EXAMPLES.glob(f"{name}-deployer.yaml")]
    objects = list(documents_of(files))
    repository, component, resource, deployer = (
        of_kind(objects, kind)[0] for kind in ("Repository", "Component", "Resource", "Deployer")
    )
    repository["spec"]["repositorySpec"]["baseUrl"] = product.url
    component["spec"] |= {"semver": "1.x", "interval": "1s"}
    deployer["spec"]["resourceRef"]["namespace"] = product.namespace
    for secret in of_kind(objects, "Secret"):
        secret["data"] = {"ocm.software": base64.b64encode(PUBLIC).decode()}
    wanted = resource["spec"]["resource"]["byReference"]
    path = [step["name"] for step in wanted.get("referencePath", ())]

    def release(version, *content):
        blob = as_text(content).encode()
        held = [blob_resource(wanted["resource"]["name"], version, blob)]
        versions = chain(component["spec"]["component"], version, held, path)
        versions[-1]["signatures"][0]["name"] = "ocm.software"
        product.push(versions, blob)

    def in_default(obj):
        return obj | {"metadata": obj["metadata"] | {"namespace": "default"}}

    web, old, new = deployment(name), config_map(f"{name}-old"), config_map(f"{name}-new")
    release("1.0.0", web, old)
    product.plane.apply(objects, namespace=product.namespace)
    product.roll_out(in_default(web))
    status = product.reaches(deployer, "Succeeded", ":1.0.0, resource ")["status"]
    assert {(e["kind"], e["namespace"], e["uid"]) for e in status["deployed"]} == {
        (obj["kind"], "default", product.read(in_default(obj))["metadata"]["uid"])
        for obj in (web, old)
    }

    release("1.1.0", web, new)
    eventually(lambda: product.read(in_default(web))["metadata"]["generation"] > 1)
    product.roll_out(in_default(web))
    product.reaches(deployer, "Succeeded", ":1.1.0, resource ")
    product.gone(in_default(old))
    labels = product.read(in_default(new))["metadata"]["labels"]
    assert labels["app.kubernetes.io/version"] == "1.1.0"

    for obj in objects:
        product.delete(obj)
    product.gone(*objects, in_default(web), in_default(new))
