"""Trying a row again after it fails. Each try has the row's own inputs and draws afresh."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamds.core import checks
from streamds.core.callables import accepts, is_async
from streamds.core.cells import copy_cell
from streamds.core.chunk import Chunk
from streamds.core.failures import Fault, StepError, is_fault_of_row, unwrap_step
from streamds.core.randomness import draws, row_in_hand
from streamds.runtime.stage import Stage
from streamds.workers.on_tasks import standing_by
from streamds.workers.on_threads import Work
from streamds.workers.pacing import Pacer
from streamds.workers.row_buffer import RowBuffer

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 30.0
_NAP_SECONDS = 0.05
_jitter = random.SystemRandom()


@dataclass(frozen=True)
class Retries:
    """`count` more tries, `backoff` seconds after the first and twice as long after each next.

    Attributes:
        verdict: Says of an exception whether to try again or, as a number, how soon.
        pacer: What each try must wait for, if there is a rate limit or may be a pause.
    """

    count: int = 0
    backoff: float = 0.0
    verdict: Callable[[Exception], Any] | tuple[type[BaseException], ...] = (Exception,)
    pacer: Pacer | None = None

    @classmethod
    def checked(cls, retries: Any, backoff: Any, retry_on: Any, rate_limit: Any) -> Self:
        count = checks.integer("retries", retries, 0)
        for name, value in ("retry_backoff", backoff), ("retry_on", retry_on):
            if value is not None and not count:
                raise ValueError(f"{name} needs retries")
        backoff = (
            _FIRST_PAUSE if backoff is None else checks.number("retry_backoff", backoff, 0, 1e6)
        )
        verdict = cls.verdict if retry_on is None else _checked_retry_on(retry_on)
        rate = None if rate_limit is None else checks.positive("rate_limit", rate_limit, 1e9)
        return cls(count, backoff, verdict, Pacer(rate) if rate or callable(verdict) else None)

    def blocking(self, stage: Stage, work: Work, step: str | None) -> Work:
        """`work` must carry on from the row that its buffer has reached."""

        def retried(piece: Chunk, rows: RowBuffer) -> float | None:
            row = tries = 0
            while True:
                try:
                    return work(piece, rows)
                except Exception as error:
                    tries = tries + 1 if row == rows.count else 1
                    row = rows.count
                    until = time.monotonic() + self._pause_after(stage, tries, error, step)
                    while (left := until - time.monotonic()) > 0 and not stage.workers.closed:
                        time.sleep(min(left, _NAP_SECONDS))
                    if stage.workers.closed:
                        raise

        return retried if self.count else work

    def awaited(
        self, stage: Stage, function: Callable[..., Awaitable[Any]], step: str | None
    ) -> Callable[..., Awaitable[Any]]:
        in_line = asyncio.Lock()

        async def retried(*values: Any) -> Any:
            tries = 0
            while True:
                if self.pacer is not None:
                    began = time.perf_counter()
                    with standing_by():
                        await self.pacer.wait(in_line)
                    stage.counters.paced_seconds += time.perf_counter() - began
                row_in_hand.set(draws().pinned())
                try:
                    return await function(*(map(copy_cell, values) if self.count else values))
                except Exception as error:
                    await asyncio.sleep(self._pause_after(stage, tries := tries + 1, error, step))

        return retried if self.count or self.pacer else function

    def _pause_after(self, stage: Stage, tries: int, error: Exception, step: str | None) -> float:
        """Raises if there is to be no other try."""
        cause, named = unwrap_step(error)
        if not is_fault_of_row(cause):
            raise error
        try:
            verdict = self._judge(cause.cause if isinstance(cause, Fault) else cause)
        except Exception as mistake:
            raise stage.failure(mistake, during="retry_on") from None
        if not isinstance(verdict, bool) and self.pacer is not None:
            self.pacer.pause(verdict)
        if verdict is False or not self.count:
            raise error
        if tries > self.count:
            raise StepError(f"{named or step}, after {tries} tries,", cause) from None
        if verdict is not True:
            return 0.0
        # Calls that failed together should not all come back together.
        pause = self.backoff * 2 ** min(tries - 1, 32) * _jitter.uniform(1, 1.25)
        return min(pause, max(_LONGEST_PAUSE, self.backoff))

    def _judge(self, cause: Any) -> bool | float:
        if not callable(self.verdict):
            return isinstance(cause, self.verdict)
        if (verdict := self.verdict(cause)) is None or isinstance(verdict, bool | np.bool_):
            return bool(verdict)
        return max(checks.number("its result", verdict, high=1e6), 0.0)


def _checked_retry_on(retry_on: Any) -> Any:
    if callable(retry_on) and not isinstance(retry_on, type):
        if is_async(retry_on) or not accepts(retry_on, 1):
            raise TypeError("a retry_on function must be a plain one that takes the exception")
        return retry_on
    kinds = tuple(retry_on) if isinstance(retry_on, list | tuple | set) else (retry_on,)
    if not (kinds and all(isinstance(k, type) and issubclass(k, Exception) for k in kinds)):
        allowed = "an exception type, a tuple of them, or a function"
        raise checks.wrong_type("retry_on", allowed, retry_on)
    return kinds
