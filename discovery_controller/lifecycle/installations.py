"""What an Installation's spec and status mean to the engine, for the controller and for `plan`."""

from datetime import UTC, datetime

from discovery_controller.api.installation import Installation, InstallationStatus, Release
from discovery_controller.formats.sizes import KIB
from discovery_controller.lifecycle.options import MAX_INVENTORY_BYTES, Options

# etcd takes 1,536 KiB. The rest is for the conditions, and for managedFields, which we never see.
_LARGEST_INSTALLATION = 1400 * KIB


def account_of(installation: Installation, default: str) -> str:
    name = installation.spec.service_account_name or default
    return f"system:serviceaccount:{installation.key.namespace}:{name}"


def options_of(installation: Installation, default_account: str, home: str) -> Options:
    """`home` is the controller's namespace."""
    spec, namespace = installation.spec, installation.key.namespace
    besides = len(installation.model_dump_json(exclude={"status"}).encode())
    return Options(
        namespace=spec.namespace or namespace,
        adoption_policy=spec.adoption_policy,
        update_policy=spec.update_policy,
        delete_policy=spec.delete_policy,
        create_namespaces=spec.missing_namespaces_policy == "Create",
        allow_empty=spec.allow_empty,
        reapply_interval=spec.reapply_interval,
        additional_managed_types=spec.additional_managed_types or (),
        ignore_fields=spec.ignore_fields or (),
        own_namespace=namespace,
        protected_namespaces=(namespace, home),
        account=account_of(installation, default_account),
        revision=installation.status.revision or "",
        max_inventory_bytes=min(MAX_INVENTORY_BYTES, _LARGEST_INSTALLATION - besides),
    )


def first_release(status: InstallationStatus) -> Release:
    """Release 0.1.0 stored none. It applied hooks as ordinary objects, and number 0 says so."""
    if not status.inventory:
        return Release()
    ready = status.state == "Ready"
    since = status.processing_since or datetime.now(UTC)
    upgrading = any(e.last_applied_at and e.last_applied_at < since for e in status.inventory)
    return Release(revision=status.revision or "", installed=ready or upgrading, pending=not ready)
