"""Turns a hook's changes to a model into a JSON Patch for the object that the model was read from.

The model may lack fields that the object has, and spell others differently. So only what differs
between two dumps of the model is carried over, and everything else stays as it was sent.
"""

from typing import Any

import jsonpatch
from pydantic import BaseModel

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.objects.resource import Object, localize_times

_Path = tuple[str | int, ...]


class Changes:
    """Make it before the hook runs."""

    def __init__(self, document: Json, obj: Object) -> None:
        self._document = document
        self._obj = obj
        self._before = obj.to_json()
        # A hook may insert or reorder, so list items are recognised as Python objects.
        self._items: dict[_Path, list[object]] = {}
        self._remember(obj, ())

    def patch(self) -> list[Json]:
        localize_times(self._obj)
        after = self._obj.to_json()
        if after == self._before:
            return []
        wanted = self._merged(self._obj, (), self._document, self._before, after)
        return list(jsonpatch.make_patch(self._document, wanted))

    def _remember(self, value: object, path: _Path) -> None:
        if isinstance(value, list):
            self._items[path] = list(value)
        for step, member in (
            enumerate(value) if isinstance(value, list) else _members(value).items()
        ):
            if isinstance(member, BaseModel | dict | list):
                self._remember(member, (*path, step))

    def _merged(self, value: Any, path: _Path, sent: Any, before: Any, after: Any) -> Any:
        if after == before and sent is not None:
            return sent
        if all(isinstance(each, dict) for each in (sent, before, after)):
            members = _members(value)
            kept = {
                name: each for name, each in sent.items() if name in after or name not in before
            }
            return kept | {
                name: self._merged(
                    members.get(name), (*path, name), sent.get(name), before.get(name), each
                )
                for name, each in after.items()
                if name not in before or each != before[name]
            }
        lists = all(isinstance(each, list) for each in (value, sent, before, after))
        if not (lists and len(sent) == len(before) and len(value) == len(after)):
            return after
        return [
            dump if i is None else self._merged(item, (*path, i), sent[i], before[i], dump)
            for item, dump, i in zip(
                value, after, self._origins(value, path, before, after), strict=True
            )
        ]

    def _origins(
        self, items: list[object], path: _Path, before: list[Any], after: list[Any]
    ) -> list[int | None]:
        """Where each item was. One that the hook copied is known by its name or its content."""
        known = {id(item): index for index, item in enumerate(self._items.get(path, ()))}
        origins = [known.get(id(item)) for item in items]
        left = {_mark(before[i]): i for i in set(range(len(before))) - set(origins)}
        return [
            left.pop(_mark(dump), None) if origin is None else origin
            for origin, dump in zip(origins, after, strict=True)
        ]


def _members(value: object) -> Json:
    """By their names on the wire."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.items()
        return {field.serialization_alias or name: getattr(value, name) for name, field in fields}
    return value if isinstance(value, dict) else {}


def _mark(dump: object) -> str:
    return repr(dump.get("name", dump) if isinstance(dump, dict) else dump)
