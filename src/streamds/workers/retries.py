"""Trying a row again after it fails. Each try has the row's own inputs and draws afresh."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Self

from streamds.core import checks
from streamds.core.cells import copy_cell
from streamds.core.chunk import Chunk
from streamds.core.failures import Failed, StepError, unwrap_step
from streamds.core.randomness import draws, row_in_hand
from streamds.runtime.stage import Stage
from streamds.workers.on_threads import Work
from streamds.workers.row_buffer import RowBuffer

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 30.0
_NAP_SECONDS = 0.05
_jitter = random.SystemRandom()


@dataclass(frozen=True)
class Retries:
    """`count` more tries, `backoff` seconds after the first and twice as long after each next."""

    count: int = 0
    backoff: float = 0.0

    @classmethod
    def checked(cls, retries: Any, backoff: Any) -> Self:
        count = checks.integer("retries", retries, 0)
        if backoff is None:
            return cls(count, _FIRST_PAUSE)
        if not count:
            raise ValueError("retry_backoff needs retries")
        return cls(count, checks.number("retry_backoff", backoff, 0, 1e6))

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
                    until = time.monotonic() + self._pause_after(tries, error, step)
                    while (left := until - time.monotonic()) > 0 and not stage.workers.closed:
                        time.sleep(min(left, _NAP_SECONDS))
                    if stage.workers.closed:
                        raise

        return retried if self.count else work

    def awaited(
        self, function: Callable[..., Awaitable[Any]], step: str | None
    ) -> Callable[..., Awaitable[Any]]:
        async def retried(*values: Any) -> Any:
            tries = 0
            while True:
                row_in_hand.set(draws().pinned())
                try:
                    return await function(*map(copy_cell, values))
                except Exception as error:
                    await asyncio.sleep(self._pause_after(tries := tries + 1, error, step))

        return retried if self.count else function

    def _pause_after(self, tries: int, error: Exception, step: str | None) -> float:
        """Raises if there is to be no other try."""
        cause, named = unwrap_step(error)
        if isinstance(cause, Failed) or not isinstance(cause, Exception):
            raise error
        if tries > self.count:
            raise StepError(f"{named or step}, after {tries} tries,", cause) from None
        return self.pause(tries)

    def pause(self, tries: int) -> float:
        """The seconds to wait after so many tries."""
        # Calls that failed together should not all come back together.
        pause = self.backoff * 2 ** min(tries - 1, 32) * _jitter.uniform(1, 1.25)
        return min(pause, max(_LONGEST_PAUSE, self.backoff))
