"""A loopback proxy in front of the test's API server, which can hold a controller's writes."""

import asyncio
import json
import ssl
import threading
from contextlib import contextmanager

import aiohttp
from aiohttp import web

from discovery_controller.formats.yaml.documents import load_yaml
from e2e.harness.cluster import controller_kubeconfig

_PASSED_ON = ("Accept", "Authorization", "Content-Type", "Impersonate-User")


class Proxy:
    """`after(namespace, method, path)` is called once the server has answered a request made for
    an Installation of that namespace. If it returns true, that answer never arrives, and no later
    write for the namespace reaches the server: to the controller, this is where it died.
    """

    def __init__(self, plane, after):
        self.cut_off = set()
        self._plane = plane
        self._after = after
        self._tls = ssl.create_default_context(cafile=plane.ca_file)

    async def _forward(self, request):
        namespace = _namespace_of(request)
        if namespace in self.cut_off and request.method != "GET":
            await asyncio.Event().wait()
        async with self._session.request(
            request.method,
            self._plane.url + request.raw_path,
            data=await request.read() or None,
            headers={name: request.headers[name] for name in _PASSED_ON if name in request.headers}
            | {"Authorization": f"Bearer {self.token}"},
            ssl=self._tls,
        ) as answer:
            counts = namespace and answer.status < 300 and "dryRun" not in request.query
            if counts and self._after(namespace, request.method, request.path):
                self.cut_off.add(namespace)
                await asyncio.Event().wait()
            response = web.StreamResponse(status=answer.status)
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            return response

    async def _serve(self, started, stop):
        application = web.Application()
        application.router.add_route("*", "/{path:.*}", self._forward)
        runner = web.AppRunner(application, shutdown_timeout=0.1, handler_cancellation=True)
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(connector=connector) as self._session:
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.port = runner.addresses[0][1]
            started.set()
            await asyncio.to_thread(stop.wait)
            await runner.cleanup()


def _namespace_of(request):
    if user := request.headers.get("Impersonate-User"):
        return user.split(":")[2]
    parts = request.path.split("/")
    return parts[5] if parts[6:7] == ["installations"] else None


@contextmanager
def proxied(plane, directory, after):
    """Yields the proxy, and a kubeconfig that leads through it with the shipped rights."""
    proxy, started, stop = Proxy(plane, after), threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: asyncio.run(proxy._serve(started, stop)))
    thread.start()
    try:
        assert started.wait(30)
        config = load_yaml(controller_kubeconfig(plane, "--controllers=installation").read_bytes())
        proxy.token = config["users"][0]["user"]["token"]  # None is sent over plain HTTP.
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{proxy.port}"}
        (kubeconfig := directory / "proxied-kubeconfig").write_text(json.dumps(config))
        yield proxy, kubeconfig
    finally:
        stop.set()
        thread.join()
