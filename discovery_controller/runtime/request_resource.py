"""Request resources: kinds that mean "do this once".

A request has ended when its status has a completion time. That is stored in the same write as
the outcome, so no restart and no edit runs an ended request again.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import Field

from discovery_controller.runtime.backoff import Backoff
from discovery_controller.runtime.conditions import report_kstatus
from discovery_controller.runtime.errors import ConfigurationError, ReconcileError, TerminalError
from discovery_controller.runtime.resource import Model, Resource, Status
from discovery_controller.runtime.result import Result

if TYPE_CHECKING:  # These reach the HTTP client, which declaring a request kind does not need.
    from discovery_controller.runtime.context import Context
    from discovery_controller.runtime.controller import Builder, Controller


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
_LEFT_ALONE = Result.done()


def run_once(
    builder: Builder[RequestT],
    action: Callable[[RequestT, Context[RequestStatusT]], Awaitable[Result | None]],
    *,
    workers: int = 1,
    backoff: Backoff = _DEFAULT_BACKOFF,
) -> Controller:
    """Finish the declaration of a request kind's controller, in place of `builder.build`.

    `Result.done` ends the request with Ready=True, and a `TerminalError` with Ready=False. After
    any other outcome `action` is called again, as a reconciler would be. None leaves the request
    untouched, for another shard to serve.

    A crash between the action and the status write repeats the action, so make it safe to repeat.
    """
    kind = builder._primary.kind
    for part, base in (("spec", RequestSpec), ("status", RequestStatus)):
        model = getattr(kind.model_fields.get(part), "annotation", None)
        if not (isinstance(model, type) and issubclass(model, base)):
            raise ConfigurationError(f"the {part} of {kind.__name__} must be a {base.__name__}")

    async def reconcile(request: RequestT, ctx: Context[RequestStatusT]) -> Result:
        if ctx.status.completion_time is not None:
            return await _expire(request, ctx.status.completion_time, ctx)
        outcome: Result | TerminalError | None
        try:
            outcome = await action(request, ctx)
        except TerminalError as error:
            outcome = error
        if outcome is None:
            return _LEFT_ALONE
        if isinstance(outcome, Result) and outcome.state != "done":
            return outcome
        report_kstatus(ctx.status, request.metadata.generation, outcome)
        ended = ctx.status.completion_time = datetime.now(UTC).replace(microsecond=0)
        await ctx.flush_status()
        record = ctx.events.normal if isinstance(outcome, Result) else ctx.events.warning
        record(outcome.reason, outcome.message)
        return await _expire(request, ended, ctx)

    builder.needs(kind, "delete")
    return builder.build(reconcile, workers=workers, backoff=backoff, report=_report)


async def _expire(request: Resource[Any, Any], ended: datetime, ctx: Context[Any]) -> Result:
    seconds = request.spec.ttl_seconds_after_finished
    if seconds is None:
        return Result.done()
    left = ended + timedelta(seconds=seconds) - datetime.now(UTC)
    if left > timedelta(0):
        return Result.done(requeue_after=left)
    await ctx.client.delete(type(request), request.key, uid=request.metadata.uid)
    return _LEFT_ALONE


def _report(status: RequestStatus, generation: int, outcome: Result | ReconcileError) -> None:
    if outcome is _LEFT_ALONE:
        return
    if status.completion_time is None:
        report_kstatus(status, generation, outcome)
        return
    # An edit of the time to live must not make the outcome look stale to `kubectl wait`.
    status.observed_generation = generation
    for condition in status.conditions:
        condition.observed_generation = generation
