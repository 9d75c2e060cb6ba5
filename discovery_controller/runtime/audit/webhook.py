"""Receives the API server's audit batches.

Whoever can post a batch can put any change in any user's name, so the sender must prove itself.
That takes TLS in any case: the API server sends no credentials over plain HTTP.
"""

import asyncio
import hmac
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import orjson
import structlog
from aiohttp import web
from prometheus_client import Counter
from pydantic import ValidationError

from discovery_controller.concurrency.lru import LruCache
from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.json_types import Json
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.formats.text import decode_text
from discovery_controller.runtime.audit.changes import (
    AuditedChange,
    Event,
    ObjectRef,
    changes_in,
    operation_of,
)
from discovery_controller.runtime.client.typed import Client
from discovery_controller.runtime.errors import ConfigurationError
from discovery_controller.runtime.manager.manager import Manager
from discovery_controller.runtime.objects.rbac import Permission
from discovery_controller.runtime.objects.resource import CRD, Key
from discovery_controller.runtime.server.listener import Listener, TlsMaterial, read_body

_log = structlog.get_logger()

_OUTCOMES = ("delivered", "ignored", "repeated", "malformed", "failed")

Handler = Callable[[AuditedChange], Awaitable[None]]

_REMEMBERED = 20_000
_BUILT_IN_SCALABLE_GROUPS = ("", "apps")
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
        for outcome in _OUTCOMES:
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


class Delivery:
    """Hands the changes of a batch to the handler: one at a time, in order, and each once.

    The API server sends a refused batch again, so handled changes are remembered.
    """

    def __init__(self, handler: Handler, outcomes: Counter) -> None:
        self._handler = handler
        self._outcomes = outcomes
        self._one_at_a_time = asyncio.Lock()
        self._handled: LruCache[None] = LruCache(max_entries=_REMEMBERED)
        self._versions: LruCache[str] = LruCache(max_entries=_REMEMBERED)

    async def deliver(self, items: Sequence[object], client: Client) -> bool:
        """Return False if the batch should be sent again. A failure does not stop later events."""
        crds: dict[str, Json | None] = {}
        complete = True
        async with self._one_at_a_time:
            for item in items:
                try:
                    event = Event.model_validate(item)
                except ValidationError as error:
                    fault = error.errors()[0]
                    _log.warning("audit event skipped", field=fault["loc"], error=fault["msg"])
                    self._outcomes.labels("malformed").inc()
                    continue
                try:
                    await self._deliver(event, client, crds)
                except Exception:
                    _log.exception("an audit event was not handled", audit_id=event.audit_id)
                    self._outcomes.labels("failed").inc()
                    complete = False
                await asyncio.sleep(0)
        return complete

    async def _deliver(self, event: Event, client: Client, crds: dict[str, Json | None]) -> None:
        path = None
        if event.object_ref.subresource == "scale" and operation_of(event) is not None:
            path = await _replicas_path(event.object_ref, client, crds)
        outcome = "ignored"
        for change in changes_in(event, path):
            # A client may reuse an audit ID, so the ID alone does not identify a write.
            identity = (change.audit_id, change.time, change.resource, change.key)
            if identity in self._handled:
                outcome = "repeated" if outcome == "ignored" else outcome
                continue
            version = change.resource_version
            same = bool(version) and self._versions.get(change.uid) == version
            await self._handler(replace(change, unchanged=same and change.operation == "update"))
            self._handled.put(identity, None)
            if change.uid:
                self._versions.put(change.uid, version)
            outcome = "delivered"
        self._outcomes.labels(outcome).inc()


async def _replicas_path(
    target: ObjectRef, client: Client, crds: dict[str, Json | None]
) -> str | None:
    """Find the field that a scale write sets. CRDs can change, so each batch reads them anew."""
    if target.api_group in _BUILT_IN_SCALABLE_GROUPS:
        return ".spec.replicas"
    name = f"{target.resource}.{target.api_group}"
    if name not in crds:
        crds[name] = await client.raw(CRD).find(Key("", name))
    for version in crd["spec"]["versions"] if (crd := crds[name]) else ():
        scale = (version.get("subresources") or {}).get("scale")
        if version["name"] == target.api_version and scale:
            return str(scale["specReplicasPath"])
    return None
