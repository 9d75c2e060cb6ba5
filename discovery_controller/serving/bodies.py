"""The request and response bodies of the subresources, and their continue tokens."""

import base64
import re
from collections.abc import AsyncGenerator, Iterator
from typing import NamedTuple

import orjson
from pydantic import Field

from discovery_controller.api import Query
from discovery_controller.formats.sizes import KIB, MIB, format_size
from discovery_controller.ocm.descriptor.packed import count_resources
from discovery_controller.pipeline import Graph
from discovery_controller.pipeline.encode import EncodedResult
from discovery_controller.runtime import Json, LocalRef, Model
from discovery_controller.runtime.aggregated import StatusError, Stream

API_VERSION = "subresources.discovery-controller.dev/v1alpha1"
MAX_REPLY_BYTES = 64 * MIB

_CHUNK_BYTES = 256 * KIB
_TOKEN = re.compile(r"1 ([0-9a-f]{64}) (sha256:[0-9a-f]{64}) ([0-9]{1,12})")


class Token(NamedTuple):
    """A continue token. It names content and not a replica's state, so any replica honours it.

    It grants nothing: each page is authorized, and comes from the caller's own query.
    """

    result_hash: str
    graph_hash: str
    """A replica that sees another graph checks its tags again before it answers 410."""
    start: int

    def encode(self) -> str:
        text = f"1 {self.result_hash} {self.graph_hash} {self.start}"
        return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")

    @classmethod
    def decode(cls, encoded: str) -> "Token":
        try:
            found = _TOKEN.fullmatch(base64.urlsafe_b64decode(encoded + "==").decode())
        except ValueError:
            found = None
        if found is None:
            raise invalid_token()
        return cls(found[1], found[2], int(found[3]))


def invalid_token() -> StatusError:
    return StatusError(400, "continue is not a token from this API: copy metadata.continue whole")


class Paging(Model):
    limit: int = Field(default=0, ge=0)
    """The most items in a page; 0 for all."""
    token: str = Field(default="", alias="continue")


class QuerySpec(Query):
    """Has a Discovery's other fields too, so that its manifest can be posted as it is."""

    component_ref: LocalRef | None = None
    ocm_config: list[Json] | None = None
    suspend: bool | None = None


class QueryBody(Model):
    api_version: str | None = None
    kind: str | None = None
    metadata: Json | None = None
    spec: QuerySpec
    status: Json | None = None

    def query_for(self, component: str) -> Query:
        spec = self.spec
        if spec.ocm_config:
            # Otherwise whoever may query could use any Secret of the namespace.
            raise StatusError(
                422,
                "spec.ocmConfig: a query uses only the configuration that its Component "
                "propagates: add the entries to the Component, or create a Discovery",
            )
        if spec.component_ref is not None and spec.component_ref.name != component:
            raise StatusError(
                422,
                f"spec.componentRef: names {spec.component_ref.name}, "
                f"but the path names {component}",
            )
        return query_in(spec)


def query_in(spec: Query) -> Query:
    """Only the fields that decide the result."""
    return Query(**{name: getattr(spec, name) for name in Query.model_fields})


def page(result: EncodedResult, start: int, limit: int) -> Stream:
    count = len(result.items)
    end = min(start + limit, count) if limit else count
    following = Token(result.hash, result.graph_hash, end).encode() if end < count else ""
    head = {
        "apiVersion": API_VERSION,
        "kind": "Result",
        "metadata": {"continue": following, "remainingItemCount": count - end},
        "graphHash": result.graph_hash,
        "summary": result.summary.to_json(),
    }
    return json_stream(_opened(head) + b',"items":[', result.items.between(start, end), b"]}")


def encode_graph(graph: Graph) -> bytearray:
    head = {
        "apiVersion": API_VERSION,
        "kind": "Graph",
        "graphHash": graph.hash,
        "root": graph.root._asdict(),
    }
    encoded = bytearray(_opened(head))
    for name, members in ((b"nodes", _nodes(graph)), (b"edges", _edges(graph))):
        encoded += b',"%b":[' % name
        for number, member in enumerate(members):
            encoded += b"," * (number > 0) + orjson.dumps(member)
            if len(encoded) > MAX_REPLY_BYTES:
                limit = format_size(MAX_REPLY_BYTES)
                raise StatusError(422, f"the graph's listing is over the limit of {limit}")
        encoded += b"]"
    encoded += b"}"
    return encoded


def json_stream(*parts: bytes | bytearray | memoryview) -> Stream:
    """Send the parts in chunks, so that a slow reader does not need a copy of the whole."""

    async def chunks() -> AsyncGenerator[bytes, None]:
        for part in parts:
            for start in range(0, len(part), _CHUNK_BYTES):
                yield bytes(part[start : start + _CHUNK_BYTES])

    return Stream(chunks(), content_type="application/json")


def _opened(document: Json) -> bytes:
    return orjson.dumps(document).removesuffix(b"}")


def _nodes(graph: Graph) -> Iterator[Json]:
    for id in graph.ids:
        fetched = graph.nodes[id]
        yield {
            **id._asdict(),
            "repository": str(fetched.repository),
            "manifestDigest": fetched.manifest_digest,
            "resources": count_resources(fetched.descriptor),
        }


def _edges(graph: Graph) -> Iterator[Json]:
    for id in graph.ids:
        for reference in graph.references(id):
            target = reference.target
            yield {"from": id._asdict(), "to": target._asdict(), "identity": reference.identity}
