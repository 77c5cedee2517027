"""The iterator that ``create_dict_iterator`` and ``create_tuple_iterator`` return."""

import asyncio
import os
import threading
import time
import weakref
from collections import deque
from typing import Any, Generic, Self, TypeVar

from streamds.core import checks, settings
from streamds.core.chunk import Chunk
from streamds.core.errors import InputError, PipelineError
from streamds.engine import sizes
from streamds.engine.node import Node
from streamds.engine.outlet import Signal
from streamds.engine.request import Request
from streamds.engine.run import Run
from streamds.iterators.epochs import EpochClock, Tally
from streamds.iterators.rows import RowFormat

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
        root: Node,
        clock: EpochClock,
        row_format: RowFormat,
        num_epochs: int,
        *,
        stays_exhausted: bool = False,
    ) -> None:
        if checks.is_integer(num_epochs) and num_epochs == 0:
            raise InputError("num_epochs must be -1 (no limit) or at least 1, got 0")
        self._epochs = checks.count_or_all("num_epochs", num_epochs)
        self._root = root
        self._format = row_format
        self._stays_exhausted = stays_exhausted
        self._settings = settings.current()
        self._tally = clock.tally(self._settings)
        self._rows: deque[RowT] = deque()
        self._starting = threading.Lock()
        self._progress: _Progress | None = None
        self._is_async: bool | None = None
        self._pid = 0
        self._turn_began = 0.0
        self._error: PipelineError | None = None
        self._closed = False

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> RowT:
        if self._is_async is not False or self._pid != os.getpid():
            self._start(is_async=False)
        try:
            while not self._rows:
                run = self._run_to_read()
                if run is None or not self._accept(run, run.outlet.get()):
                    if run is not None and self._is_finished():
                        run.join()
                    raise StopIteration
            return self._rows.popleft()
        except PipelineError as error:
            self._fail(error).join()
            raise

    async def __anext__(self) -> RowT:
        if self._is_async is not True or self._pid != os.getpid():
            self._start(is_async=True)
        try:
            if time.perf_counter() - self._turn_began > _LOOP_TURN_SECONDS:
                await asyncio.sleep(0)
                self._turn_began = time.perf_counter()
            while not self._rows:
                run = self._run_to_read()
                if run is None or not self._accept(run, await run.outlet.aget()):
                    if run is not None and self._is_finished():
                        await run.ajoin()
                    raise StopAsyncIteration
            return self._rows.popleft()
        except PipelineError as error:
            await self._fail(error).ajoin()
            raise
        finally:
            del self  # Or a cancelled task's traceback would keep the pipeline running.

    def __len__(self) -> int:
        """The rows in an epoch. A TypeError if that is unknown without reading."""
        return sizes.length(self._root)

    def __bool__(self) -> bool:
        return True

    def close(self) -> None:
        """Stop the pipeline. After a plain ``for``, wait up to a second for it to clean up."""
        if (run := self._stop()) is not None:
            run.join()

    async def aclose(self) -> None:
        """Stop the pipeline and wait for it to clean up."""
        if (run := self._stop()) is not None:
            await run.ajoin()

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

    def _start(self, *, is_async: bool) -> None:
        if self._pid not in (0, os.getpid()):
            raise RuntimeError(
                "this iterator was started in another process; create a new one after forking"
            )
        with self._starting:
            if self._is_async is None and not self._closed:
                # Asked only now, so that an iterator which this one replaces has ended by then.
                epoch = self._tally.next_epoch()
                run = Run(self._root, self._settings, Request(epoch), self._epochs)
                run.start_here() if is_async else run.start_on_thread()
                self._progress = _Progress(run, self._tally, epoch.number)
                weakref.finalize(self, self._progress.end).atexit = False
                self._is_async, self._pid = is_async, os.getpid()
        if self._is_async == (not is_async):
            used, now = ("for", "async for") if is_async else ("async for", "for")
            raise RuntimeError(f"this iterator began with `{used}`; create a new one for `{now}`")

    def _run_to_read(self) -> Run | None:
        if self._error is not None:
            raise self._error
        if self._closed or self._progress is None:
            raise RuntimeError("this iterator is closed; create a new one")
        if self._is_finished():
            if self._stays_exhausted:
                return None
            raise RuntimeError(
                f"this iterator has given its {self._epochs} epoch(s); "
                "create a new one, or pass a larger num_epochs"
            )
        self._progress.begin_epoch()
        return self._progress.run

    def _accept(self, run: Run, item: Chunk | Signal) -> bool:
        """Take in what came from the outlet. False at the end of an epoch."""
        assert self._progress is not None
        if isinstance(item, Chunk):
            self._progress.has_rows = True
            self._rows.extend(self._format.rows(item, run.columns))
            return True
        self._progress.end_epoch()
        return False

    def _is_finished(self) -> bool:
        return self._progress is not None and self._progress.epochs_done == self._epochs

    def _fail(self, error: PipelineError) -> Run:
        assert self._progress is not None
        self._error = error
        self._progress.end()
        return self._progress.run

    def _stop(self) -> Run | None:
        self._closed = True
        self._rows.clear()
        if self._progress is None or self._pid != os.getpid():
            return None
        self._progress.end()
        self._progress.run.outlet.discard()
        return self._progress.run


class _Progress:
    """How far the consumer has come. Kept apart so that a finalizer can use it."""

    def __init__(self, run: Run, tally: Tally, first_epoch: int) -> None:
        self.run = run
        self.epochs_done = 0
        self.has_rows = False
        self._tally = tally
        self._first_epoch = first_epoch
        self._between_epochs = False

    def begin_epoch(self) -> None:
        if self._between_epochs:
            self._between_epochs = False
            self.run.ask_for_next_epoch()

    def end_epoch(self) -> None:
        self._mark_used()
        self.epochs_done += 1
        self.has_rows, self._between_epochs = False, True

    def end(self) -> None:
        self._mark_used()
        self.run.stop()

    def _mark_used(self) -> None:
        if self.has_rows:
            self._tally.mark_used(self._first_epoch + self.epochs_done)
