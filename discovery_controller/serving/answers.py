"""Runs the pipeline for a call, so that replicas with different caches give the same answer.

A replica trusts its tags for the cache's time to live. It checks them again when something shows
that another saw a different graph: a Discovery's `graphHash`, a token, or a Component's digest.
"""

import hashlib
import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import orjson
from prometheus_client import CollectorRegistry, Gauge

from discovery_controller.api import Query
from discovery_controller.catalogs.opener import Catalogs
from discovery_controller.catalogs.roots import ResolvedComponent
from discovery_controller.concurrency import limits
from discovery_controller.formats.sizes import MIB
from discovery_controller.ocm.repository import OcmCatalog
from discovery_controller.pipeline import Graph, PayloadLimit, PublicKey, Request
from discovery_controller.pipeline.encode import EncodedResult
from discovery_controller.runtime.aggregated import StatusError
from discovery_controller.services import Services
from discovery_controller.serving.bodies import MAX_REPLY_BYTES, Token, invalid_token
from discovery_controller.serving.results import Results

_KEPT_BYTES = 128 * MIB
_KEPT_SECONDS = 300.0
_LIMIT = PayloadLimit(MAX_REPLY_BYTES)


@dataclass(frozen=True, slots=True, kw_only=True)
class Question:
    resolved: ResolvedComponent
    catalog: OcmCatalog
    query: Query
    name: str = ""
    """The Discovery's name, if the query has one."""
    graph_hash: str | None = None
    """The graph that the Discovery's controller saw last."""
    keys: Sequence[PublicKey] = ()

    @property
    def tenant(self) -> str:
        return self.resolved.component.key.namespace

    @property
    def key(self) -> Hashable:
        """The result's cache key: everything in the cluster that the result depends on."""
        resolved = self.resolved
        parts = [
            [resolved.component.metadata.uid, *resolved.root, str(resolved.digest)],
            [self.catalog.fingerprint, self.name, self.graph_hash, self.query.to_json()],
            [(key.signature, key.pem.hex()) for key in self.keys],
        ]
        return hashlib.sha256(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)).digest()


class Answers:
    def __init__(self, services: Services, catalogs: Catalogs, metrics: CollectorRegistry) -> None:
        self._pipeline = services.pipeline
        self._ttl = services.settings.resolver_cache_ttl.total_seconds()
        self._catalogs = catalogs
        self._results = Results(_KEPT_BYTES, _KEPT_SECONDS)
        catalogs.memory.add_cache(self._results, _KEPT_BYTES)
        self._evaluations = limits.EVALUATIONS.semaphore()
        Gauge(
            "discovery_controller_aggregated_results_bytes",
            "Memory of the results that are kept for paging.",
            registry=metrics,
        ).set_function(lambda: self._results.used)

    async def graph(self, question: Question, *, seen_elsewhere: str | None = None) -> Graph:
        return await self._pipeline.resolve(self._request(question, seen_elsewhere))

    async def result(self, question: Question, token: Token | None) -> EncodedResult:
        """Return the current result. With a token, it must be the one of the first page."""
        result = self._results.get(question.tenant, question.key)
        if token is None or result is None or result.hash != token.result_hash:
            graph = await self.graph(question, seen_elsewhere=token and token.graph_hash)
            result = await self._result_on(graph, question)
        if token is not None and token.result_hash != result.hash:
            raise StatusError(
                410, "the result has changed since the first page: start again without continue"
            )
        if token is not None and token.start > len(result.items):
            raise invalid_token()
        return result

    async def _result_on(self, graph: Graph, question: Question) -> EncodedResult:
        tenant, key = question.tenant, question.key

        def kept() -> EncodedResult | None:
            result = self._results.get(tenant, key)
            return result if result is not None and result.graph_hash == graph.hash else None

        if (result := kept()) is not None:
            return result
        async with self._evaluations.hold(tenant):
            # An equal call may have computed the result while this one waited.
            if (result := kept()) is None:
                self._results.drop(tenant, key)
                result = await self._pipeline.encode_result(graph, self._request(question), _LIMIT)
                self._results.put(tenant, key, result)
            return result

    def _request(self, question: Question, seen_elsewhere: str | None = None) -> Request:
        now = time.monotonic()
        return self._catalogs.request(
            question.resolved,
            question.catalog,
            question.query,
            name=question.name,
            keys=question.keys,
            not_before=now - self._ttl,
            after_push=lambda: now,
            graph_hashes=(question.graph_hash, seen_elsewhere),
        )
