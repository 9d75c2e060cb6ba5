import base64
import os
import subprocess
import sys

import pytest

from discovery_controller.testing import eventually
from e2e.examples.shipped import Shipped
from e2e.harness.cluster import new_control_plane
from e2e.harness.controller import COMMAND
from e2e.harness.processes import succeed


@pytest.fixture(scope="module")
def plane():
    with new_control_plane() as started:
        yield started


def test_a_database_gets_its_objects_scales_and_takes_its_data_along(plane, tmp_path):
    operator, namespace = Shipped(plane, "database_operator.py", tmp_path), plane.create_namespace()

    def get(api_version, kind, name="orders"):
        return plane.get(api_version, kind, name, namespace=namespace)

    with operator.replica():
        database = {
            "apiVersion": "db.example/v1",
            "kind": "Database",
            "metadata": {"name": "orders"},
        }
        spec = {"image": "postgres:18", "storage": "5Gi", "deleteData": True}
        [database] = plane.apply(database | {"spec": spec}, namespace=namespace)
        servers = eventually(lambda: get("apps/v1", "StatefulSet"))
        password = get("v1", "Secret")["data"]
        assert get("v1", "Service")["spec"]["clusterIP"] == "None"
        assert get("policy/v1", "PodDisruptionBudget")["spec"]["maxUnavailable"] == 1

        plane.kubectl("scale", "-n", namespace, "database/orders", "--replicas=3")
        eventually(lambda: get("apps/v1", "StatefulSet")["spec"]["replicas"] == 3)
        plane.patch(servers, {"status": {"replicas": 3, "readyReplicas": 3}}, subresource="status")
        plane.kubectl("wait", "-n", namespace, "database/orders", "--for=condition=Ready")
        assert get("v1", "Secret")["data"] == password

        [claim] = servers["spec"]["volumeClaimTemplates"]
        claim["metadata"] = {"name": "data-0", "labels": servers["spec"]["selector"]["matchLabels"]}
        plane.apply(claim, namespace=namespace)
        plane.delete(database)
        eventually(lambda: get("db.example/v1", "Database") is None)
        assert get("v1", "PersistentVolumeClaim", "data-0")["metadata"]["deletionTimestamp"]


def test_a_secret_is_copied_to_new_namespaces_and_replaces_nobodys_own(plane, tmp_path):
    def secret(text, **labels):
        metadata = {"name": "pull", "labels": labels}
        return {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": metadata,
            "stringData": {"a": text},
        }

    def held_in(namespace):
        found = plane.get("v1", "Secret", "pull", namespace=namespace)
        return found and base64.b64decode(found["data"]["a"]).decode()

    taken, source = plane.create_namespace("a"), plane.create_namespace()
    plane.apply(secret("mine"), namespace=taken)
    with Shipped(plane, "secret_copier.py", tmp_path).replica():
        plane.apply(secret("one", **{"copy.example/everywhere": "true"}), namespace=source)
        eventually(lambda: held_in("default") == "one")
        later = plane.create_namespace()
        eventually(lambda: held_in(later) == "one")
        plane.apply(secret("two", **{"copy.example/everywhere": "true"}), namespace=source)
        eventually(lambda: held_in(later) == "two")
    assert held_in(taken) == "mine"


def test_a_new_project_passes_its_tests_and_the_linters_as_written(tmp_path):
    project = tmp_path / "My Shop"
    subprocess.run([COMMAND, "init", project], check=True)

    for command in (
        ["pytest", "-q", "-W", "error"],
        ["ruff", "check", "--select=E,F,I"],
        ["ruff", "format", "--check"],
        ["my_shop_operator", "manifests", "--image=x"],
    ):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST")}
        succeed(sys.executable, "-m", *command, cwd=project, env=environment)

    (project / "README.md").write_text("mine")
    again = subprocess.run([COMMAND, "init", project], capture_output=True, text=True)
    assert (again.returncode, (project / "README.md").read_text()) == (2, "mine")
