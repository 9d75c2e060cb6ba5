"""One reconcile of one object: finalizer, the author's function, conditions, status, hooks."""

import asyncio
import inspect
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from prometheus_client import Counter

from discovery_controller.concurrency.tasks import first_error
from discovery_controller.runtime.controller.builder import Controller, Reconcile
from discovery_controller.runtime.controller.context import Context
from discovery_controller.runtime.controller.result import Result
from discovery_controller.runtime.controller.status import StatusWriter
from discovery_controller.runtime.controller.waiting import Superseded
from discovery_controller.runtime.errors import (
    NO_THREAD,
    ApiError,
    ConfigurationError,
    Conflict,
    ConnectionFailed,
    ControllerError,
    LeadershipLost,
    NotFound,
    ReconcileError,
    drop_tracebacks,
    is_lack_of_threads,
)
from discovery_controller.runtime.objects.resource import Object

_NO_DEADLINE = nullcontext()


@dataclass(frozen=True, slots=True)
class Reconciliation:
    controller: Controller
    obj: Object
    ctx: Context[Any]
    writer: StatusWriter | None
    panics: Counter
    timeouts: Counter

    async def run(self) -> Result | ReconcileError | None:
        """Return None if there was nothing to do. A lost race raises Conflict."""
        try:
            outcome = await self._steps()
        except NotFound as error:
            # Usually the object was deleted meanwhile. If not, its /status is not served.
            if not await self.ctx.client.raw(type(self.obj)).find(self.obj.key, metadata_only=True):
                return None
            outcome = ReconcileError(
                "ReconcileFailed", f"{error}: does the CRD have the status subresource?"
            )
        if outcome is not None:
            for hook in self.controller._on_outcome:
                try:
                    hook(self.obj, self.ctx, outcome)
                except Exception:
                    self._panic("an on_outcome hook failed")
        return outcome

    async def _steps(self) -> Result | ReconcileError | None:
        controller, obj, client = self.controller, self.obj, self.ctx.client
        finalizer, cleanup = controller._finalizer or (None, None)
        if not obj.terminating:
            if finalizer is not None:
                await client.add_finalizer(obj, finalizer)
            outcome = await self._call(controller._reconcile)
        elif finalizer is not None and cleanup is not None and finalizer in obj.metadata.finalizers:
            outcome = await self._call(cleanup)
            if isinstance(outcome, Result) and outcome.state == "done":
                if self.writer is not None and len(obj.metadata.finalizers) > 1:
                    await self.writer.flush()  # Other finalizers keep the object readable.
                await client.remove_finalizer(obj, finalizer)
                return Result.done(reason=outcome.reason, message=outcome.message)
        elif controller._include_terminating:
            outcome = await self._call(controller._reconcile)
        else:
            return None
        if isinstance(outcome, ReconcileError) and controller._on_error is not None:
            raised, outcome = outcome, controller._on_error(obj, self.ctx, outcome)
            drop_tracebacks(raised)
        return await self._store(outcome)

    async def _store(self, outcome: Result | ReconcileError) -> Result | ReconcileError:
        if self.writer is None:
            return outcome
        skipped = isinstance(outcome, Result) and outcome.state == "skipped"
        if self.controller._report is not None and not skipped:
            self.controller._report(self.writer.status, self.obj.metadata.generation, outcome)
        try:
            await self.writer.flush()
        except (Conflict, NotFound):
            raise
        except (ApiError, ConnectionFailed) as error:
            return ReconcileError("ReconcileFailed", f"the status cannot be stored: {error}")
        return outcome

    async def _call(self, function: Reconcile[Any, Any]) -> Result | ReconcileError:
        limit = self.controller._timeout
        deadline = None if limit is None else asyncio.timeout(limit.total_seconds())
        try:
            async with deadline or _NO_DEADLINE:
                return await self._invoke(function)
        except ReconcileError as error:
            return error
        except Superseded:
            return Result.skipped("Superseded")
        except Conflict as error:
            # No retry mends these two, so they must show in the conditions.
            if error.reason == "AlreadyExists" or error.has_cause("FieldManagerConflict"):
                return ReconcileError("ReconcileFailed", str(error))
            if self.writer is not None:
                await self.writer.flush()
            raise
        except LeadershipLost:
            raise
        except ControllerError as error:
            return ReconcileError("ReconcileFailed", str(error))
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task is None or task.cancelling():
                raise
            # Nobody cancelled this task. If it ended quietly, the key would not be retried.
            return self._panic("it awaited something that was cancelled")
        except Exception as error:
            if deadline is not None and deadline.expired():
                self.timeouts.inc()
                return ReconcileError("ReconcileTimeout", f"the reconcile took over {limit}")
            if is_lack_of_threads(error):
                return ReconcileError("ReconcileFailed", NO_THREAD)
            return self._panic(f"{type(error).__name__}: {error}")

    async def _invoke(self, function: Reconcile[Any, Any]) -> Result:
        running = function(self.obj, self.ctx)
        if not inspect.isawaitable(running):
            raise ConfigurationError("a reconciler must be an `async def`")
        try:
            result = await running
        except ExceptionGroup as group:
            first = first_error(group)
            raise first from first.__cause__
        if not isinstance(result, Result):
            raise TypeError(f"a reconciler must return a Result, not {result!r}")
        return result

    def _panic(self, message: str) -> ReconcileError:
        self.panics.inc()
        self.ctx.log.exception("unexpected exception")
        return ReconcileError("ReconcileFailed", message)
