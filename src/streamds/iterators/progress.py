"""How far the consumer of a run has come, kept where the iterator's finalizer can use it."""

import time

from streamds.engine.request import Request
from streamds.engine.run import Run
from streamds.iterators.epochs import Tally


class Progress:
    def __init__(self, run: Run, tally: Tally) -> None:
        self.run = run
        self.started = False
        self.has_rows = False
        self._tally = tally
        self._first_epoch = 0
        self._epochs_done = 0
        self._between_epochs = False

    @property
    def is_finished(self) -> bool:
        return self._epochs_done == self.run.epochs

    def start(self, *, on_this_loop: bool) -> None:
        # Asked only now, so that an iterator which this one replaces has ended by then.
        epoch = self._tally.next_epoch()
        (self.run.start_here if on_this_loop else self.run.start_on_thread)(Request(epoch))
        self._first_epoch, self.started = epoch.number, True

    def begin_epoch(self) -> None:
        if self._between_epochs:
            self._between_epochs = False
            self.run.ask_for_next_epoch()

    def end_epoch(self, asked: float) -> None:
        self._mark_used()
        self._epochs_done += 1
        self.has_rows, self._between_epochs = False, True
        for listener in self.run.listeners:
            listener.epoch_end(asked or time.monotonic(), time.monotonic())
            if self.is_finished:
                listener.end()

    def end(self) -> None:
        self._mark_used()
        for listener in self.run.listeners:
            listener.end()
        if self.started:
            self.run.stop()

    def _mark_used(self) -> None:
        if self.has_rows:
            self._tally.mark_used(self._first_epoch + self._epochs_done)
