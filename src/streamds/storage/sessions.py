"""The loop that requests run on: a pipeline's own during a pass, and else one in the background."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import errno
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, Self, TypeAlias, TypeVar

from streamds.storage.clients import Client
from streamds.storage.gcs import GcsClient
from streamds.storage.http import HttpClient
from streamds.storage.hub import HubClient
from streamds.storage.memory import MemoryClient
from streamds.storage.s3 import S3Client
from streamds.storage.urls import Options, Url

_Result = TypeVar("_Result")
Job: TypeAlias = Callable[["Session"], Awaitable[_Result]]

# The background loop stays for this long, so that a series of queries shares its connections.
_LINGER_SECONDS = 0.5
_EXIT_SECONDS = 1.0
_CANCEL_SECONDS = 0.1  # A client library may swallow a cancellation, so it is repeated.

_serving: ContextVar["Session | None"] = ContextVar("session", default=None)


class Session:
    """The clients and requests on one loop. Leaving its ``async with`` ends them all.

    It costs nothing until a URL is read.

    Attributes:
        is_for_one_pass: Else it serves queries, which may come at any time.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.loop = loop or asyncio.get_running_loop()
        self.is_for_one_pass = loop is None
        self._clients: dict[tuple[str, Options], Client] = {}
        self._connecting = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._submitting = threading.Lock()
        self._was_used = self._is_closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with self._submitting:
            self._is_closed = True
        # Not in a shielded task, since a loop that is ending cancels those too.
        interruption = None
        while self._was_used:
            try:
                await self._close()
                break
            except asyncio.CancelledError as cancelled:
                interruption = cancelled
        if interruption is not None:
            raise interruption

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks)

    def serving(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Call a function, on a thread, with the files that it opens fetched on `loop`."""
        token = _serving.set(self)
        try:
            return function(*arguments)
        finally:
            _serving.reset(token)

    def submit(self, job: Job[_Result]) -> Future[_Result]:
        """Start a job from any thread. Closing cancels it, so no thread is left waiting."""
        with self._submitting:
            if self._is_closed:
                raise _stopped()
            self._was_used = True
            return asyncio.run_coroutine_threadsafe(self._run_submitted(job), self.loop)

    async def run(self, job: Job[_Result]) -> _Result:
        """Do a job in the caller's task, whose op is charged its CPU. Closing cancels that task."""
        if self._is_closed:
            raise _stopped()
        task = asyncio.current_task()
        assert task is not None
        self._was_used = True
        self._tasks.add(task)
        try:
            return await job(self)
        finally:
            self._tasks.discard(task)

    async def client(self, url: Url) -> Client:
        key = url.scheme, url.options
        if key not in self._clients:
            async with self._connecting:
                if key not in self._clients:
                    self._clients[key] = await asyncio.to_thread(_new_client, url)
        return self._clients[key]

    async def _run_submitted(self, job: Job[_Result]) -> _Result:
        task = asyncio.current_task()
        assert task is not None
        # Marks an error as seen, for a read-ahead that nobody comes for.
        task.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await self.run(job)

    async def _close(self) -> None:
        await asyncio.sleep(0)  # Jobs that were just submitted get to see that it is closed.
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=_CANCEL_SECONDS)
        for client in self._clients.values():
            with contextlib.suppress(Exception):  # Its message is not ours to show.
                await client.close()


class _Background:
    """A session on a thread of its own, which starts on demand and ends once it is idle."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._session: Session | None = None
        self._threads: list[threading.Thread] = []
        self._ending = asyncio.Event()
        self._was_used = False

    def submit(self, job: Job[_Result]) -> Future[_Result]:
        with self._lock:
            if self._session is None:
                self._session, self._ending = Session(asyncio.new_event_loop()), asyncio.Event()
                thread = threading.Thread(
                    target=self._run,
                    args=[self._session, self._ending],
                    name="streamds-storage",
                    daemon=True,
                )
                thread.start()
                self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
            self._was_used = True
            return self._session.submit(job)

    def end(self) -> None:
        with self._lock:
            session, self._session = self._session, None
            if session is not None:
                session.loop.call_soon_threadsafe(self._ending.set)
        for thread in self._threads:
            thread.join(_EXIT_SECONDS)

    def _run(self, session: Session, ending: asyncio.Event) -> None:
        with asyncio.Runner(loop_factory=lambda: session.loop) as runner:
            runner.run(self._linger(session, ending))

    async def _linger(self, session: Session, ending: asyncio.Event) -> None:
        async with session:
            while self._session is session:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(ending.wait(), _LINGER_SECONDS)
                with self._lock:
                    if self._session is session:
                        is_wanted, self._was_used = self._was_used or session.is_busy, False
                        self._session = session if is_wanted else None


# By process, since a forked child inherits a loop without its thread.
_backgrounds: dict[int, _Background] = {}


def background() -> _Background:
    return _backgrounds.get(os.getpid()) or _backgrounds.setdefault(os.getpid(), _Background())


def current() -> Session | _Background:
    """Where this thread's requests go."""
    return _serving.get() or background()


def result_of(future: Future[_Result]) -> _Result:
    try:
        return future.result()
    except concurrent.futures.CancelledError:
        raise _stopped() from None
    finally:
        future.cancel()  # Has an effect only after Ctrl-C.


def _stopped() -> OSError:
    return OSError(errno.ECANCELED, "the read was stopped")


atexit.register(lambda: background().end())


def _new_client(url: Url) -> Client:
    if url.is_web:
        return HttpClient(url.options.values)
    if url.scheme in ("hf", "s3"):
        return (HubClient if url.scheme == "hf" else S3Client)(url.options)
    return (MemoryClient if url.scheme == "memory" else GcsClient)(url.options.values)
