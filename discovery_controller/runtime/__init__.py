"""A Kubernetes controller runtime for asyncio. The names in `__all__` are the public API.

Each is imported on first use, so a program that only declares models loads no HTTP client.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from discovery_controller.runtime.backoff import Backoff
    from discovery_controller.runtime.cache import Cache
    from discovery_controller.runtime.channels import ProcessOutput, RemoteProcess, Tunnel
    from discovery_controller.runtime.client import Client
    from discovery_controller.runtime.cluster_config import ClusterConfig
    from discovery_controller.runtime.conditions import (
        Report,
        remove_condition,
        report_kstatus,
        set_condition,
    )
    from discovery_controller.runtime.context import Context
    from discovery_controller.runtime.controller import Builder, Controller, Reconcile
    from discovery_controller.runtime.core_kinds import ConfigMap, Secret
    from discovery_controller.runtime.crd import crd_for
    from discovery_controller.runtime.crd_markers import (
        Column,
        CrdOptions,
        ScaleSubresource,
        ValidationRule,
    )
    from discovery_controller.runtime.crd_schema import CrdError
    from discovery_controller.runtime.election import Election
    from discovery_controller.runtime.endpoint import Endpoint
    from discovery_controller.runtime.errors import (
        ApiError,
        ConfigurationError,
        Conflict,
        ConnectionFailed,
        ControllerError,
        EvictionBlocked,
        Forbidden,
        Gone,
        Invalid,
        InvalidObject,
        LeadershipLost,
        NotFound,
        NotWatched,
        ReconcileError,
        SyncFailed,
        TerminalError,
    )
    from discovery_controller.runtime.events import Events
    from discovery_controller.runtime.logs import configure_logging
    from discovery_controller.runtime.manager import Manager
    from discovery_controller.runtime.pods import POD, PodCalls
    from discovery_controller.runtime.predicates import (
        Change,
        Predicate,
        any_of,
        changed,
        generation_changed,
    )
    from discovery_controller.runtime.rbac import Permission, policy_rules
    from discovery_controller.runtime.request_resource import RequestSpec, RequestStatus, run_once
    from discovery_controller.runtime.resource import (
        Condition,
        Json,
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
    from discovery_controller.runtime.result import Result
    from discovery_controller.runtime.scale import Scale
    from discovery_controller.runtime.store import Index, Projection
    from discovery_controller.runtime.trigger import Trigger

__all__ = [
    "POD",
    "ApiError",
    "Backoff",
    "Builder",
    "Cache",
    "Change",
    "Client",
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
    "Election",
    "Endpoint",
    "Events",
    "EvictionBlocked",
    "Forbidden",
    "Gone",
    "Index",
    "Invalid",
    "InvalidObject",
    "Json",
    "Key",
    "LeadershipLost",
    "LocalRef",
    "Manager",
    "Model",
    "NotFound",
    "NotWatched",
    "Object",
    "ObjectMeta",
    "OwnerReference",
    "Permission",
    "PodCalls",
    "Predicate",
    "ProcessOutput",
    "Projection",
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
    "any_of",
    "changed",
    "configure_logging",
    "crd_for",
    "generation_changed",
    "policy_rules",
    "remove_condition",
    "report_kstatus",
    "run_once",
    "set_condition",
]

_NAMES_BY_MODULE = {
    "backoff": "Backoff",
    "cache": "Cache",
    "channels": "ProcessOutput RemoteProcess Tunnel",
    "client": "Client",
    "cluster_config": "ClusterConfig",
    "conditions": "Report remove_condition report_kstatus set_condition",
    "context": "Context",
    "controller": "Builder Controller Reconcile",
    "core_kinds": "ConfigMap Secret",
    "crd": "crd_for",
    "crd_markers": "Column CrdOptions ScaleSubresource ValidationRule",
    "crd_schema": "CrdError",
    "election": "Election",
    "endpoint": "Endpoint",
    "errors": (
        "ApiError ConfigurationError Conflict ConnectionFailed ControllerError EvictionBlocked "
        "Forbidden Gone Invalid InvalidObject LeadershipLost NotFound NotWatched ReconcileError "
        "SyncFailed TerminalError"
    ),
    "events": "Events",
    "logs": "configure_logging",
    "manager": "Manager",
    "pods": "POD PodCalls",
    "predicates": "Change Predicate any_of changed generation_changed",
    "rbac": "Permission policy_rules",
    "request_resource": "RequestSpec RequestStatus run_once",
    "resource": (
        "Condition Json Key LocalRef Model Object ObjectMeta OwnerReference Resource "
        "ResourceType Status"
    ),
    "result": "Result",
    "scale": "Scale",
    "store": "Index Projection",
    "trigger": "Trigger",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                value = getattr(importlib.import_module(f"{__name__}.{module}"), name)
                globals()[name] = value
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
