import pytest

from discovery_controller.runtime import ConfigMap, Key
from discovery_controller.testing import (
    ControlPlane,
    KubectlError,
    RequestError,
    SetupError,
    eventually,
)

SETTINGS = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {city: Zürich}}"


@pytest.fixture(scope="module")
def plane():
    """Apart from the shared one, because these tests restart it and collect its garbage."""
    with ControlPlane(api_server_flags=["--watch-cache=false"]) as started:
        yield started
    assert not started.directory.exists()


async def test_the_fixtures_give_a_namespace_and_a_client(control_plane, namespace, client):
    control_plane.apply(SETTINGS, namespace=namespace)
    assert (await client.get(ConfigMap, Key(namespace, "settings"))).data == {"city": "Zürich"}


def test_a_user_has_only_what_rbac_grants(plane):
    alice = plane.user_kubeconfig("alice", groups=["readers"])
    with pytest.raises(KubectlError, match='"alice" cannot list resource "configmaps"'):
        plane.kubectl("get", "configmaps", kubeconfig=alice)

    plane.kubectl("create", "rolebinding", "r", "--clusterrole=cluster-admin", "--group=readers")

    eventually(
        lambda: plane.kubectl("get", "configmaps", kubeconfig=alice, check=False).returncode == 0
    )


def test_a_misspelt_field_or_a_file_name_as_text_is_refused(plane):
    with pytest.raises(RequestError, match="dta"):
        plane.apply(SETTINGS.replace(" data:", " dta:"))
    with pytest.raises(ValueError, match="pass a Path"):
        plane.apply("settings.yaml")


def test_data_outlives_a_restart_and_history_ends_with_a_compaction(plane):
    [first] = plane.apply(SETTINGS, namespace=plane.create_namespace())
    plane.patch(first, {"data": {"city": "Bern"}})
    metadata = first["metadata"]
    collection = plane.path("v1", "ConfigMap", namespace=metadata["namespace"])
    past = f"{collection}?resourceVersion={metadata['resourceVersion']}&resourceVersionMatch=Exact"

    plane.restart_api_server()

    assert plane.request("GET", collection)["items"][0]["data"] == {"city": "Bern"}
    assert plane.request("GET", past)["items"][0]["data"] == {"city": "Zürich"}
    plane.compact_etcd()
    plane.compact_etcd()
    with pytest.raises(RequestError) as refused:
        plane.request("GET", past)
    assert refused.value.code == 410


def test_garbage_is_collected_once_the_controller_manager_runs(plane):
    [owner] = plane.apply(SETTINGS)
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "settings"}
    owners = [{**reference, "uid": owner["metadata"]["uid"]}]
    metadata = {"name": "owned", "ownerReferences": owners}
    plane.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
    plane.start_controller_manager()
    assert plane.get("v1", "Secret", "owned", namespace="default")

    plane.delete(owner)

    eventually(lambda: plane.get("v1", "Secret", "owned", namespace="default") is None)


def test_a_server_that_cannot_start_is_reported_with_its_own_words():
    broken = ControlPlane(api_server_flags=["--no-such-flag"])
    with pytest.raises(SetupError, match="unknown flag: --no-such-flag"), broken:
        pass
    assert not broken.directory.exists()
