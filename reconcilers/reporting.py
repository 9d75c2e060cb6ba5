"""How Repository, Component and Discovery report a run: conditions, events and a metric.

They follow upstream rather than the runtime's default: `observedGeneration` advances only on
success, and `Reconciling` is never set. Events follow the status write, and a run that changed
nothing has none unless it is about to be retried, so an idle controller writes nothing.
"""

from datetime import timedelta
from typing import Any

from prometheus_client import Counter

from discovery_controller.formats.duration import format_duration
from discovery_controller.runtime import (
    ApiError,
    Backoff,
    Conflict,
    Context,
    ControllerError,
    LeadershipLost,
    Manager,
    NotFound,
    Object,
    Reconcile,
    ReconcileError,
    Result,
    TerminalError,
    remove_condition,
    set_condition,
)
from discovery_controller.runtime.manager.manager import one_for
from discovery_controller.runtime.objects.resource import ObjectT, StatusT

BACKOFF = Backoff(cap=timedelta(minutes=5), per_namespace=True)

# Outcomes that are counted, and leave the conditions as they are.
SUSPENDED = Result.done(reason="Suspended")
DIGEST_UNCHANGED = Result.done(reason="DigestUnchanged")
RELEASED = Result.done(reason="Released")
SUPERSEDED = Result.done(reason="Superseded")
_UNREPORTED = (SUSPENDED, DIGEST_UNCHANGED, RELEASED, SUPERSEDED)

_FAILED = "ReconcileFailed"
_SHORTEST_INTERVAL = timedelta(seconds=1)


def next_poll(interval: timedelta) -> timedelta | None:
    """Zero turns polling off, as upstream. The floor keeps a tenant from spinning a worker."""
    return max(interval, _SHORTEST_INTERVAL) if interval > timedelta(0) else None


class Outcomes:
    """The process's counter of reconciles by reason."""

    def __init__(self, manager: Manager) -> None:
        self._counter = Counter(
            "discovery_controller_outcomes_total",
            "Reconciles by the reason that they ended with.",
            ("controller", "reason"),
            registry=manager.registry,
        )

    @classmethod
    def of(cls, manager: Manager) -> "Outcomes":
        return one_for(manager, cls, lambda: cls(manager))

    def expect(self, controller: str, *reasons: str) -> None:
        """Starts these series at zero, so that `increase()` sees the first of each."""
        for reason in reasons:
            self._counter.labels(controller, reason)

    def count(self, controller: str, reason: str) -> None:
        self._counter.labels(controller, reason).inc()


class Reporter:
    """Wraps the functions of one controller, which is built with `report=None`."""

    def __init__(
        self, manager: Manager, controller: str, *reasons: str, stalls: bool = False
    ) -> None:
        self._controller = controller
        self._stalls = stalls
        self._outcomes = Outcomes.of(manager)
        common = "Succeeded", SUSPENDED.reason, SUPERSEDED.reason, _FAILED
        self._outcomes.expect(controller, *common, *reasons)

    def around(self, reconcile: Reconcile[ObjectT, StatusT]) -> Reconcile[ObjectT, StatusT]:
        """When the wrapped function returns or raises, the status is stored."""

        async def reported(obj: ObjectT, ctx: Context[StatusT]) -> Result:
            before = ctx.status.to_json()
            try:
                result = await reconcile(obj, ctx)
            except (Conflict, LeadershipLost):
                raise
            except Exception as error:
                await self._report(obj, ctx, before, as_failure(error))
                raise
            await self._report(obj, ctx, before, result)
            return result

        return reported

    async def _report(
        self, obj: Object, ctx: Context[Any], before: object, outcome: Result | ReconcileError
    ) -> None:
        if any(outcome is unreported for unreported in _UNREPORTED):
            self._outcomes.count(self._controller, outcome.reason)
            await ctx.flush_status()
            return
        ready = isinstance(outcome, Result) and outcome.state == "done"
        terminal = isinstance(outcome, TerminalError)
        status, generation = ctx.status, obj.metadata.generation
        said = outcome.reason, outcome.message
        set_condition(status, "Ready", ready, *said, generation=generation)
        set_condition(status, "Stalled", terminal and self._stalls, *said, generation=generation)
        remove_condition(status, "Reconciling")
        if ready:
            status.observed_generation = generation
        await self._store(ctx)
        self._outcomes.count(self._controller, outcome.reason)

        retried = isinstance(outcome, ReconcileError) and not terminal
        if not retried and status.to_json() == before:
            return
        if isinstance(outcome, Result) and ready:
            ctx.events.normal(*said)
            ctx.events.normal(outcome.reason, _next_run(outcome.requeue_after))
            ctx.log.info("ready", message=outcome.message)
        else:
            ctx.events.warning(*said)

    async def _store(self, ctx: Context[Any]) -> None:
        try:
            await ctx.flush_status()
        except (Conflict, NotFound):
            raise
        except ApiError as error:
            # No condition can say this, so the event and the metric must.
            self._outcomes.count(self._controller, _FAILED)
            ctx.events.warning(_FAILED, f"the status cannot be stored: {error}")
            raise


def as_failure(error: Exception) -> ReconcileError:
    if isinstance(error, ReconcileError):
        return error
    known = isinstance(error, ControllerError)
    return ReconcileError(_FAILED, str(error) if known else f"{type(error).__name__}: {error}")


def _next_run(after: timedelta | None) -> str:
    when = "on the next change" if after is None else f"in {format_duration(after)}"
    return f"Reconciliation finished, next run {when}"
