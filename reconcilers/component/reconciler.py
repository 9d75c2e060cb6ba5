"""One run of a Component: choose a version, fetch it, verify it, publish it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import re2

from discovery_controller.api import (
    Component,
    ComponentInfo,
    ComponentSpec,
    ComponentStatus,
    Repository,
)
from discovery_controller.catalogs.keys import FETCH_FAILED, public_keys
from discovery_controller.catalogs.opener import Catalogs, registry_failure
from discovery_controller.catalogs.roots import repository_used
from discovery_controller.ocm.config.signing import PublicKey
from discovery_controller.ocm.descriptor.model import ComponentId, Descriptor
from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.repository import OcmCatalog
from discovery_controller.ocm.semver import Constraint, SemverError, Version
from discovery_controller.ocm.signing.verify import verify_signature
from discovery_controller.runtime import (
    Cache,
    Context,
    InvalidObject,
    Key,
    ReconcileError,
    Result,
    TerminalError,
)
from reconcilers.conventions import next_poll

CHECK_FAILED = "CheckVersionFailed"
REASONS = ("GetResourceFailed", CHECK_FAILED, FETCH_FAILED, "DeletionFailed")


@dataclass(frozen=True, slots=True)
class ComponentReconciler:
    catalogs: Catalogs

    async def reconcile(self, component: Component, ctx: Context[ComponentStatus]) -> Result:
        if component.spec.suspend:
            return Result.skipped("Suspended")
        key = component.key.sibling(component.spec.repository_ref.name)
        repository = _ready_repository(ctx.cache, key)
        async with ctx.waiting(cancel_on_change=True):
            with self.catalogs.memory.account(key.namespace) as account:
                return await account.run(lambda: self._follow(component, repository, ctx))

    async def _follow(
        self, component: Component, repository: Repository, ctx: Context[ComponentStatus]
    ) -> Result:
        spec, namespace = component.spec, component.key.namespace
        started = time.monotonic()
        poll = next_poll(spec.interval)
        entries = await self.catalogs.effective_config(ctx.client, component, repository)
        ctx.status.effective_ocm_config = entries or None
        base = repository.spec.repository_spec
        catalog = await self.catalogs.open(ctx.client, base, entries, namespace)

        version = await _choose(spec, catalog)
        if version is None:
            return Result.waiting(CHECK_FAILED, _no_match_message(spec), requeue_after=poll)
        if refusal := _downgrade_refusal(component, version):
            return Result.waiting(CHECK_FAILED, refusal, requeue_after=poll)

        keys = await public_keys(ctx.client, component, catalog.config)
        try:
            fetched = await catalog.fetch(ComponentId(spec.component, version), not_before=started)
            if keys:
                await self.catalogs.off_loop(namespace, lambda: _verify(fetched.descriptor, keys))
            digest = await self.catalogs.digest_of(fetched, namespace)
        except OcmError as error:
            raise registry_failure(FETCH_FAILED, f"{spec.component}:{version}", error) from error
        ctx.status.component = ComponentInfo(
            repository_spec=repository_used(base, fetched),
            component=spec.component,
            version=version,
            digest=digest,
        )
        return Result.done(message=f"Applied version {version}", requeue_after=poll)


def _ready_repository(cache: Cache, key: Key) -> Repository:
    try:
        repository = cache.get(Repository, key)
    except InvalidObject:
        repository = None  # Its own events say what is wrong with it.
    if repository is None or repository.terminating or not repository.status.is_true("Ready"):
        raise ReconcileError("GetResourceFailed", "OCM Repository is not ready")
    return repository


async def _choose(spec: ComponentSpec, catalog: OcmCatalog) -> str | None:
    # One version is used as written, with no listing or filter.
    if Version.try_parse(spec.semver) is not None:
        return spec.semver
    try:
        return await catalog.newest(spec.component, _version_test(spec))
    except OcmError as error:
        raise registry_failure(CHECK_FAILED, f"versions of {spec.component}", error) from error


def _version_test(spec: ComponentSpec) -> Callable[[Version], bool]:
    try:
        constraint = Constraint.parse(spec.semver)
    except SemverError as error:
        raise TerminalError(CHECK_FAILED, f"semver: {error}") from error
    if not spec.semver_filter:
        return constraint.matches
    options = re2.Options()
    options.log_errors = False
    try:
        pattern = re2.compile(spec.semver_filter, options)
    except re2.error as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise TerminalError(CHECK_FAILED, f"semverFilter is not valid RE2: {cause}") from error
    return lambda version: constraint.matches(version) and bool(pattern.search(version.text))


def _no_match_message(spec: ComponentSpec) -> str:
    also = f" and the filter {spec.semver_filter!r}" if spec.semver_filter else ""
    return f"no version of {spec.component} matches {spec.semver!r}{also}"


def _downgrade_refusal(component: Component, candidate: str) -> str | None:
    """Why `candidate` may not replace the version in the status, if it may not."""
    spec, current = component.spec, component.status.component
    # Versions of different components say nothing about each other.
    if spec.downgrade_policy == "Allow" or current is None or current.component != spec.component:
        return None
    old, new = Version.try_parse(current.version), Version.try_parse(candidate)
    if old is None or new is None or new >= old:
        return None
    return (
        f"version {candidate} of {spec.component} is below {current.version}, which is in use: "
        "set downgradePolicy to Allow to downgrade"
    )


def _verify(descriptor: Descriptor, keys: list[PublicKey]) -> None:
    for key in keys:
        verify_signature(descriptor, key.signature, key.pem)
