"""Receives the API server's audit batches.

Whoever can post a batch can put any change in any user's name, so the sender must prove itself.
That takes TLS in any case: the API server sends no credentials over plain HTTP.
"""

import asyncio
import hmac
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import orjson
import structlog
from aiohttp import web
from prometheus_client import Counter

from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.formats.text import decode_text
from discovery_controller.runtime.audit.delivery import CRD, OUTCOMES, Delivery, Handler
from discovery_controller.runtime.errors import ConfigurationError
from discovery_controller.runtime.manager.manager import Manager
from discovery_controller.runtime.objects.rbac import Permission
from discovery_controller.runtime.server.listener import Listener, TlsMaterial, read_body

_log = structlog.get_logger()

_BATCHES_IN_MEMORY = 4
_READ_SECONDS = 30.0


class AuditWebhook:
    """The receiving end of `--audit-webhook-config-file`.

    The sender shows the bearer token in `token_file`, or a certificate from `client_ca_file` whose
    common name is among `client_names`. With both files it must show both. All files are read
    again every `reload_interval`, so a mounted Secret can be rotated.
    """

    def __init__(
        self,
        *,
        certificate_file: Path,
        key_file: Path,
        token_file: Path | None = None,
        client_ca_file: Path | None = None,
        client_names: Sequence[str] = (),
        max_batch_bytes: int = 32 * MIB,
        reload_interval: timedelta = timedelta(seconds=10),
    ) -> None:
        if token_file is None and client_ca_file is None:
            raise ConfigurationError(
                "the sender must prove itself: give token_file or client_ca_file"
            )
        # A cluster's CA also signs for every kubelet and many users.
        if isinstance(client_names, str) or (client_ca_file is None) == bool(client_names):
            raise ConfigurationError("client_ca_file and a list of client_names go together")
        self._certificate_file = certificate_file
        self._key_file = key_file
        self._token_file = token_file
        self._client_ca_file = client_ca_file
        self._client_names = tuple(client_names)
        self._max_batch_bytes = max_batch_bytes
        self._reload_interval = reload_interval
        self._authorization = b""
        self._listening = False

    def serve(self, manager: Manager, address: str, handler: Handler) -> None:
        """Call `handler` for each change while `manager` runs, on the leader and on standbys.

        If it raises, the batch is refused and the API server sends it again, a few times.
        """
        outcomes = Counter(
            "discovery_controller_audit_events_total",
            "Audit events by what became of them.",
            ("outcome",),
            registry=manager.registry,
        )
        for outcome in OUTCOMES:
            outcomes.labels(outcome)
        batches = Counter(
            "discovery_controller_audit_batches_total",
            "Posts to the audit webhook by HTTP status.",
            ("code",),
            registry=manager.registry,
        )
        listener = Listener(address, client_certificates=self._client_ca_file is not None)
        delivery = Delivery(handler, outcomes)
        room = asyncio.Semaphore(_BATCHES_IN_MEMORY)

        async def respond(request: web.BaseRequest) -> web.Response:
            try:
                self._admit(request, listener)
                async with room:
                    if not await delivery.deliver(await self._items(request), manager.client):
                        raise web.HTTPInternalServerError(text="some events were not handled\n")
            except web.HTTPException as refusal:
                batches.labels(refusal.status).inc()
                raise
            batches.labels(200).inc()
            return web.Response()

        async def run() -> None:
            await self._load(listener)
            async with listener.serving(respond):
                self._listening = True
                _log.info("the audit webhook is listening", address=address)
                await self._keep_loaded(listener)

        manager.needs(Permission.on(CRD, "get"))
        manager.add_service(run)
        manager.add_readiness_check("audit-webhook", lambda: self._listening)

    def _admit(self, request: web.BaseRequest, listener: Listener) -> None:
        shown = request.headers.get("Authorization", "").encode(errors="replace")
        if (self._token_file and not hmac.compare_digest(shown, self._authorization)) or (
            self._client_ca_file and not listener.comes_from(request, self._client_names)
        ):
            refusal = web.HTTPUnauthorized()
            refusal.force_close()
            raise refusal
        if request.method != "POST":
            raise web.HTTPMethodNotAllowed(request.method, ["POST"])

    async def _items(self, request: web.BaseRequest) -> list[object]:
        try:
            async with asyncio.timeout(_READ_SECONDS):
                body = await read_body(request, self._max_batch_bytes)
        except TimeoutError:
            raise web.HTTPRequestTimeout from None
        if body is None:
            problem = f"the batch is over the limit of {format_size(self._max_batch_bytes)}"
            _log.error("audit batch refused: lower --audit-webhook-batch-max-size", error=problem)
            raise web.HTTPRequestEntityTooLarge(self._max_batch_bytes, text=f"{problem}\n")
        try:
            batch = orjson.loads(body)
        except ValueError:
            batch = None
        match batch:
            case {"apiVersion": "audit.k8s.io/v1", "kind": "EventList", "items": list(items)}:
                return items
        raise web.HTTPBadRequest(text="the body is not an audit.k8s.io/v1 EventList in JSON\n")

    async def _keep_loaded(self, listener: Listener) -> None:
        while True:
            await asyncio.sleep(self._reload_interval.total_seconds())
            try:
                await self._load(listener)
            except ConfigurationError as error:
                _log.error("the audit webhook keeps its old credentials", error=str(error))

    async def _load(self, listener: Listener) -> None:
        def read(file: Path | None) -> bytes:
            if file is None:
                return b""
            try:
                content = decode_text(file.read_bytes()).strip().encode()
            except (OSError, FormatError) as error:
                raise ConfigurationError(f"cannot read {file}: {error}") from error
            if not content:
                raise ConfigurationError(f"{file} is empty")
            return content

        files = (self._certificate_file, self._key_file, self._client_ca_file, self._token_file)
        certificate, key, client_ca, token = await asyncio.to_thread(lambda: list(map(read, files)))
        await listener.use(TlsMaterial(certificate, key, client_ca))
        self._authorization = b"Bearer " + token
