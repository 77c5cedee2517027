"""Serving callers who run on Trio, or within anyio's cancel scopes.

The engine is asyncio code. For a caller on Trio it runs on a helper loop in another thread, and
sends the user's own async code back to Trio. Under asyncio, each function here adds nothing.
"""

import asyncio
import atexit
import contextlib
import contextvars
import functools
import inspect
import os
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from streamds.runtime.cancellation import cancel_and_wait, resolve_from_any_thread

_Result = TypeVar("_Result")

_HELPER_THREAD = "streamds-trio"

_trio_token = contextvars.ContextVar[Any]("trio_token", default=None)


class TrioStopped(BaseException):
    """No Exception, since it is no fault of the row in hand, and must not be skipped."""


def is_on_trio() -> bool:
    """For async code, which is on Trio if it is in no task of asyncio's."""
    try:
        return "trio" in sys.modules and asyncio.current_task() is None
    except RuntimeError:
        return True


def serves_trio() -> bool:
    """Whether this is the engine, at work for a caller on Trio."""
    # Threads inherit the token, and may run loops of their own.
    return _trio_token.get() is not None and threading.current_thread().name == _HELPER_THREAD


def shielded() -> AbstractContextManager[Any]:
    """Lets a clean-up wait, where a cancel scope would cancel each of its awaits."""
    if serves_trio() or not ("anyio" in sys.modules or is_on_trio()):
        return contextlib.nullcontext()
    import anyio

    return anyio.CancelScope(shield=True)


async def on_asyncio(
    function: Callable[..., Coroutine[Any, Any, _Result]], *arguments: Any
) -> _Result:
    """Await the engine's code. If it finishes in spite of a cancellation, its result is given."""
    if not is_on_trio():
        return await function(*arguments)
    trio = sys.modules["trio"]
    await trio.lowlevel.checkpoint_if_cancelled()
    token, ended, helper = trio.lowlevel.current_trio_token(), trio.Event(), _helper(os.getpid())
    context = contextvars.copy_context()
    context.run(_trio_token.set, token)
    tasks: list[asyncio.Task[_Result]] = []

    def start(work: Coroutine[Any, Any, _Result]) -> None:
        tasks.append(task := helper.loop.create_task(work, context=context))
        task.add_done_callback(lambda _: _tell(token, ended.set))

    helper.call_soon(functools.partial(start, function(*arguments)))
    del function, arguments  # Or a traceback would keep an iterator's pipeline running.
    try:
        await ended.wait()
    except BaseException as interruption:
        helper.call_soon(lambda: [task.cancel() for task in tasks])
        with shielded():
            await ended.wait()
        if tasks[0].cancelled() or not isinstance(interruption, trio.Cancelled):
            raise
    return tasks.pop().result()


async def on_callers_loop(work: Awaitable[_Result]) -> _Result:
    """Await a user's code. When cancelled, it waits for that code to clean up."""
    if not serves_trio():
        return await work
    trio, token = sys.modules["trio"], _trio_token.get()
    scope = trio.CancelScope()
    done: asyncio.Future[tuple[Any, BaseException | None]] = asyncio.Future()

    async def run() -> None:
        outcome: tuple[Any, BaseException | None] = None, TrioStopped("its loop has ended")
        try:
            with scope:
                outcome = await work, None
        except trio.Cancelled:
            raise
        except BaseException as error:  # Out of a system task, it would end all of Trio.
            outcome = None, error
        finally:
            resolve_from_any_thread(done, outcome)

    def refuse() -> None:
        if inspect.iscoroutine(work):
            work.close()
        resolve_from_any_thread(done, (None, TrioStopped("its loop has ended")))

    def spawn(context: contextvars.Context) -> None:
        try:
            trio.lowlevel.spawn_system_task(run, context=context)
        except RuntimeError:
            refuse()

    if not _tell(token, spawn, contextvars.copy_context()):
        refuse()
    try:
        result, error = await asyncio.shield(done)
    except asyncio.CancelledError:
        _tell(token, scope.cancel)
        await asyncio.wait([done])
        raise
    if error is not None:
        raise error
    return result


async def awaited_if_async(result: Any) -> Any:
    """What a user's function gives, whether it is a plain or an async one."""
    return await on_callers_loop(result) if inspect.isawaitable(result) else result


async def rows_from_trio(rows: AsyncIterator[Any]) -> AsyncIterator[Any]:
    """A user's rows, each made when it is asked for, and all by one Trio task."""
    offers: asyncio.Queue[tuple[Any, asyncio.Future[bool]] | None] = asyncio.Queue()

    async def wants_more_after(row: Any) -> bool:
        offers.put_nowait((row, answer := asyncio.Future[bool]()))
        return await answer

    async def read() -> None:
        try:
            with contextlib.suppress(StopAsyncIteration):
                while await on_asyncio(wants_more_after, await anext(rows)):
                    pass
        finally:
            if inspect.isasyncgen(rows):
                await rows.aclose()

    reader = asyncio.create_task(on_callers_loop(read()))
    reader.add_done_callback(lambda _: offers.put_nowait(None))
    try:
        while (offer := await offers.get()) is not None:
            try:
                yield offer[0]
            except GeneratorExit:  # Between rows, the user's generator is closed, not cancelled.
                resolve_from_any_thread(offer[1], False)
                break
            resolve_from_any_thread(offer[1], True)
        await reader
    finally:
        await cancel_and_wait([reader])


def _tell(token: Any, callback: Callable[..., Any], *arguments: Any) -> bool:
    """Have Trio call it. False if Trio has stopped."""
    try:
        token.run_sync_soon(callback, *arguments)
    except RuntimeError:
        return False
    return True


class _HelperLoop:
    """A loop that has a thread for as long as it has tasks."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._lock = threading.Lock()
        self._has_thread = self._has_news = False
        atexit.register(lambda: self._has_thread or self.loop.close())

    def call_soon(self, callback: Callable[[], Any]) -> None:
        with self._lock:
            self.loop.call_soon_threadsafe(callback)
            self._has_news = True
            if not self._has_thread:
                threading.Thread(target=self._serve, name=_HELPER_THREAD, daemon=True).start()
                self._has_thread = True

    def _serve(self) -> None:
        while True:
            with self._lock:
                self._has_thread = self._has_news or bool(asyncio.all_tasks(self.loop))
                self._has_news = False
                if not self._has_thread:
                    return
            idle = self.loop.create_task(self._until_idle())
            while not idle.done():
                # A task passes these on to its loop, as well as to whoever awaits it.
                with contextlib.suppress(KeyboardInterrupt, SystemExit):
                    self.loop.run_until_complete(idle)

    async def _until_idle(self) -> None:
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(others)


@functools.cache
def _helper(pid: int) -> _HelperLoop:
    """A forked child needs its own."""
    return _HelperLoop()
