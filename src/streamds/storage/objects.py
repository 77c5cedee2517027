"""Fetching bytes of one version of an object, whatever goes wrong on the way."""

import asyncio
import mmap
import tempfile
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

import numpy as np

from streamds.core.cells import Array
from streamds.core.locks import CopyableLock
from streamds.storage import download_cache
from streamds.storage.clients import PastTheEnd, Reply, Version, changed
from streamds.storage.download_cache import DownloadCache
from streamds.storage.metadata import current_version, for_each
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
        self._tag: str | None = None
        self._is_keepable = True  # Until a reply fails to say which version it is from.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"copy": None}  # A mapped file cannot be pickled.

    async def read(self, session: Session, start: int = 0, stop: int | None = None) -> bytearray:
        """Fewer bytes than were asked for only at the object's end."""
        cache = download_cache.of(session)
        if cache is None or not self._is_keepable or (start and stop is None):
            return await self._fetch(session, start, stop)
        if stop is None:
            return await self._read_whole(session, cache)
        return await self._read_range(session, cache, start, stop)

    async def download(self, session: Session) -> bytes | mmap.mmap:
        """All of it, in a temporary file that lasts as long as the result."""
        with tempfile.TemporaryFile() as file:

            def write(offset: int, piece: memoryview) -> None:
                file.truncate(file.seek(offset))
                file.write(piece)
                file.flush()

            await self._transfer(session, 0, None, lambda *put: asyncio.to_thread(write, *put))
            copy = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.tell() else b""
        if (cache := download_cache.of(session)) and self._is_keepable:
            await cache.put(self.url, self._version, 0, copy)
        return copy

    @property
    def _version(self) -> Version:
        return Version(self.size, self._tag)

    async def _read_whole(self, session: Session, cache: DownloadCache) -> bytearray:
        """From the cache if every block is there, and else by one request."""
        async with cache.lock(self.url, 0):
            data, version = bytearray(), None
            while block := await cache.get(self.url, len(data) // download_cache.BLOCK_BYTES):
                ask = cache.listed_version if session.is_for_one_pass else current_version
                version = version or await ask(session, self.url)
                if version is None or not block.is_of(version):
                    break
                data += block.data
                if len(data) == version.size:
                    return data
            data = await self._fetch(session, 0, None)
            if self._is_keepable:
                await cache.put(self.url, self._version, 0, data)
            return data

    async def _read_range(
        self, session: Session, cache: DownloadCache, start: int, stop: int
    ) -> bytearray:
        step, parts = download_cache.BLOCK_BYTES, {}

        async def read_block(number: int) -> None:
            first, end = max(start, number * step), min(stop, (number + 1) * step)
            async with cache.lock(self.url, number):  # Neighbouring ranges share a block.
                block = await self._kept(session, cache, number)
                if block is None and (cache.is_full or not self._is_keepable):
                    parts[number] = memoryview(await self._fetch(session, first, end))
                    return
                if block is None:
                    block = memoryview(
                        await self._fetch(session, number * step, (number + 1) * step)
                    )
                    if self._is_keepable and block:
                        cache.note(self.url, self._version)
                        await cache.put(self.url, self._version, number, block)
            parts[number] = block[first - number * step : end - number * step]

        if self.size is None:  # The first block tells how many more there are.
            await read_block(start // step)
        last = min(stop, self.size or 0) - 1  # With no size, a short part could leave a gap.
        await for_each(
            read_block, [n for n in range(start // step, last // step + 1) if n not in parts]
        )
        return bytearray().join(parts[number] for number in sorted(parts))

    async def _kept(self, session: Session, cache: DownloadCache, number: int) -> memoryview | None:
        """A block from the cache, if it is of the version that the server has."""
        if (block := await cache.get(self.url, number)) is None:
            return None
        if session.is_for_one_pass:
            version = await cache.version(session, self.url)
        else:  # Queries check each time that they open it.
            version = self._version if self._tag else await current_version(session, self.url)
        if version is None or not block.is_of(version):
            return None
        self._expect(version)
        return block.data

    async def _fetch(self, session: Session, start: int, stop: int | None) -> bytearray:
        data = bytearray()
        if stop is not None and self.size is not None and start < self.size:
            stop = min(stop, self.size)

        async def keep(offset: int, piece: memoryview) -> None:
            data[offset - start :] = piece

        await self._transfer(session, start, stop, keep)
        return data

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

    def _expect(self, version: Version) -> None:
        for known, told in zip(self._version, version, strict=True):
            if known is not None and told is not None and known != told:
                raise changed()
        self.size = self.size if version.size is None else version.size
        self._tag = self._tag or version.tag

    def _check(self, reply: Reply, wanted: int, is_part: bool) -> int:
        """Where its body starts."""
        self._expect(Version(reply.size, reply.tag))
        self._is_keepable &= reply.size is not None and reply.tag is not None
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
