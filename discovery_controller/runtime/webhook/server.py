"""Serves reviews over HTTPS, with controller-runtime's metrics."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import orjson
import structlog
from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from discovery_controller.formats.json_types import Json
from discovery_controller.formats.sizes import MIB
from discovery_controller.runtime.client.endpoint import decode_answer
from discovery_controller.runtime.errors import ConfigurationError, ConnectionFailed
from discovery_controller.runtime.manager.manager import Manager, one_for
from discovery_controller.runtime.server.certificates import Issued
from discovery_controller.runtime.server.listener import HUNG_UP, Listener, TlsMaterial, read_body
from discovery_controller.runtime.server.rotation import Registration, Rotation

_log = structlog.get_logger()

# A conversion gets a whole page of a list at once.
_LARGEST_REVIEW = 64 * MIB
_READ_FILES_SECONDS = 2.0
_PREFIX = "controller_runtime_webhook_"

Answer = Callable[[Json], Awaitable[Json]]


class WebhookMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        by = ("webhook",)
        self.requests = Counter(
            f"{_PREFIX}requests_total", "Calls by HTTP status.", (*by, "code"), registry=registry
        )
        self.latency = Histogram(
            f"{_PREFIX}latency_seconds", "Duration of a call.", by, registry=registry
        )
        self.in_flight = Gauge(f"{_PREFIX}requests_in_flight", "Open calls.", by, registry=registry)
        self.panics = Counter(f"{_PREFIX}panics_total", "Hooks that failed.", registry=registry)
        self.certificate_errors = Counter(
            "certwatcher_read_certificate_errors_total",
            "Failures to bring the webhooks' certificate up to date.",
            registry=registry,
        )


@dataclass(frozen=True, slots=True)
class _Reviews:
    answers: Mapping[str, Answer]
    metrics: WebhookMetrics

    async def respond(self, request: web.BaseRequest) -> web.StreamResponse:
        path, metrics = request.path, self.metrics
        if request.method != "POST" or path not in self.answers:
            return web.Response(status=404, text="this replica has no such webhook")
        started, code = time.monotonic(), HUNG_UP
        try:
            with metrics.in_flight.labels(path).track_inprogress():
                response = await self._review(request)
            code = response.status
            return response
        finally:
            metrics.requests.labels(path, code).inc()
            metrics.latency.labels(path).observe(time.monotonic() - started)

    async def _review(self, request: web.BaseRequest) -> web.Response:
        if (body := await read_body(request, _LARGEST_REVIEW)) is None:
            return web.Response(
                status=413, text=f"a review is at most {_LARGEST_REVIEW // MIB} MiB"
            )
        try:
            review = decode_answer(body)
            asked = review["request"]
            reply = {"apiVersion": review["apiVersion"], "kind": review["kind"]}
            response = {"uid": asked["uid"]}
        except (ConnectionFailed, LookupError, TypeError):
            return web.Response(status=400, text="the body is not a review")
        try:
            reply["response"] = response | await self.answers[request.path](asked)
            return web.Response(body=orjson.dumps(reply), content_type="application/json")
        except Exception:
            # An HTTP error, unlike a denial, is subject to the failure policy. The cause may
            # reveal the operator's own data, so it is only logged.
            self.metrics.panics.inc()
            _log.exception("a webhook failed", webhook=request.path)
            return web.Response(status=500, text="the hook failed: see the operator's log")


def add_server(
    manager: Manager,
    address: str,
    answers: Mapping[str, Answer],
    registrations: list[Registration],
    cert_dir: Path | None,
    lifetime: timedelta,
) -> None:
    metrics = one_for(manager, WebhookMetrics, lambda: WebhookMetrics(manager.registry))
    for path in answers:
        for code in (200, 500):
            metrics.requests.labels(path, code)
    listener = Listener(address, client_certificates=False)
    rotation = Rotation("webhook server", registrations, lifetime, metrics.certificate_errors)

    async def use(issued: Issued | None) -> None:
        if issued is not None:
            await listener.use(TlsMaterial(issued.certificate, issued.key))

    @asynccontextmanager
    async def serving() -> AsyncIterator[None]:
        if cert_dir is not None:
            await _use_files(listener, cert_dir)
        async with listener.serving(_Reviews(answers, metrics).respond):
            yield

    async def renew() -> None:
        if cert_dir is None:
            await rotation.run(manager.client, use)
        else:
            await _follow_files(listener, cert_dir, metrics.certificate_errors)

    # Listing a kind can need its conversion webhook, so the server cannot wait for the caches.
    manager.add_service(renew, before_sync=True)
    manager._servers.append(serving)
    manager.add_readiness_check(
        "webhooks", lambda: listener.has_certificate or rotation.missing == registrations
    )


async def _use_files(listener: Listener, directory: Path) -> None:
    try:
        pair = [await asyncio.to_thread((directory / n).read_bytes) for n in ("tls.crt", "tls.key")]
    except OSError as error:
        raise ConfigurationError(f"cannot read {error.filename}: {error.strerror}") from None
    if await listener.use(TlsMaterial(*pair)):
        _log.info("loaded the webhooks' certificate", directory=str(directory))


async def _follow_files(listener: Listener, directory: Path, errors: Counter) -> None:
    while True:
        await asyncio.sleep(_READ_FILES_SECONDS)
        try:
            await _use_files(listener, directory)
        except ConfigurationError as error:
            errors.inc()
            _log.error("the last certificate stays in use", error=str(error))
