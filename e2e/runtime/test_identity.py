"""Who the API server takes us for, and what it costs to load that."""

import json
import shutil

import pytest

from discovery_controller.runtime import Client, ClusterConfig, ConfigMap, Forbidden

WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


async def user_of(client):
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    return (await client.request("POST", WHO_AM_I, body=review))["status"]["userInfo"]


async def test_a_kubeconfig_with_as_has_only_that_users_rights(control_plane, namespace, tmp_path):
    kubeconfig = json.loads(control_plane.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] |= {"as": "guest", "as-groups": ["red", "blue"]}
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))

    async with Client(ClusterConfig.load(tmp_path / "kubeconfig")) as client:
        user = await user_of(client)
        assert user["username"] == "guest"
        assert set(user["groups"]) == {"red", "blue", "system:authenticated"}
        with pytest.raises(Forbidden, match='"guest"'):
            await client.list(ConfigMap, namespace=namespace)


async def test_the_files_and_variables_of_a_pod_are_enough(control_plane, namespace, tmp_path):
    (tmp_path / "namespace").write_text(namespace)
    (tmp_path / "token").write_text(control_plane.service_account_token(namespace, "pod"))
    shutil.copy(control_plane.ca_file, tmp_path / "ca.crt")
    environ = {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(control_plane.port),
    }

    async with Client(ClusterConfig.in_cluster(environ=environ, directory=tmp_path)) as client:
        assert (await user_of(client))["username"] == f"system:serviceaccount:{namespace}:pod"
        assert client.config.namespace == namespace


def test_run_becomes_ready_without_importing_kubernetes_asyncio(start_controller, namespace):
    controller = start_controller(f"--namespace={namespace}", env={"PYTHONPROFILEIMPORTTIME": "1"})

    imports = [line for line in controller.log().splitlines() if line.startswith("import time:")]

    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports}
    assert "aiohttp" in packages
    assert "kubernetes_asyncio" not in packages
