"""hf://, where huggingface_hub's filesystem resolves and lists, and the bytes come by our HTTP.

That filesystem's own reads block, visit the hub for every range, and do not say which version
they got.
"""

import asyncio
import errno
import re
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote, unquote, urlsplit
from weakref import WeakKeyDictionary

from streamds.storage import clients
from streamds.storage.clients import Page, Reply, Version
from streamds.storage.http import HttpClient
from streamds.storage.problems import Problem
from streamds.storage.retries import LONGEST_ASKED_PAUSE_SECONDS
from streamds.storage.urls import HUB_PATH, Options, Url

# huggingface_hub sets no limit to a listing. This leaves it time to wait out a rate limit.
CALL_SECONDS = LONGEST_ASKED_PAUSE_SECONDS + 60

_LOG_IN = "log in with `hf auth login`, set HF_TOKEN, or pass {'token': ...} in storage_options"
_RATE_LIMIT_RESET = re.compile(r"\br\s*=\s*0\s*;\s*t\s*=\s*(\d+)")

# Each remembers which repositories exist, so that a later epoch makes no call to the API.
_filesystems: WeakKeyDictionary[Options, Any] = WeakKeyDictionary()


class HubClient(HttpClient):
    def __init__(self, options: Options) -> None:
        from urllib.request import getproxies, proxy_bypass

        from huggingface_hub import HfFileSystem

        if options not in _filesystems:
            _filesystems[options] = HfFileSystem(**options.values | {"skip_instance_cache": True})
        self._hub = _filesystems[options]
        # Not aiohttp's trust_env, which refuses a token if ~/.netrc has an entry for the host.
        endpoint = urlsplit(self._hub.endpoint)
        proxy = None if proxy_bypass(endpoint.netloc) else getproxies().get(endpoint.scheme)
        super().__init__({"proxy": proxy if not proxy or "://" in proxy else f"http://{proxy}"})
        self._repositories: dict[str, Any] = {}
        self._resolving = asyncio.Lock()

    async def page(self, folder: Url, token: Any) -> Page:
        repository, path = await self._resolve(folder)
        whole = f"{repository.unresolve()}/{path}".rstrip("/")
        listed = await _call(lambda: self._hub.ls(whole, refresh=True, expand_info=False))
        self._hub.dircache.clear()
        # The listing of a file is that file.
        return [_name_and_version(entry) for entry in listed if entry["name"] != whole], None

    async def version(self, url: Url) -> Version:
        return await super().version(await self._web_url(url))

    @asynccontextmanager
    async def get(self, url: Url, start: int, stop: int | None) -> AsyncIterator[Reply]:
        async with super().get(await self._web_url(url), start, stop) as reply:
            yield reply

    async def _request(self, url: Url, headers: dict[str, str], method: str = "GET") -> Any:
        from huggingface_hub.utils import build_hf_headers

        # Each time, since a login may be renewed. aiohttp sends it to no other origin.
        login = await asyncio.to_thread(build_hf_headers, token=self._hub.token)
        response = await super()._request(url, login | headers, method)
        if response.status >= 400 and response.status != 416:
            problem = _problem_of(response.status, response.headers)
            if method == "GET" or problem.transient:  # A refused HEAD is followed by a GET.
                response.release()
                raise problem
        return response

    def _content_tag(self, response: Any) -> str | None:
        """The hash that listings give too. The ETag of the host that has the bytes is another."""
        tags = (each.headers.get("x-linked-etag") for each in [*response.history, response])
        return next((tag.removeprefix("W/").strip('"') for tag in tags if tag), None)

    async def _web_url(self, url: Url) -> Url:
        from huggingface_hub import hf_hub_url

        if url.is_web:  # `version` has resolved it already.
            return url
        repository, path = await self._resolve(url)
        if not path or path.endswith("/"):
            raise clients.is_a_folder()
        address = hf_hub_url(
            repository.repo_id,
            path,
            repo_type=repository.repo_type,
            revision=repository.revision,
            endpoint=self._hub.endpoint,
        )
        return Url(address, address, "", url.options)

    async def _resolve(self, url: Url) -> tuple[Any, str]:
        """Its repository at its revision, and its path in that."""
        parts = HUB_PATH.fullmatch(url.removeprefix("hf://"))
        assert parts is not None
        # DuckDB's and Polars's name for the hub's own conversion, which HfFileSystem lacks.
        revision = re.sub("^~parquet$", "refs/convert/parquet", parts["revision"] or "main")
        root = f"{parts['repository']}@{quote(unquote(revision), safe='')}"
        async with self._resolving:
            if root not in self._repositories:
                self._repositories[root] = await _call(lambda: self._hub.resolve_path(root))
        return self._repositories[root], parts["path"] or ""


async def _call(function: Callable[[], Any]) -> Any:
    """On a thread of its own, since an executor's would hold up the exit if the hub is silent."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="streamds-hub", daemon=True).start()
    try:
        return await asyncio.wait_for(asyncio.wrap_future(future), CALL_SECONDS)
    except Exception as error:
        response = getattr(error, "response", getattr(error.__cause__, "response", None))
        if response is None:
            raise
        problem = _problem_of(response.status_code, response.headers)
        if problem.code == errno.ENOENT and "x-error-code" not in response.headers:
            problem.code = errno.EIO  # Else it would pass for an empty folder.
        raise problem from None


def _problem_of(status: int, headers: Mapping[str, str]) -> Problem:
    code = headers.get("x-error-code")
    if code == "GatedRepo":
        words = f"its repository is gated; ask for access on its page, and then {_LOG_IN}"
        return Problem(words, errno.EACCES)
    if code == "RevisionNotFound":
        return Problem("its repository has no such branch, tag or commit")
    if code == "RepoNotFound" or status == 401:  # The hub hides which it is.
        words = "its repository does not exist, or is private and needs a valid token"
        return Problem(f"{words}; a dataset's URL starts hf://datasets/; {_LOG_IN}", errno.EACCES)
    problem = Problem.of_status(status, headers=headers)
    if reset := _RATE_LIMIT_RESET.search(headers.get("ratelimit", "")):
        problem.asked_pause = float(reset[1])
    return problem


def _name_and_version(entry: dict[str, Any]) -> tuple[str, Version]:
    name = entry["name"].rpartition("/")[2]
    if entry["type"] == "directory":
        return f"{name}/", Version()
    return name, Version(entry["size"], entry["lfs"].sha256 if entry["lfs"] else entry["blob_id"])
