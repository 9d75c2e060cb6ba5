"""Waiting for a condition instead of sleeping."""

import inspect
import time
from collections.abc import Awaitable, Callable, Iterator
from datetime import timedelta
from typing import TypeVar, overload

T = TypeVar("T")

_DEFAULT_TIMEOUT = timedelta(seconds=60)


def _pauses(timeout: timedelta | float) -> Iterator[float]:
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    deadline = time.monotonic() + seconds
    pause = 0.01
    while time.monotonic() < deadline:
        yield pause
        pause = min(pause * 1.5, 0.2)
    # Check once more, in case the machine stalled until after the deadline.
    yield 0


def _gave_up(check: object, last: object) -> AssertionError:
    name = getattr(check, "__qualname__", repr(check))
    if isinstance(last, AssertionError):
        error = AssertionError(f"timed out waiting for {name}: {last}")
        error.__cause__ = last
        return error
    return AssertionError(f"timed out waiting for {name}, which last returned {last!r}")


def eventually(
    check: Callable[[], T | None], *, timeout: timedelta | float = _DEFAULT_TIMEOUT
) -> T:
    """Calls `check` until it returns something true, and returns that.

    An AssertionError means "not yet", and the last one is reported after `timeout` (default
    60 s). This blocks: where the event loop must keep running, use `async_eventually`.
    """
    __tracebackhide__ = True
    last: object = None
    for pause in _pauses(timeout):
        try:
            last = found = check()
            if inspect.isawaitable(found):
                raise TypeError("the check is asynchronous: use `await async_eventually(...)`")
            if found:
                return found
        except AssertionError as error:
            last = error
        time.sleep(pause)
    raise _gave_up(check, last)


@overload
async def async_eventually(
    check: Callable[[], Awaitable[T | None]], *, timeout: timedelta | float = ...
) -> T: ...
@overload
async def async_eventually(
    check: Callable[[], T | None], *, timeout: timedelta | float = ...
) -> T: ...
async def async_eventually(
    check: Callable[[], object], *, timeout: timedelta | float = _DEFAULT_TIMEOUT
) -> object:
    """`eventually` for a running event loop. `check` may be a plain or a coroutine function."""
    import asyncio

    __tracebackhide__ = True
    last: object = None
    for pause in _pauses(timeout):
        try:
            last = check()
            if inspect.isawaitable(last):
                last = await last
            if last:
                return last
        except AssertionError as error:
            last = error
        await asyncio.sleep(pause)
    raise _gave_up(check, last)
