"""Repository and Component: health, version choice, downgrades and signatures."""

import base64

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from discovery_controller.formats.yaml.documents import load_yaml
from discovery_controller.ocm.descriptor.model import Descriptor
from discovery_controller.ocm.signing.digest import descriptor_digest
from discovery_controller.testing import eventually
from e2e.discovery.tenant import APP, app, condition, lib, oci, outcomes
from tests.ocm.repository.reading import ocmconfig, resolver
from tests.public_data import public_data

pytestmark = pytest.mark.usefixtures("controller")


def version_of(component):
    return component["status"]["component"]["version"]


def test_a_repository_is_checked_at_each_interval(tenant, store):
    repository = tenant.settled(tenant.repository(interval="1s"))
    assert condition(repository)["message"] == "Successfully reconciled OCM repository"
    assert repository["metadata"]["finalizers"] == ["finalizers.ocm.software/repository"]
    component = tenant.settled(tenant.component())

    store.fail(404)
    assert "404" in tenant.failure(repository, "GetRepositoryFailed")
    assert tenant.failure(component, "GetResourceFailed") == "OCM Repository is not ready"
    assert version_of(tenant.read(component)) == "1.0.0"
    store.heal()
    tenant.settled(component)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"type": "Ftp"}, "type is unknown"),
        ({"type": "OCIRegistry"}, "baseUrl is missing"),
        ({"type": "CommonTransportFormat", "filePath": "catalog"}, "--allow-local-paths"),
    ],
)
def test_an_unusable_repository_spec_fails_without_a_stall(tenant, spec, message):
    failed = tenant.settled(tenant.repository(repositorySpec=spec), "GetRepositoryFailed")
    assert message in condition(failed)["message"]
    assert set(failed["status"]) == {"conditions"}
    assert condition(failed, "Stalled") is None


def test_a_component_publishes_what_it_resolved(tenant, store):
    component = tenant.ready_component()
    resolved = component["status"]["component"]
    assert len(resolved["digest"].pop("value")) == 64
    assert resolved == {
        "repositorySpec": oci(store.url),
        "component": APP,
        "version": "1.0.0",
        "digest": {
            "hashAlgorithm": "SHA-256",
            "normalisationAlgorithm": "jsonNormalisation/v4alpha1",
        },
    }
    assert component["status"]["observedGeneration"] == 1
    assert "finalizers.ocm.software/component" in component["metadata"]["finalizers"]
    assert store.count("tags") == 0


def test_the_highest_fitting_version_is_chosen_in_its_own_spelling(tenant, store):
    versions = ("1.2", "1.2.5", "v1.9.0", "1.10.0+b7", "2.0.0-rc.1", "2.0.0-dev.9", "nightly")
    store.add(*map(app, versions))
    tenant.repository()
    choices = [
        ({"semver": ">=1.0.0"}, "1.10.0+b7"),
        ({"semver": "<1.10"}, "v1.9.0"),
        ({"semver": "1.2", "semverFilter": "("}, "1.2"),
        ({"semver": ">=1.0.0-0"}, "2.0.0-rc.1"),
        ({"semver": ">=1.0.0-0", "semverFilter": "dev"}, "2.0.0-dev.9"),
    ]
    applied = [tenant.component(f"c{n}", **spec) for n, (spec, _) in enumerate(choices)]
    assert [version_of(tenant.settled(each)) for each in applied] == [want for _, want in choices]


def test_no_matching_version_is_looked_for_again_after_the_interval(tenant, store, controller):
    tenant.settled(tenant.repository())
    component = tenant.component(semver=">=2.0.0", interval="1s")
    assert "no version" in tenant.failure(component, "CheckVersionFailed")
    store.add(app("2.0.0"))
    assert version_of(tenant.settled(component)) == "2.0.0"
    assert tenant.failed_runs(controller, component) == []


def test_only_a_spec_that_cannot_work_is_not_retried(tenant, controller):
    tenant.settled(tenant.repository())
    both = {"signature": "s", "value": "eA==", "secretRef": {"name": "k"}}
    terminal = [
        ({"semver": "newest"}, "CheckVersionFailed", "invalid constraint"),
        ({"semver": "*", "semverFilter": "(?=x)"}, "CheckVersionFailed", "not valid RE2"),
        ({"verify": [{"signature": "s"}]}, "GetComponentVersionFailed", "exactly one of"),
        ({"verify": [both]}, "GetComponentVersionFailed", "exactly one of"),
        ({"verify": [{"signature": "s", "value": "-----"}]}, "GetComponentVersionFailed", "base64"),
    ]
    failed = []
    for n, (spec, reason, message) in enumerate(terminal):
        failed.append(tenant.settled(tenant.component(f"c{n}", **spec), reason))
        assert message in condition(failed[-1])["message"]
        assert [found["type"] for found in failed[-1]["status"]["conditions"]] == ["Ready"]

    absent = tenant.component("absent", semver="9.0.0")
    assert f"{APP}:9.0.0" in tenant.failure(absent, "GetComponentVersionFailed")
    eventually(lambda: len(tenant.failed_runs(controller, absent)) >= 6)
    assert [len(tenant.failed_runs(controller, each)) for each in failed] == [1] * len(failed)


