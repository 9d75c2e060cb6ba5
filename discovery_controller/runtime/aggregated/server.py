"""Serves a request: authenticate, route, wait for a slot, authorize, handle, reply."""

import asyncio
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import timedelta

import structlog
from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from discovery_controller.concurrency.threads import ThreadRunner
from discovery_controller.runtime.aggregated.authentication import Authenticator
from discovery_controller.runtime.aggregated.authorization import authorize
from discovery_controller.runtime.aggregated.call import Call
from discovery_controller.runtime.aggregated.flow_control import FlowControl
from discovery_controller.runtime.aggregated.replies import StatusError, send, status_response
from discovery_controller.runtime.aggregated.routes import Route, Routes
from discovery_controller.runtime.errors import ConnectionFailed, drop_tracebacks
from discovery_controller.runtime.kinds.user import User
from discovery_controller.runtime.manager.manager import Manager
from discovery_controller.runtime.objects.resource import Key
from discovery_controller.runtime.server.listener import HUNG_UP

_log = structlog.get_logger()

_PREFIX = "discovery_controller_aggregated_"
_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60)


class ServerMetrics:
    """The metrics that a manager's aggregated APIs share."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.requests = Counter(
            f"{_PREFIX}requests_total",
            "Calls by subresource and HTTP status; 499 if the caller hung up first.",
            ("resource", "code"),
            registry=registry,
        )
        self.duration = Histogram(
            f"{_PREFIX}request_duration_seconds",
            "Duration of a call, with its wait and its streaming.",
            ("resource",),
            buckets=_BUCKETS,
            registry=registry,
        )
        self.in_flight = Gauge(
            f"{_PREFIX}requests_in_flight", "Calls that run or wait.", registry=registry
        )
        self.expiry = Gauge(
            f"{_PREFIX}certificate_expiry_timestamp_seconds",
            "When the certificate in use expires; 0 while there is none.",
            ("api_service",),
            registry=registry,
        )
        self.sync_errors = Counter(
            f"{_PREFIX}sync_errors_total",
            "Failures to bring the certificates, the caBundle or the front proxy's CA up to date.",
            ("api_service",),
            registry=registry,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Server:
    manager: Manager
    routes: Routes
    authenticator: Authenticator
    flow_control: FlowControl
    parsers: ThreadRunner
    metrics: ServerMetrics
    timeout: timedelta
    max_body_bytes: int

    async def respond(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            user = self.authenticator.user_of(request)
            # Discovery skips the queue: while it fails, no namespace in the cluster is deleted.
            document = self.routes.document_at(request.path.rstrip("/"))
            if request.method == "GET" and document is not None:
                return web.json_response(document)
            route, key = self.routes.find(request.method, request.rel_url.raw_path)
        except StatusError as error:
            self.metrics.requests.labels("", error.code).inc()
            refusal = status_response(error)
            if error.code == 401:
                refusal.force_close()
            return refusal

        started, code = time.monotonic(), HUNG_UP
        try:
            with self.metrics.in_flight.track_inprogress():
                response = await self._answer(request, user, route, key)
            code = response.status
            return response
        finally:
            self.metrics.requests.labels(route.name, code).inc()
            self.metrics.duration.labels(route.name).observe(time.monotonic() - started)
            _log.debug("call answered", path=request.path, user=user.name, code=code)

    async def _answer(
        self, request: web.BaseRequest, user: User, route: Route, key: Key
    ) -> web.StreamResponse:
        deadline = asyncio.timeout(self.timeout.total_seconds())
        try:
            # A reply that streams keeps its slot, but is not subject to the deadline.
            async with AsyncExitStack() as held:
                async with deadline:
                    await held.enter_async_context(self.flow_control.admit(key.namespace))
                    await authorize(self.manager.client, user, self.routes, route, key)
                    reply = await route.handler(self._call(request, user, route, key))
                return await send(reply, request, max_message_bytes=self.max_body_bytes)
        except StatusError as error:
            drop_tracebacks(error)
            return status_response(error)
        except Exception as error:
            if deadline.expired():
                message = f"no answer within the limit of {self.timeout.total_seconds():g} s"
                return status_response(StatusError(504, message))
            # The cause may reveal the controller's own rights or data, so it is only logged.
            _log.exception("a call failed", path=request.path, user=user.name)
            if isinstance(error, ConnectionFailed):
                return status_response(StatusError(503, "the controller lost the API server"))
            return status_response(StatusError(500, f"{route.name} failed: see the server's log"))

    def _call(self, request: web.BaseRequest, user: User, route: Route, key: Key) -> Call:
        watched = self.manager.namespaces
        if watched and key.namespace not in ("", *watched):
            raise StatusError(404, f"{route.name} is not served in namespace {key.namespace}")
        return Call(
            request,
            key=key,
            user=user,
            dry_run=_is_dry_run(request, route),
            client=self.manager.client,
            parsers=self.parsers,
            max_body_bytes=self.max_body_bytes,
        )


def _is_dry_run(request: web.BaseRequest, route: Route) -> bool:
    asked = request.query.getall("dryRun", ())
    if any(value != "All" for value in asked):
        raise StatusError(400, 'the only value of dryRun is "All"')
    if asked and route.verb != "get" and not route.dry_run:
        raise StatusError(400, f"{route.name} does not support a dry run")
    return bool(asked)
