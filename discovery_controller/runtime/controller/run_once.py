"""Request resources: kinds that mean "do this once".

A request has ended when its status has a completion time. That is stored in the same write as
the outcome, so no restart and no edit runs an ended request again.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pydantic import Field

from discovery_controller.concurrency.tasks import first_error
from discovery_controller.runtime.controller.backoff import Backoff
from discovery_controller.runtime.controller.conditions import report_kstatus
from discovery_controller.runtime.controller.result import Result
from discovery_controller.runtime.errors import (
    ConfigurationError,
    Conflict,
    ReconcileError,
    TerminalError,
)
from discovery_controller.runtime.objects.resource import Key, Model, Resource, Status

if TYPE_CHECKING:  # These reach the HTTP client, which declaring a request kind does not need.
    from discovery_controller.runtime.controller.builder import Builder, Controller
    from discovery_controller.runtime.controller.context import Context


class RequestSpec(Model):
    """Base of a request's spec."""

    ttl_seconds_after_finished: int | None = Field(default=None, ge=0, le=2**31 - 1)
    """Deletes the request this long after it ends. Without it the request stays."""


class RequestStatus(Status):
    """Base of a request's status."""

    completion_time: datetime | None = None
    """When the request ended. Once this is set it never runs again."""


RequestT = TypeVar("RequestT", bound=Resource[Any, Any])
RequestStatusT = TypeVar("RequestStatusT", bound=RequestStatus)

_DEFAULT_BACKOFF = Backoff()


class _Ending(NamedTuple):
    uid: str
    status: RequestStatus
    outcome: Result | TerminalError


def run_once(
    builder: Builder[RequestT],
    action: Callable[[RequestT, Context[RequestStatusT]], Awaitable[Result | None]],
    *,
    workers: int = 1,
    backoff: Backoff = _DEFAULT_BACKOFF,
) -> Controller:
    """Finish the declaration of a request kind's controller, in place of `builder.build`.

    `Result.done` ends the request with Ready=True, and a `TerminalError` with Ready=False. After
    any other outcome `action` is called again, as a reconciler would be. With `sharded=False` it
    may return None, which leaves the request untouched for another shard to serve.

    If the process ends between the action and the status write, the action is repeated, so make it
    safe to repeat. A status write that fails is retried without it.
    """
    kind = builder._primary.kind
    for part, base in (("spec", RequestSpec), ("status", RequestStatus)):
        model = getattr(kind.model_fields.get(part), "annotation", None)
        if not (isinstance(model, type) and issubclass(model, base)):
            raise ConfigurationError(f"the {part} of {kind.__name__} must be a {base.__name__}")

    # Kept until the status write has succeeded, so that a failed write repeats only the write.
    unstored: dict[Key, _Ending] = {}
    shards_share_requests = not builder._primary.sharded

    async def attempt(request: RequestT, ctx: Context[RequestStatusT]) -> Result | TerminalError:
        if not await _still_pending(request, ctx):
            raise Conflict(409, "the request has ended or gone since the cache saw it")
        try:
            outcome = await action(request, ctx)
        except Exception as error:
            if isinstance(first := first_error(error), TerminalError):
                return first
            raise
        if isinstance(outcome, Result):
            return outcome
        if outcome is None and shards_share_requests:
            return Result.skipped("Skipped")
        # This is terminal because a retry would repeat the action and fail in the same way.
        problem = f"the action must return a Result, not {type(outcome).__name__}"
        return TerminalError("ReconcileFailed", problem)

    async def reconcile(request: RequestT, ctx: Context[RequestStatusT]) -> Result:
        ending = unstored.pop(request.key, None)
        if ending is not None and ending.uid != request.metadata.uid:
            ending = None
        if ctx.status.completion_time is None:
            if ending is None:
                outcome = await attempt(request, ctx)
                if isinstance(outcome, Result) and outcome.state != "done":
                    return outcome
                report_kstatus(ctx.status, request.metadata.generation, outcome)
                ctx.status.completion_time = datetime.now(UTC).replace(microsecond=0)
                ending = _Ending(request.metadata.uid, ctx.status, outcome)
            request.status = ending.status.model_copy(deep=True)
            unstored[request.key] = ending
            await ctx.flush_status()
            del unstored[request.key]
        if ending is None:
            return await _expire(request, ctx, "Succeeded")
        record = ctx.events.normal if isinstance(ending.outcome, Result) else ctx.events.warning
        record(ending.outcome.reason, ending.outcome.message)
        return await _expire(request, ctx, ending.outcome.reason)

    authors_forget = builder._on_gone

    def forget(key: Key) -> None:
        unstored.pop(key, None)
        if authors_forget is not None:
            authors_forget(key)

    builder.needs(kind, "delete").on_gone(forget)
    return builder.build(reconcile, workers=workers, backoff=backoff, report=_report)


async def _still_pending(request: Resource[Any, Any], ctx: Context[Any]) -> bool:
    """Read live: a new leader's cache may not show yet that its predecessor ended the request."""
    live = await ctx.client.raw(type(request)).find(request.key)
    return (
        live is not None
        and live["metadata"]["uid"] == request.metadata.uid
        and not (live.get("status") or {}).get("completionTime")
    )


async def _expire(request: Resource[Any, Any], ctx: Context[Any], reason: str) -> Result:
    seconds = request.spec.ttl_seconds_after_finished
    if seconds is None:
        return Result.done(reason=reason)
    left = ctx.status.completion_time + timedelta(seconds=seconds) - datetime.now(UTC)
    if left > timedelta(0):
        return Result.done(reason=reason, requeue_after=left)
    await ctx.client.delete(type(request), request.key, uid=request.metadata.uid)
    return Result.skipped(reason)


def _report(status: RequestStatus, generation: int, outcome: Result | ReconcileError) -> None:
    if status.completion_time is None:
        report_kstatus(status, generation, outcome)
        return
    # An edit of the time to live must not make the outcome look stale to `kubectl wait`.
    status.observed_generation = generation
    for condition in status.conditions:
        condition.observed_generation = generation
