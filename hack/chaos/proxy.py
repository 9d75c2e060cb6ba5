"""A loopback TCP proxy whose connections can be cut, silenced or answered with an error."""

import asyncio
import re
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

_LOOPBACK = "127.0.0.1"
_WATCH = re.compile(rb"[?&]watch=")


@dataclass(eq=False)
class _Link:
    client: asyncio.StreamWriter
    is_watch: bool = False
    silent: bool = False


class FaultyProxy:
    """Ends TLS itself, so that it can tell watches from other requests. Runs on a thread."""

    def __init__(
        self,
        upstream_port: int,
        tls: ssl.SSLContext | None = None,
        own_tls: ssl.SSLContext | None = None,
    ) -> None:
        self._own_tls = own_tls
        self.canned_answer: bytes | None = None
        """While set, every request gets this; an empty one leaves requests hanging."""
        self.has_seen_a_watch = False
        self._upstream_port = upstream_port
        self._tls = tls
        self._links: set[_Link] = set()
        self._listening = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._listening.wait()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def cut(self, *, only_watches: bool = False) -> None:
        self._each(lambda link: link.client.transport.abort(), only_watches)

    def silence_watches(self) -> None:
        """They stay open, and lose all that the server sends from now on."""
        self._each(lambda link: setattr(link, "silent", True), only_watches=True)

    def _each(self, act: Callable[[_Link], None], only_watches: bool) -> None:
        def now() -> None:
            for link in list(self._links):
                if link.is_watch or not only_watches:
                    act(link)

        self._loop.call_soon_threadsafe(now)

    async def _serve(self) -> None:
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._relay, _LOOPBACK, 0, ssl=self._own_tls)
        scheme = "https" if self._own_tls else "http"
        self.url = f"{scheme}://{_LOOPBACK}:{server.sockets[0].getsockname()[1]}"
        self._listening.set()
        await self._closing.wait()
        server.close()

    async def _relay(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        link = _Link(client)
        self._links.add(link)
        try:
            with suppress(OSError, asyncio.CancelledError):
                answers, server = await asyncio.open_connection(
                    _LOOPBACK, self._upstream_port, ssl=self._tls
                )
                answering = asyncio.create_task(self._pass_answers(answers, link))
                try:
                    await self._pass_requests(requests, server, link)
                finally:
                    answering.cancel()
                    server.transport.abort()
        finally:
            self._links.discard(link)
            client.close()

    async def _pass_requests(
        self, requests: asyncio.StreamReader, server: asyncio.StreamWriter, link: _Link
    ) -> None:
        while data := await requests.read(65536):
            if _WATCH.search(data):
                link.is_watch = self.has_seen_a_watch = True
            if (canned := self.canned_answer) is None:
                server.write(data)
            else:
                link.client.write(canned)

    async def _pass_answers(self, answers: asyncio.StreamReader, link: _Link) -> None:
        with suppress(OSError):
            while data := await answers.read(65536):
                if not link.silent:
                    link.client.write(data)
        if not link.silent:
            link.client.close()
