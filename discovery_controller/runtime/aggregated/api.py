"""Declares an aggregated API, and puts it on a manager."""

from datetime import timedelta

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.aggregated import registration
from discovery_controller.runtime.aggregated.authorization import REVIEW
from discovery_controller.runtime.aggregated.flow_control import Admission
from discovery_controller.runtime.aggregated.metrics import ServerMetrics
from discovery_controller.runtime.aggregated.routes import Handler, Route, Routes, Verb
from discovery_controller.runtime.aggregated.server import Server
from discovery_controller.runtime.aggregated.trust import Trust
from discovery_controller.runtime.errors import ConfigurationError
from discovery_controller.runtime.manager.manager import Manager
from discovery_controller.runtime.objects.rbac import Permission
from discovery_controller.runtime.objects.resource import (
    Key,
    Object,
    ResourceType,
    resource_type_of,
)
from discovery_controller.runtime.server.listener import Listener

_SHORTEST_LIFETIME = timedelta(minutes=1)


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
        certificate_lifetime: timedelta = timedelta(days=90),
    ) -> None:
        """Listen on `address` while `manager` runs, on the leader and on standbys alike.

        `concurrency` bounds the running calls of each namespace, open streams included. `timeout`
        runs until the handler returns, and is below the 60 s at which the API server gives up.
        `max_body_bytes` also bounds a WebSocket message.
        """
        if concurrency < 1:
            raise ConfigurationError("concurrency must be at least 1")
        if certificate_lifetime < _SHORTEST_LIFETIME:
            raise ConfigurationError("certificate_lifetime must be at least a minute")
        metrics = ServerMetrics.of(manager)
        listener = Listener(address, client_certificates=True)
        trust = Trust(self._name, listener, certificate_lifetime, metrics)
        server = Server(
            manager=manager,
            routes=self._routes,
            listener=listener,
            trust=trust,
            admission=Admission(concurrency),
            metrics=metrics,
            timeout=timeout,
            max_body_bytes=max_body_bytes,
        )
        for route in self._routes:
            # From zero, so that a rate sees the first failure.
            for code in (200, 500):
                metrics.requests.labels(route.name, code)
        manager.needs(Permission.on(REVIEW, "create"))
        manager.add_service(server.run)
        manager.add_readiness_check(self._name, trust.ready)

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
