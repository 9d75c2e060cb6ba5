"""The trust between the API server and replicas that run in this process."""

import asyncio
import base64
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest

from discovery_controller.runtime import ClusterConfig, ConfigMap, Key, Manager
from discovery_controller.runtime.aggregated import AggregatedApi
from discovery_controller.runtime.server.certificates import Certificates, issue
from discovery_controller.runtime.server.rotation import SECRET_TYPE
from discovery_controller.testing import async_eventually, free_port
from discovery_controller.testing.certificates import Authority
from e2e.serving.proxy import ADMIN, client_tls, front_proxy_tls, registered, served_certificate

PREFIX = "discovery_controller_aggregated_"


class Cluster:
    def __init__(self, plane, namespace, stack):
        self.plane = plane
        self.service = Key(namespace, "server")
        self.ports = [free_port() for _ in range(3)]
        self.name = f"v1.{namespace}.example.test"
        self._declared = AggregatedApi(f"{namespace}.example.test/v1")
        self._declared.add(ConfigMap, "echo", self._echo)
        self._stack = stack

    @staticmethod
    async def _echo(call):
        return {"user": call.user.name}

    def register(self):
        api_service = self._declared.api_service(self.service, port=self.ports[0])
        self.api = self._stack.enter_context(registered(self.plane, api_service))

    async def start(self, count=1, **options):
        managers = []
        for port in self.ports[:count]:
            managers.append(Manager(config=ClusterConfig.load(self.plane.kubeconfig)))
            self._declared.serve(managers[-1], f"127.0.0.1:{port}", **options)
        for manager in managers:
            await self._stack.enter_async_context(manager.running())
        return managers

    async def answers(self):
        return await asyncio.to_thread(self.api.answers)

    async def certificates(self, count):
        try:
            return {await asyncio.to_thread(served_certificate, p) for p in self.ports[:count]}
        except OSError as error:
            raise AssertionError(f"no certificate yet: {error}") from None

    def stored(self, name):
        return base64.b64decode(self.api.secret()["data"][name])

    def metric(self, manager, name):
        return manager.registry.get_sample_value(PREFIX + name, {"api_service": self.name})


@pytest.fixture
def unstarted(control_plane, namespace):
    """Entered in the test itself, since a manager must stop in the task that started it."""
    stack = AsyncExitStack()
    return stack, Cluster(control_plane, namespace, stack)


async def test_replicas_that_start_together_share_one_certificate(unstarted):
    stack, cluster = unstarted
    async with stack:
        cluster.register()
        managers = await cluster.start(3)
        await async_eventually(cluster.answers)
        served = await async_eventually(lambda: cluster.certificates(3))
        assert served == {cluster.stored("tls.crt")}
        assert cluster.api.ca_bundle() == cluster.stored("ca.crt")
        assert [cluster.metric(each, "sync_errors_total") for each in managers] == [0, 0, 0]
        [owner] = cluster.api.secret()["metadata"]["ownerReferences"]
        assert owner["uid"] == cluster.api.stored()["metadata"]["uid"]

        # As a `kubectl replace` of the manifest would.
        cluster.plane.patch(cluster.api.api_service, {"spec": {"caBundle": None}})
        await async_eventually(lambda: cluster.api.ca_bundle() == cluster.stored("ca.crt"))

        cluster.plane.delete(cluster.api.secret())
        cluster.plane.patch(cluster.api.api_service, {"metadata": {"annotations": {"a": "b"}}})

        async def replaced():
            now = await cluster.certificates(3)
            return len(now) == 1 and now != served and await cluster.answers()

        await async_eventually(replaced)


