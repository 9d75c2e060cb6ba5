"""The page that `graph --html` writes: one file, which loads nothing.

Descriptor text enters it only as JSON and is shown only through text nodes. As a second
defence, the page's content security policy allows only its own script and style.
"""

import base64
import hashlib
import html
from importlib.resources import files
from string import Template
from typing import Any

import orjson

from discovery_controller.ocm.descriptor.access import AddressError, Origin
from discovery_controller.ocm.descriptor.image import image_of
from discovery_controller.ocm.descriptor.model import ComponentId, labels_of
from discovery_controller.ocm.descriptor.v2 import decode_provider
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.resources import ResourceFacts, resources_of
from discovery_controller.ocm.graph.search import component_entries, resource_entry

_SCRIPTS = ("model.js", "camera.js", "drawing.js", "panels.js", "main.js")
_LONGEST_LABEL = 500


def render_page(graph: Graph) -> str:
    places = {id: place for place, id in enumerate((graph.root, *graph.reached_by))}
    entries = component_entries(graph)
    listed = [_component(graph, id, places) | {"entry": list(entries[id])} for id in places]
    data = orjson.dumps(listed).decode()
    style = _asset("page.css")
    script = "\n".join(('"use strict";', *map(_asset, _SCRIPTS)))
    return Template(_asset("page.html")).substitute(
        policy=f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; "
        "base-uri 'none'; form-action 'none'",
        title=html.escape(str(graph.root)),
        style=style,
        script=script,
        data=data.replace("<", "\\u003c"),
    )


def _component(graph: Graph, id: ComponentId, places: dict[ComponentId, int]) -> dict[str, Any]:
    node = graph.nodes[id]
    origin = Origin(node.repository, id.name)
    return {
        **id._asdict(),
        "provider": decode_provider(node.descriptor.component["provider"])["name"],
        "repository": str(node.repository),
        "references": [places[child] for child in graph.children(id)],
        "labels": [
            (name, _label_text(value))
            for name, value in labels_of(node.descriptor.component).items()
        ],
        "resources": [
            {
                "name": resource.name,
                "version": resource.version,
                "extra": resource.extra,
                "type": resource.type,
                "address": _address(resource, origin),
                "digest": resource.digest,
                "entry": list(resource_entry(resource, origin)),
            }
            for resource in resources_of(graph, id)
        ],
    }


def _address(resource: ResourceFacts, origin: Origin) -> str:
    try:
        return str(image_of(resource.document, origin))
    except AddressError:
        return resource.address


def _label_text(value: Any) -> str:
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    return text if len(text) <= _LONGEST_LABEL else f"{text[:_LONGEST_LABEL]}…"


def _asset(name: str) -> str:
    return (files(__name__) / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
