"""The code of docs/write/subresources.md, with only the rights that it declares."""

import asyncio
import json
import ssl
from pathlib import Path

import aiohttp

from discovery_controller.runtime import ClusterConfig, Key, crd_for, policy_rules
from discovery_controller.testing import async_eventually, free_port
from e2e.harness.manifests import ROOT
from e2e.harness.manual import examples
from e2e.serving.proxy import grant, registered
from examples import fleet_subresources as example


def test_the_page_shows_the_code_that_runs():
    *fleet, recorder = examples("write/subresources.md", "python")
    assert "".join(fleet).split() == Path(example.__file__).read_text().split("\n", 1)[1].split()
    assert recorder in (ROOT / "examples/scale_recorder.py").read_text()


def _account_with_declared_rights(plane, service):
    account = service.sibling("operator")
    rbac = "rbac.authorization.k8s.io"
    head = {"apiVersion": f"{rbac}/v1", "metadata": {"name": service.namespace}}
    role = {"kind": "ClusterRole", "rules": policy_rules(example.manager(":1").permissions())}
    binding = {
        "kind": "ClusterRoleBinding",
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": service.namespace},
        "subjects": [{"kind": "ServiceAccount", **account._asdict()}],
    }
    plane.apply([head | role, head | binding, *example.api.grants(service, account=account)])
    return ClusterConfig.load(plane.service_account_kubeconfig(*account))


async def test_each_sort_of_subresource_works_with_kubectl(control_plane, namespace):
    plane, port, service = control_plane, free_port(), Key(namespace, "fleets")
    plane.install_crds([crd_for(example.Fleet), crd_for(example.Drain)])
    manager = example.manager(f"127.0.0.1:{port}", _account_with_declared_rights(plane, service))
    head = {"apiVersion": "fleets.example.test/v1", "metadata": {"name": "f"}}
    plane.apply(head | {"kind": "Fleet", "spec": {}}, namespace=namespace)
    grant(plane, namespace, "jane", *policy_rules(example.api.permissions()))
    jane = plane.user_kubeconfig("jane")

    async def kubectl(*args, **options):
        done = await asyncio.to_thread(plane.kubectl, f"-n={namespace}", *args, **options)
        return done.stdout or done.stderr

    async def grow(body, query="", **options):
        arguments = ("create", "--raw", f"{path}/grow{query}", "-f-")
        return await kubectl(*arguments, input=body, kubeconfig=jane, **options)

    with registered(plane, example.api.api_service(service, port=port)) as api:
        path = f"{api.root}/namespaces/{namespace}/fleets/f"
        async with manager.running():
            await async_eventually(lambda: asyncio.to_thread(api.answers))
            await kubectl("scale", "fleets/f", "--replicas=2")
            assert json.loads(await grow("by: 5", "?dryRun=All"))["size"] == 7
            assert json.loads(await grow("{}")) == {"size": 3, "requestedBy": "jane"}
            assert "at most 100 members, not 103" in await grow("by: 100", check=False)
            await kubectl("wait", "fleets/f", "--for=jsonpath={.status.size}=3", "--timeout=60s")
            members = await kubectl("get", "--raw", f"{path}/members?prefix=m", kubeconfig=jane)
            assert members == "m-0\nm-1\nm-2\n"

            async with (
                aiohttp.ClientSession(headers={"Authorization": f"Bearer {plane.token}"}) as http,
                http.ws_connect(
                    f"{plane.url}{path}/console",
                    ssl=ssl.create_default_context(cafile=plane.ca_file),
                ) as socket,
            ):
                await socket.send_str("hello")
                await socket.send_bytes(b"\0\xff")
                assert await socket.receive_str() == "hello"
                assert await socket.receive_bytes() == b"\0\xff"

            request = head | {"kind": "Drain", "spec": {"fleetRef": {"name": "f"}}}
            plane.apply(request, namespace=namespace)
            await kubectl("wait", "drains/f", "--for=condition=Ready", "--timeout=60s")
            assert await kubectl("get", "fleets/f", "-o=jsonpath={.spec.size}") == "0"
