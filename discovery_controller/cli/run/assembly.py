"""Builds the manager that `run` runs, from its flags and the installed reconcilers."""

import dataclasses
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from importlib.metadata import EntryPoint, entry_points, version
from pathlib import Path

import click

from discovery_controller.api import Deployer, Resource
from discovery_controller.memory import DEFAULT_LIMIT, cgroup_limit, govern_process
from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.repository import AccessOptions, Repositories
from discovery_controller.pipeline import load_pipeline
from discovery_controller.pipeline.errors import PipelineLoadError
from discovery_controller.runtime import (
    ClusterConfig,
    ConfigurationError,
    Manager,
)
from discovery_controller.runtime.address import is_off
from discovery_controller.runtime.operator.flags import StandardFlags
from discovery_controller.runtime.operator.process import manager_for, run_process
from discovery_controller.services import DEFAULT_CONTROLLERS, Services, Settings

_NAME = "discovery-controller"
_ENTRY_POINTS = "discovery_controller.reconcilers"


@dataclass(frozen=True, slots=True, kw_only=True)
class Flags(StandardFlags):
    """The flags of `run`, parsed. Their defaults and meanings are in `command.py`."""

    controllers: tuple[str, ...]
    workers: int
    pipeline: str | None
    subresource_bind_address: str
    memory_limit: int | None
    resolver_cache_ttl: timedelta
    resolver_cache_size: int
    registry_concurrency: int | None
    registry_ca_file: Path | None
    allowed_registries: tuple[str, ...] | None
    deny_loopback: bool
    allow_cross_namespace_refs: bool
    allow_local_paths: bool
    default_service_account: str
    render_timeout: timedelta
    allow_unsandboxed_rendering: bool
    deployer_service_account: str | None


def run_manager(flags: Flags) -> int:
    """Runs until a signal or a failure, and returns the exit code."""
    return run_process(flags, partial(assemble, flags), _serve, version=version(_NAME))


def assemble(flags: Flags, config: ClusterConfig | None = None) -> Manager:
    """A manager with its controllers and services. Needs no cluster until it runs."""
    manager = manager_for(flags, config)
    manager.provide(_services(flags, manager))
    chosen = _chosen_reconcilers(flags)
    # Release 0.1.0 had neither kind, so its CRDs and roles may be all that a cluster has.
    if flags.controllers == DEFAULT_CONTROLLERS or "resource" not in flags.controllers:
        manager.optional(Resource)
    if "deployer" not in (entry.name for entry in chosen):
        manager.optional(Deployer)
    for entry in chosen:
        try:
            setup = entry.load()
        except (ImportError, AttributeError) as error:
            message = f"cannot load the reconciler {entry.name} from {entry.value}: {error}"
            raise ConfigurationError(message) from error
        setup(manager)
    if not is_off(flags.subresource_bind_address):
        from discovery_controller import serving

        serving.setup(manager, flags.subresource_bind_address)
    return manager


async def _serve(manager: Manager) -> None:
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(manager.require(Services).repositories)
        except OcmError as error:
            raise click.BadParameter(str(error), param_hint="--registry-ca-file") from None
        await manager.run()


def _services(flags: Flags, manager: Manager) -> Services:
    try:
        pipeline = load_pipeline(flags.pipeline, metrics=manager.registry)
    except PipelineLoadError as error:
        raise click.BadParameter(str(error), param_hint="--pipeline") from None
    options = AccessOptions(
        cache_bytes=flags.resolver_cache_size,
        concurrency=flags.registry_concurrency,
        ca_file=flags.registry_ca_file,
        allowed_registries=flags.allowed_registries or (),
        deny_loopback=flags.deny_loopback,
        allow_local_paths=flags.allow_local_paths,
    )
    repositories = Repositories(options, manager.registry)
    shared = {field.name: getattr(flags, field.name) for field in dataclasses.fields(Settings)}
    memory = govern_process(flags.memory_limit or cgroup_limit() or DEFAULT_LIMIT, manager.registry)
    memory.add_cache(repositories._shared.cache, flags.resolver_cache_size)
    return Services(Settings(**shared), repositories, pipeline, memory)


def _chosen_reconcilers(flags: Flags) -> list[EntryPoint]:
    names = flags.controllers
    installed = {entry.name: entry for entry in entry_points(group=_ENTRY_POINTS)}
    unknown = [name for name in names if name not in installed and name != "all"]
    if unknown or not names:
        problem = f"there is no reconciler {unknown[0]!r}" if unknown else "the list is empty"
        choices = ", ".join(sorted(installed))
        raise click.BadParameter(
            f"{problem}: choose from {choices}, or all", param_hint="--controllers"
        )
    if "deployer" not in names and flags.deployer_service_account is None:
        installed.pop("deployer", None)
    return [installed[name] for name in (sorted(installed) if "all" in names else names)]
