"""Finding files, local or remote. Everything here may block.

Listings are parsed on the background loop, never a pipeline's, since a page takes long to parse.
"""

import asyncio
import fnmatch
import functools
import glob
import os
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from streamds.core import checks
from streamds.storage import clients, download_cache, sessions
from streamds.storage.metadata import current_version
from streamds.storage.objects import RemoteObject
from streamds.storage.retries import retrying
from streamds.storage.sessions import Session
from streamds.storage.urls import Options, Url, is_remote, locate

Entry: TypeAlias = os.DirEntry[str] | clients.Entry
_Result = TypeVar("_Result")

_AT_ONCE = 32
_MAX_DEPTH = 64  # Index pages can lead on without end.
_MAGIC = re.compile(r"[*?\[]")
_HADOOP_MARKER = "_$folder$"


def checked_folder(name: str, given: Any, storage_options: Any) -> str:
    """An absolute path or a `Url`."""
    path = locate(name, given, Options(storage_options))
    if not is_remote(path):
        return checks.folder(name, path)
    if not is_folder(path):
        raise ValueError(f"{name} must be a folder with something in it, and {path!r} is not one")
    return path


def join(folder: str, name: str) -> str:
    return folder.child(name) if is_remote(folder) else os.path.join(folder, name)


def beside(path: str, name: str) -> str:
    """The path of another file in the same folder."""
    return join(path.parent() if is_remote(path) else os.path.dirname(path), name)


def is_file(path: str) -> bool:
    """Whether it is a file that can be read. A server's refusal is an error."""
    if is_remote(path):
        return _wait(_is_file, path)
    return os.path.isfile(path) and os.access(path, os.R_OK)


def is_folder(path: str) -> bool:
    return bool(_wait(_entries_if_any, path)) if is_remote(path) else os.path.isdir(path)


def scan(folder: str) -> Iterable[Entry]:
    """What a folder holds now, in no set order."""
    if is_remote(folder):
        yield from _wait(_entries, folder)
    else:
        with os.scandir(folder) as entries:
            yield from entries


def scan_each(folders: Sequence[str]) -> Iterator[Iterable[Entry]]:
    """`scan` for each folder, with several remote ones listed at once."""
    return _each(folders, scan, _entries)


def matching_files(patterns: Sequence[str]) -> Iterator[list[str]]:
    """The files that each path or pattern names, by the rules of `glob.glob`."""
    return _each(patterns, _local_matches, _remote_matches)


def files_below(pattern: str) -> list[str]:
    """Those at any depth in a folder, or in the folders that a pattern matches. None is hidden."""
    if is_remote(pattern):
        text, base = (f"{each.removesuffix('/')}/**" for each in (pattern, pattern.base))
        return _wait(_remote_matches, Url(text, base, pattern.query, pattern.options))
    return _local_matches(f"{glob.escape(pattern) if os.path.isdir(pattern) else pattern}/**")


def _each(
    paths: Sequence[str],
    local: Callable[[str], _Result],
    remote: Callable[[Session, Url], Awaitable[_Result]],
) -> Iterator[_Result]:
    for start in range(0, len(paths), _AT_ONCE):
        group = paths[start : start + _AT_ONCE]
        jobs = {n: _submit(remote, path) for n, path in enumerate(group) if is_remote(path)}
        try:
            for number, path in enumerate(group):
                yield sessions.result_of(jobs[number]) if number in jobs else local(path)
        finally:
            for job in jobs.values():
                job.cancel()


def _submit(job: Callable[[Session, Url], Awaitable[Any]], url: Url) -> Any:
    return sessions.background().submit(lambda session: job(session, url))


def _wait(job: Callable[[Session, Url], Awaitable[_Result]], url: Url) -> _Result:
    return sessions.result_of(_submit(job, url))


async def _is_file(session: Session, url: Url) -> bool:
    if download_cache.is_on():  # A read would fetch a whole block.
        return await current_version(session, url) is not None
    try:
        await RemoteObject(url).read(session, 0, 1)  # Not HEAD: a signed URL allows only GET.
    except (FileNotFoundError, IsADirectoryError):
        return False
    return True


async def _entries(session: Session, folder: Url) -> list[clients.Entry]:
    async def page(token: Any) -> Any:
        return await (await session.client(folder)).page(folder, token)

    sizes: dict[str, int | None] = {}
    token = None
    while True:
        listed, token = await retrying(folder, functools.partial(page, token))
        sizes.update((name, version.size) for name, version in listed)
        if token is None:
            break
    entries = []
    for listed_name, size in sorted(sizes.items()):
        name = listed_name.removesuffix("/")
        # Tools mark a folder with an empty object: "cat/", "cat" or "cat_$folder$".
        is_marker = name == listed_name and size == 0 and f"{name}/" in sizes
        if name and "/" not in name and not (is_marker or name.endswith(_HADOOP_MARKER)):
            entries.append(clients.Entry(name, folder.child(name), name != listed_name))
    return entries


async def _entries_if_any(session: Session, folder: Url) -> list[clients.Entry]:
    try:
        return await _entries(session, folder)
    except FileNotFoundError:
        return []


def _local_matches(pattern: str) -> list[str]:
    # A real name wins, since it may hold a character that patterns use, such as "[".
    matches = [pattern] if os.path.isfile(pattern) else glob.glob(pattern, recursive=True)
    return [os.path.abspath(match) for match in matches if os.path.isfile(match)]


async def _remote_matches(session: Session, pattern: Url) -> list[str]:
    if "*" not in pattern.base and await _is_file(session, pattern):
        return [pattern]
    folder, parts = pattern, list[str]()
    while _MAGIC.search("/".join(folder.base.split("/")[3:])):
        parts.insert(0, folder.rpartition("/")[2])
        folder = folder.parent()
    if not parts:
        return []
    if parts[-1] == "**":
        parts.append("*")
    return list(dict.fromkeys(await _Walk(session).matches(folder, parts)))


class _Walk:
    """fsspec's own glob lists everything below the first wildcard, and matches hidden names."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def matches(self, folder: Url, parts: list[str], depth: int = 0) -> list[str]:
        if depth > _MAX_DEPTH:
            raise ValueError(f"a pattern may reach {_MAX_DEPTH} folders deep; {folder!r} is deeper")
        async with self._turns:
            entries = await _entries_if_any(self._session, folder)
        below = []
        while parts[0] == "**":
            below += [(e.path, parts) for e in _named(entries, "*") if e.is_dir()]
            parts = parts[1:]
        named, rest = _named(entries, parts[0]), parts[1:]
        files: list[str] = [entry.path for entry in named if entry.is_file() and not rest]
        below += [(entry.path, rest) for entry in named if entry.is_dir() and rest]
        walks = [asyncio.ensure_future(self.matches(*each, depth + 1)) for each in below]
        try:
            return files + [file for found in await asyncio.gather(*walks) for file in found]
        finally:
            for walk in walks:
                walk.cancel()


def _named(entries: Iterable[clients.Entry], pattern: str) -> list[clients.Entry]:
    shown = (e for e in entries if pattern.startswith(".") or not e.name.startswith("."))
    return [entry for entry in shown if fnmatch.fnmatchcase(entry.name, pattern)]