def test_a_downgrade_needs_the_policy_that_allows_it(tenant, store):
    store.add(app("2.0.0"))
    tenant.ready_component(semver="*")
    refused = tenant.settled(tenant.component(semver="<2"), "CheckVersionFailed")
    assert "downgradePolicy" in condition(refused)["message"]
    assert (version_of(refused), refused["status"]["observedGeneration"]) == ("2.0.0", 1)
    allowed = tenant.component(semver="<2", downgradePolicy="Allow")
    assert version_of(tenant.settled(allowed)) == "1.0.0"


def test_a_resolver_that_redirects_the_root_becomes_the_base_of_the_walk(tenant, store):
    store.add(app("3.0.0"), lib("moved/lib:1"), prefix="moved")
    rules = tenant.config_map("rules", ocmconfig(resolver(APP, f"{store.url}/moved")))
    component = tenant.ready_component(semver="*", ocmConfig=[rules])
    assert component["status"]["component"]["repositorySpec"]["baseUrl"] == f"{store.url}/moved"
    assert tenant.settled(tenant.discovery())["status"]["extracted"] == [{"image": "moved/lib:1"}]


def test_suspension_stops_the_work_but_not_the_finalizer(tenant, store, controller):
    before = [outcomes(controller, kind, "Suspended") for kind in ("repository", "component")]
    suspended = [tenant.repository(suspend=True), tenant.component(suspend=True)]
    for obj, count in zip(suspended, before, strict=True):
        eventually(lambda: outcomes(controller, obj["kind"].lower(), "Suspended") > count)  # noqa: B023
        assert tenant.read(obj)["metadata"]["finalizers"]
        assert not tenant.read(obj).get("status")
    assert store.count() == 0


class TestVerify:
    @pytest.fixture
    def signed(self, tenant, store):
        root = load_yaml(public_data("ocm/signatures/root-signed.yaml").read_bytes())
        store.add(root)
        tenant.repository()
        return root

    @staticmethod
    def component(tenant, *verify, **spec):
        return tenant.component(**{"component": "acme.org/root", **spec}, verify=list(verify))

    @staticmethod
    def inline(signature, file):
        pem = public_data(f"ocm/signatures/{file}").read_bytes()
        return {"signature": signature, "value": base64.encodebytes(pem).decode()}

    def test_keys_come_inline_or_from_a_secret_that_may_arrive_late(self, tenant, signed):
        from_secret = {"signature": "pss-pem", "secretRef": {"name": "keys"}}
        component = self.component(tenant, self.inline("pkcs1", "signer.pub"), from_secret)
        assert "keys is not found" in tenant.failure(component, "GetComponentVersionFailed")
        tenant.secret("keys", public_data("ocm/signatures/root-ca.pem").read_text(), key="pss-pem")
        assert version_of(tenant.settled(component)) == "1.0.0"

    @pytest.mark.parametrize(("name", "file"), [("pss", "root-ca.pem"), ("absent", "signer.pub")])
    def test_every_entry_must_pass(self, tenant, signed, name, file):
        entries = self.inline("pkcs1", "signer.pub"), self.inline(name, file)
        failed = tenant.settled(self.component(tenant, *entries), "GetComponentVersionFailed")
        assert f"signature '{name}'" in condition(failed)["message"]
        assert "component" not in failed["status"]

    def test_a_descriptor_changed_after_signing_is_not_published(self, tenant, signed, store):
        component = self.component(tenant, self.inline("pss", "signer.pub"), interval="1s")
        good = tenant.settled(component)["status"]["component"]
        signed["component"]["provider"] = "someone else"
        store.add(signed)
        assert "digest mismatch" in tenant.failure(component, "GetComponentVersionFailed")
        assert tenant.read(component)["status"]["component"] == good


def test_a_reference_without_a_digest_does_not_switch_verification_off(tenant, store):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)

    def signed(root):
        digest = descriptor_digest(Descriptor.from_document(root))
        value = key.sign(bytes.fromhex(digest.value), PKCS1v15(), Prehashed(SHA256()))
        signature = {
            "algorithm": "RSASSA-PKCS1-V1_5",
            "mediaType": "application/vnd.ocm.signature.rsa",
            "value": value.hex(),
        }
        entry = {"name": "release", "digest": digest.to_json(), "signature": signature}
        return root | {"signatures": [entry]}

    store.add(signed(app()), signed(app("2.0.0", digests=False)))
    verify = [{"signature": "release", "value": base64.b64encode(pem).decode()}]
    tenant.ready_component(verify=verify)
    uncovered = tenant.component(semver="2.0.0", verify=verify)
    assert "has no digest" in tenant.failure(uncovered, "GetComponentVersionFailed")
    assert version_of(tenant.read(uncovered)) == "1.0.0"
