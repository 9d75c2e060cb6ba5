import pytest

from tests.api.stored_objects import OURS, assert_holds_all_of


@pytest.mark.parametrize("stored", OURS.values(), ids=OURS)
def test_todays_crds_keep_all_that_a_release_stored(cluster, namespace, stored):
    metadata = {"name": stored["metadata"]["name"]}
    [created] = cluster.apply({**stored, "metadata": metadata, "status": {}}, namespace=namespace)
    path = cluster.path(stored["apiVersion"], stored["kind"], metadata["name"], namespace=namespace)
    kept = cluster.request("PUT", f"{path}/status", {**created, "status": stored["status"]})
    # A Deployer is cluster-scoped, so it would outlast the namespace.
    cluster.request("DELETE", path)
    assert_holds_all_of(kept, {"spec": stored["spec"], "status": stored["status"]})
