"""The annotations by which an object steers its own handling."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from discovery_controller.formats.duration import parse_duration
from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.text import shown

PREFIX = "component-operator.cs.sap.com/"

_ORDER = re.compile(r"[+-]?[0-9]{1,10}")


@dataclass(frozen=True, slots=True)
class Hints:
    """What an object's status must hold beyond the usual."""

    has_observed_generation: bool = False
    has_ready_condition: bool = False
    conditions: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Directives:
    """None stands for whatever the options say. Policies are in CamelCase."""

    apply_order: int = 0
    delete_order: int = 0
    purge_order: int | None = None
    adoption_policy: str | None = None
    update_policy: str | None = None
    delete_policy: str | None = None
    reconcile_policy: str = "OnObjectChange"
    reapply_interval: timedelta | None = None
    status_hint: Hints = Hints()


def read_directives(annotations: Mapping[str, str]) -> Directives:
    """Raises FormatError. An empty value is the same as none."""
    values: dict[str, Any] = {}
    for name, read in _READERS.items():
        if text := annotations.get(PREFIX + name, "").strip():
            try:
                values[name.replace("-", "_")] = read(text)
            except FormatError as error:
                problem = f"the annotation {PREFIX}{name} is {shown(text)!r}: {error}"
                raise FormatError(problem) from None
    return Directives(**values)


def _order(text: str) -> int:
    if not _ORDER.fullmatch(text) or not -32768 <= int(text) <= 32767:
        raise FormatError("write a whole number from -32768 to 32767")
    return int(text)


def _camel(word: str) -> str:
    return word.title().replace("-", "")


def _one_of(*words: str) -> Callable[[str], str | None]:
    def read(text: str) -> str | None:
        for word in words:
            if text in (word, _camel(word)):
                return None if word == "default" else _camel(word)
        raise FormatError(f"write one of {', '.join(words)}")

    return read


def _interval(text: str) -> timedelta:
    if (interval := parse_duration(text)) < timedelta(0):
        raise FormatError("it may not be negative")
    return interval


def _hints(text: str) -> Hints:
    flags: set[str] = set()
    conditions: list[str] = []
    for hint in filter(None, map(str.strip, text.split(","))):
        name, equals, value = (part.strip() for part in hint.partition("="))
        names = [each.strip() for each in value.split(";") if each.strip()]
        if name in ("conditions", "Conditions") and names:
            conditions += names
        elif name in ("has-observed-generation", "HasObservedGeneration") and not equals:
            flags.add("generation")
        elif name in ("has-ready-condition", "HasReadyCondition") and not equals:
            flags.add("ready")
        else:
            raise FormatError(
                "list any of has-observed-generation, has-ready-condition and conditions=A;B"
            )
    return Hints("generation" in flags, "ready" in flags, tuple(conditions))


_READERS: dict[str, Callable[[str], object]] = {
    "apply-order": _order,
    "delete-order": _order,
    "purge-order": _order,
    "adoption-policy": _one_of("never", "if-unowned", "always"),
    "update-policy": _one_of("replace", "ssa-merge", "ssa-override", "recreate", "default"),
    "delete-policy": _one_of("delete", "orphan", "orphan-on-apply", "orphan-on-delete", "default"),
    "reconcile-policy": _one_of("on-object-change", "on-object-or-component-change", "once"),
    "reapply-interval": _interval,
    "status-hint": _hints,
}
