"""One reconcile of one object: finalizer, the author's function, conditions, status write."""

import asyncio
import inspect
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from prometheus_client import Counter

from discovery_controller.runtime.controller.builder import Controller, Reconcile
from discovery_controller.runtime.controller.context import Context
from discovery_controller.runtime.controller.result import Result
from discovery_controller.runtime.controller.status import StatusWriter
from discovery_controller.runtime.errors import (
    ConfigurationError,
    Conflict,
    ControllerError,
    LeadershipLost,
    NotFound,
    ReconcileError,
)
from discovery_controller.runtime.objects.resource import Object

Outcome = Result | ReconcileError

NOTHING_TO_DO = Result.done()
# Losing a race is routine, so it is neither an error nor a condition.
_CONFLICT = Result.requeue("Conflict")
_NO_DEADLINE = nullcontext()


@dataclass(frozen=True, slots=True)
class Reconciliation:
    controller: Controller
    obj: Object
    ctx: Context[Any]
    writer: StatusWriter | None
    panics: Counter
    timeouts: Counter

    async def run(self) -> Outcome:
        try:
            return await self._steps()
        except Conflict:
            return _CONFLICT
        except NotFound as error:
            # Usually the object was deleted meanwhile. If not, its /status is not served.
            if await self.ctx.client.raw(type(self.obj)).find(self.obj.key, metadata_only=True):
                return ReconcileError(
                    "ReconcileFailed", f"{error}: does the CRD have the status subresource?"
                )
            return NOTHING_TO_DO

    async def _steps(self) -> Outcome:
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
                    await self.writer.flush()  # Others keep the object, so it is still read.
                await client.remove_finalizer(obj, finalizer)
                return NOTHING_TO_DO
        elif controller._include_terminating:
            outcome = await self._call(controller._reconcile)
        else:
            return NOTHING_TO_DO
        if self.writer is not None:
            if controller._report is not None and outcome is not _CONFLICT:
                controller._report(self.writer.status, obj.metadata.generation, outcome)
            await self.writer.flush()
        return outcome

    async def _call(self, function: Reconcile[Any, Any]) -> Outcome:
        limit = self.controller._timeout
        deadline = None if limit is None else asyncio.timeout(limit.total_seconds())
        try:
            async with deadline or _NO_DEADLINE:
                result = await self._invoke(function)
            if not isinstance(result, Result):
                raise TypeError(f"a reconciler must return a Result, not {result!r}")
        except ReconcileError as error:
            return error
        except Conflict as error:
            # These two do not pass by themselves, and would be retried for ever without a trace.
            if error.reason == "AlreadyExists" or error.has_cause("FieldManagerConflict"):
                return ReconcileError("ReconcileFailed", str(error))
            return _CONFLICT
        except LeadershipLost:
            raise
        except ControllerError as error:
            return ReconcileError("ReconcileFailed", str(error))
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task is None or task.cancelling():
                raise
            # Something it awaited was cancelled. Ending quietly would lose the key.
            return self._panic("it awaited something that was cancelled")
        except Exception as error:
            if deadline is not None and deadline.expired():
                self.timeouts.inc()
                return ReconcileError("ReconcileTimeout", f"the reconcile took over {limit}")
            return self._panic(f"{type(error).__name__}: {error}")
        return result

    async def _invoke(self, function: Reconcile[Any, Any]) -> object:
        running = function(self.obj, self.ctx)
        if not inspect.isawaitable(running):
            raise ConfigurationError("a reconciler must be an `async def`")
        try:
            return await running
        except ExceptionGroup as group:
            # From a TaskGroup. Its first failure is the cause, and decides about the retry.
            first: Exception = group
            while isinstance(first, ExceptionGroup):
                first = first.exceptions[0]
            raise first from first.__cause__

    def _panic(self, message: str) -> ReconcileError:
        self.panics.inc()
        self.ctx.log.exception("unexpected exception")
        return ReconcileError("ReconcileFailed", message)
