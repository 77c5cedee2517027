"""Stopping and waking tasks.

These are plain asyncio tasks, each cancelled once. A cancel scope would cancel again at every
``await``, and so break the ``finally`` and ``async with`` blocks in users' async code.
"""

import asyncio
import contextlib
import time
from collections.abc import Collection
from typing import Any

CLEANUP_SECONDS = 5.0


async def cancel_and_wait(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Cancel tasks and let them clean up, even if the caller is cancelled meanwhile."""
    for task in tasks:
        if not task.cancelling():
            task.cancel()
    interruption = None
    deadline = time.monotonic() + CLEANUP_SECONDS
    while not all(task.done() for task in tasks) and (left := deadline - time.monotonic()) > 0:
        try:
            await asyncio.wait(tasks, timeout=left)
        except asyncio.CancelledError as cancelled:
            interruption = cancelled
    for task in tasks:
        task.cancel()  # Reaches only those that swallowed the first one or overran.
    if interruption is not None:
        raise interruption


def resolve_from_any_thread(future: asyncio.Future[Any], value: Any = None) -> None:
    """Set a future's result on its own loop, unless nobody is waiting for it any more."""

    def resolve() -> None:
        if not future.done():
            future.set_result(value)

    with contextlib.suppress(RuntimeError):  # Its loop has closed.
        future.get_loop().call_soon_threadsafe(resolve)


def is_interruption(error: BaseException) -> bool:
    """Whether an exception out of users' async code means "stop" and not "this row failed"."""
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is None or task.cancelling() > 0
    return isinstance(error, KeyboardInterrupt | GeneratorExit)


def error_of(task: asyncio.Task[Any]) -> BaseException | None:
    """How a finished task failed, if it did. To its reader, a cancelled task has failed."""
    return RuntimeError("its task was cancelled") if task.cancelled() else task.exception()


async def finishes_within(future: asyncio.Future[Any], seconds: float | None) -> bool:
    if not future.done():
        await asyncio.wait([future], timeout=seconds)
    return future.done()
