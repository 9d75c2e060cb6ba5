"""Gathers a chart's values: those of `valuesFrom` in order, and then `values`."""

import re
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from discovery_controller.api import Helm, KeyValues, Resource, ResourceValues
from discovery_controller.catalogs.roots import ResolvedComponent
from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.text import decode_text
from discovery_controller.formats.yaml.documents import load_yaml
from discovery_controller.lifecycle import ManifestError
from discovery_controller.rendering.redaction import texts_in
from discovery_controller.runtime import ConfigMap, Json, ReconcileError, Secret
from discovery_controller.sources.bundles import UNAVAILABLE, Finder


class ResourceLagsError(ReconcileError):
    """A Resource has yet to describe the version from which the chart comes."""

    def __init__(self, name: str) -> None:
        self.resource = f"Resource {name}"
        super().__init__(UNAVAILABLE, f"{self.resource} has yet to follow its Component")


@dataclass(slots=True)
class Values:
    merged: Json = field(default_factory=dict, repr=False)
    secrets: set[str] = field(default_factory=set, repr=False)


async def values_for(helm: Helm, finder: Finder, root: ResolvedComponent | None) -> Values:
    """`root` is the Component that the chart comes from, if it comes from one."""
    values = Values()
    for source in helm.values_from or ():
        ref = source.secret_ref or source.config_map_ref or source.resource_ref
        if ref is None:
            continue
        if isinstance(ref, KeyValues):
            found = await _from_key(ref, Secret if source.secret_ref else ConfigMap, finder)
        else:
            found = await _from_resource(ref, finder, root)
        if source.secret_ref:
            values.secrets.update(texts_in(found))
        for key in reversed(re.split(r"(?<!\\)\.", ref.target_path) if ref.target_path else []):
            found = {key.replace("\\.", "."): found}
        values.merged = _merged(values.merged, found)
    values.merged = _merged(values.merged, helm.values or {})
    return values


async def _from_key(ref: KeyValues, kind: type[Secret | ConfigMap], finder: Finder) -> Any:
    name = f"the key {ref.key} of {kind.resource_type.kind} {ref.name}"
    holder: Secret | ConfigMap = await finder.get(kind, ref.name)
    if (data := holder.value(ref.key)) is None:
        raise ReconcileError(UNAVAILABLE, f"{name} does not exist")
    try:
        if ref.target_path:
            decode_text(data)  # Only to refuse what is no text: a password is taken as it is.
            return data.decode(errors="replace")
        found = await finder.catalogs.off_loop(finder.key.namespace, partial(load_yaml, data))
    except FormatError as error:
        # The parser's words may quote the text.
        problem = f"line {error.line} cannot be read" if kind is Secret else error
        raise ManifestError(f"{name}: {problem}") from None
    if not isinstance(found, dict | None):
        raise ManifestError(f"{name} is no mapping: to use it as one value, set targetPath")
    return found or {}


async def _from_resource(
    ref: ResourceValues, finder: Finder, root: ResolvedComponent | None
) -> Json:
    resource = await finder.get(Resource, ref.name)
    status, ready = resource.status, resource.status.condition("Ready")
    if ready is not None and ready.status != "True":
        raise ReconcileError(UNAVAILABLE, f"Resource {ref.name} is not ready: {ready.reason}")
    # Otherwise a new chart would be installed with the images of the version before.
    same_component = (
        root is not None and root.component.key.name == resource.spec.component_ref.name
    )
    seen = status.observed_component_digest
    lags = root is not None and same_component and seen not in (None, str(root.digest))
    if lags or status.observed_generation != resource.metadata.generation:
        raise ResourceLagsError(ref.name)
    if not status.additional:
        raise ManifestError(f"Resource {ref.name} has no additionalStatusFields to give as values")
    return status.additional


def _merged(base: Json, over: Json) -> Json:
    """As Helm merges values files. A null stays, since it removes a default of the chart's."""
    merged = dict(base)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both else value
    return merged
