"""Keeps this replica and the API server trusting each other.

Every replica runs the same steps, with no leader: each write is guarded by a resourceVersion, and
whoever loses reads again. The APIService is read before the Secret, so a caBundle made from an
outdated Secret cannot replace a newer one. After a failure the last good state stays in use.
"""

import asyncio
import base64
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import structlog

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.aggregated.authentication import SETTINGS, FrontProxy
from discovery_controller.runtime.aggregated.metrics import ServerMetrics
from discovery_controller.runtime.aggregated.registration import API_SERVICE, secret_of
from discovery_controller.runtime.client.endpoint import collection_path
from discovery_controller.runtime.client.typed import Client, caller_of
from discovery_controller.runtime.errors import ConfigurationError, Conflict, ControllerError
from discovery_controller.runtime.kinds.core_kinds import ConfigMap, Secret
from discovery_controller.runtime.objects.resource import Key, ResourceType
from discovery_controller.runtime.server.certificates import Certificates, Issued
from discovery_controller.runtime.server.listener import Listener, TlsMaterial

SECRET_TYPE = "discovery-controller.dev/serving-certificates"

_LONGEST_PAUSE_SECONDS = 30.0
_LONGEST_SETTLING_SECONDS = 60.0
_FIRST_RETRY_SECONDS = 0.5
_CONFLICT_PAUSE_SECONDS = 0.05
_WATCH_SECONDS = 600


