"""Declares an aggregated API, and puts it on a manager."""

from datetime import timedelta
from functools import partial

from discovery_controller.concurrency.threads import ThreadRunner
from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.aggregated import registration
from discovery_controller.runtime.aggregated.authentication import SETTINGS, Authenticator
from discovery_controller.runtime.aggregated.authorization import REVIEW
from discovery_controller.runtime.aggregated.flow_control import FlowControl
from discovery_controller.runtime.aggregated.routes import Handler, Route, Routes, Verb
from discovery_controller.runtime.aggregated.server import Server, ServerMetrics
from discovery_controller.runtime.errors import ConfigurationError
from discovery_controller.runtime.kinds.core_kinds import ConfigMap
from discovery_controller.runtime.manager.manager import Manager, one_for
from discovery_controller.runtime.objects.rbac import Permission
from discovery_controller.runtime.objects.resource import (
    Key,
    Object,
    ResourceType,
    resource_type_of,
)
from discovery_controller.runtime.server import CERTIFICATE_LIFETIME
from discovery_controller.runtime.server.listener import Listener
from discovery_controller.runtime.server.rotation import Rotation

_PARSING_THREADS = 4


class AggregatedApi:
    """Subresources under one `group/version`, whose group is not that of their parents."""

    def __init__(self, api_version: str) -> None:
        self._routes = Routes(api_version)
        self._name = f"{self._routes.version}.{self._routes.group}"

    def add(
        self,
        kind: type[Object] | ResourceType,
        subresource: str,
        handler: Handler,
        *,
        verb: Verb = "get",
        dry_run: bool = False,
    ) -> None:
        """Have `handler` answer `verb` on `PLURAL/NAME/subresource`.

        `dry_run` says that it honours `Call.dry_run`. Otherwise a dry run of a write is refused.
        """
        self._routes.add(Route(resource_type_of(kind), subresource, verb, handler, dry_run))

    def serve(
        self,
        manager: Manager,
        address: str,
        *,
        concurrency: int = 32,
        timeout: timedelta = timedelta(seconds=55),
        max_body_bytes: int = 2**20,
        certificate_lifetime: timedelta = CERTIFICATE_LIFETIME,
    ) -> None:
        """Listen on `address` while `manager` runs, on the leader and on standbys alike.

        `concurrency` bounds the running calls of each namespace, open streams included. `timeout`
        runs until the handler returns, and is below the 60 s at which the API server gives up.
        `max_body_bytes` also bounds a WebSocket message.
        """
        if concurrency < 1:
            raise ConfigurationError("concurrency must be at least 1")
        metrics = one_for(manager, ServerMetrics, lambda: ServerMetrics(manager.registry))
        listener = Listener(address, client_certificates=True)
        authenticator = Authenticator(listener, metrics.expiry.labels(self._name))
        rotation = Rotation(
            "aggregated API",
            [registration.registration(self._name)],
            certificate_lifetime,
            metrics.sync_errors.labels(self._name),
        )
        server = Server(
            manager=manager,
            routes=self._routes,
            authenticator=authenticator,
            flow_control=FlowControl(concurrency),
            parsers=ThreadRunner("request-body", _PARSING_THREADS),
            metrics=metrics,
            timeout=timeout,
            max_body_bytes=max_body_bytes,
        )
        for route in self._routes:
            # Export zeros, or `rate()` would miss the first failure.
            for code in (200, 500):
                metrics.requests.labels(route.name, code)

        async def run() -> None:
            load = partial(authenticator.load, manager.client)
            async with listener.serving(server.respond):
                settings = ConfigMap.resource_type, SETTINGS
                await rotation.run(manager.client, load, also_watch=[settings])

        manager.needs(Permission.on(REVIEW, "create"))
        manager.add_service(run)
        # Without its APIService no call can come, and that must not hold up a rollout.
        manager.add_readiness_check(
            self._name, lambda: listener.has_certificate or bool(rotation.missing)
        )

    def api_service(self, service: Key, *, port: int = 443) -> Json:
        """The APIService that sends calls to a Service. The server fills in its `caBundle`."""
        return registration.api_service(self._routes.group, self._routes.version, service, port)

    def grants(self, service: Key, *, account: Key) -> list[Json]:
        """The roles and bindings that the server's account needs beside `Manager.permissions`.

        They are named after the Service, cluster-wide too: give it a name that no role has.
        """
        return registration.grants(self._name, service, account)

    def permissions(self) -> list[Permission]:
        """What a caller needs for each subresource. A grant on the parent gives none of them."""
        return [Permission(self._routes.group, each.name, (each.verb,)) for each in self._routes]
