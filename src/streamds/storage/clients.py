"""What is asked of a store, and what its clients share."""

import errno
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

from streamds.storage.problems import Problem
from streamds.storage.urls import Url

CONNECT_SECONDS = 15
SILENCE_SECONDS = 30
UNCACHED = {"asynchronous": True, "skip_instance_cache": True, "use_listings_cache": False}
"""The options that make an fsspec filesystem our own."""

_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+|\*)")


@dataclass(frozen=True)
class Entry:
    """Something in a remote folder. It answers as an `os.DirEntry` does."""

    name: str
    path: Url
    _is_dir: bool

    def is_dir(self) -> bool:
        return self._is_dir

    def is_file(self) -> bool:
        return not self._is_dir


class Version(NamedTuple):
    """What a server tells of an object. It may leave either part out.

    Attributes:
        tag: Changes whenever the object does: its ETag, generation or time of modification.
    """

    size: int | None = None
    tag: str | None = None


Page: TypeAlias = tuple[Iterable[tuple[str, Version]], Any]
"""Some names in a folder, and the token for the next page, if any. A subfolder's ends in "/"."""


@dataclass(frozen=True)
class Reply:
    """The answer to a request for some of an object's bytes.

    Attributes:
        start: Where in the object `body` starts, or None if the server sends it all regardless.
        size: The whole object's, if the server says.
        tag: As in `Version`.
    """

    body: AsyncIterator[bytes]
    start: int | None
    size: int | None
    tag: str | None


class PastTheEnd(Exception):
    """The object has no byte where the range starts."""


class Client(Protocol):
    """One store, for one loop. The constructor may block, so it runs on a thread.

    Each call is one try.
    """

    async def close(self) -> None: ...

    async def page(self, folder: Url, token: Any) -> Page: ...

    async def version(self, url: Url) -> Version:
        """Without the object's data, where the server allows that."""

    def get(self, url: Url, start: int, stop: int | None) -> AbstractAsyncContextManager[Reply]:
        """The bytes from `start` up to `stop`, or to the end."""


def timeout() -> Any:
    """By default aiohttp limits the whole request's time."""
    import aiohttp

    return aiohttp.ClientTimeout(None, sock_connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS)


def bucket_and_key(url: Url) -> tuple[str, str]:
    bucket, _, key = url.base.partition("://")[2].partition("/")
    return bucket, key


def check_is_key(url: Url) -> None:
    if not bucket_and_key(url)[1] or url.endswith("/"):
        raise is_a_folder()


def range_header(start: int, stop: int | None) -> dict[str, str]:
    if not start and stop is None:
        return {}
    return {"Range": f"bytes={start}-{'' if stop is None else stop - 1}"}


def check_status(status: int, headers: Mapping[str, str]) -> None:
    if status not in (200, 206):
        raise Problem.of_status(status, headers=headers)


def check_end_is_marked(headers: Mapping[str, str]) -> None:
    is_chunked = "chunked" in headers.get("transfer-encoding", "").lower()
    if "content-length" not in headers and not is_chunked:
        raise Problem("the server neither gives its size nor marks its end, so a cut is unseen")


def reply_of(status: int, headers: Mapping[str, str], body: AsyncIterator[bytes]) -> Reply:
    """From a 200 or a 206. `headers` must answer to names in lower case."""
    start, size = None, headers.get("content-length")
    if status == 206 or "content-range" in headers:
        if (match := _CONTENT_RANGE.fullmatch(headers.get("content-range", ""))) is None:
            raise Problem("the server sent a part of it without saying which")
        start, size = int(match[1]), None if match[2] == "*" else match[2]
    if size is None:
        check_end_is_marked(headers)
    return Reply(body, start, None if size is None else int(size), tag_in(headers))


def tag_in(headers: Mapping[str, str]) -> str | None:
    # Some servers quote an ETag in a reply's headers, and not in a listing.
    return headers.get("etag", "").strip('"') or headers.get("last-modified")


def version_in(headers: Mapping[str, str]) -> Version:
    """From the answer to a HEAD."""
    size = headers.get("content-length")
    return Version(None if size is None else int(size), tag_in(headers))


def changed() -> Problem:
    return Problem("it changed while it was being read", errno.ESTALE)


def is_a_folder() -> Problem:
    return Problem("it is a folder", errno.EISDIR)
