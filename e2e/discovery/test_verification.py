"""`verifyGraph` and demanded signatures, on a product that Go signed."""

import base64

import pytest

from e2e.discovery.tenant import Tenant, images
from e2e.harness.archives import push_archive
from tests.cli.running import cli
from tests.ocm.repository.reading import ocmconfig
from tests.public_data import public_data

pytestmark = pytest.mark.usefixtures("controller")

SIGNED = public_data("ocm/signed")
KEY = (SIGNED / "k.pub").read_bytes()
IMAGES = {
    "resourceSelector": {"expression": 'resource.type == "ociImage"'},
    "extract": {"byResources": {"image": "resource.image()"}},
}


def signed_by(*names):
    return [{"signature": name, "value": base64.b64encode(KEY).decode()} for name in names]


@pytest.fixture
def product(cluster, namespace, registry):
    tenant = Tenant(cluster, namespace, f"{registry.url}/{namespace}")
    tenant.push = lambda name: push_archive(registry, namespace, SIGNED / f"{name}.tgz")
    yield tenant
    tenant.clear()


def test_a_replaced_child_fails_keeps_the_payload_and_is_retried(product):
    product.push("v2-signed-child-replaced")
    product.ready_component(component="acme.org/product", verify=signed_by("pss"))
    unchecked = product.settled(product.discovery(**IMAGES))
    assert "verified" not in unchecked["status"]["summary"]

    discovery = product.discovery(verifyGraph=True, **IMAGES)
    assert "acme.org/base:3.19.0 is not what" in product.failure(discovery, "VerificationFailed")
    assert images(product.read(discovery)) == images(unchecked)

    product.push("v2-signed")
    verified = product.settled(discovery)["status"]["summary"]["verified"]
    assert verified == {"signatures": ["pss"], "references": 4}

    # The digest is the same, and yet there is a check to make.
    product.component(component="acme.org/product", verify=signed_by("pss", "pkcs"))
    product.until(
        discovery, lambda d: d["status"]["summary"]["verified"]["signatures"] == ["pkcs", "pss"]
    )


def test_verifying_costs_no_request(product, registry):
    product.push("v2-signed")
    root = f"{product.url}//acme.org/product"

    def requests(*flags):
        before = registry.log().count(f" /v2/{product.namespace}/")
        cli("query", root, *flags)
        return registry.log().count(f" /v2/{product.namespace}/") - before

    assert requests("--verify-graph") == requests() > 0


def test_copied_images_have_an_address(product, registry):
    product.push("v2-copy-resources")
    product.ready_component(component="acme.org/product")
    found = images(product.settled(product.discovery(verifyGraph=True, **IMAGES)))
    assert [each.startswith(registry.host) and "@sha256:" in each for each in found] == [True] * 6


def test_a_signature_that_the_configuration_demands_is_checked(tenant):
    consumer = {
        "identity": {"type": "RSA/v1alpha1", "algorithm": "RSASSA-PSS", "signature": "nightly"},
        "credentials": [{"type": "Credentials/v1", "properties": {"publicKeyPEM": KEY.decode()}}],
    }
    config = ocmconfig(
        {"type": "signing.config.ocm.software/v1alpha1", "signature": "nightly"},
        {"type": "credentials.config.ocm.software", "consumers": [consumer]},
    )
    tenant.settled(tenant.repository())
    forged = tenant.component(ocmConfig=[tenant.secret("trust", config)])
    assert "not signed" in tenant.failure(forged, "GetComponentVersionFailed")
