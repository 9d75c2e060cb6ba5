"""The annotations by which an object steers its own handling: ours, and other tools'."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from discovery_controller.formats.duration import parse_duration
from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.text import shown

PREFIX = "component-operator.cs.sap.com/"

DELETE_POLICY = f"{PREFIX}delete-policy"
FLUX_PRUNE = "kustomize.toolkit.fluxcd.io/prune"
# How Helm, Flux, Argo CD and kapp are told to leave an object in the cluster.
KEEP_REQUESTS = {
    "helm.sh/resource-policy": {"keep"},
    FLUX_PRUNE: {"disabled"},
    "argocd.argoproj.io/sync-options": {
        "prune=false",
        "prune=confirm",
        "delete=false",
        "delete=confirm",
    },
    "kapp.k14s.io/delete-strategy": {"orphan"},
}
HOOK_EVENTS = {
    f"{when}-{what}" for when in ("pre", "post") for what in ("install", "upgrade", "delete")
}

_ORDER = re.compile(r"[+-]?[0-9]{1,10}")


@dataclass(frozen=True, slots=True)
class Hints:
    """What an object's status must hold beyond the usual."""

    has_observed_generation: bool = False
    has_ready_condition: bool = False
    conditions: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Hook:
    """What Helm's annotations say. A test or a rollback hook has no events."""

    events: frozenset[str]
    weight: int
    delete_policies: frozenset[str]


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
    hook: Hook | None = None
    shared: bool = False
    """Whether the object is left out of the set while it has another owner."""


def read_directives(annotations: Mapping[str, str], labels: Mapping[str, str]) -> Directives:
    """Raises FormatError. An empty value is the same as none."""
    values: dict[str, Any] = {}
    for name, read in _READERS.items():
        if text := annotations.get(PREFIX + name, "").strip():
            try:
                values[name.replace("-", "_")] = read(text)
            except FormatError as error:
                problem = f"the annotation {PREFIX}{name} is {shown(text)!r}: {error}"
                raise FormatError(problem) from None
    if keep_request(annotations, labels):
        values["delete_policy"] = "Orphan"
    return Directives(**values, hook=_hook(annotations))


def keep_request(annotations: Mapping[str, str], labels: Mapping[str, str]) -> str | None:
    """The annotation of another tool that asks to keep the object, if there is one."""
    said = {FLUX_PRUNE: labels.get(FLUX_PRUNE, ""), **annotations}
    return next((k for k, words in KEEP_REQUESTS.items() if words & _words(said.get(k, ""))), None)


def own_delete_policy(annotations: Mapping[str, str]) -> str | None:
    """Nobody has checked a live object's annotation, so a misspelt one counts as `Orphan`."""
    try:
        return read_directives(
            {DELETE_POLICY: annotations.get(DELETE_POLICY, "")}, {}
        ).delete_policy
    except FormatError:
        return "Orphan"


def _words(text: str) -> frozenset[str]:
    return frozenset(filter(None, (word.strip().lower() for word in text.split(","))))


def _hook(annotations: Mapping[str, str]) -> Hook | None:
    if "helm.sh/hook" not in annotations:
        return None
    # Helm takes a weight that is no number for 0.
    weight = annotations.get("helm.sh/hook-weight", "")
    return Hook(
        _words(annotations["helm.sh/hook"]) & HOOK_EVENTS,
        int(weight) if _ORDER.fullmatch(weight) else 0,
        _words(annotations.get("helm.sh/hook-delete-policy", "")),
    )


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
    "update-policy": _one_of(
        "replace", "ssa-merge", "ssa-override", "recreate", "recreate-if-immutable", "default"
    ),
    "delete-policy": _one_of("delete", "orphan", "orphan-on-apply", "orphan-on-delete", "default"),
    "reconcile-policy": _one_of("on-object-change", "on-object-or-component-change", "once"),
    "reapply-interval": _interval,
    "status-hint": _hints,
}
