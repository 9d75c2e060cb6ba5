"""Shares a serving certificate among replicas, rotates it, and has the API server trust it.

Every replica runs the same steps, with no leader: each write is guarded by a resourceVersion, and
a replica that loses a race reads again. Registrations are read before the Secret, so a caBundle
made from an outdated Secret cannot replace a newer one. After a failure, the last good certificate
stays in use.
"""

import asyncio
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import structlog
from prometheus_client import Counter

from discovery_controller.concurrency.backoff import exponential_backoff
from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.client.endpoint import collection_path
from discovery_controller.runtime.client.typed import Client, caller_of
from discovery_controller.runtime.errors import ConfigurationError, Conflict, ControllerError
from discovery_controller.runtime.kinds.core_kinds import Secret
from discovery_controller.runtime.objects.rbac import Permission, rule_for
from discovery_controller.runtime.objects.resource import Key, ResourceType
from discovery_controller.runtime.server.certificates import Certificates, Issued

SECRET_TYPE = "discovery-controller.dev/serving-certificates"

_log = structlog.get_logger()

_SHORTEST_LIFETIME = timedelta(minutes=1)
_LONGEST_PAUSE_SECONDS = 30.0
_LONGEST_SETTLING_SECONDS = 60.0
_FIRST_RETRY_SECONDS = 0.5
_CONFLICT_PAUSE_SECONDS = 0.05
_WATCH_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Registration:
    """A cluster-scoped object that makes the API server call us, such as an APIService."""

    kind: ResourceType
    key: Key
    client_configs: Callable[[Json], dict[str, Json]]
    """Finds the parts of the object that have a `service` and a `caBundle`, by JSON pointer."""

    def __str__(self) -> str:
        return f"{self.kind.kind} {self.key}"


def secret_of(service: Key) -> Key:
    return service.sibling(f"{service.name}-certificates")


def secret_rules(service: Key) -> list[Json]:
    """RBAC cannot limit `create` to a name. Some clusters ask for `delete` to set an owner."""
    return [
        rule_for(Permission.on(Secret, "create")),
        rule_for(Permission.on(Secret, "get", "update", "delete"), secret_of(service).name),
    ]


