"""The iterator that ``create_dict_iterator`` and ``create_tuple_iterator`` return."""

import asyncio
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from streamds.checkpoint.state import IteratorPosition
from streamds.core import checks, settings
from streamds.core.error_policy import BadRow
from streamds.core.errors import InputError, PipelineError
from streamds.graph import facts
from streamds.graph.node import Node
from streamds.graph.request import Request
from streamds.graph.selection import Selection
from streamds.iterators.epochs import EpochClock, Tally
from streamds.iterators.rows import RowFormat
from streamds.runtime import counting
from streamds.runtime.pass_log import PassLog
from streamds.runtime.queues import Delivery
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
        self._refilling = threading.RLock()
        self._turn_began = 0.0
        self._closed = False
        self._saver: Checkpointer | None = None
        self._use(Run(root, current, epochs))
        if self._tally.step:
            self._go_to(self._tally.position_at_step(graph, is_one_of_many=epochs == 1))

    def _use(self, run: Run) -> None:
        self._run = run
        self._progress = _Progress(run, self._tally)
        self._rows: deque[RowT] = deque()
        self._is_async: bool | None = None
        self._pid = 0
        self._is_fresh = True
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
                with self._refilling:
                    if self._rows:
                        break
                    if (has_more := self._refill(asked)) is False:
                        raise StopIteration
                    if has_more is None:
                        run.output.wait()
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
                if (has_more := self._refill(asked)) is False:
                    if self._progress.is_finished and self._progress.started:
                        await run.ajoin()
                    raise StopAsyncIteration
                if has_more is None:
                    await run.output.until_ready()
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
        return self._save(self._position())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Do from now on what the iterator that gave `state` would have done next.

        A state from another pipeline, or from other files, is a ValueError that names the
        difference. Of your functions only the names are compared. Workers, executors and the
        device may differ.
        """
        from streamds.checkpoint.checkpointer import load_run_states

        if self._closed:
            raise RuntimeError("this iterator is closed; create a new one")
        self._check_process()
        accepted = self._checkpointer().accept(state)
        self._go_to(accepted.position)
        log = accepted.log
        for _ in self._own_ops():
            log = PassLog(below={(0, 0): log})
        self._run.restore_log(accepted.position.epoch.number, log)
        load_run_states(self._graph_stage(), accepted)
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

    def _save(self, position: IteratorPosition) -> dict[str, Any]:
        log = self._run.log_of(position.epoch.number)
        for _ in self._own_ops():
            log = log.of((0, 0))
        return self._checkpointer().save(position, log)

    def _own_ops(self) -> range:
        """Those that the iterator has added on top of the dataset's, which a state leaves out."""
        return range(self._run.root.node.depth - self._graph.depth)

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
        if not self._is_fresh:
            self._finalizer()
            run.join()
            self._use(Run(run.root.node, run.root.settings, run.epochs))
            self._saver = None
        self._progress.position, self._is_fresh = position, False

    def _check_process(self) -> None:
        if self._pid not in (0, os.getpid()):
            raise RuntimeError(
                "this iterator was started in another process; create a new one after forking"
            )

    def _start(self, *, is_async: bool) -> None:
        self._check_process()
        with self._starting:
            if self._is_async is None and not self._closed:
                self._is_fresh = False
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

    def _refill(self, asked: float) -> bool | None:
        """Take in the run's next delivery. False at the end of an epoch, and None if there is none.

        Ctrl-C may strike at any call, so each step can be repeated until the one that commits it.
        """
        progress, output = self._progress, self._run.output
        if not self._has_more():
            return False
        if (delivery := output.after(progress.deliveries)) is None:
            return None
        progress.trim_logs()
        if delivery.chunk is None:
            progress.end_epoch(delivery, asked)
            return False
        rows, count = self._format.rows(delivery.chunk, self._run.columns), len(delivery.chunk)
        # With no call among these, Ctrl-C and a signal handler that saves see all or none.
        self._rows += rows
        progress.received += count
        progress.deliveries = delivery.number
        output.release(delivery.number)
        return True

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


class Control:
    """What the device queue and DataLoader may do with an iterator, beyond what users can."""

    def __init__(self, iterator: DatasetIterator[Any]) -> None:
        self._iterator = iterator
        self.init_step = iterator._tally.step

    @property
    def position(self) -> IteratorPosition:
        return self._iterator._position()

    @property
    def root(self) -> Stage:
        return self._iterator._run.root

    def start(self) -> None:
        """Start on a thread, before any row is asked for."""
        self._iterator._start(is_async=False)

    def waiter(self) -> Callable[[], None]:
        """Waits for the run's threads if it has been stopped. It keeps no iterator alive."""
        reference = weakref.ref(self._iterator._run)

        def wait() -> None:
            if (run := reference()) is not None and run.is_stopping:
                run.join()

        return wait

    def keep_from(self, position: IteratorPosition | None) -> None:
        """Let `state_at` go back that far or, for None, only to the latest row."""
        self._iterator._progress.oldest = position

    def state_at(self, position: IteratorPosition) -> dict[str, Any]:
        return self._iterator._save(position)


class _Progress:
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
