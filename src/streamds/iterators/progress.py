"""How far an iterator's consumer has come in its run."""

import time
from dataclasses import replace

from streamds.checkpoint.state import IteratorPosition
from streamds.core.error_policy import BadRow
from streamds.graph.request import Request
from streamds.graph.selection import Selection
from streamds.iterators.epochs import Tally
from streamds.runtime.queues import Delivery
from streamds.runtime.run import Run


class Progress:
    """Its `position` is where the current epoch was entered.

    Attributes:
        received: The rows that have left the run since then.
        deliveries: How many chunks and epoch ends have left the run in all.
        oldest: An earlier position than the consumer's that a state may yet be saved from.
    """

    def __init__(self, run: Run, tally: Tally) -> None:
        self.run = run
        self.started = False
        self.received = self.deliveries = 0
        self.oldest: IteratorPosition | None = None
        self._tally = tally
        self._position: IteratorPosition | None = None
        self._has_ended = False
        self._between_epochs = False

    @property
    def position(self) -> IteratorPosition:
        # Asked for only now, so that an iterator which this one replaces has ended by then.
        self._position = self._position or IteratorPosition(self._tally.next_epoch())
        return self._position

    @position.setter
    def position(self, position: IteratorPosition) -> None:
        self._position = position

    @property
    def is_finished(self) -> bool:
        return self._position is not None and self._position.epochs_done == self.run.epochs

    def bad_rows(self) -> list[BadRow]:
        """Leaving out those of an epoch that has only been prefetched."""
        if self._position is None:
            return []
        end = self._position.epoch.number + (not self._between_epochs)
        found = (row for stage in self.run.root.walk()[::-1] for row in stage.bad_rows.copy())
        return sorted((row for row in found if row.epoch < end), key=lambda row: row.epoch)

    def start(self, *, on_this_loop: bool) -> None:
        position = self.position
        if self.is_finished or self.started:
            return
        self.run.leave_out(position.epochs_done)
        first = Request(position.epoch, Selection(position.rows), dealt=position.dealt)
        (self.run.start_here if on_this_loop else self.run.start_on_thread)(first)
        self.started = True

    def begin_epoch(self) -> None:
        if self._between_epochs:
            self.run.ask_for_epoch(self.position.epoch.number)
            self._between_epochs = False

    def trim_logs(self) -> None:
        oldest, newer = (self.position, self.received) if self.oldest is None else (self.oldest, 0)
        self.run.trim_logs(oldest.epoch.number, oldest.rows + newer)

    def end_epoch(self, delivery: Delivery, asked: float) -> None:
        self._mark_used()
        following = self.position.next_epoch()
        is_last = following.epochs_done == self.run.epochs
        if is_last:
            self.run.linger()
        for listener in self.run.listeners:
            listener.epoch_end(asked or time.monotonic(), time.monotonic())
            if is_last:
                listener.end()
        if is_last:
            self.run.join()
        self._position, self.received, self.deliveries = following, 0, delivery.number
        self._between_epochs = True

    def end(self, *, for_good: bool = False) -> None:
        """`for_good` also ends worker processes that are waiting for the next iterator."""
        self._mark_used()
        self._has_ended = True
        for listener in self.run.listeners:
            listener.end()
        if self.started:
            self.run.stop(even_lingering=for_good)

    def delivered(self, held_back: int) -> IteratorPosition:
        """The consumer's position, given how many of the received rows it has not had."""
        return replace(self.position, rows=self.position.rows + self.received - held_back)

    def _mark_used(self) -> None:
        if self.started and not self._has_ended and (self.received or self.position.has_begun):
            self._tally.mark_used(self.position.epoch.number)
