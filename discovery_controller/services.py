"""What one process shares among its reconcilers and its aggregated API."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from discovery_controller.concurrency.budget import MemoryBudget
    from discovery_controller.ocm.repository import Repositories
    from discovery_controller.pipeline import Pipeline

DEFAULT_CONTROLLERS = ("repository", "component", "resource", "discovery", "refresh")


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """The flags of `run` that reconcilers act on, with the same names and defaults."""

    workers: int = 8
    resolver_cache_ttl: timedelta = timedelta(minutes=30)
    allow_cross_namespace_refs: bool = False
    allow_local_paths: bool = False
    default_service_account: str = "default"
    render_timeout: timedelta = timedelta(minutes=1)
    allow_unsandboxed_rendering: bool = False
    deployer_service_account: str | None = None


def _default_budget() -> "MemoryBudget":
    from discovery_controller.memory import budget_for

    return budget_for()


@dataclass(frozen=True, slots=True)
class Services:
    """Given to the manager with `provide`, and taken from it with `require(Services)`."""

    settings: Settings
    repositories: "Repositories"
    pipeline: "Pipeline"
    _memory: "MemoryBudget" = field(default_factory=_default_budget, repr=False)
