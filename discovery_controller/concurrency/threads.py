"""Daemon threads that are used again. Starting one blocks the event loop until it runs.

`ThreadPoolExecutor` would not do: it joins its threads at exit, so a stage that never returns
would keep the process from ending.
"""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

_IDLE_SECONDS = 2.0

_Inbox = SimpleQueue[Callable[[], None]]


class Threads:
    """As many as there are calls at once; the caller bounds those."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._idle: list[_Inbox] = []
        self._lock = threading.Lock()

    def start(self, function: Callable[[], None]) -> None:
        with self._lock:
            # The newest, so that the others time out after a burst.
            inbox = self._idle.pop() if self._idle else None
        if inbox is None:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=[inbox], name=self._name, daemon=True).start()
        inbox.put(function)

    def _serve(self, inbox: _Inbox) -> None:
        while True:
            try:
                function = inbox.get(timeout=_IDLE_SECONDS)
            except Empty:
                with self._lock:
                    # Otherwise it was taken just now, and its function is on the way.
                    if inbox in self._idle:
                        self._idle.remove(inbox)
                        return
                continue
            threading.current_thread().name = self._name
            function()
            del function  # An idle thread must not keep a graph alive.
            threading.current_thread().name = f"{self._name}-idle"
            with self._lock:
                self._idle.append(inbox)
