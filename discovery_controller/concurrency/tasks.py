"""Runs tasks side by side, and reports their first failure instead of an ExceptionGroup."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def first_error(error: BaseException) -> BaseException:
    """Return the first failure in a group, however deeply nested, or else `error` itself."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """A TaskGroup that raises its first failure, with that failure's own cause."""
    task, tasks, body_ended = asyncio.current_task(), asyncio.TaskGroup(), False
    cancellations = task.cancelling() if task else 0
    try:
        async with tasks:
            yield tasks
            body_ended = True
    except BaseExceptionGroup as group:
        if sys.version_info < (3, 13) and task:
            # These versions do not take back a cancellation that the group made while it waited.
            # A timeout around it would then raise CancelledError, and not TimeoutError.
            if body_ended and tasks._parent_cancel_requested:  # type: ignore[attr-defined]
                task.uncancel()
            # They also drop a cancellation from outside if a task fails at the same time.
            if task.cancelling() > cancellations:
                raise asyncio.CancelledError from None
        first = first_error(group)
        raise first from first.__cause__


async def map_concurrently(
    work: Callable[[T], Awaitable[R]], items: Iterable[T], *, limit: int
) -> list[R]:
    """Call `work` on up to `limit` items at once, and return the results in the items' order.

    After a failure no new call starts, and the failure is raised once the running calls have
    ended. They are not cancelled, since the outcome of a cancelled write would be unknown.
    """
    results: dict[int, R] = {}
    failures: list[Exception] = []
    numbered = enumerate(items)

    async def worker() -> None:
        for number, item in numbered:
            if failures:
                return
            try:
                results[number] = await work(item)
            except Exception as error:
                failures.append(error)

    async with asyncio.TaskGroup() as tasks:
        for _ in range(limit):
            tasks.create_task(worker())
    if failures:
        raise failures[0]
    return [results[number] for number in sorted(results)]
