"""Our chart from each kind of source, beside what the real Helm makes of it."""

import base64
import json

import pytest

from discovery_controller.api.common import DELIVERY_API_VERSION
from discovery_controller.ocm.storage.layout import digest_of
from discovery_controller.testing import eventually
from e2e.harness.manifests import helm
from e2e.installation.objects import config_map, make
from e2e.installation.site import CONFIG_MAPS, Site
from e2e.rendering.sources import CHART, Publisher, in_config_map, web_server
from tests.ocm.scripted_registry import basic

KINDS = [
    "config_map",
    "secret",
    "oci",
    "helm_repository",
    "flux",
    "ocm_oci_access",
    "ocm_relative_access",
    "ocm_helm_access",
    "ocm_blob_of_the_current_tools",
    "ocm_blob_of_the_first_tools",
]
TYPES = [CONFIG_MAPS, ("v1", "Secret"), ("v1", "Service"), ("shop.example.org/v1", "Cart")]
PASSWORD = make("v1", "Secret", "password")
NOT_THE_CHARTS = ("source", "kube-root-ca.crt", "render-", "delete-hooks-", "sh.helm.")
MARKS = ("meta.helm.sh/", "lifecycle.discovery-controller.dev/", "app.kubernetes.io/managed-by")


def contents(site):
    found = {}
    for type_ in TYPES:
        for item in site.plane.request("GET", site.plane.path(*type_, namespace=site.namespace))[
            "items"
        ]:
            metadata = item.pop("metadata")
            if not metadata["name"].startswith(NOT_THE_CHARTS):
                marks = metadata.get("labels", {}) | metadata.get("annotations", {})
                own = {key: value for key, value in marks.items() if not key.startswith(MARKS)}
                found[type_[1], metadata["name"]] = item | {"marks": own}
    if secret := found.get(("Secret", "password")):
        secret["data"] = {key: len(value) for key, value in secret["data"].items()}
    return found


def values_of(site):
    return json.loads(site.read(config_map("settings"))["data"]["values"])


@pytest.fixture
def publisher(site, registry, tmp_path):
    with web_server(tmp_path, basic("robot", "secret")) as (url, _):
        made = Publisher(site, registry, tmp_path, url)
        made.package("1.0.0")
        yield made


def test_a_chart_that_holds_a_crd_and_its_instance_installs_where_that_is_new(site, publisher):
    definition = make(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", "carts.shop.example.org"
    )
    site.plane.delete(definition)
    site.gone(definition)
    installation = site.install(source=publisher.config_map())
    assert site.read(config_map("settings"))["data"]["hasCarts"] == "true"
    second = Site(site.plane)
    second.uninstall(second.install(source=in_config_map(second, publisher.file.read_bytes())))
    site.uninstall(installation)
    assert site.untouched(definition)


@pytest.fixture(scope="module")
def by_helm(plane, tmp_path_factory):
    """The objects after an install and after an upgrade, and the hooks of a whole life."""
    site, folder = Site(plane), tmp_path_factory.mktemp("packages")
    where = {"kubeconfig": plane.kubeconfig}
    states = []
    for command, version in (("install", "1.0.0"), ("upgrade", "1.1.0")):
        helm("package", CHART, f"--version={version}", f"--destination={folder}")
        package = folder / f"shop-{version}.tgz"
        helm(command, "shop", package, f"--namespace={site.namespace}", "--set=size=3", **where)
        states.append(contents(site))
    helm("uninstall", "shop", f"--namespace={site.namespace}", **where)
    return *states, site.runs()


@pytest.mark.parametrize("kind", KINDS)
def test_each_source_gives_what_helm_gives(site, publisher, by_helm, kind):
    installed, upgraded, hooks = by_helm
    source = getattr(publisher, kind)()
    installation = site.install(name="shop", source=source, helm={"values": {"size": 3}})
    assert contents(site) == installed
    assert len(installed) == 5
    password = site.read(PASSWORD)["data"]

    publisher.package("1.1.0")
    getattr(publisher, kind)()
    site.request(installation)
    site.gone(config_map("only-in-1.0.0"))
    described = site.reaches(installation, "Ready")["status"]["source"]
    assert "1.1.0" in described or kind in ("config_map", "secret")
    assert contents(site) == upgraded
    assert site.read(PASSWORD)["data"] == password

    site.uninstall(installation)
    assert contents(site) == {}
    assert site.runs() == hooks
    assert len(hooks) == 6


