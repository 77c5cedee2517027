"""Telling which version of a file is there, without reading it."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, TypeVar

from streamds.storage import sessions
from streamds.storage.clients import Page, Version
from streamds.storage.retries import retrying
from streamds.storage.sessions import Session
from streamds.storage.urls import Options, Url, is_remote

_Item = TypeVar("_Item")

_AT_ONCE = 32
# A page of a listing costs about as much as asking after this many objects.
_LOOKUPS_PER_PAGE = 4


def versions(paths: Sequence[str]) -> list[str | None]:
    """For each file, a text that changes whenever its content does. It blocks.

    That is "missing" for an absent file, and None if its server gives no way to tell.
    """
    remote: list[str | None] = []
    if urls := [path for path in paths if is_remote(path)]:
        job = sessions.background().submit(lambda session: _remote_versions(session, urls))
        remote = sessions.result_of(job)
    found = iter(remote)
    return [next(found) if is_remote(path) else _local_version(path) for path in paths]


async def current_version(session: Session, url: Url) -> Version | None:
    """Ask the server about one object. None if there is no such object."""

    async def ask() -> Version:
        return await (await session.client(url)).version(url)

    try:
        return await retrying(url, ask)
    except (FileNotFoundError, IsADirectoryError):
        return None


class Listing:
    """The versions of a folder's objects, as far as it has been listed."""

    def __init__(self, folder: Url) -> None:
        self.versions: dict[str, Version] = {}
        # Index pages tell no versions, and a listing of "a/" does not hold "a//b".
        self.has_more = not (folder.is_web or folder.endswith("/"))
        self._folder = folder
        self._token: Any = None

    async def extend(self, session: Session) -> None:
        async def page() -> Page:
            return await (await session.client(self._folder)).page(self._folder, self._token)

        try:
            listed, token = await retrying(self._folder, page)
        except (FileNotFoundError, PermissionError):  # One may be allowed to read, and not to list.
            listed, token = [], None
        self.versions.update((name, version) for name, version in listed if version.tag)
        self._token, self.has_more = token, token is not None


def _local_version(path: str) -> str:
    try:
        facts = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return "missing"
    return f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"


async def _remote_versions(session: Session, urls: list[Url]) -> list[str | None]:
    found: dict[int, Version | None] = {}
    folders: defaultdict[tuple[str, Options], list[int]] = defaultdict(list)
    for number, url in enumerate(urls):
        folders[url.rpartition("/")[0], url.options].append(number)

    async def from_listing(numbers: list[int]) -> None:
        listing = Listing(urls[numbers[0]].parent())
        for _ in range(len(numbers) // _LOOKUPS_PER_PAGE):
            if listing.has_more:
                await listing.extend(session)
        for number in numbers:
            if version := listing.versions.get(urls[number].rpartition("/")[2]):
                found[number] = version

    async def by_itself(number: int) -> None:
        found[number] = await current_version(session, urls[number])

    await for_each(from_listing, folders.values())
    await for_each(by_itself, [number for number in range(len(urls)) if number not in found])
    return [_text(found[number]) for number in range(len(urls))]


def _text(version: Version | None) -> str | None:
    if version is None:
        return "missing"
    return f"{version.size} {version.tag}" if version.tag else None


async def for_each(job: Callable[[_Item], Awaitable[None]], items: Collection[_Item]) -> None:
    """Do several at once. The first to fail ends the others."""
    waiting = iter(items)

    async def work() -> None:
        for item in waiting:
            await job(item)

    workers = [asyncio.ensure_future(work()) for _ in range(min(_AT_ONCE, len(items)))]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
