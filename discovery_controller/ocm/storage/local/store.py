"""A path as a store of artifacts. The files are looked at again only when a caller needs it."""

import time
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from discovery_controller.concurrency import limits
from discovery_controller.concurrency.singleflight import SingleFlight
from discovery_controller.formats.errors import FormatError
from discovery_controller.ocm.storage import layout
from discovery_controller.ocm.storage.local import ctf, folder
from discovery_controller.ocm.storage.local.contents import Contents, stamp_of
from discovery_controller.ocm.storage.store import AbsentError, ReadError, Requester, Stamped

T = TypeVar("T")


class LocalStore:
    def __init__(self, path: Path, flights: SingleFlight) -> None:
        self.bulk = limits.LARGE_DOWNLOADS.semaphore()
        self._path = path
        self._flights = flights
        self._contents: Contents | None = None
        self._stamp: Hashable = None
        self._checked_at = float("-inf")

    async def manifest(self, name: str, reference: str, caller: Requester) -> Stamped:
        def read(contents: Contents) -> bytes:
            tags = contents.tags.get(name, {})
            digest = reference if layout.is_digest(reference) else tags.get(reference)
            if digest is None:
                raise AbsentError("not found")
            data = contents.read(digest, layout.MAX_MANIFEST_BYTES)
            if not layout.has_digest(data, digest):
                raise ReadError(f"the manifest does not match its digest {digest}: it was edited")
            return data

        return await self._read(read, caller)

    async def blob(self, name: str, digest: str, size: int, caller: Requester) -> bytes:
        # The margin lets an edited blob fail on its digest, which is clearer than on its size.
        limit = size + layout.MAX_MANIFEST_BYTES
        return (await self._read(lambda contents: contents.read(digest, limit), caller)).data

    async def tags(self, name: str, caller: Requester) -> list[str]:
        return list((await self._current(caller)).tags.get(name, ()))

    async def file(self, target: str, limit: int, caller: Requester) -> bytes:
        raise ReadError("an archive serves no URL")

    async def ping(self, caller: Requester) -> None:
        await self._current(caller)

    async def _read(self, read: Callable[[Contents], bytes], caller: Requester) -> Stamped:
        async def attempt(caller: Requester) -> Stamped:
            contents = await self._current(caller)
            checked_at = self._checked_at
            return Stamped(await _off_loop(caller, partial(read, contents)), checked_at)

        try:
            return await attempt(caller)
        except ReadError:
            if self._contents is None:
                raise
        # The failure may come from an outdated index, so read the index again before reporting it.
        return await attempt(replace(caller, not_before=time.monotonic()))

    async def _current(self, caller: Requester) -> Contents:
        while self._contents is None or self._checked_at < caller.not_before:
            await self._flights.share(self, partial(self._check, caller))
        return self._contents

    async def _check(self, caller: Requester) -> None:
        started = time.monotonic()
        stamp, load = await _off_loop(caller, self._inspect)
        if stamp != self._stamp:
            self._contents, self._stamp = await _off_loop(caller, load), stamp
        self._checked_at = started

    def _inspect(self) -> tuple[Hashable, Callable[[], Contents]]:
        path = self._path
        if (path / ctf.INDEX_FILE).exists():
            return stamp_of(path / ctf.INDEX_FILE), partial(ctf.read_directory, path)
        if path.is_dir():
            files = folder.descriptor_files(path)
            return tuple(map(stamp_of, files)), partial(folder.read_folder, path, files)
        stamp = stamp_of(path)
        if not path.is_file():
            raise ReadError("it is neither a directory nor a regular file")
        if path.name == ctf.INDEX_FILE:
            return stamp, partial(ctf.read_directory, path.parent)
        if path.name.lower().endswith(folder.SUFFIXES):
            return stamp, partial(folder.read_folder, path.parent, [path])
        return stamp, partial(ctf.read_tar, path)


async def _off_loop(caller: Requester, work: Callable[[], T]) -> T:
    try:
        return await caller.off_loop(work)
    except FormatError as error:
        raise ReadError(str(error)) from None
    except OSError as error:
        raise ReadError(f"cannot read {error.filename or 'it'}: {error.strerror}") from None
