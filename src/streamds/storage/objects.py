"""Fetching bytes of one version of an object, whatever goes wrong on the way."""

import asyncio
import mmap
import tempfile
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

import numpy as np

from streamds.core.cells import Array
from streamds.core.locks import CopyableLock
from streamds.storage.clients import PastTheEnd, Reply, changed
from streamds.storage.problems import Problem
from streamds.storage.retries import retrying
from streamds.storage.sessions import Session
from streamds.storage.urls import Url

Sink: TypeAlias = Callable[[int, memoryview], Awaitable[None]]
"""Takes an offset and bytes that belong there. They replace all that it had from there on."""


class RemoteObject:
    """An object as the first reply found it. A reply about another version is an error.

    Attributes:
        takes_ranges: False once the server has ignored a range, or not given the size with one.
        copy: All of its bytes, if they had to be downloaded for that reason.
    """

    def __init__(self, url: Url) -> None:
        self.url = url
        self.size: int | None = None
        self.takes_ranges = True
        self.copy: bytes | mmap.mmap | None = None
        self.copying = CopyableLock()
        self._version: object = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"copy": None}  # A mapped file cannot be pickled.

    async def read(self, session: Session, start: int = 0, stop: int | None = None) -> bytearray:
        """Fewer bytes than were asked for only at the object's end."""
        data = bytearray()
        if stop is not None and self.size is not None and start < self.size:
            stop = min(stop, self.size)

        async def keep(offset: int, piece: memoryview) -> None:
            data[offset - start :] = piece

        await self._transfer(session, start, stop, keep)
        return data

    async def download(self, session: Session) -> bytes | mmap.mmap:
        """All of it, in a temporary file that lasts as long as the result."""
        with tempfile.TemporaryFile() as file:

            def write(offset: int, piece: memoryview) -> None:
                file.truncate(file.seek(offset))
                file.write(piece)
                file.flush()

            await self._transfer(session, 0, None, lambda *put: asyncio.to_thread(write, *put))
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.tell() else b""

    async def _transfer(self, session: Session, start: int, stop: int | None, sink: Sink) -> None:
        reached = furthest = start

        async def attempt() -> None:
            nonlocal reached, furthest
            client = await session.client(self.url)
            # With no size, the end of a part could pass for the end of the whole.
            wanted = 0 if stop is None and self.size is None else reached
            try:
                async with client.get(self.url, wanted, stop) as reply:
                    at = self._check(reply, wanted, is_part=bool(wanted or stop))
                    reached = max(at, start)
                    async for piece in reply.body:
                        first, at = at, at + len(piece)
                        end = at if stop is None else min(at, stop)
                        if end > reached:
                            await sink(reached, memoryview(piece)[reached - first : end - first])
                            reached, furthest = end, max(furthest, end)
                        if end < at:
                            break
            except PastTheEnd:
                self._check_refusal(wanted, stop)
            else:
                self._check_end(reply, at, stop)

        await retrying(self.url, attempt, lambda: furthest)

    def _check(self, reply: Reply, wanted: int, is_part: bool) -> int:
        """Where its body starts."""
        for known, told in (self.size, reply.size), (self._version, reply.tag):
            if known is not None and told is not None and known != told:
                raise changed()
        self.size = self.size if reply.size is None else reply.size
        self._version = self._version or reply.tag
        if is_part and (reply.start is None or reply.size is None):
            self.takes_ranges = False
        if (reply.start or 0) > wanted:
            raise Problem(f"the server sent bytes from {reply.start} on, not from {wanted}")
        return reply.start or 0

    def _check_end(self, reply: Reply, at: int, stop: int | None) -> None:
        if self.size is None:
            if stop is None and reply.start is not None:
                raise Problem("the server sent a part of it, with no size, in place of the whole")
        elif at > self.size:
            raise Problem(f"the server sent more than the {self.size} bytes that it announced")
        elif at < min(self.size, stop or self.size):
            raise Problem(f"the reply ended early, at byte {at}", transient=True)

    def _check_refusal(self, start: int, stop: int | None) -> None:
        if self.size is not None and start < self.size:
            raise changed()
        if not start and stop is None:
            raise Problem.of_status(416)
        if not start:  # It may be empty, or the server may refuse a range that overshoots.
            self.takes_ranges = False


async def fetch_file(session: Session, url: Url) -> Array:
    """An object's bytes as a writable uint8 array, by one request unless that fails."""
    return np.frombuffer(await session.run(RemoteObject(url).read), np.uint8)
