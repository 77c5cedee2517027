"""http:// and https://, through the session of fsspec's filesystem."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from html.parser import HTMLParser
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from streamds.storage import clients
from streamds.storage.clients import Page, PastTheEnd, Reply, Version
from streamds.storage.problems import Problem
from streamds.storage.urls import Url

MAX_INDEX_BYTES = 2**28
_MOST_LINKS = 1024
_UNTOUCHED = {"auto_decompress": False, "raise_for_status": False}
_SHAREABLE = {"auth", "connector", "cookies", "headers", "timeout", "trust_env"}
_FOR_THE_ORIGIN = ("auth", "cookies", "params")


class _Link(NamedTuple):
    """Where a redirect led, the headers that aiohttp saw fit to send there, and what it told."""

    address: Any
    headers: Any
    content_tag: str | None


class HttpClient:
    def __init__(self, options: dict[str, Any]) -> None:
        from fsspec.implementations.http import HTTPFileSystem

        options = {"get_client": _new_session} | options | clients.UNCACHED
        self._filesystem = HTTPFileSystem(**options)
        self._session: Any = None
        self._link_session: Any = None  # Without the credentials that the other adds.
        self._links: dict[str, _Link] = {}

    async def close(self) -> None:
        for session in self._link_session, self._session:
            if session is not None:
                await session.close()

    async def page(self, folder: Url, token: Any) -> Page:
        """The links on the folder's index page that lead to something directly in it."""
        async with await self._request(folder.child(""), {}) as response:
            clients.check_status(response.status, response.headers)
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
        wanted = clients.range_header(start, stop)
        # A hub limits the visits to its redirector, so only a file's first range goes there.
        link = self._links.get(url.address) if start else None
        linked = link and await self._follow_link(link, wanted)
        async with linked or await self._request(url, wanted) as response:
            if response.status == 416:
                raise PastTheEnd
            clients.check_status(response.status, response.headers)
            _check_is_file(response)
            reply = clients.reply_of(response.status, response.headers, response.content.iter_any())
            tag = link.content_tag if link and linked else self._content_tag(response)
            yield replace(reply, tag=tag) if tag else reply

    async def version(self, url: Url) -> Version:
        async with await self._request(url, {}, "HEAD") as response:
            if response.status == 200:
                _check_is_file(response)
                if (version := clients.version_in(response.headers)).size and version.tag:
                    return Version(version.size, self._content_tag(response) or version.tag)
            elif (
                problem := Problem.of_status(response.status, headers=response.headers)
            ).transient:
                raise problem
        # A signed URL allows only GET, and some servers say less in answer to a HEAD.
        with suppress(PastTheEnd):
            async with self.get(url, 0, 1) as reply:
                return Version(reply.size, reply.tag)
        async with self.get(url, 0, None) as reply:  # It is empty.
            return Version(reply.size, reply.tag)

    def _content_tag(self, response: Any) -> str | None:
        """A version that stands in place of the ETag, for a store that tells one."""
        return None

    async def _request(self, url: Url, headers: dict[str, str], method: str = "GET") -> Any:
        import yarl

        self._session = self._session or await self._filesystem.set_session()
        options = self._filesystem.kwargs
        # Ranges and sizes count the stored bytes, so those are what must arrive.
        headers = {**options.get("headers", {}), **headers, "Accept-Encoding": "identity"}
        address = yarl.URL(url.address, encoded=True)
        response = await self._session.request(
            method, address, **options | _UNTOUCHED | {"headers": headers}
        )
        self._links.pop(url.address, None)
        if response.history and response.status == 206:
            if len(self._links) == _MOST_LINKS:
                del self._links[next(iter(self._links))]
            sent = response.request_info.headers
            self._links[url.address] = _Link(response.url, sent, self._content_tag(response))
        return response

    async def _follow_link(self, link: _Link, wanted: dict[str, str]) -> Any:
        """The reply from where a URL last led, or None if that link no longer serves."""
        import aiohttp

        # A session's own proxy or middlewares could not be told to another session.
        is_plain = self._filesystem.get_client is _new_session
        if not is_plain or self._filesystem.client_kwargs.keys() - _SHAREABLE:
            return None
        self._link_session = self._link_session or aiohttp.ClientSession(
            connector=self._session.connector,
            connector_owner=False,
            timeout=self._session.timeout,
            trust_env=self._session.trust_env,
        )
        options = {k: v for k, v in self._filesystem.kwargs.items() if k not in _FOR_THE_ORIGIN}
        options |= _UNTOUCHED | {"headers": {**link.headers, **wanted}, "allow_redirects": False}
        with suppress(aiohttp.ClientError):
            response = await self._link_session.get(link.address, **options)
            if response.status == 206:
                return response
            response.release()
        return None


def _check_is_file(response: Any) -> None:
    # With a query, such an address may also be a script that serves files.
    is_page = response.content_type == "text/html" or not response.url.query_string
    if response.url.path.endswith("/") and is_page:
        raise clients.is_a_folder()


async def _new_session(loop: None, **options: Any) -> Any:
    import aiohttp

    options.setdefault("timeout", clients.timeout())
    options.setdefault("requote_redirect_url", False)  # A signature covers the escapes.
    if "connector" not in options:  # By default there are 100 connections at most.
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
