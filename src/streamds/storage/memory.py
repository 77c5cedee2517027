"""memory://, which is fsspec's store inside this process."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from streamds.storage import clients
from streamds.storage.clients import Page, PastTheEnd, Reply, Version
from streamds.storage.urls import Url


class MemoryClient:
    def __init__(self, options: dict[str, Any]) -> None:
        from fsspec.implementations.memory import MemoryFileSystem

        self._filesystem = MemoryFileSystem(**options | clients.UNCACHED)

    async def close(self) -> None:
        pass

    async def page(self, folder: Url, token: Any) -> Page:
        prefix = self._filesystem._strip_protocol(folder.base).rstrip("/") + "/"
        listed = []
        for info in self._filesystem.ls(folder.base, detail=True):
            if info["name"].startswith(prefix):
                name = info["name"][len(prefix) :]
                is_folder = info["type"] == "directory"
                listed.append((name.rstrip("/") + "/" if is_folder else name, _version_in(info)))
        return listed, None

    async def version(self, url: Url) -> Version:
        info = self._filesystem.info(url.base)
        if info["type"] == "directory":
            raise clients.is_a_folder()
        return _version_in(info)

    @asynccontextmanager
    async def get(self, url: Url, start: int, stop: int | None) -> AsyncIterator[Reply]:
        size, tag = await self.version(url)
        data = self._filesystem.cat_file(url.base, start, stop)
        if await self.version(url) != (size, tag):
            raise clients.changed()
        if not data and (start or stop):
            raise PastTheEnd
        yield Reply(_once(data), start, size, tag)


def _version_in(info: dict[str, Any]) -> Version:
    created = info.get("created")  # A number in a listing, and else a datetime.
    seconds = created if isinstance(created, float | None) else created.timestamp()
    return Version(info["size"], None if seconds is None else str(seconds))


async def _once(data: bytes) -> AsyncIterator[bytes]:
    yield data
