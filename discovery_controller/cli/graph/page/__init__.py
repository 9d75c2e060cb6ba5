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

from discovery_controller.ocm.descriptor.model import ComponentId, labels_of
from discovery_controller.ocm.descriptor.v2 import decode_provider
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.resources import resources_of

_SCRIPTS = ("model.js", "camera.js", "drawing.js", "panels.js", "main.js")
_LONGEST_LABEL = 500


def render_page(graph: Graph) -> str:
    places = {id: place for place, id in enumerate((graph.root, *graph.reached_by))}
    data = orjson.dumps([_component(graph, id, places) for id in places]).decode()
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
                "address": resource.address,
                "digest": resource.digest,
            }
            for resource in resources_of(graph, id)
        ],
    }


def _label_text(value: Any) -> str:
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    return text if len(text) <= _LONGEST_LABEL else f"{text[:_LONGEST_LABEL]}…"


def _asset(name: str) -> str:
    return (files(__name__) / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
