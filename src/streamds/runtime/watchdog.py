"""Saying which row is stuck, and where. It has a thread, since the loop may be what is stuck."""

import contextlib
import queue
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from streamds.core.failures import place_in_data
from streamds.core.stacks import stuck_at
from streamds.runtime.stage import Stage
from streamds.runtime.workers import Underway

_LOOKS_PER_LIMIT = 10


@dataclass
class _Sighting:
    since: float
    report_after: float


class Watchdog:
    """Warns of a call that has lasted `limit` seconds, and again each time that doubles.

    Args:
        fail: Ends the run. It is given the warning, if the user has made warnings errors.
    """

    def __init__(self, root: Stage, limit: float, fail: Callable[[Exception], None]) -> None:
        self._root = root
        self._limit = limit
        self._fail = fail
        self._stop: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._seen: dict[object, _Sighting] = {}
        self.thread = threading.Thread(target=self._watch, name="streamds-watchdog", daemon=True)

    def stop(self) -> None:
        """It takes no lock, so a finalizer may call it."""
        self._stop.put(None)
        self._fail = lambda stall: None  # Or the run, and its rows, would be in a cycle with this.

    def _watch(self) -> None:
        while True:
            with contextlib.suppress(queue.Empty):
                return self._stop.get(timeout=self._limit / _LOOKS_PER_LIMIT)
            for report in list(self._look()):
                try:
                    warnings.warn(report, RuntimeWarning, stacklevel=1)
                except RuntimeWarning as error:
                    return self._fail(error)

    def _look(self) -> Iterator[str]:
        before, self._seen, now = self._seen, {}, time.monotonic()
        for stage in self._root.walk(subpipelines=True):
            due = []
            for call in () if stage.counters.paused.count else list(stage.workers.underway):
                # It may finish, and its worker may be closed, while it is being looked at.
                with contextlib.suppress(IndexError, OSError):
                    row = call.row()
                    seen = before.get((call, row)) or _Sighting(now, self._limit)
                    self._seen[call, row] = seen
                    if now - seen.since >= seen.report_after:
                        seen.report_after *= 2
                        place = place_in_data(*row)
                        due.append((row[0] or 0, _report(stage, call, place, now - seen.since)))
            if due:
                yield min(due)[1]  # The earliest row is the one that holds up the output.


def _report(stage: Stage, call: Underway, place: str, seconds: float) -> str:
    doubt = "" if call.knows_row else ", or on a row soon after it,"
    where = stuck_at(call.stack()) or "in a worker that cannot be looked into"
    return f"{stage} has been stuck{place}{doubt} for {seconds:.1f} s, {where}"
