"""A Kubernetes controller runtime for asyncio. The names in `__all__` are the public API.

Each is imported on first use, so a program that only declares models loads no HTTP client.
"""

import ast
import functools
import importlib
import inspect
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from discovery_controller.formats.json_types import Json
    from discovery_controller.runtime.cache.cluster import Cluster
    from discovery_controller.runtime.cache.reader import Cache
    from discovery_controller.runtime.cache.store import Index, Projection
    from discovery_controller.runtime.client.config import ClusterConfig
    from discovery_controller.runtime.client.endpoint import Endpoint
    from discovery_controller.runtime.client.pods import POD, PodCalls
    from discovery_controller.runtime.client.streams import ProcessOutput, RemoteProcess, Tunnel
    from discovery_controller.runtime.client.typed import Client
    from discovery_controller.runtime.controller.backoff import Backoff
    from discovery_controller.runtime.controller.builder import ALL, Builder, Controller, Reconcile
    from discovery_controller.runtime.controller.conditions import (
        Report,
        remove_condition,
        report_kstatus,
        set_condition,
    )
    from discovery_controller.runtime.controller.context import Context
    from discovery_controller.runtime.controller.events import Events
    from discovery_controller.runtime.controller.predicates import (
        Change,
        Predicate,
        any_of,
        changed,
        generation_changed,
    )
    from discovery_controller.runtime.controller.result import Result
    from discovery_controller.runtime.controller.run_once import (
        RequestSpec,
        RequestStatus,
        run_once,
    )
    from discovery_controller.runtime.controller.trigger import Trigger
    from discovery_controller.runtime.crd.generate import crd_for
    from discovery_controller.runtime.crd.markers import (
        Column,
        CrdOptions,
        ScaleSubresource,
        ValidationRule,
    )
    from discovery_controller.runtime.crd.schema import CrdError
    from discovery_controller.runtime.errors import (
        ApiError,
        ConfigurationError,
        Conflict,
        ConnectionFailed,
        ControllerError,
        Denied,
        EvictionBlocked,
        Forbidden,
        Gone,
        Invalid,
        InvalidObject,
        LeadershipLost,
        NotFound,
        NotWatched,
        OwnershipConflict,
        ReconcileError,
        SyncFailed,
        TerminalError,
    )
    from discovery_controller.runtime.kinds.core_kinds import ConfigMap, Secret
    from discovery_controller.runtime.kinds.scale import Scale
    from discovery_controller.runtime.logs import configure_logging
    from discovery_controller.runtime.manager.election import Election
    from discovery_controller.runtime.manager.manager import Manager
    from discovery_controller.runtime.objects.generated import (
        Duration,
        GeneratedModel,
        GeneratedObject,
        MicroTime,
        Quantity,
        parse_quantity,
    )
    from discovery_controller.runtime.objects.rbac import Permission, policy_rules
    from discovery_controller.runtime.objects.resource import (
        Condition,
        Key,
        LocalRef,
        Model,
        Object,
        ObjectMeta,
        OwnerReference,
        Resource,
        ResourceType,
        Status,
    )
    from discovery_controller.runtime.operator.program import main
    from discovery_controller.runtime.webhook.admission import Admission
    from discovery_controller.runtime.webhook.webhooks import Webhooks

__all__ = [
    "ALL",
    "POD",
    "Admission",
    "ApiError",
    "Backoff",
    "Builder",
    "Cache",
    "Change",
    "Client",
    "Cluster",
    "ClusterConfig",
    "Column",
    "Condition",
    "ConfigMap",
    "ConfigurationError",
    "Conflict",
    "ConnectionFailed",
    "Context",
    "Controller",
    "ControllerError",
    "CrdError",
    "CrdOptions",
    "Denied",
    "Duration",
    "Election",
    "Endpoint",
    "Events",
    "EvictionBlocked",
    "Forbidden",
    "GeneratedModel",
    "GeneratedObject",
    "Gone",
    "Index",
    "Invalid",
    "InvalidObject",
    "Json",
    "Key",
    "LeadershipLost",
    "LocalRef",
    "Manager",
    "MicroTime",
    "Model",
    "NotFound",
    "NotWatched",
    "Object",
    "ObjectMeta",
    "OwnerReference",
    "OwnershipConflict",
    "Permission",
    "PodCalls",
    "Predicate",
    "ProcessOutput",
    "Projection",
    "Quantity",
    "Reconcile",
    "ReconcileError",
    "RemoteProcess",
    "Report",
    "RequestSpec",
    "RequestStatus",
    "Resource",
    "ResourceType",
    "Result",
    "Scale",
    "ScaleSubresource",
    "Secret",
    "Status",
    "SyncFailed",
    "TerminalError",
    "Trigger",
    "Tunnel",
    "ValidationRule",
    "Webhooks",
    "any_of",
    "changed",
    "configure_logging",
    "crd_for",
    "generation_changed",
    "main",
    "parse_quantity",
    "policy_rules",
    "remove_condition",
    "report_kstatus",
    "run_once",
    "set_condition",
]

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_modules()[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

    @functools.cache
    def _modules() -> dict[str, str]:
        """Return the module of each name, as the imports at the top of this file give it."""
        nodes = ast.walk(ast.parse(inspect.getsource(sys.modules[__name__])))
        imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
        return {alias.name: node.module for node in imports for alias in node.names}
