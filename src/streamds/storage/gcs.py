"""gs://, by the JSON API, with the credentials and the session of gcsfs.

gcsfs's own reads do not say which version they got, and have retries that would multiply ours.
"""

import asyncio
import dataclasses
import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

from streamds.storage import clients
from streamds.storage.clients import Page, PastTheEnd, Reply, Version
from streamds.storage.problems import Problem
from streamds.storage.urls import Url

_LISTED_FIELDS = "kind,nextPageToken,prefixes,items(name,size,generation)"


class GcsClient:
    def __init__(self, options: dict[str, Any]) -> None:
        import aiohttp

        # The class that gcsfs registers adds experimental gRPC channels to the plain one.
        from gcsfs.core import GCSFileSystem

        self._filesystem = GCSFileSystem(**options | clients.UNCACHED)
        self._session: Any = None
        given = options.get("requests_timeout") or self._filesystem.session_kwargs.get("timeout")
        is_seconds = isinstance(given, int | float)
        self._timeout = aiohttp.ClientTimeout(given) if is_seconds else given or clients.timeout()

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()

    async def page(self, folder: Url, token: Any) -> Page:
        bucket, prefix = clients.bucket_and_key(folder.child(""))
        query = {"prefix": prefix, "delimiter": "/", "fields": _LISTED_FIELDS, "pageToken": token}
        try:
            page = await self._json(f"b/{quote(bucket)}/o", query)
        except Problem as problem:
            if token and problem.code == errno.ENOENT:
                problem.code = errno.EIO  # Else it would pass for an empty folder.
            raise
        if token and page.get("nextPageToken") == token:
            raise Problem("the listing has more pages, but the server gives no way to the next")
        keys = [(key, Version()) for key in page.get("prefixes", ())]
        keys += [(item["name"], _version_in(item)) for item in page.get("items", ())]
        return [(key[len(prefix) :], version) for key, version in keys], page.get("nextPageToken")

    async def version(self, url: Url) -> Version:
        clients.check_is_key(url)
        bucket, key, generation = self._filesystem.split_path(url.base)
        path = f"b/{quote(bucket)}/o/{quote(key, safe='')}"
        return _version_in(await self._json(path, {"generation": generation}))

    @asynccontextmanager
    async def get(self, url: Url, start: int, stop: int | None) -> AsyncIterator[Reply]:
        clients.check_is_key(url)
        address = self._filesystem.url(url.base)
        # Asked so, GCS unpacks an object that has "Content-Encoding: gzip", and sends it whole.
        headers = {"Accept-Encoding": "identity"}
        wanted = headers | clients.range_header(start, stop)
        async with self._request(address, {}, wanted, auto_decompress=False) as response:
            if response.headers.get("content-encoding") != "gzip":
                yield _reply_of(response)
                return
        async with self._request(address, {}, headers) as response:  # "no-transform" forbade that.
            yield dataclasses.replace(_reply_of(response), size=None)

    async def _json(self, path: str, query: dict[str, Any]) -> Any:
        async with self._request(self._filesystem.base + path, query, {}) as response:
            try:
                return await response.json(content_type=None) | {}
            except (TypeError, ValueError):
                raise Problem("the reply is not JSON; check the endpoint", transient=True) from None

    @asynccontextmanager
    async def _request(
        self, address: str, query: dict[str, Any], headers: dict[str, str], **options: Any
    ) -> AsyncIterator[Any]:
        filesystem = self._filesystem
        self._session = self._session or await filesystem._set_session()
        if payer := filesystem.requester_pays:
            query = query | {"userProject": payer if isinstance(payer, str) else filesystem.project}
        options |= {
            "params": {name: value for name, value in query.items() if value},
            "headers": headers | await asyncio.to_thread(self._authorization),
            "timeout": self._timeout,
            "raise_for_status": False,
        }
        async with self._session.get(address, **options) as response:
            if response.status == 416:
                raise PastTheEnd
            if response.status == 400 and b"requester pays" in (await response.read()).lower():
                words = "its requester pays; pass {'requester_pays': True} in storage_options"
                raise Problem(words, errno.EACCES)
            clients.check_status(response.status, response.headers)
            yield response

    def _authorization(self) -> dict[str, str]:
        """It blocks while a token is renewed."""
        headers: dict[str, str] = {}
        try:
            self._filesystem.credentials.apply(headers)
        except Exception as error:
            raise error.__cause__ or error from None  # gcsfs disguises it as a server's 401.
        return headers


def _reply_of(response: Any) -> Reply:
    reply = clients.reply_of(response.status, response.headers, response.content.iter_any())
    return dataclasses.replace(reply, tag=response.headers.get("x-goog-generation") or reply.tag)


def _version_in(item: dict[str, Any]) -> Version:
    return Version(int(item.get("size", 0)), item.get("generation"))
