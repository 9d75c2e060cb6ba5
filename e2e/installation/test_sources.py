"""Inline text, ConfigMaps and resources of a Component."""

import asyncio
import hashlib

import pytest

from discovery_controller.api.common import DELIVERY_API_VERSION
from discovery_controller.ocm.descriptor.model import Descriptor
from discovery_controller.ocm.signing.digest import descriptor_digest
from discovery_controller.ocm.storage.publish import publish
from discovery_controller.testing import RequestError, eventually
from e2e.harness.manifests import MANIFESTS
from e2e.installation.objects import config_map, make
from e2e.installation.site import as_text, phases
from tests.lifecycle.archives import tgz
from tests.ocm.scripted_registry import ScriptedRegistry, component

FROM_CONFIG_MAP = {"configMapRef": {"name": "source"}}
FROM_CHILD = {
    "ocm": {
        "componentRef": {"name": "app"},
        "referencePath": [{"name": "ref-0"}],
        "resource": {"name": "manifests"},
    }
}


def source(*objects):
    return make("v1", "ConfigMap", "source", data={"all.yaml": as_text(objects)})


def release(site, registry, version, blob, *, hashed=None, forged=False):
    resource = {
        "name": "manifests",
        "version": version,
        "type": "directoryTree",
        "relation": "local",
    }
    resource["access"] = {
        "type": "localBlob",
        "localReference": f"sha256:{hashlib.sha256(blob).hexdigest()}",
        "mediaType": "application/x-tar",
    }
    resource["digest"] = {
        "hashAlgorithm": "SHA-256",
        "normalisationAlgorithm": "genericBlobDigest/v1",
        "value": hashlib.sha256(hashed or blob).hexdigest(),
    }
    name = f"acme.org/{site.namespace}"
    child = component(f"{name}-child", version, resources=[resource])
    root = component(name, version, references=[(f"{name}-child", version)])
    pinned = descriptor_digest(Descriptor.from_document(root if forged else child))
    root["component"]["componentReferences"][0]["digest"] = pinned.to_json()
    asyncio.run(publish(registry.url, [child, root], blobs=[blob]))
    return follow(site, registry, version)


def follow(site, registry, version):
    name = f"acme.org/{site.namespace}"
    spec = {"repositorySpec": {"type": "OCIRegistry", "baseUrl": registry.url}, "interval": "1h"}
    site.apply(make(DELIVERY_API_VERSION, "Repository", "catalog", spec=spec))
    spec = {"repositoryRef": {"name": "catalog"}, "component": name, "interval": "1h"}
    return site.apply(
        make(DELIVERY_API_VERSION, "Component", "app", spec=spec | {"semver": version})
    )


def test_a_config_map_is_rolled_out_and_its_lapses_prune_nothing(site):
    installation = site.reaches(site.submit(source=FROM_CONFIG_MAP), "Retrying", "not found")
    site.apply(source(config_map("a")))
    site.reaches(installation, "Ready")
    site.apply(source())
    site.reaches(installation, "Error", "allowEmpty")
    site.delete(source())
    site.reaches(installation, "Retrying")
    assert site.untouched(config_map("a"))
    site.apply(source(config_map("b")))
    assert phases(site.reaches(installation, "Ready")) == {"b": "Ready"}
    site.delete(source())
    site.uninstall(installation)
    site.gone(config_map("a"), config_map("b"))


def test_allow_empty_prunes_everything(site):
    site.install(config_map("a"))
    assert phases(site.install(allowEmpty=True)) == {}
    assert site.read(config_map("a")) is None


def test_a_config_map_is_read_as_the_account(site):
    site.apply(source(config_map("a")))
    installation = site.submit(source=FROM_CONFIG_MAP, serviceAccountName="nobody")
    site.reaches(installation, "Retrying", "HTTP 403")
    site.uninstall(installation)


def test_a_new_component_version_is_rolled_out_and_the_component_is_protected(site, registry):
    release(site, registry, "1.0.0", as_text([config_map("old")]).encode())
    installation = site.install(source=FROM_CHILD)
    app = release(site, registry, "1.1.0", tgz({"d/new.yaml": as_text([config_map("new")])}))
    site.gone(config_map("old"))
    assert site.reaches(installation, "Ready")["status"]["source"].endswith("-child:1.1.0")
    assert site.untouched(config_map("new"))

    site.delete(app)
    site.reaches(installation, "Retrying", "is being deleted")
    assert "discovery-controller.dev/in-use" in site.read(app)["metadata"]["finalizers"]
    site.uninstall(installation)
    site.gone(app, config_map("new"))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"hashed": b"other"}, "digest mismatch: the descriptor says"),
        ({"forged": True}, "is not what the reference to it pins"),
    ],
)
def test_a_resource_that_cannot_be_trusted_or_used_is_refused(site, registry, fault, cause):
    release(site, registry, "1.0.0", as_text([config_map("a")]).encode(), **fault)
    installation = site.reaches(site.submit(source=FROM_CHILD), "Error", cause)
    assert site.read(config_map("a")) is None
    site.uninstall(installation)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (config_map("b", steer={"apply-order": "soon"}), "whole number"),
        (make("absent.example.org/v1", "Thing", "b"), "does not serve Thing"),
        (config_map("a"), "duplicate of document 1"),
    ],
)
def test_a_bad_manifest_is_named_before_anything_is_written(site, bad, cause):
    installation = site.reaches(site.submit(config_map("a"), bad), "Error", cause)
    assert "document 2" in installation["status"]["conditions"][0]["message"]
    assert phases(installation) == {}
    assert site.read(config_map("a")) is None
    site.uninstall(installation)


@pytest.mark.parametrize(
    "spec",
    [
        {"source": {}},
        {"source": {"inline": "", **FROM_CONFIG_MAP}},
        {"additionalManagedTypes": [{"group": "a*.example.org", "kind": "*"}]},
        {"additionalManagedTypes": [{"group": "*", "kind": "Wid*"}]},
        {"serviceAccountName": "kube-system:admin"},
    ],
)
def test_the_api_server_refuses_a_bad_spec(site, spec):
    with pytest.raises(RequestError, match="422"):
        site.submit(**spec)


def test_a_hung_registry_holds_up_neither_other_installations_nor_deletion(site):
    with ScriptedRegistry() as registry:
        name = f"acme.org/{site.namespace}"
        registry.add(component(name, references=[f"{name}-child"]))
        registry.hang(path="-child/")
        follow(site, registry, "1.0.0")
        # More than there are workers.
        stuck = [site.submit(source=FROM_CHILD, name=f"stuck-{number}") for number in range(12)]
        eventually(lambda: any("-child/" in seen.target for seen in registry.requests))
        site.install(config_map("a"))
        for installation in stuck:
            site.delete(installation)
        eventually(lambda: not any(map(site.read, stuck)), timeout=10)


def test_the_sample_installs_with_the_rights_that_it_brings(site):
    site.delete(site.rights)
    *_, installation = site.plane.apply(
        MANIFESTS / "samples" / "installation.yaml", namespace=site.namespace
    )
    assert len(site.reaches(installation, "Ready")["status"]["inventory"]) == 3
    site.uninstall(installation)
