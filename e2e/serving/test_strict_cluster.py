"""The aggregated API, with the shipped rights, where owner references need permission."""

import json

import pytest

from discovery_controller.testing import eventually
from e2e.harness import cluster as shipped
from e2e.serving.replicas import GROUP, ROOT


@pytest.fixture(scope="module")
def cluster():
    flag = "--enable-admission-plugins=OwnerReferencesPermissionEnforcement"
    with shipped.new_control_plane(flag) as plane:
        shipped.install(plane)
        yield plane


def test_the_secret_gets_its_owner(served):
    [owner] = served.api.secret()["metadata"]["ownerReferences"]
    assert owner["kind"] == "APIService"


def test_a_user_in_many_groups_is_answered(cluster, served):
    groups = ["system:masters", *(f"team-{number}" for number in range(300))]
    path = f"{ROOT}/namespaces/default/components/absent/graph"

    done = cluster.kubectl(
        "get", "--raw", path, "--as=jane", *(f"--as-group={each}" for each in groups), check=False
    )

    assert "NotFound" in done.stderr and "absent" in done.stderr


def test_the_api_server_takes_its_openapi_documents(cluster, served):
    eventually(lambda: f"apis/{GROUP}/v1alpha1" in cluster.request("GET", "/openapi/v3")["paths"])
    eventually(lambda: GROUP in json.dumps(list(cluster.request("GET", "/openapi/v2")["paths"])))
