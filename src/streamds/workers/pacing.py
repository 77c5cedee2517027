"""Spacing out the starts of an op's calls."""

import asyncio
import time
from typing import Any

from streamds.core.locks import CopyableLock

# Timers fire late, and that much lost time may be made up.
_SLACK_SECONDS = 0.002


class Pacer:
    """Belongs to the op, since its limit is the server's: all iterators of the op share it."""

    def __init__(self, calls_per_second: float | None) -> None:
        self._rate = calls_per_second
        self._lock = CopyableLock()
        self._next_start = 0.0

    def __reduce__(self) -> Any:
        return type(self), (self._rate,)  # Another process has another clock.

    def pause(self, seconds: float) -> None:
        """Let no call start for so long."""
        with self._lock:
            self._next_start = max(self._next_start, time.monotonic() + seconds)

    async def wait(self, in_line: asyncio.Lock) -> None:
        """Until a call may start. Those that hold `in_line` in common go in their order."""
        async with in_line:
            while (seconds := self._try_to_start()) > 0:
                await asyncio.sleep(seconds)

    def _try_to_start(self) -> float:
        with self._lock:
            now = time.monotonic()
            if now < self._next_start:
                return self._next_start - now
            if self._rate is not None:
                self._next_start = max(self._next_start, now - _SLACK_SECONDS) + 1 / self._rate
            return 0.0