class Rotation:
    """Keeps the certificate of the Service that `registrations` name in a Secret beside it."""

    def __init__(
        self,
        server: str,
        registrations: Sequence[Registration],
        lifetime: timedelta,
        errors: Counter,
    ) -> None:
        if lifetime < _SHORTEST_LIFETIME:
            raise ConfigurationError("certificate_lifetime must be at least a minute")
        self.missing: list[Registration] = []
        self._server = server
        self._registrations = registrations
        self._lifetime = lifetime
        self._errors = errors
        self._pause = min(_LONGEST_PAUSE_SECONDS, lifetime.total_seconds() / 100)
        # API servers get this long to load a new caBundle before we serve what it signed.
        self._settling = min(_LONGEST_SETTLING_SECONDS, lifetime.total_seconds() / 30)
        self._changed = asyncio.Event()
        self._current: Issued | None = None
        self._next_ca_seen: tuple[bytes, float] | None = None

    async def run(
        self,
        client: Client,
        load: Callable[[Issued | None], Awaitable[None]],
        *,
        also_watch: Sequence[tuple[ResourceType, Key]] = (),
    ) -> None:
        """Call `load` with the certificate to serve after every round, even a failed one."""
        async with asyncio.TaskGroup() as tasks:
            for kind, key in [*((r.kind, r.key) for r in self._registrations), *also_watch]:
                tasks.create_task(self._notice_changes(client, kind, key))
            failures = 0
            while True:
                self._changed.clear()
                try:
                    await self._round(client, load)
                    pause, failures = self._pause, 0
                except Conflict:
                    pause = _CONFLICT_PAUSE_SECONDS
                except ControllerError as error:
                    self._errors.inc()
                    _log.error(f"cannot update the {self._server}'s TLS", error=str(error))
                    pause = _retry_delay(failures, self._pause)
                    failures += 1
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._changed.wait()

    async def _round(
        self, client: Client, load: Callable[[Issued | None], Awaitable[None]]
    ) -> None:
        try:
            await self._sync(client)
        except ControllerError:
            # `load` also drops a revoked client CA, which must not wait for a readable Secret.
            await load(self._current)
            raise
        await load(self._current)

    async def _sync(self, client: Client) -> None:
        read = {each: await client.raw(each.kind).find(each.key) for each in self._registrations}
        found = {each: stored for each, stored in read.items() if stored is not None}
        missing = [each for each in read if each not in found]
        for each in set(missing) - set(self.missing):
            _log.warning("no call will arrive until this is created", object=str(each))
        self.missing = missing
        if not found:
            return
        configs = [
            c for each, stored in found.items() for c in each.client_configs(stored).values()
        ]
        services = {Key(s["namespace"], s["name"]) for c in configs if (s := c.get("service"))}
        if len(services) != 1:
            raise ConfigurationError(f"{', '.join(map(str, found))} must name one Service")
        trusted = [b64decode(config.get("caBundle", "")) for config in filter(_verifies, configs)]
        certificates = await self._share(client, services.pop(), found, trusted)
        for each, stored in found.items():
            await _inject(client, each, stored, certificates.bundle)
        self._current = certificates.current

    async def _share(
        self, client: Client, service: Key, owners: dict[Registration, Json], trusted: list[bytes]
    ) -> Certificates:
        key, secrets = secret_of(service), client.raw(Secret)
        host, now = f"{service.name}.{service.namespace}.svc", datetime.now(UTC)
        stored = await secrets.find(key)
        if stored is not None and stored.get("type") != SECRET_TYPE:
            raise ConfigurationError(f"Secret {key} is not of type {SECRET_TYPE}: rename it")
        metadata = {"namespace": key.namespace, "name": key.name}
        secret = stored or {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
        files = {name: b64decode(text or "") for name, text in (secret.get("data") or {}).items()}
        found = Certificates.from_files(files, host, now)
        settled = self._has_settled(found.next, trusted)
        wanted = found.advanced(host, now, self._lifetime, next_is_trusted=settled)

        # Each registration owns the Secret, so it is collected when the last of them is deleted.
        before = secret["metadata"].get("ownerReferences") or []
        references = {(owner["kind"], owner["name"]): owner for owner in before}
        for each, owner in owners.items():
            references[each.kind.kind, each.key.name] = {
                "apiVersion": each.kind.api_version,
                "kind": each.kind.kind,
                "name": each.key.name,
                "uid": owner["metadata"]["uid"],
            }
        if wanted.to_files() != files or list(references.values()) != before:
            secret["type"] = SECRET_TYPE
            secret["metadata"]["ownerReferences"] = list(references.values())
            secret["data"] = {n: b64encode(pem).decode() for n, pem in wanted.to_files().items()}
            await (secrets.replace(secret) if stored else secrets.create(secret))
        return wanted

    def _has_settled(self, successor: Issued | None, trusted: list[bytes]) -> bool:
        if successor is None or not all(successor.ca in bundle for bundle in trusted):
            self._next_ca_seen = None
            return False
        now = asyncio.get_running_loop().time()
        if self._next_ca_seen is None or self._next_ca_seen[0] != successor.ca:
            self._next_ca_seen = successor.ca, now
        return now - self._next_ca_seen[1] >= self._settling

    async def _notice_changes(self, client: Client, kind: ResourceType, key: Key) -> None:
        """Start the next round early on any event. Rounds read live, so events are not parsed."""
        caller = caller_of(client)
        params = {
            "watch": "true",
            "fieldSelector": f"metadata.name={key.name}",
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        path = collection_path(kind, key.namespace)
        failures = 0
        while True:
            request = caller.request(
                "GET", path, params=params, timeout=_WATCH_SECONDS + 30, pool="streams"
            )
            try:
                async with caller.transport.stream(request) as chunks:
                    async for _ in chunks:
                        self._changed.set()
                failures = 0
            except ControllerError as error:
                _log.debug("watch failed", resource=str(kind), error=str(error))
                failures += 1
            await asyncio.sleep(_retry_delay(failures, _LONGEST_PAUSE_SECONDS))


async def _inject(client: Client, registration: Registration, stored: Json, bundle: bytes) -> None:
    text = b64encode(bundle).decode()
    changes = [
        {"op": "add", "path": f"{pointer}/caBundle", "value": text}
        for pointer, config in registration.client_configs(stored).items()
        if _verifies(config) and config.get("caBundle") != text
    ]
    if changes:
        version = stored["metadata"]["resourceVersion"]
        guard = {"op": "replace", "path": "/metadata/resourceVersion", "value": version}
        await client.raw(registration.kind).patch(registration.key, [guard, *changes], type="json")


def _verifies(client_config: Json) -> bool:
    return not client_config.get("insecureSkipTLSVerify")


def _retry_delay(failures: int, cap: float) -> float:
    return exponential_backoff(failures, base=_FIRST_RETRY_SECONDS, cap=cap)
