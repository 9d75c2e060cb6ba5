"""The HTTP endpoints of a manager: /metrics, /healthz and /readyz."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from ssl import SSLContext

from aiohttp import web

from discovery_controller.runtime.address import parse_address
from discovery_controller.runtime.errors import ConfigurationError
from discovery_controller.runtime.metrics import Metrics

Checks = Mapping[str, Callable[[], bool]]

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def metrics_routes(metrics: Metrics) -> list[web.RouteDef]:
    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=metrics.render(), headers={"Content-Type": _TEXT_FORMAT})

    return [web.get("/metrics", scrape)]


def probe_routes(*, healthz: Checks, readyz: Checks) -> list[web.RouteDef]:
    return [
        web.get(f"/{probe}{suffix}", partial(_answer, probe, checks))
        for probe, checks in (("healthz", healthz), ("readyz", readyz))
        for suffix in ("", "/{check}")
    ]


async def _answer(probe: str, checks: Checks, request: web.Request) -> web.Response:
    if (only := request.match_info.get("check")) is not None:
        if only not in checks:
            raise web.HTTPNotFound(text="no such check\n")
        checks = {only: checks[only]}
    excluded = request.query.getall("exclude", [])
    lines, passed = [], True
    for name, check in checks.items():
        if name in excluded:
            lines.append(f"[+]{name} excluded: ok")
        elif check():
            lines.append(f"[+]{name} ok")
        else:
            lines.append(f"[-]{name} failed")
            passed = False
    if passed and "verbose" not in request.query:
        return web.Response(text="ok")
    lines.append(f"{probe} check {'passed' if passed else 'failed'}\n")
    return web.Response(text="\n".join(lines), status=200 if passed else 500)


def serve(address: str, routes: list[web.RouteDef]) -> AbstractAsyncContextManager[None]:
    application = web.Application()
    application.add_routes(routes)
    return listening(web.AppRunner(application, access_log=None, shutdown_timeout=1), address)


@asynccontextmanager
async def listening(
    runner: web.ServerRunner | web.AppRunner, address: str, tls: SSLContext | None = None
) -> AsyncIterator[None]:
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *parse_address(address), ssl_context=tls).start()
        except OSError as error:
            raise ConfigurationError(f"cannot listen on {address}: {error.strerror}") from error
        yield
    finally:
        await runner.cleanup()
