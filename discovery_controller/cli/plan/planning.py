"""Does for `plan` what the controller does before a pass, with the user's own rights."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

from discovery_controller.api import Component, Installation
from discovery_controller.catalogs.opener import Catalogs
from discovery_controller.catalogs.roots import pinned_root
from discovery_controller.cli.objects import objects_in
from discovery_controller.cli.terminal import Failure, InputError
from discovery_controller.lifecycle import Manifest, cluster_id
from discovery_controller.lifecycle.cluster.reader import CONCURRENCY, Cluster
from discovery_controller.lifecycle.installations import first_release, options_of
from discovery_controller.lifecycle.ownership import Owner
from discovery_controller.lifecycle.preview import Preview, preview
from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.repository import AccessOptions, Repositories
from discovery_controller.pipeline import default_pipeline
from discovery_controller.rendering.sandbox import Sandbox
from discovery_controller.runtime import (
    ApiError,
    Client,
    ClusterConfig,
    ConfigurationError,
    ControllerError,
    InvalidObject,
    Json,
    ReconcileError,
    configure_logging,
)
from discovery_controller.runtime.client.typed import caller_of, client_for
from discovery_controller.services import Services, Settings
from discovery_controller.sources.loader import Sources

# Where the shipped manifests put the controller, which never deletes its own namespace.
_CONTROLLER_NAMESPACE = "discovery-system"


@dataclass(slots=True)
class Plan(Preview):
    source: str | None = None
    problem: str = ""
    """Why the controller would stop after these steps, if it would."""
    waiting_for: tuple[str, ...] = field(default=())


def installation_in(file: BinaryIO) -> Json:
    """Other objects in the file are passed over."""
    name, found = getattr(file, "name", "stdin"), objects_in(file, "Installation")
    if len(found) != 1:
        raise InputError(f"{name} must hold one Installation, but has {len(found)}")
    return found[0]


@dataclass(frozen=True, slots=True)
class Planner:
    kubeconfig: Path | None
    context: str | None
    ca_file: Path | None
    unsandboxed: bool

    def run(self, document: Json, namespace: str | None, *, delete: bool) -> Plan:
        configure_logging("error", "console")
        try:
            return asyncio.run(self._plan(document, namespace, delete))
        except (ConfigurationError, InvalidObject, OcmError) as error:
            raise InputError(str(error)) from None
        except ControllerError as error:
            raise Failure(str(error)) from None

    async def _plan(self, document: Json, namespace: str | None, delete: bool) -> Plan:
        plan = Plan()
        async with Client(ClusterConfig.load(self.kubeconfig, context=self.context)) as client:
            installation = await _with_stored_status(client, document, namespace, delete)
            status = installation.status
            status.release = status.release or first_release(status)
            owner = Owner(f"{await cluster_id(client)}/{installation.key}")
            plan.warnings += await _about_others(client, installation, delete)
            try:
                manifests = None if delete else await self._load(client, installation)
                plan.source = status.source
                options = options_of(installation, "default", _CONTROLLER_NAMESPACE)
                progress = await preview(
                    client, owner, options, status.inventory, status.release, manifests, plan
                )
                if progress.state != "done":
                    plan.problem, plan.waiting_for = progress.message, progress.waiting_for
            except ReconcileError as error:
                plan.problem = error.message
        return plan

    async def _load(self, client: Client, installation: Installation) -> list[Manifest]:
        root, slots = None, asyncio.Semaphore(CONCURRENCY)
        if ocm := installation.spec.source.ocm:
            key = installation.key.sibling(ocm.component_ref.name)
            root = pinned_root(await client.get(Component, key))
        async with Repositories(AccessOptions(ca_file=self.ca_file)) as repositories:
            settings = Settings(allow_cross_namespace_refs=True)
            catalogs = Catalogs(Services(settings, repositories, default_pipeline()))
            sources = Sources(catalogs, Sandbox(optional=self.unsandboxed), writes=False)
            loaded = await sources.load(installation, root, client, Cluster(client, lambda: slots))
        installation.status.revision = loaded.revision(installation.spec)
        installation.status.source = loaded.description
        return loaded.manifests


async def _with_stored_status(
    client: Client, document: Json, namespace: str | None, delete: bool
) -> Installation:
    """The file's spec with the cluster's status. A deletion goes by the stored spec."""
    installation = Installation.from_json({**document, "status": {}})
    metadata = installation.metadata
    metadata.namespace = metadata.namespace or namespace or client.config.namespace
    stored = await client.find(Installation, installation.key)
    if delete:
        if stored is None:
            raise Failure(f"Installation {installation.key} is not in the cluster")
        return stored
    strict = client_for(replace(caller_of(client), field_validation="Strict"))
    checked = {**document, "metadata": installation.key._asdict(), "status": {}}
    try:
        await strict.raw(Installation).create(checked, dry_run=True)
    except ApiError as error:
        # The name may be taken, and a reader may have no right even to a dry run.
        if error.code in (400, 422):
            raise InputError(error.message) from None
    if stored is not None:
        installation.metadata, installation.status = stored.metadata, stored.status
    return installation


async def _about_others(client: Client, installation: Installation, delete: bool) -> list[str]:
    """What the controller would wait for before it begins."""
    name, spec = installation.key.name, installation.spec
    warnings = ["spec.suspend is set, so none of this happens yet"] * (
        bool(spec.suspend) and not delete
    )
    with suppress(ApiError):
        others = await client.list(Installation, namespace=installation.key.namespace)
        if delete:
            users = (o for o in others if any(ref.name == name for ref in o.spec.depends_on or ()))
            return [f"Installation {each.key.name} depends on it, and goes first" for each in users]
        ready = {each.key.name for each in others if each.status.state == "Ready"}
        awaited = (ref.name for ref in spec.depends_on or () if ref.name not in ready)
        warnings += [f"it waits for Installation {each}, which is not Ready" for each in awaited]
    return warnings
