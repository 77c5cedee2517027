"""http:// and https://, through the session of fsspec's filesystem."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from streamds.storage import clients
from streamds.storage.clients import Client, Page, PastTheEnd, Reply, Version
from streamds.storage.problems import Problem
from streamds.storage.urls import Url

MAX_INDEX_BYTES = 2**28


class HttpClient(Client):
    def __init__(self, scheme: str, options: dict[str, Any]) -> None:
        super().__init__(scheme, {"get_client": _new_session} | options)

    async def page(self, folder: Url, token: Any) -> Page:
        """The links on the folder's index page that lead to something directly in it."""
        async with self._request(folder.child(""), {}) as response:
            clients.check_status(response.status)
            clients.check_end_is_marked(response.headers)
            if response.content_type != "text/html":
                return [], None
            page = bytearray()
            async for piece in response.content.iter_any():
                page += piece
                if len(page) > MAX_INDEX_BYTES:
                    raise Problem(f"its index page is over the limit of {MAX_INDEX_BYTES} bytes")
            index = _Index(str(response.url.with_user(None)))
        index.feed(page.decode("utf-8", "surrogateescape"))
        return [(name, Version()) for name in index.names], None

    @asynccontextmanager
    async def get(self, url: Url, start: int, stop: int | None) -> AsyncIterator[Reply]:
        async with self._request(url, clients.range_header(start, stop)) as response:
            if response.status == 416:
                raise PastTheEnd
            clients.check_status(response.status)
            _check_is_file(response)
            yield clients.reply_of(response.status, response.headers, response.content.iter_any())

    async def version(self, url: Url) -> Version:
        async with self._request(url, {}, "HEAD") as response:
            if response.status == 200:
                _check_is_file(response)
                if (version := clients.version_in(response.headers)).size and version.tag:
                    return version
            elif (problem := Problem.of_status(response.status)).transient:
                raise problem
        # A signed URL allows only GET, and some servers say less in answer to a HEAD.
        with suppress(PastTheEnd):
            async with self.get(url, 0, 1) as reply:
                return Version(reply.size, reply.tag)
        async with self.get(url, 0, None) as reply:  # It is empty.
            return Version(reply.size, reply.tag)

    @asynccontextmanager
    async def _request(
        self, url: Url, headers: dict[str, str], method: str = "GET"
    ) -> AsyncIterator[Any]:
        import yarl

        session, options = await self.filesystem.set_session(), self.filesystem.kwargs
        # Ranges and sizes count the stored bytes, so those are what must arrive.
        headers = {**options.get("headers", {}), **headers, "Accept-Encoding": "identity"}
        own = {"headers": headers, "auto_decompress": False, "raise_for_status": False}
        address = yarl.URL(url.address, encoded=True)
        async with session.request(method, address, **options | own) as response:
            yield response


def _check_is_file(response: Any) -> None:
    # With a query, such an address may also be a script that serves files.
    is_page = response.content_type == "text/html" or not response.url.query_string
    if response.url.path.endswith("/") and is_page:
        raise clients.is_a_folder()


async def _new_session(loop: None, **options: Any) -> Any:
    import aiohttp

    # By default aiohttp limits the whole request's time, and the connections to 100.
    timeout = aiohttp.ClientTimeout(
        total=None, sock_connect=clients.CONNECT_SECONDS, sock_read=clients.SILENCE_SECONDS
    )
    options.setdefault("timeout", timeout)
    if "connector" not in options:
        options["connector"] = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(**options)


class _Index(HTMLParser):
    """fsspec's own listing keeps %-escapes, and links such as those that sort the page."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self.names: set[str] = set()
        self._address = address
        self._folder = urlsplit(address)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag != "a" or not (target := dict(attrs).get("href")):
            return
        try:
            link = urlsplit(urljoin(self._address, target))
        except ValueError:  # Its host is malformed, so it is not ours.
            return
        path, folder = (unquote(u.path, errors="surrogateescape") for u in (link, self._folder))
        if link.netloc == self._folder.netloc and path.startswith(folder):
            self.names.add(path[len(folder) :])
