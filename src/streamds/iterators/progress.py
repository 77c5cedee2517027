"""How far the consumer of a run has come, kept where the iterator's finalizer can use it."""

import time
from dataclasses import replace

from streamds.core.selection import Selection
from streamds.core.tolerance import BadRow
from streamds.engine.request import Request
from streamds.engine.run import Run
from streamds.iterators.epochs import Tally
from streamds.resume.state import Position


class Progress:
    """Its `position` is where the current epoch was entered.

    Attributes:
        received: The rows that have left the run since then.
    """

    def __init__(self, run: Run, tally: Tally) -> None:
        self.run = run
        self.started = False
        self.received = 0
        self._tally = tally
        self._position: Position | None = None
        self._has_ended = False
        self._between_epochs = False

    @property
    def position(self) -> Position:
        # Asked for only now, so that an iterator which this one replaces has ended by then.
        self._position = self._position or Position(self._tally.next_epoch())
        return self._position

    @position.setter
    def position(self, position: Position) -> None:
        self._position = position

    @property
    def is_finished(self) -> bool:
        return self._position is not None and self._position.epochs_done == self.run.epochs

    def bad_rows(self) -> list[BadRow]:
        """Leaving out those of an epoch that has only been prefetched."""
        if self._position is None:
            return []
        end = self._position.epoch.number + (not self._between_epochs)
        found = (row for stage in self.run.root.planned()[::-1] for row in stage.bad_rows.copy())
        return sorted((row for row in found if row.epoch < end), key=lambda row: row.epoch)

    def start(self, *, on_this_loop: bool) -> None:
        position = self.position
        if self.is_finished:
            return
        self.run.leave_out(position.epochs_done)
        first = Request(position.epoch, Selection(position.rows), dealt=position.dealt)
        (self.run.start_here if on_this_loop else self.run.start_on_thread)(first)
        self.started = True

    def begin_epoch(self) -> None:
        if self._between_epochs:
            self._between_epochs = False
            self.run.ask_for_next_epoch()

    def end_epoch(self, asked: float) -> None:
        self._mark_used()
        for stage in self.run.root.planned():
            stage.notes.epochs.pop(self.position.epoch.number, None)
        self._position, self.received = self.position.next_epoch(), 0
        self._between_epochs = True
        if self.is_finished:
            self.run.linger()
        for listener in self.run.listeners:
            listener.epoch_end(asked or time.monotonic(), time.monotonic())
            if self.is_finished:
                listener.end()

    def end(self, *, for_good: bool = False) -> None:
        """`for_good` also ends worker processes that are waiting for the next iterator."""
        self._mark_used()
        self._has_ended = True
        for listener in self.run.listeners:
            listener.end()
        if self.started:
            self.run.stop(even_lingering=for_good)

    def delivered(self, held_back: int) -> Position:
        """The consumer's position, given how many of the received rows it has not had."""
        return replace(self.position, rows=self.position.rows + self.received - held_back)

    def _mark_used(self) -> None:
        if self.started and not self._has_ended and (self.received or self.position.has_begun):
            self._tally.mark_used(self.position.epoch.number)
