"""The four subresources.

Objects are read live and not from a cache: a call that follows `kubectl wait` then sees what the
wait saw, on a standby or in another shard too.
"""

import weakref
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager

from prometheus_client import CollectorRegistry

from discovery_controller.api import Component, Discovery, Query, Repository
from discovery_controller.catalogs.ocm_config import propagated
from discovery_controller.catalogs.opener import Catalogs
from discovery_controller.catalogs.roots import pinned_root
from discovery_controller.concurrency.budget import hold
from discovery_controller.ocm.errors import OcmError
from discovery_controller.pipeline import StageError
from discovery_controller.runtime import InvalidObject, Json, ReconcileError
from discovery_controller.runtime.aggregated import Call, StatusError, Stream
from discovery_controller.runtime.objects.resource import ObjectT
from discovery_controller.services import Services
from discovery_controller.serving import bodies
from discovery_controller.serving.answers import Answers, Question
from discovery_controller.serving.bodies import Token


class Handlers:
    def __init__(self, services: Services, catalogs: Catalogs, metrics: CollectorRegistry) -> None:
        self._catalogs, self._pipeline = catalogs, services.pipeline
        self._answers = Answers(services, catalogs, metrics)

    async def result(self, call: Call) -> Stream:
        limit, token = _paging(call)
        discovery = await call.parent(Discovery)
        # Drop the stored payload, or up to 1 MiB would stay in memory for the whole call.
        discovery.status.components = discovery.status.extracted = None
        namespace, query = call.key.namespace, bodies.query_in(discovery.spec)
        with _failures_as_status():
            if token is None:
                await self._pipeline.check(query, tenant=namespace)
            component = await _named(call, Component, discovery.spec.component_ref.name)
            resolved = pinned_root(component)
            entries = await self._catalogs.effective_config(call.client, discovery, component)
            base = resolved.repository_spec
            catalog = await self._catalogs.open(call.client, base, entries, namespace)
            question = Question(
                resolved=resolved,
                catalog=catalog,
                keys=await self._catalogs.keys_for(call.client, resolved, catalog, query),
                query=query,
                name=call.key.name,
                graph_hash=discovery.status.graph_hash,
            )
            return await self._page(question, limit, token)

    async def query(self, call: Call) -> Stream:
        limit, token = _paging(call)
        query = (await call.body(bodies.QueryBody)).query_for(call.key.name)
        with _failures_as_status():
            if token is None:
                await self._pipeline.check(query, tenant=call.key.namespace)
            return await self._page(await self._about_component(call, query), limit, token)

    async def graph(self, call: Call) -> Stream:
        with _failures_as_status():
            question = await self._about_component(call, Query())

            async def listing() -> Stream:
                graph = await self._answers.graph(question)
                encoded = await self._catalogs.off_loop(
                    question.tenant, lambda: bodies.encode_graph(graph)
                )
                hold(encoded, len(encoded))
                return bodies.json_stream(encoded)

            return await self._within_budget(question.tenant, listing)

    async def versions(self, call: Call) -> Json:
        """The Component need not be Ready, since users call this to see why no version fits."""
        component = await call.parent(Component)
        spec, status = component.spec, component.status
        with _failures_as_status():
            repository = await _named(call, Repository, spec.repository_ref.name)
            catalog = await self._catalogs.open(
                call.client, repository.spec.repository_spec, propagated(status), call.key.namespace
            )
            with self._catalogs.memory.account(call.key.namespace) as account:
                versions = await account.run(lambda: catalog.versions(spec.component))
        pinned = status.component
        return {
            "apiVersion": bodies.API_VERSION,
            "kind": "Versions",
            "component": spec.component,
            "current": pinned.version if pinned and pinned.component == spec.component else None,
            "versions": versions,
        }

    async def _about_component(self, call: Call, query: Query) -> Question:
        resolved = pinned_root(await call.parent(Component))
        catalog = await self._catalogs.open_component(call.client, resolved)
        keys = await self._catalogs.keys_for(call.client, resolved, catalog, query)
        return Question(resolved=resolved, catalog=catalog, query=query, keys=keys)

    async def _page(self, question: Question, limit: int, token: Token | None) -> Stream:
        async def page() -> Stream:
            result = await self._answers.result(question, token)
            hold(result.items, result.items.memory)
            return bodies.page(result, token.start if token else 0, limit)

        return await self._within_budget(question.tenant, page)

    async def _within_budget(self, tenant: str, reply: Callable[[], Awaitable[Stream]]) -> Stream:
        """The memory counts until the reply has been sent, or its reader has gone."""
        with ExitStack() as failing:
            account = failing.enter_context(self._catalogs.memory.account(tenant))
            stream = await account.run(reply)
            weakref.finalize(stream.chunks, failing.pop_all().close)
        return stream


def _paging(call: Call) -> tuple[int, Token | None]:
    paging = call.params(bodies.Paging)
    return paging.limit, Token.decode(paging.token) if paging.token else None


async def _named(call: Call, kind: type[ObjectT], name: str) -> ObjectT:
    """Read an object that the parent refers to. A 404 would wrongly say the parent is missing."""
    key = call.key.sibling(name)
    try:
        found, why = await call.client.find(kind, key), "is not found"
    except InvalidObject as error:
        found, why = None, f"is {error}"
    if found is None:
        raise ReconcileError("ResourceIsNotAvailable", f"{kind.__name__} {key} {why}")
    return found


@contextmanager
def _failures_as_status() -> Iterator[None]:
    """Messages start with the reason that a Discovery's Ready condition would have."""
    try:
        yield
    except ReconcileError as error:
        raise StatusError(409, f"{error.reason}: {error.message}") from error
    except StageError as error:
        code = 502 if error.retry else 422
        raise StatusError(code, f"{error.reason}: {error.message}") from error
    except OcmError as error:
        raise StatusError(502, f"ResolutionFailed: {error}") from error
