"""An event loop whose clock jumps to the next timer whenever nothing else can happen."""

import asyncio
import functools
import selectors


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            return super().select(None)
        # Loopback delivers at once, bar the moment that a loaded kernel may need.
        ready = super().select(0.002 if timeout > 0 and len(self.get_map()) > 1 else 0)
        if not ready:
            self.now += timeout
        return ready


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._jumping = _JumpingSelector()
        super().__init__(self._jumping)

    def time(self):
        return self._jumping.now

    def freeze_for(self, seconds):
        """Let time pass without running anything, as under SIGSTOP."""
        self._jumping.now += seconds

    def run_in_executor(self, executor, func, *args):
        # Inline, or the clock would run away while a thread works.
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future


def on_virtual_time(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.run(test(*args, **kwargs))

    return run


def now():
    return asyncio.get_running_loop().time()


async def until(condition, *, within=60, step=0.05):
    """Advance the clock until `condition()` holds."""
    deadline = now() + within
    while not condition():
        assert now() < deadline, f"still false after {within} virtual seconds"
        await asyncio.sleep(step)
