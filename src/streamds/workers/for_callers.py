"""What a call needs in a service: to fail for its own caller alone, and to end when they leave."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from streamds.core.failures import unwrap_step
from streamds.graph.request import Callers
from streamds.runtime.cancellation import is_interruption
from streamds.workers.on_tasks import origin_in_hand

AsyncCall: TypeAlias = Callable[..., Awaitable[Any]]


class Withdrawn(Exception):
    """Nobody waits for this row any more."""


def contained(function: AsyncCall) -> AsyncCall:
    """Makes a row's fault of what would end the run, such as a CancelledError that is not ours."""

    async def call(*values: Any) -> Any:
        try:
            return await function(*values)
        except BaseException as error:
            if isinstance(cause := unwrap_step(error)[0], Exception) or is_interruption(cause):
                raise
            raise RuntimeError(f"it raised {cause!r}") from cause

    return call


def while_wanted(callers: Callers, function: AsyncCall) -> AsyncCall:
    """Cancels the call when its caller is cancelled, so that it does not keep its place."""

    async def call(*values: Any) -> Any:
        if (answer := callers.answer_for(origin_in_hand())) is None:
            raise Withdrawn
        running: list[asyncio.Timeout] = []

        def withdraw(_: object) -> None:
            for scope in running:
                scope.reschedule(0)

        answer.add_done_callback(withdraw)
        try:
            async with asyncio.timeout(None) as scope:
                running.append(scope)
                return await function(*values)
        except TimeoutError:
            if scope.expired():
                raise Withdrawn from None
            raise
        finally:
            running.clear()
            answer.remove_done_callback(withdraw)

    return call
