"""Giving up on a call. A thread cannot be stopped, so one that overruns is left behind."""

import asyncio
import contextvars
import functools
import queue
import threading
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from typing import Any

from streamds.core.randomness import draws, row_in_hand
from streamds.core.stacks import stack_of_thread, stuck_at
from streamds.runtime.workers import working_through

_Order = tuple[Callable[[], Any], Future[Any]]

_this_thread = threading.local()


def timed_out(seconds: float, where: str | None) -> TimeoutError:
    return TimeoutError(f"it took more than {seconds:g} s" + (f", {where}" if where else ""))


async def within(seconds: float | None, call: Awaitable[Any]) -> Any:
    try:
        async with asyncio.timeout(seconds) as limit:
            return await call
    except TimeoutError:
        if seconds is None or not limit.expired():
            raise
        raise timed_out(seconds, None) from None


def with_timeout(function: Callable[..., Any], seconds: float | None) -> Callable[..., Any]:
    if seconds is None:
        return function

    def call(*values: Any) -> Any:
        context, done = contextvars.copy_context(), Future[Any]()
        # A call that is left behind must not go on to draw for later rows.
        context.run(row_in_hand.set, draws().pinned())
        _this_thread.deputy = getattr(_this_thread, "deputy", None) or _Deputy()
        _this_thread.deputy.orders.put((lambda: context.run(function, *values), done))
        stack = _this_thread.deputy.stack
        with working_through(lambda: 0, stack):
            if not wait([done], seconds).done:
                del _this_thread.deputy
                raise timed_out(seconds, stuck_at(stack()))
        return done.result()

    return call


class _Deputy:
    """A thread that makes another's calls, and ends when that one drops it or ends."""

    def __init__(self) -> None:
        self.orders: queue.SimpleQueue[_Order | None] = queue.SimpleQueue()
        name = f"{threading.current_thread().name}-timed"
        thread = threading.Thread(target=_serve, args=[self.orders], name=name, daemon=True)
        thread.start()
        self.stack = functools.partial(stack_of_thread, thread.ident)
        weakref.finalize(self, self.orders.put, None)


def _serve(orders: queue.SimpleQueue[_Order | None]) -> None:
    for call, done in iter(orders.get, None):
        try:
            done.set_result(call())
        except BaseException as error:
            done.set_exception(error)
        del call, done
