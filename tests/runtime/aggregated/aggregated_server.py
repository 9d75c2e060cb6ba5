"""An aggregated API on loopback, beside a scripted API server that holds its few objects."""

import base64
import ssl
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from discovery_controller.runtime import ClusterConfig, Key, Manager
from discovery_controller.runtime.aggregated import AggregatedApi
from discovery_controller.testing import async_eventually, free_port
from discovery_controller.testing.certificates import Authority

API_VERSION = "subresources.test.example/v1"
ROOT = f"/apis/{API_VERSION}"


class Served:
    """`verdict` answers reviews, which pile up in `reviews`."""

    def __init__(self, directory, api: AggregatedApi):
        self.authority = Authority(directory, "front-proxy-ca")
        self.port = free_port()
        self.reviews = []
        self.verdict = lambda: web.json_response({"status": {"allowed": True}})
        api_service = api.api_service(Key("system", "server"))
        api_service["metadata"] |= {"uid": "uid", "resourceVersion": "1"}
        settings = {
            "requestheader-client-ca-file": self.authority.certificate.read_text(),
            "requestheader-allowed-names": '["proxy"]',
            "requestheader-username-headers": '["X-Remote-User"]',
            "requestheader-uid-headers": '["X-Remote-Uid"]',
            "requestheader-group-headers": '["X-Remote-Group"]',
            "requestheader-extra-headers-prefix": '["X-Remote-Extra-"]',
        }
        self._objects = {"apiservices": api_service, "configmaps": {"data": settings}}

    async def api_server(self, request):
        if request.path.endswith("/subjectaccessreviews"):
            self.reviews.append((await request.json())["spec"])
            return self.verdict()
        if "watch" in request.query:
            return web.Response()
        if request.method == "POST":
            self._objects["secrets"] = await request.json()
            return web.json_response({})
        found = self._objects.get(request.path.split("/")[-2])
        if request.method == "PATCH":
            found["spec"]["caBundle"] = (await request.json())[-1]["value"]
        return web.json_response(found or {"kind": "Status"}, status=200 if found else 404)

    def tls(self, pair):
        """Checks the server as the API server does: by the caBundle and the Service's name."""
        bundle = base64.b64decode(self._objects["apiservices"]["spec"]["caBundle"])
        context = ssl.create_default_context(cadata=bundle.decode())
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        if pair is not None:
            context.load_cert_chain(*pair)
        return context

    def open(self, path, method="GET", **options):
        return self.http.request(method, self.url(path), **self.options(**options))

    def url(self, path):
        return aiohttp.client.URL(f"https://127.0.0.1:{self.port}{path}", encoded=True)

    def options(self, **options):
        defaults = {"ssl": self.proxy_tls, "headers": {"X-Remote-User": "jane"}}
        return defaults | {"server_hostname": "server.system.svc"} | options

    async def call(self, path, method="GET", **options):
        async with self.open(path, method, **options) as response:
            return response.status, await response.json()

    def metric(self, name, **labels):
        name = f"discovery_controller_aggregated_{name}"
        return self.manager.registry.get_sample_value(name, labels)


@asynccontextmanager
async def serving(directory, api, *, namespace=None, **options):
    served = Served(directory, api)
    runner = web.ServerRunner(web.Server(served.api_server, access_log=None))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        config = ClusterConfig(server=f"http://127.0.0.1:{runner.addresses[0][1]}")
        served.manager = Manager(config=config, namespace=namespace)
        api.serve(served.manager, f"127.0.0.1:{served.port}", **options)
        async with served.manager.running(), aiohttp.ClientSession() as served.http:
            name = "v1.subresources.test.example"
            await async_eventually(
                lambda: served.metric("certificate_expiry_timestamp_seconds", api_service=name)
            )
            served.proxy_tls = served.tls(served.authority.client("proxy"))
            yield served
    finally:
        await runner.cleanup()
