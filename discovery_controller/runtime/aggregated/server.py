"""The way of a request: authenticate, route, wait for a slot, authorize, handle, reply."""

import asyncio
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import timedelta

import structlog
from aiohttp import web

from discovery_controller.runtime.aggregated.authorization import authorize
from discovery_controller.runtime.aggregated.call import Call
from discovery_controller.runtime.aggregated.flow_control import Admission
from discovery_controller.runtime.aggregated.metrics import ServerMetrics
from discovery_controller.runtime.aggregated.replies import send
from discovery_controller.runtime.aggregated.routes import Route, Routes
from discovery_controller.runtime.aggregated.status import StatusError, status_response
from discovery_controller.runtime.aggregated.trust import Trust
from discovery_controller.runtime.errors import ConnectionFailed, drop_tracebacks
from discovery_controller.runtime.kinds.user import User
from discovery_controller.runtime.manager.manager import Manager
from discovery_controller.runtime.objects.resource import Key
from discovery_controller.runtime.server.listener import Listener

_log = structlog.get_logger()

_HUNG_UP = 499


@dataclass(frozen=True, slots=True, kw_only=True)
class Server:
    manager: Manager
    routes: Routes
    listener: Listener
    trust: Trust
    admission: Admission
    metrics: ServerMetrics
    timeout: timedelta
    max_body_bytes: int

    async def run(self) -> None:
        async with self.listener.serving(self._respond):
            await self.trust.run(self.manager.client)

    async def _respond(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            user = self._authenticate(request)
            # If this ever waited or failed, no namespace in the cluster could be deleted.
            if request.method == "GET" and request.path.rstrip("/") == self.routes.root:
                return web.json_response(self.routes.discovery())
            route, key = self.routes.find(request.method, request.rel_url.raw_path)
        except StatusError as error:
            self.metrics.requests.labels("", error.code).inc()
            refusal = status_response(error)
            if error.code == 401:
                refusal.force_close()
            return refusal

        started, code = time.monotonic(), _HUNG_UP
        try:
            with self.metrics.in_flight.track_inprogress():
                response = await self._answer(request, user, route, key)
            code = response.status
            return response
        finally:
            self.metrics.requests.labels(route.name, code).inc()
            self.metrics.duration.labels(route.name).observe(time.monotonic() - started)
            _log.debug("call answered", path=request.path, user=user.name, code=code)

    def _authenticate(self, request: web.BaseRequest) -> User:
        proxy = self.trust.front_proxy
        if proxy is not None and self.listener.comes_from(request, proxy.allowed_names):
            user = proxy.user_named_by(request)
            if user is not None:
                return user
        raise StatusError(401, "Unauthorized")

    async def _answer(
        self, request: web.BaseRequest, user: User, route: Route, key: Key
    ) -> web.StreamResponse:
        deadline = asyncio.timeout(self.timeout.total_seconds())
        try:
            # The slot is held while a reply streams, the deadline is not.
            async with AsyncExitStack() as held:
                async with deadline:
                    await held.enter_async_context(self.admission.admit(key.namespace))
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
            # It may be about the controller's own rights or data, so only the log has the cause.
            _log.exception("a call failed", path=request.path, user=user.name)
            if isinstance(error, ConnectionFailed):
                return status_response(StatusError(503, "the controller lost the API server"))
            return status_response(StatusError(500, f"{route.name} failed: see the server's log"))

    def _call(self, request: web.BaseRequest, user: User, route: Route, key: Key) -> Call:
        watched = self.manager.namespace
        if watched and key.namespace not in ("", watched):
            raise StatusError(404, f"{route.name} is not served in namespace {key.namespace}")
        return Call(
            request,
            key=key,
            user=user,
            dry_run=_is_dry_run(request, route),
            client=self.manager.client,
            max_body_bytes=self.max_body_bytes,
        )


def _is_dry_run(request: web.BaseRequest, route: Route) -> bool:
    asked = request.query.getall("dryRun", ())
    if any(value != "All" for value in asked):
        raise StatusError(400, 'the only value of dryRun is "All"')
    if asked and route.verb != "get" and not route.dry_run:
        raise StatusError(400, f"{route.name} does not support a dry run")
    return bool(asked)
