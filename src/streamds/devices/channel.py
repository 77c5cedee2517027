"""What the two ends of a device queue share, besides the rows."""

import asyncio
import threading
from collections.abc import Callable
from typing import NamedTuple

from streamds.core.cells import DType
from streamds.runtime.cancellation import resolve_from_any_thread
from streamds.runtime.queues import Occupancy
from streamds.runtime.stage import Stage


class Receipt(NamedTuple):
    """How one row was sent.

    Attributes:
        types, shapes: Those of its columns on the host.
        fetch_seconds: The wait for it to come from the op before.
        push_seconds: The time to copy it.
        feeding: The queue that it came from, before it was fetched.
    """

    types: list[DType]
    shapes: list[list[int]]
    fetch_seconds: float
    push_seconds: float
    feeding: Occupancy


class Channel:
    """Lets any thread pause the sender. It refers to no iterator, so dropping that ends the run.

    Attributes:
        latest: The receipt of the row that the consumer got last.
        hand_overs: If it is a list, each row's hand-over is left in it, and not done at once.
    """

    def __init__(self) -> None:
        self.latest: Receipt | None = None
        self.hand_overs: list[Callable[[], None]] | None = None
        self._sender: Stage | None = None
        self._under_way = 0
        self._is_paused = False
        self._resumed: asyncio.Future[None] | None = None
        self._lock = threading.Lock()

    @property
    def has_run_dry(self) -> bool:
        """Whether no more rows can arrive until `resume`."""
        with self._lock:
            return self._is_paused and not self._under_way

    def pause(self) -> None:
        with self._lock:
            self._is_paused = True

    def resume(self) -> None:
        with self._lock:
            self._is_paused, resumed, self._resumed = False, self._resumed, None
        if resumed is not None:
            resolve_from_any_thread(resumed)

    async def admit(self, sender: Stage) -> None:
        """Wait until one more row may be sent."""
        while True:
            with self._lock:
                if not self._is_paused:
                    self._under_way += self._sender in (None, sender)
                    return
                resumed = self._resumed = asyncio.get_running_loop().create_future()
            await resumed

    def start_afresh(self, sender: Stage) -> None:
        """Count only a new pipeline's rows. The old one may send another before it has stopped."""
        with self._lock:
            self._sender, self._under_way, self.latest = sender, 0, None

    def deliver(self, receipt: Receipt, hand_over: Callable[[], None]) -> None:
        if receipt is self.latest:  # The consumer was interrupted, and is taking the row again.
            return
        if self.hand_overs is None:
            hand_over()
        else:
            self.hand_overs.append(hand_over)
        with self._lock:
            self._under_way -= 1
            self.latest = receipt
