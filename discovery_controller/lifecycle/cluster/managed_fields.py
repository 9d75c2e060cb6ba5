"""Reads and rewrites an object's record of who manages which field. Pure."""

import copy

from discovery_controller.runtime import Json

_BOOKKEEPING = ("managedFields", "resourceVersion", "generation")


def taken_over(live: Json, manager: str, *, hand_edits: bool) -> list[Json] | None:
    """Return managedFields that give us the fields to override, or None if there are none.

    Our next apply then removes those that the manifest lacks. They are the fields of our own PUTs
    and, with `hand_edits`, kubectl's. Finalizers and writes to a subresource keep their manager.
    """
    kept: list[Json] = []
    ours: Json = {
        "manager": manager,
        "operation": "Apply",
        "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": {},
    }
    taken: Json = {}
    for entry in copy.deepcopy(live["metadata"].get("managedFields") or []):
        name, fields = entry.get("manager", ""), entry.get("fieldsV1") or {}
        if entry.get("subresource"):
            kept.append(entry)
        elif name == manager and entry.get("operation") == "Apply":
            ours = {**entry, "fieldsV1": fields}
        elif name == manager or (hand_edits and name.startswith("kubectl")):
            if finalizers := fields.get("f:metadata", {}).pop("f:finalizers", None):
                kept.append({**entry, "fieldsV1": {"f:metadata": {"f:finalizers": finalizers}}})
                if not fields["f:metadata"]:
                    del fields["f:metadata"]
            _merge(taken, fields)
        else:
            kept.append(entry)
    if not taken:
        return None
    _merge(ours["fieldsV1"], taken)
    return [*kept, ours]


def _merge(into: Json, fields: Json) -> None:
    for name, below in fields.items():
        if name in into and bool(into[name]) != bool(below):
            # An empty set means the node itself, which beside children is written as ".".
            into[name]["."] = {}
        _merge(into.setdefault(name, {}), below)


def keep_scaled_fields(document: Json, live: Json) -> None:
    """Copy what was set through /scale into a document for a PUT, unless it says otherwise."""
    for entry in live["metadata"].get("managedFields") or ():
        if entry.get("subresource") == "scale":
            _copy_missing(entry.get("fieldsV1") or {}, live, document)


def _copy_missing(fields: Json, source: Json, target: Json) -> None:
    for marked, below in fields.items():
        name = marked.removeprefix("f:")
        if name == marked or name not in source:
            continue
        if not below and target.get(name) is None:
            target[name] = source[name]
        elif isinstance(source[name], dict) and isinstance(target.setdefault(name, {}), dict):
            _copy_missing(below, source[name], target[name])


def same_content(one: Json, other: Json) -> bool:
    def content(document: Json) -> Json:
        metadata = {k: v for k, v in document["metadata"].items() if k not in _BOOKKEEPING}
        return {**document, "metadata": metadata}

    return content(one) == content(other)