def test_a_range_is_followed_at_the_interval(site, publisher):
    installation = site.install(source=publisher.oci(), requeueInterval="2s", timeout="1m")
    assert ":1.0.0@sha256:" in installation["status"]["source"]
    for version in ("1.2.0+build", "2.0.0"):
        publisher.package(version)
        publisher.oci()
    eventually(lambda: ":1.2.0+build@sha256:" in site.read(installation)["status"]["source"])
    site.submit(source=publisher.oci(), suspend=True)


def test_a_wrong_digest_installs_nothing_and_a_secret_opens_a_repository(site, publisher, tmp_path):
    site.reaches(site.submit(source=publisher.flux(digest_of(b""))), "Retrying", "does not match")
    source = publisher.helm_repository()
    (tmp_path / "private").symlink_to(tmp_path)
    source["helmRepository"]["url"] += "/private"
    site.reaches(site.submit(source=source), "Retrying", "401")
    assert site.read(PASSWORD) is None
    site.apply(
        make("v1", "Secret", "login", stringData={"username": "robot", "password": "secret"})
    )
    source["helmRepository"]["secretRef"] = {"name": "login"}
    site.install(source=source)


def test_values_are_merged_in_order_and_a_secret_one_is_in_no_message(site, publisher, controller):
    site.apply(make("v1", "ConfigMap", "base", data={"values.yaml": "size: 2\na: {b: 1, c: 1}"}))
    secret = make("v1", "Secret", "token", stringData={"it": "hunter2-wrong"})
    site.apply(secret)
    values_from = [
        {"configMapRef": {"name": "base"}},
        {"secretRef": {"name": "token", "key": "it", "targetPath": "token"}},
        {"secretRef": {"name": "token", "key": "it", "targetPath": "a.d\\.e"}},
    ]
    settings = {"valuesFrom": values_from, "values": {"a": {"c": 2}, "extra": None}}
    installation = site.submit(source=publisher.config_map(), helm=settings)
    failed = site.reaches(installation, "Error", "schema")
    assert "hunter2" not in str([failed["status"], site.events(), controller.log()])

    site.apply(secret | {"stringData": {"it": "t-1"}})
    site.reaches(site.request(installation), "Ready")
    nested = {"b": 1, "c": 2, "d.e": "t-1"}
    assert values_of(site) == {"size": 2, "a": nested, "token": "t-1", "image": "shop:1"}
    site.apply(make("v1", "ConfigMap", "base", data={"values.yaml": "size: 5"}))
    eventually(lambda: values_of(site)["size"] == 5)
    password = site.read(PASSWORD)["data"]["password"]
    said = str([site.read(installation), site.events(), controller.log()])
    assert password not in said
    assert base64.b64decode(password).decode() not in said


def test_a_chart_gets_the_images_of_its_own_version_from_the_mirror(site, publisher, registry):
    source = publisher.with_image()
    spec = {
        "componentRef": {"name": "app"},
        "resource": {"byReference": {"resource": {"name": "image"}}},
        "additionalStatusFields": {"image": "resource.image()"},
    }
    resource = site.apply(make(DELIVERY_API_VERSION, "Resource", "image", spec=spec))
    installation = site.install(
        source=source, helm={"valuesFrom": [{"resourceRef": {"name": "image"}}]}
    )
    assert values_of(site)["image"] == f"{registry.host}/images/shop:1.0.0@{digest_of(b'')}"

    site.reaches(site.patch(resource, {"spec": {"verificationPolicy": "Never"}}), "Succeeded")
    publisher.package("1.1.0")
    publisher.with_image()
    site.gone(config_map("only-in-1.0.0"))
    assert ":1.1.0@" in values_of(site)["image"]
    assert site.reaches(installation, "Ready")["status"]["release"]["number"] == 2
