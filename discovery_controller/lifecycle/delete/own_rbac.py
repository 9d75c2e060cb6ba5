"""Finds the roles and bindings that give the acting account its rights.

Deleting them would lock it out halfway, with no one left to finish.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from discovery_controller.lifecycle.cluster.reader import Cluster
from discovery_controller.lifecycle.identity import BINDINGS, RBAC, ROLES, Identity
from discovery_controller.runtime import ApiError, Json, ResourceType

_ROLE_BINDINGS = ResourceType(RBAC, "v1", "RoleBinding", "rolebindings")
_CLUSTER_BINDINGS = ResourceType(RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings", False)
_ACCOUNT_PREFIX = "system:serviceaccount:"


async def own_rbac(
    cluster: Cluster, account: str, inventory: Iterable[Identity], leaving: Collection[Identity]
) -> set[Identity]:
    """Bindings in the inventory are read. Others count too, where the account may list them."""
    if not any(identity.type in ROLES + BINDINGS for identity in leaving):
        return set()
    bindings: dict[Identity, Json] = {}
    roles = [identity for identity in leaving if identity.type in ROLES]
    scopes: set[tuple[ResourceType, str]] = {(_ROLE_BINDINGS, role.namespace) for role in roles}
    if (_ROLE_BINDINGS, "") in scopes:
        scopes.add((_CLUSTER_BINDINGS, ""))
    for type_, namespace in scopes:
        with suppress(ApiError):
            async for page in cluster.pages(type_, namespace, metadata_only=False):
                for item in page:
                    where = item["metadata"].get("namespace") or "", item["metadata"]["name"]
                    bindings[Identity(RBAC, type_.kind, *where)] = item
    for identity in inventory:
        if identity.type in BINDINGS and identity not in bindings:
            # If it is leaving and cannot be read, that blocks the deletion anyway.
            with suppress(ApiError):
                if live := await cluster.read(identity, "v1"):
                    bindings[identity] = live
    return rbac_among(bindings, account)


def rbac_among(bindings: Mapping[Identity, Json], account: str) -> set[Identity]:
    names = {("User", account)}
    if account.startswith(_ACCOUNT_PREFIX):
        namespace = account.removeprefix(_ACCOUNT_PREFIX).partition(":")[0]
        names |= {("Group", f"system:serviceaccounts{end}") for end in ("", f":{namespace}")}
    grants = set()
    for identity, binding in bindings.items():
        if any(_name_of(each, identity) in names for each in binding.get("subjects") or ()):
            role = binding["roleRef"]
            namespace = identity.namespace if role["kind"] == "Role" else ""
            grants |= {identity, Identity(RBAC, role["kind"], namespace, role["name"])}
    return grants


def _name_of(subject: Json, binding: Identity) -> tuple[str, str]:
    if subject["kind"] != "ServiceAccount":
        return subject["kind"], subject["name"]
    namespace = subject.get("namespace") or binding.namespace
    return "User", f"{_ACCOUNT_PREFIX}{namespace}:{subject['name']}"
