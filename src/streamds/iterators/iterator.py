"""The iterator that ``create_dict_iterator`` and ``create_tuple_iterator`` return."""

import asyncio
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from streamds.checkpoint.passes import restore_passes
from streamds.checkpoint.state import IteratorPosition
from streamds.core import checks, settings
from streamds.core.chunk import Chunk
from streamds.core.error_policy import BadRow
from streamds.core.errors import InputError, PipelineError
from streamds.graph import facts
from streamds.graph.node import Node
from streamds.graph.request import Request
from streamds.graph.selection import Selection
from streamds.iterators.epochs import EpochClock, Tally
from streamds.iterators.rows import RowFormat
from streamds.runtime import counting
from streamds.runtime.queues import Signal
from streamds.runtime.run import Run, announce
from streamds.runtime.stage import Stage

if TYPE_CHECKING:
    from streamds.checkpoint.checkpointer import Checkpointer

RowT = TypeVar("RowT")

# An async consumer whose rows are always ready would never let the stages on its loop run.
_LOOP_TURN_SECONDS = 0.001


class DatasetIterator(Generic[RowT]):
    """Rows of a dataset, for ``for`` or for ``async for``, whichever is used first.

    Each loop gives one epoch, and a loop after ``break`` carries on where that left off. The
    pipeline starts with the first row asked for. It stops after the last epoch, on an error, on
    `close`, or when the iterator is dropped. Cancelling a wait for a row loses no row.

    Example:
        >>> data = ds.NumpySlicesDataset({"x": [1, 2]}, shuffle=False)
        >>> with data.create_dict_iterator(num_epochs=2, output_numpy=True) as rows:
        ...     [[int(row["x"]) for row in rows] for _ in range(2)]
        [[1, 2], [1, 2]]
    """

    def __init__(
        self,
        graph: Node,
        root: Node,
        clock: EpochClock,
        row_format: RowFormat,
        num_epochs: int,
        *,
        stays_exhausted: bool = False,
    ) -> None:
        """`graph` is the dataset's, and `root` has the iterator's own ops on top of that."""
        if checks.is_integer(num_epochs) and num_epochs == 0:
            raise InputError("num_epochs must be -1 (no limit) or at least 1, got 0")
        epochs, current = checks.count_or_all("num_epochs", num_epochs), settings.current()
        self._graph = graph
        self._revisions = facts.revisions(graph)
        self._tally = clock.tally(current)
        self._format = row_format
        self._stays_exhausted = stays_exhausted
        self._starting = threading.Lock()
        self._turn_began = 0.0
        self._closed = False
        self._saver: Checkpointer | None = None
        self._use(Run(root, current, epochs))
        if self._tally.step:
            rows = (
                None
                if facts.is_endless(graph)
                else counting.count_delivered(graph, self._tally.next_epoch())
            )
            self._go_to(self._tally.position_at_step(rows, is_one_of_many=epochs == 1))

    def _use(self, run: Run) -> None:
        self._run = run
        self._progress = _Progress(run, self._tally)
        self._rows: deque[RowT] = deque()
        self._is_async: bool | None = None
        self._pid = 0
        self._error: PipelineError | None = None
        self._finalizer = weakref.finalize(self, self._progress.end)
        self._finalizer.atexit = False
        run.handed_over = self._rows
        announce(run)

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> RowT:
        if self._is_async is not False or self._pid != os.getpid():
            self._start(is_async=False)
        run = self._run
        asked = time.monotonic() if run.listeners else 0.0
        try:
            while not self._rows:
                if not self._has_more() or not self._accept(run.output.get(), asked):
                    if self._progress.is_finished:
                        run.join()
                    raise StopIteration
        except PipelineError as error:
            self._fail(error)
            run.join()
            raise
        except KeyboardInterrupt:
            del self  # A notebook keeps the traceback, which would keep the pipeline running.
            raise
        return self._observed_row(asked) if asked else self._rows.popleft()

    async def __anext__(self) -> RowT:
        if self._is_async is not True or self._pid != os.getpid():
            self._start(is_async=True)
        run = self._run
        asked = time.monotonic() if run.listeners else 0.0
        try:
            if time.perf_counter() - self._turn_began > _LOOP_TURN_SECONDS:
                await asyncio.sleep(0)
                self._turn_began = time.perf_counter()
            while not self._rows:
                if not self._has_more() or not self._accept(await run.output.aget(), asked):
                    if self._progress.is_finished and self._progress.started:
                        await run.ajoin()
                    raise StopAsyncIteration
            return self._observed_row(asked) if asked else self._rows.popleft()
        except PipelineError as error:
            self._fail(error)
            await run.ajoin()
            raise
        finally:
            del self  # Or a cancelled task's traceback would keep the pipeline running.

    def __len__(self) -> int:
        """The rows in an epoch. A TypeError if that is unknown without reading."""
        return counting.length(self._run.root.node)

    def __bool__(self) -> bool:
        return True

    @property
    def skipped(self) -> list[BadRow]:
        """The rows that failed and were skipped or replaced, up to each op's latest 100,000.

        In the middle of an epoch it may include some that have only been prefetched.
        """
        return self._progress.bad_rows()

    def state_dict(self) -> dict[str, Any]:
        """Where the iterator stands, as JSON data. Rows that are only prefetched do not count.

        The first call looks at the source's files, and may block. Later ones are quick.
        """
        return self._checkpointer().save(self._position())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Do from now on what the iterator that gave `state` would have done next.

        A state from another pipeline, or from other files, is a ValueError that names the
        difference. Of your functions only the names are compared. Workers, executors and the
        device may differ.
        """
        if self._closed:
            raise RuntimeError("this iterator is closed; create a new one")
        self._check_process()
        accepted = self._checkpointer().accept(state)
        self._go_to(accepted.position)
        restore_passes(self._graph_stage(), accepted)
        self._tally.follow(accepted.position)

    def close(self) -> None:
        """Stop the pipeline. After a plain ``for``, wait up to a second for it to clean up."""
        if self._stop():
            self._run.join()

    async def aclose(self) -> None:
        """Stop the pipeline and wait for it to clean up."""
        if self._stop():
            await self._run.ajoin()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __reduce__(self) -> Any:
        raise TypeError("an iterator cannot be pickled or copied; create one from the dataset")

    def _position(self) -> IteratorPosition:
        return self._progress.delivered(len(self._rows))

    def _graph_stage(self) -> Stage:
        return next(stage for stage in self._run.stages if stage.node is self._graph)

    def _checkpointer(self) -> "Checkpointer":
        from streamds.checkpoint.checkpointer import Checkpointer

        if facts.revisions(self._graph) != self._revisions:
            raise RuntimeError(
                "a sampler was changed after this iterator was created, so no state fits both; "
                "create a new iterator"
            )
        self._saver = self._saver or Checkpointer(self._graph_stage())
        return self._saver

    def _go_to(self, position: IteratorPosition) -> None:
        run = self._run
        if run.epochs is not None and position.epochs_done > run.epochs:
            raise InputError(
                f"{position.epochs_done} epoch(s) have been done, which is more than this "
                f"iterator's num_epochs of {run.epochs}"
            )
        if self._is_async is not None:
            self._finalizer()
            run.join()
            self._use(Run(run.root.node, run.root.settings, run.epochs))
            self._saver = None
        self._progress.position = position

    def _check_process(self) -> None:
        if self._pid not in (0, os.getpid()):
            raise RuntimeError(
                "this iterator was started in another process; create a new one after forking"
            )

    def _start(self, *, is_async: bool) -> None:
        self._check_process()
        with self._starting:
            if self._is_async is None and not self._closed:
                self._progress.start(on_this_loop=is_async)
                self._is_async, self._pid = is_async, os.getpid()
        if self._is_async == (not is_async):
            used, now = ("for", "async for") if is_async else ("async for", "for")
            raise RuntimeError(f"this iterator began with `{used}`; create a new one for `{now}`")

    def _has_more(self) -> bool:
        if self._error is not None:
            raise self._error
        if self._closed:
            raise RuntimeError("this iterator is closed; create a new one")
        if self._progress.is_finished:
            if self._stays_exhausted:
                return False
            raise RuntimeError(
                f"this iterator has given its {self._run.epochs} epoch(s); "
                "create a new one, or pass a larger num_epochs"
            )
        self._progress.begin_epoch()
        return True

    def _accept(self, item: Chunk | Signal, asked: float) -> bool:
        """Take in what came from the output queue. False at the end of an epoch."""
        if isinstance(item, Chunk):
            rows, count = self._format.rows(item, self._run.columns), len(item)
            # With no call between these two, a signal handler that saves sees both or neither.
            self._rows += rows
            self._progress.received += count
            return True
        self._progress.end_epoch(asked)
        return False

    def _observed_row(self, asked: float) -> RowT:
        row, received = self._rows.popleft(), time.monotonic()
        for listener in self._run.listeners:
            listener.step(asked, received)
        return row

    def _fail(self, error: PipelineError) -> None:
        self._error = error
        self._progress.end()

    def _stop(self) -> bool:
        """True if there is a run in this process to wait for."""
        self._closed = True
        self._progress.end(for_good=True)
        self._progress.received -= len(self._rows)
        self._rows.clear()
        if self._pid != os.getpid() or not self._progress.started:
            return False
        self._run.output.discard()
        return True


class _Progress:
    """Its `position` is where the current epoch was entered.

    Attributes:
        received: The rows that have left the run since then.
    """

    def __init__(self, run: Run, tally: Tally) -> None:
        self.run = run
        self.started = False
        self.received = 0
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
        for stage in self.run.root.walk():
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

    def delivered(self, held_back: int) -> IteratorPosition:
        """The consumer's position, given how many of the received rows it has not had."""
        return replace(self.position, rows=self.position.rows + self.received - held_back)

    def _mark_used(self) -> None:
        if self.started and not self._has_ended and (self.received or self.position.has_begun):
            self._tally.mark_used(self.position.epoch.number)
