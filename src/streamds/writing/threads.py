"""Between threads and event loops: blocking work from a coroutine, and the other way round."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from streamds.runtime.cancellation import error_of, resolve_from_any_thread

_Result = TypeVar("_Result")


class DiskThread:
    """A write's own thread, since users' functions may fill the loop's default executor."""

    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(1, "streamds-disk")

    async def call(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self.executor, function, *arguments)

    def close(self) -> None:
        self.executor.shutdown(wait=False)


async def uninterrupted(work: Awaitable[_Result]) -> _Result:
    """A cancellation takes effect only once the work has ended, as a thread cannot be stopped."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        while not task.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([task])
        error_of(task)  # Marks it as seen.
        raise
    return task.result()


def run_blocking(start: Callable[[], Coroutine[Any, Any, _Result]]) -> _Result:
    """Run a coroutine on a loop of its own, which also works when the caller is inside another.

    Ctrl-C cancels it and waits for it to clean up. A second Ctrl-C ends that wait.
    """
    outcome: Future[_Result] = Future()
    interrupted: Future[None] = Future()

    async def main() -> _Result:
        task, stop = asyncio.create_task(start()), asyncio.get_running_loop().create_future()
        stop.add_done_callback(lambda _: task.cancel())
        interrupted.add_done_callback(lambda _: resolve_from_any_thread(stop))
        return await task

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(asyncio.run(main()))
            except BaseException as error:
                outcome.set_exception(error)

    context = contextvars.copy_context()
    try:
        threading.Thread(target=context.run, args=[run], name="streamds-write", daemon=True).start()
        outcome.exception()
    except BaseException:
        interrupted.set_result(None)
        if not outcome.cancel():
            outcome.exception()
        raise
    return outcome.result()
