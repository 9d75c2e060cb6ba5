import os
import subprocess
import sys
from pathlib import Path

from discovery_controller.testing import eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "pool_operator.py"


def test_the_example_is_under_80_lines():
    assert len(EXAMPLE.read_text().splitlines()) < 80


def test_kubectl_scales_a_pool(control_plane, namespace):
    def kubectl(*args):
        return control_plane.kubectl("--namespace", namespace, *args).stdout

    def members():
        return kubectl("get", "configmaps", "-o=jsonpath={.items[*].metadata.name}").split()

    control_plane.install_crds(subprocess.check_output([sys.executable, EXAMPLE, "crd"], text=True))
    pool = {"apiVersion": "example.test/v1", "kind": "Pool", "metadata": {"name": "p"}, "spec": {}}
    control_plane.apply(pool, namespace=namespace)
    env = {**os.environ, "KUBECONFIG": str(control_plane.kubeconfig)}
    with subprocess.Popen([sys.executable, EXAMPLE], env=env) as operator:
        try:
            kubectl("wait", "pool/p", "--for=condition=Ready", "--timeout=60s")
            for generation, replicas in enumerate((3, 0, 2), 2):
                kubectl("scale", "pool/p", f"--replicas={replicas}")
                kubectl("wait", "pool/p", f"--for=jsonpath={{.status.replicas}}={replicas}")
                assert members() == [f"p-{number}" for number in range(replicas)]
                assert kubectl("get", "pool/p", "-o=jsonpath={.metadata.generation}") == str(
                    generation
                )
            kubectl("delete", "configmap", "p-0", "--wait=false")
            eventually(lambda: members() == ["p-0", "p-1"])
        finally:
            operator.terminate()
    assert operator.returncode == 0