class Trust:
    def __init__(
        self, api_service: str, listener: Listener, lifetime: timedelta, metrics: ServerMetrics
    ) -> None:
        self.front_proxy: FrontProxy | None = None
        self._api_service = Key("", api_service)
        self._listener = listener
        self._lifetime = lifetime
        self._pause = min(_LONGEST_PAUSE_SECONDS, lifetime.total_seconds() / 100)
        # The time that API servers get to load a new caBundle.
        self._settling = min(_LONGEST_SETTLING_SECONDS, lifetime.total_seconds() / 30)
        self._expiry = metrics.expiry.labels(api_service)
        self._errors = metrics.sync_errors.labels(api_service)
        self._log = structlog.get_logger().bind(api_service=api_service)
        self._changed = asyncio.Event()
        self._serving: Issued | None = None
        self._unregistered = False
        self._next_ca_seen: tuple[bytes, float] | None = None

    def ready(self) -> bool:
        """With no APIService no call can come, and that must not hold up a rollout."""
        return self._listener.has_certificate or self._unregistered

    async def run(self, client: Client) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._notice_changes(client, API_SERVICE, self._api_service))
            tasks.create_task(self._notice_changes(client, ConfigMap.resource_type, SETTINGS))
            retry = _FIRST_RETRY_SECONDS
            while True:
                self._changed.clear()
                try:
                    await self._sync(client)
                    pause, retry = self._pause, _FIRST_RETRY_SECONDS
                except Conflict:
                    pause = _CONFLICT_PAUSE_SECONDS
                except ControllerError as error:
                    self._errors.inc()
                    self._log.error("cannot update the aggregated API's TLS", error=str(error))
                    pause, retry = retry, min(2 * retry, self._pause)
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._changed.wait()

    async def _sync(self, client: Client) -> None:
        # Neither half waits for the other: a revoked CA must go even if the Secret is unreadable.
        failures: list[ControllerError] = []
        front_proxy = self.front_proxy
        try:
            await self._sync_certificates(client)
        except ControllerError as error:
            failures.append(error)
        try:
            front_proxy = FrontProxy.published_in(await client.find(ConfigMap, SETTINGS))
        except ControllerError as error:
            failures.append(error)
        if front_proxy is not None and (issued := self._serving) is not None:
            material = TlsMaterial(issued.certificate, issued.key, front_proxy.client_ca)
            if await self._listener.use(material):
                self._expiry.set(issued.expires.timestamp())
                self._log.info("certificates loaded", expires=issued.expires.isoformat())
            self.front_proxy = front_proxy
        if failures:
            raise failures[-1]

    async def _sync_certificates(self, client: Client) -> None:
        registered = await client.raw(API_SERVICE).find(self._api_service)
        if registered is None and not self._unregistered:
            self._log.warning("the APIService does not exist, so no call will arrive")
        self._unregistered = registered is None
        if registered is None:
            return
        spec = registered["spec"]
        if not spec.get("service"):
            raise ConfigurationError(f"APIService {self._api_service} names no Service")
        service = Key(spec["service"]["namespace"], spec["service"]["name"])
        trusted = None if spec.get("insecureSkipTLSVerify") else _decode(spec.get("caBundle", ""))
        certificates = await self._shared_certificates(client, service, registered, trusted)
        if trusted not in (None, certificates.bundle):
            patch = {
                "metadata": {"resourceVersion": registered["metadata"]["resourceVersion"]},
                "spec": {"caBundle": _encode(certificates.bundle)},
            }
            await client.raw(API_SERVICE).patch(self._api_service, patch)
        self._serving = certificates.current

    async def _shared_certificates(
        self, client: Client, service: Key, owner: Json, trusted: bytes | None
    ) -> Certificates:
        key, secrets = secret_of(service), client.raw(Secret)
        host, now = f"{service.name}.{service.namespace}.svc", datetime.now(UTC)
        stored = await secrets.find(key)
        if stored is not None and stored.get("type") != SECRET_TYPE:
            raise ConfigurationError(f"Secret {key} is not of type {SECRET_TYPE}: rename it")
        secret = stored or {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"namespace": key.namespace, "name": key.name},
            "type": SECRET_TYPE,
        }
        files = {name: _decode(text or "") for name, text in (secret.get("data") or {}).items()}
        found = Certificates.from_files(files, host, now)
        settled = self._has_settled(found.next, trusted)
        wanted = found.advanced(host, now, self._lifetime, next_is_trusted=settled)

        # The Secret goes with the last APIService that leads to this Service.
        ours, owners = _reference_to(owner), secret["metadata"].get("ownerReferences") or []
        if wanted.to_files() != files or ours not in owners:
            others = [o for o in owners if (o["kind"], o["name"]) != (ours["kind"], ours["name"])]
            secret["metadata"]["ownerReferences"] = [*others, ours]
            secret["data"] = {name: _encode(data) for name, data in wanted.to_files().items()}
            await (secrets.replace(secret) if stored else secrets.create(secret))
        return wanted

    def _has_settled(self, successor: Issued | None, trusted: bytes | None) -> bool:
        if successor is None or (trusted is not None and successor.ca not in trusted):
            self._next_ca_seen = None
            return False
        now = asyncio.get_running_loop().time()
        if self._next_ca_seen is None or self._next_ca_seen[0] != successor.ca:
            self._next_ca_seen = successor.ca, now
        return now - self._next_ca_seen[1] >= self._settling

    async def _notice_changes(self, client: Client, kind: ResourceType, key: Key) -> None:
        """A watch that only brings the next sync forward, so it need not be read or resumed."""
        caller = caller_of(client)
        params = {
            "watch": "true",
            "fieldSelector": f"metadata.name={key.name}",
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        path = collection_path(kind, key.namespace)
        retry = _FIRST_RETRY_SECONDS
        while True:
            request = caller.request(
                "GET", path, params=params, timeout=_WATCH_SECONDS + 30, pool="streams"
            )
            try:
                async with caller.transport.stream(request) as chunks:
                    async for _ in chunks:
                        self._changed.set()
                retry = _FIRST_RETRY_SECONDS
            except ControllerError as error:
                self._log.debug("watch failed", resource=str(kind), error=str(error))
                retry = min(2 * retry, _LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(retry)


def _reference_to(owner: Json) -> Json:
    return {
        "apiVersion": API_SERVICE.api_version,
        "kind": API_SERVICE.kind,
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
    }


def _decode(text: str) -> bytes:
    return base64.b64decode(text)


def _encode(data: bytes) -> str:
    return base64.b64encode(data).decode()
