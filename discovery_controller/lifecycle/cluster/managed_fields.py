"""Reads and rewrites an object's record of who manages which field. Pure."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import orjson

from discovery_controller.runtime import Json

Path = tuple[str | int, ...]

_FINALIZERS = ("metadata", "finalizers")
_BOOKKEEPING = ("managedFields", "resourceVersion", "generation")


def taken_over(
    live: Json, manager: str, *, hand_edits: bool, spared: Iterable[Path] = ()
) -> list[Json] | None:
    """Return managedFields that give us the fields to override, or None if there are none.

    Our next apply then removes those that the manifest lacks. They are the fields of our own PUTs
    and, with `hand_edits`, kubectl's. Finalizers, writes to a subresource and the `spared` fields
    keep their manager.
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
            left: Json = {}
            for path in (_FINALIZERS, *spared):
                _merge(left, _extract(fields, live, path))
            if left:
                kept.append({**entry, "fieldsV1": left})
            _merge(taken, fields)
        else:
            kept.append(entry)
    if not taken:
        return None
    _merge(ours["fieldsV1"], taken)
    return [*kept, ours]


def is_managed_by(manager: str, live: Json, path: Path) -> bool:
    entries = live["metadata"].get("managedFields") or ()
    return any(
        _extract(copy.deepcopy(entry.get("fieldsV1") or {}), live, path)
        for entry in entries
        if entry.get("manager") == manager
    )


def _extract(fields: Json, value: Any, path: Sequence[str | int]) -> Json:
    """Cut out of `fields` the part that stands for `path` in `value`, and return it."""
    step, *rest = path
    if isinstance(step, int):
        value = value[step]
        name = next((each for each in fields if _names_item(each, value)), "")
    else:
        name, value = f"f:{step}", value.get(step)
    if name not in fields:
        return {}
    if not rest:
        return {name: fields.pop(name)}
    if not (part := _extract(fields[name], value or {}, rest)):
        return {}
    # The owner of a map or an item could remove it whole, so that stays with the field.
    if fields[name].pop(".", None) is not None:
        part["."] = {}
    if not fields[name]:
        del fields[name]
    return {name: part}


def _names_item(name: str, item: Any) -> bool:
    if name.startswith("k:") and isinstance(item, dict):
        keys: Json = orjson.loads(name[2:])
        return keys.items() <= item.items()
    return name.startswith("v:") and orjson.loads(name[2:]) == item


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


def removed_fields(before: Any, after: Any, path: str = "") -> Iterator[str]:
    """The names of what `before` has and `after` lacks. They never hold a value."""
    if isinstance(before, dict):
        after = after if isinstance(after, dict) else {}
        for name, value in before.items():
            here = f"{path}.{name}".lstrip(".")
            if here in ("status", "metadata.managedFields"):
                continue
            if name in after or (isinstance(value, dict) and value):
                yield from removed_fields(value, after.get(name), here)
            else:
                yield here
    elif isinstance(before, list) and isinstance(after, list):
        for index, item in enumerate(before):
            named = isinstance(item, dict) and "name" in item
            here = f"{path}[{item['name'] if named else index}]"
            if (found := counterpart(before, index, after)) is None:
                yield here
            else:
                yield from removed_fields(item, after[found], here)


def counterpart(items: list[Any], index: int, others: list[Any]) -> int | None:
    """Where in `others` an item is: by its name if it has one, or else at the same index."""
    if isinstance(items[index], dict) and "name" in items[index]:
        names = [other.get("name") if isinstance(other, dict) else None for other in others]
        return names.index(items[index]["name"]) if items[index]["name"] in names else None
    return index if index < len(others) else None


def is_part_of(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(is_part_of(v, whole.get(k)) for k, v in part.items() if k not in _BOOKKEEPING)
    if isinstance(part, list) and isinstance(whole, list):
        return len(part) == len(whole) and all(map(is_part_of, part, whole))
    return bool(part == whole)
