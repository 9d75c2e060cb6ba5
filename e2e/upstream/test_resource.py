"""Resource, on a real registry."""

import base64
import json
import re

import pytest

from discovery_controller.ocm.storage.layout import IMAGE_MANIFEST, digest_of
from discovery_controller.testing.admin import documents_of
from e2e.harness.archives import push_archive, push_artifact
from e2e.harness.manifests import ROOT
from e2e.upstream.product import blob_resource, chain
from tests.public_data import public_data

pytestmark = pytest.mark.usefixtures("controller")


def push_image(product, registry, content):
    blobs = {digest_of(data): data for data in (b"{}", content)}
    config, layer = (
        {"mediaType": "application/x", "digest": digest, "size": len(data)}
        for digest, data in blobs.items()
    )
    manifest = {
        "schemaVersion": 2,
        "mediaType": IMAGE_MANIFEST,
        "config": config,
        "layers": [layer],
    }
    data = json.dumps(manifest).encode()
    name = f"{product.namespace}/web"
    push_artifact(registry, name, "1", digest_of(data), blobs | {digest_of(data): data})
    return digest_of(data)


def image(product, registry, digest=None, **more):
    address = f"{registry.host}/{product.namespace}/web:1"
    resource = {"name": "it", "version": "1", "type": "ociImage", "relation": "external", **more}
    if digest:
        resource["digest"] = blob_resource("", "", b"")["digest"] | {"value": digest[7:]}
    return resource | {"access": {"type": "ociArtifact", "imageReference": address}}


def test_an_image_is_pinned_and_a_moved_tag_fails(product, registry):
    digest = push_image(product, registry, b"good")
    labels = [{"name": "team", "value": {"id": 7}}]
    held = [image(product, registry, digest, labels=labels)]
    product.push(chain("acme.org/app", "1.0.0", held, ["lib"]))
    product.component()
    fields = {
        "oci": {"ref": "resource.access.toOCI().reference"},
        "team": "resource.labels[0].value",
    }
    resource = product.resource(path=["lib"], additionalStatusFields=fields)

    status = product.reaches(resource, "Succeeded", "Applied version 1")["status"]
    assert status["resource"]["access"]["imageReference"].endswith(f"/web:1@{digest}")
    assert status["resource"]["labels"] == labels
    assert status["additional"] == {"oci": {"ref": f"1@{digest}"}, "team": {"id": 7}}
    base = {"type": "OCIRegistry", "baseUrl": product.url}
    owner = {"component": "acme.org/app/lib", "version": "1.0.0", "repositorySpec": base}
    assert status["component"] == owner

    push_image(product, registry, b"other")
    failed = product.reaches(product.resource(path=["lib"]), "GetOCMResourceFailed", "mismatch")
    assert failed["status"]["resource"] == status["resource"]
    unchecked = product.resource(path=["lib"], verificationPolicy="Never")
    status = product.reaches(unchecked, "Succeeded")["status"]
    assert status["resource"]["access"] == held[0]["access"]
    assert "additional" not in status


def test_an_image_without_a_digest_gets_one_and_the_how_to_feeds_flux(product, registry):
    digest = push_image(product, registry, b"chart")
    product.push(chain("acme.org/app", "1.0.0", [image(product, registry, name="chart")]))
    product.component()
    page = (ROOT / "docs" / "install/upstream.md").read_text().partition("## Feed Flux")[2]
    (resource,) = documents_of(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    resource["spec"]["componentRef"]["name"] = "app"
    status = product.reaches(product.apply(resource), "Succeeded")["status"]
    assert f"sha256:{status['resource']['digest']['value']}" == digest

    path = re.search(r"jsonpath='(.*?)'", page)[1]
    found = product.plane.kubectl(
        "get", "resource/chart", f"--namespace={product.namespace}", f"-ojsonpath={path}"
    )
    url = f"oci://{registry.host}/{product.namespace}/web"
    assert json.loads(found.stdout) == {"spec": {"url": url, "ref": {"digest": digest}}}


def test_a_child_that_was_replaced_below_gos_signature_fails(product, registry):
    signed = public_data("ocm/signed")
    push_archive(registry, product.namespace, signed / "v2-signed-child-replaced.tgz")
    key = base64.b64encode((signed / "k.pub").read_bytes()).decode()
    product.component(
        "acme.org/product", semver="1.0.0", verify=[{"signature": "pss", "value": key}]
    )
    resource = product.resource({"name": "image"}, path=["base"])
    product.reaches(resource, "GetOCMResourceFailed", "acme.org/base:3.19.0 is not what")


def test_an_identity_is_whole_and_the_first_match_counts(product):
    held = [
        blob_resource("it", "3", b"x") | {"extraIdentity": {"arch": "arm"}},
        blob_resource("it", "2", b"x"),
        blob_resource("it", "1", b"x"),
        blob_resource("other", "4", b"x") | {"extraIdentity": {"arch": "arm"}},
    ]
    product.push(chain("acme.org/app", "1.0.0", held), b"x")
    product.component()
    for more, version in (({}, "2"), ({"version": "1"}, "1"), ({"arch": "arm"}, "3")):
        product.reaches(product.resource({"name": "it", **more}), "Succeeded", f"version {version}")
    product.reaches(product.resource({"name": "other"}), "GetOCMResourceFailed", "arch=arm")

    for fields, cause in (
        ({"a": {"b": 1}}, "additionalStatusFields.a.b must be an expression"),
        ({"a": "resource.absent"}, "absent"),
        ({"a": "lists.range(9000).map(a, lists.range(9000))"}, "additionalStatusFields.a"),
    ):
        product.reaches(product.resource(additionalStatusFields=fields), "StatusSetFailed", cause)
    blob = product.resource(additionalStatusFields={"at": "resource.access.toOCI().repository"})
    at = product.reaches(blob, "Succeeded")["status"]["additional"]["at"]
    assert at == f"{product.namespace}/component-descriptors/acme.org/app"


def test_a_resource_holds_its_component_and_goes_although_suspended(product):
    product.release("1.0.0")
    component = product.component()
    product.reaches(product.resource(), "Succeeded")
    product.delete(component)
    product.reaches(component, "DeletionFailed", f"Resource {product.namespace}/it")
    product.uninstall(product.resource(suspend=True))
    product.gone(component)
