"""The output of `diff`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from discovery_controller.cli.terminal import Paint
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.graph.diff import Difference, Kind, compare
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.resources import ResourceFacts

_SIGNS: dict[Kind, tuple[str, str]] = {
    "added": ("+", "green"),
    "removed": ("-", "red"),
    "changed": ("~", "yellow"),
}


class DiffView:
    def __init__(self, old: Graph, new: Graph) -> None:
        self._old, self._new = old.root, new.root
        self._changes = compare(old, new)
        self.differs = bool(self._changes)
        self._paint = Paint()

    def to_json(self) -> dict[str, Any]:
        components: dict[Kind, list[Any]] = {kind: [] for kind in _SIGNS}
        resources: dict[Kind, list[Any]] = {kind: [] for kind in _SIGNS}
        for change in self._changes:
            components[change.component.kind].append(_entry(change.component))
            owner = {"component": change.component.latest._asdict()}
            for resource in change.resources:
                resources[resource.kind].append(owner | _entry(resource))
        return {
            "from": self._old._asdict(),
            "to": self._new._asdict(),
            "components": components,
            "resources": resources,
        }

    def totals(self) -> str:
        if not self._changes:
            return f"no difference between {self._old} and {self._new}"
        components = Counter(change.component.kind for change in self._changes)
        resources = Counter(each.kind for change in self._changes for each in change.resources)
        return "; ".join(
            f"{what}: " + ", ".join(f"{counts[kind]:,} {kind}" for kind in _SIGNS)
            for what, counts in (("components", components), ("resources", resources))
        )

    def lines(self) -> Iterator[str]:
        paint = self._paint
        for change in self._changes:
            component = change.component
            name = paint(component.latest.name, bold=True)
            yield f"{self._sign(component)} {name} {self._versions(component)}"
            for resource in change.resources:
                yield from self._resource_lines(resource)

    def _resource_lines(self, change: Difference[ResourceFacts]) -> Iterator[str]:
        paint, old, latest = self._paint, change.old, change.latest
        name = f"{latest.name}[{latest.extra}]" if latest.extra else latest.name
        line = f"    {self._sign(change)} {paint(name)} {self._versions(change)}"
        yield f"{line}  {paint(latest.address, dim=True)}".rstrip()
        # If the version is the same, show whether the artifact moved or was pushed again.
        if old is not None and old.version == latest.version:
            if old.address != latest.address and "access" in change.fields:
                yield f"        was at {paint(old.address)}"
            if old.digest != latest.digest:
                yield paint(f"        digest {old.digest or 'none'} -> {latest.digest or 'none'}")

    def _sign(self, change: Difference[Any]) -> str:
        sign, colour = _SIGNS[change.kind]
        return self._paint(sign, fg=colour, bold=True)

    def _versions(self, change: Difference[ComponentId] | Difference[ResourceFacts]) -> str:
        version = self._paint(change.latest.version, fg="cyan")
        same = " (same content)" if change.same_content else ""
        if change.old is not None and "version" in change.fields:
            return f"{self._paint(change.old.version, fg='cyan')} -> {version}{same}"
        return f"{version} ({', '.join(change.fields)}){same}" if change.fields else version


def _entry(change: Difference[ComponentId] | Difference[ResourceFacts]) -> dict[str, Any]:
    if change.old is None or change.new is None:
        return _side(change.latest)
    return {
        "name": change.new.name,
        "from": _side(change.old),
        "to": _side(change.new),
        "fields": change.fields,
        "sameContent": change.same_content,
    }


def _side(side: ComponentId | ResourceFacts) -> dict[str, Any]:
    return side._asdict() if isinstance(side, ComponentId) else side.to_json()