async def test_no_call_fails_while_the_certificate_and_its_ca_are_rotated(unstarted):
    stack, cluster = unstarted
    lifetime, namespace = timedelta(seconds=150), cluster.service.namespace
    ageing = issue(f"server.{namespace}.svc", datetime.now(UTC), lifetime / 3)
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": namespace, "name": "server-certificates"},
        "type": SECRET_TYPE,
        "stringData": {n: pem.decode() for n, pem in Certificates(ageing).to_files().items()},
    }
    cluster.plane.apply(secret)
    codes = set()

    async def serves_a_successor():
        answer = await asyncio.to_thread(cluster.api.call, "/namespaces/a/configmaps/b/echo")
        codes.add(answer.code)
        served = await cluster.certificates(2)
        return len(served) == 1 and served != {ageing.certificate}

    async with stack:
        cluster.register()
        _, second = await cluster.start(2, certificate_lifetime=lifetime)
        await async_eventually(cluster.answers)
        await async_eventually(serves_a_successor)
        assert datetime.now(UTC) < ageing.expires
        assert cluster.stored("ca.crt") != ageing.ca
        assert cluster.api.ca_bundle() == ageing.ca + cluster.stored("ca.crt")

        # The API server has no connection to this one, so it must accept the new certificate.
        cluster.api.route_to(cluster.ports[1])
        answered = PREFIX + "requests_total", {"resource": "configmaps/echo", "code": "200"}

        async def second_answers():
            return await serves_a_successor() and second.registry.get_sample_value(*answered)

        await async_eventually(second_answers)
        assert codes == {200}


async def test_an_api_service_that_comes_later_is_taken_up(unstarted):
    stack, cluster = unstarted
    async with stack:
        await cluster.start()
        cluster.register()
        await async_eventually(cluster.answers, timeout=25)  # Sooner than the periodic sync.


async def test_apis_behind_one_service_own_its_secret_together(unstarted):
    stack, cluster = unstarted
    async with stack:
        sibling = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "name": "v2.a"}
        earlier = [sibling | {"uid": "1"}, sibling | {"name": cluster.name, "uid": "2"}]
        metadata = {"namespace": cluster.service.namespace, "name": "server-certificates"}
        secret = {"apiVersion": "v1", "kind": "Secret", "type": SECRET_TYPE}
        cluster.plane.apply(secret | {"metadata": metadata | {"ownerReferences": earlier}})
        cluster.register()
        await cluster.start()
        await async_eventually(cluster.answers)
        theirs, ours = cluster.api.secret()["metadata"]["ownerReferences"]
        assert (theirs, ours["name"]) == (earlier[0], cluster.name)
        assert ours["uid"] != "2"


async def test_a_secret_of_someone_else_is_left_alone(unstarted):
    stack, cluster = unstarted
    async with stack:
        metadata = {"namespace": cluster.service.namespace, "name": "server-certificates"}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"a": "Yg=="}}
        [before] = cluster.plane.apply(secret)
        cluster.register()
        [manager] = await cluster.start()
        await async_eventually(lambda: cluster.metric(manager, "sync_errors_total"))
        assert cluster.api.secret() == before
        assert cluster.metric(manager, "certificate_expiry_timestamp_seconds") == 0


async def test_the_front_proxy_ca_is_followed_also_on_open_connections(unstarted, tmp_path):
    stack, cluster = unstarted
    plane, key = cluster.plane, "requestheader-client-ca-file"
    settings = plane.get(
        "v1", "ConfigMap", "extension-apiserver-authentication", namespace="kube-system"
    )
    authority = Authority(tmp_path, "new-front-proxy-ca")
    old, new = front_proxy_tls(plane), client_tls(authority.client("front-proxy-client"))
    async with stack, aiohttp.ClientSession(headers=ADMIN) as http:

        async def code(tls):
            url = f"https://127.0.0.1:{cluster.ports[0]}{cluster.api.root}"
            try:
                async with http.get(url, ssl=tls) as response:
                    await response.read()
                    return response.status
            except aiohttp.ClientError:
                return "refused"

        async def becomes(tls, wanted):
            async def reached():
                return await code(tls) == wanted

            await async_eventually(reached, timeout=25)

        cluster.register()
        await cluster.start()
        await becomes(old, 200)
        assert await code(new) == "refused"
        both = settings["data"][key] + authority.certificate.read_text()
        try:
            plane.patch(settings, {"data": {key: both}})
            await becomes(new, 200)
            assert await code(old) == 200
            # A connection of the old CA that was opened while both were trusted.
            assert await code(also_old := front_proxy_tls(plane)) == 200
        finally:
            plane.patch(settings, {"data": {key: settings["data"][key]}})
        await becomes(new, 401)
        assert await code(new) == "refused"
        assert (await code(old), await code(also_old)) == (200, 200)
