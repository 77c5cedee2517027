"""What is asked of a store, and how any fsspec filesystem answers it."""

import errno
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias

from streamds.storage.problems import Problem
from streamds.storage.urls import Url

CONNECT_SECONDS = 15
SILENCE_SECONDS = 30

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


class Client:
    """One filesystem, for one loop. The constructor may block, so it runs on a thread.

    fsspec's reads do not say which version they got, so here that is looked up around each range.
    The subclasses have it from the reply itself, and stream the body.
    """

    def __init__(self, scheme: str, options: dict[str, Any]) -> None:
        own = {"asynchronous": True, "skip_instance_cache": True, "use_listings_cache": False}
        self.filesystem = _filesystem_class(scheme)(**options | own)

    async def close(self) -> None:
        if (session := getattr(self.filesystem, "_session", None)) is not None:
            await session.close()

    async def page(self, folder: Url, token: Any) -> Page:
        prefix = self.filesystem._strip_protocol(folder.base).rstrip("/") + "/"
        listed = []
        for info in await self._call("ls", folder.base, detail=True):
            if info["name"].startswith(prefix):
                name = info["name"][len(prefix) :]
                is_folder = info["type"] == "directory"
                listed.append((name.rstrip("/") + "/" if is_folder else name, _version_in(info)))
        return listed, None

    @asynccontextmanager
    async def get(self, url: Url, start: int, stop: int | None) -> AsyncIterator[Reply]:
        """One try at the bytes from `start` up to `stop`, or to the end."""
        if not start and stop is None:  # One request sees one version.
            data = await self._call("cat_file", url.base)
            yield Reply(_once(data), 0, len(data), None)
            return
        size, tag = await self.version(url)
        assert size is not None
        if start >= size:
            raise PastTheEnd
        data = await self._call("cat_file", url.base, start=start, end=min(stop or size, size))
        if await self.version(url) != (size, tag):
            raise changed()
        yield Reply(_once(data), start, size, tag)

    async def version(self, url: Url) -> Version:
        """One try at asking about an object, without its data where the server allows that."""
        info = await self._call("info", url.base)
        if info["type"] == "directory":
            raise is_a_folder()
        return _version_in(info)

    async def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        if not self.filesystem.async_impl:  # Only memory:// is not, and it never waits.
            return getattr(self.filesystem, method)(*arguments, **options)
        try:
            return await getattr(self.filesystem, f"_{method}")(*arguments, **options)
        except Exception as error:  # The forms in which gcsfs tells a status.
            if isinstance(status := getattr(error, "code", None), int):
                raise Problem.of_status(status) from None
            if isinstance(error, OSError) and str(error).startswith("Forbidden"):
                raise Problem.of_status(403) from None
            if isinstance(error, ValueError) and str(error).startswith("Bad Request"):
                raise Problem("the server calls the request or its credentials invalid") from None
            raise


def _version_in(info: dict[str, Any]) -> Version:
    tag = info.get("generation") or info.get("created")
    # memory:// gives a number in a listing, and else a datetime.
    tag = tag.timestamp() if isinstance(tag, datetime) else tag
    return Version(int(info.get("size") or 0), str(tag) if tag else None)


def _filesystem_class(scheme: str) -> Any:
    if scheme in ("gs", "gcs"):
        # The class that gcsfs registers adds experimental gRPC channels to the plain one.
        from gcsfs.core import GCSFileSystem

        return GCSFileSystem
    from fsspec import get_filesystem_class

    return get_filesystem_class(scheme)


def range_header(start: int, stop: int | None) -> dict[str, str]:
    if not start and stop is None:
        return {}
    return {"Range": f"bytes={start}-{'' if stop is None else stop - 1}"}


def check_status(status: int) -> None:
    if status not in (200, 206):
        raise Problem.of_status(status)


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


async def _once(data: bytes) -> AsyncIterator[bytes]:
    yield data
