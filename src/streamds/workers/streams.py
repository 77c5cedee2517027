"""Reading a user's iterator, blocking or async, so that a ready row never waits for the next."""

import asyncio
import functools
import inspect
import itertools
import threading
import time
import warnings
from collections.abc import AsyncIterator, Iterator
from typing import Any

from streamds.core.chunk import Chunk, Origin
from streamds.core.columns import Column
from streamds.core.errors import describe
from streamds.core.randomness import RowRandom, row_in_hand
from streamds.core.stacks import stack_of_coroutine
from streamds.graph.node import Chunks, Names
from streamds.runtime.cancellation import finishes_within, is_interruption
from streamds.runtime.counters import Cost
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage
from streamds.runtime.trio_callers import rows_from_trio, serves_trio
from streamds.runtime.workers import Outcome, RowFinder
from streamds.workers.fusion import MAPPED, Fusion
from streamds.workers.row_buffer import RowBuffer
from streamds.workers.row_rules import RowRule

# An async generator that never suspends holds the caller's loop. It gets this long at a stretch.
_LOOP_TURN_SECONDS = 0.001

_END = object()


async def stream_rows(
    current: Pass,
    iterator: Iterator[Any] | AsyncIterator[Any],
    names: Names,
    rule: RowRule,
    first: int = 0,
    random: RowRandom | None = None,
    fusion: Fusion | None = None,
) -> Chunks:
    """The rows of an iterator, numbered from `first`. A generator is closed when the pass ends."""
    stage = current.stage
    sizer, end, position = stage.workers.sizer, current.rows.end, first
    random = random or RowRandom(current.row_key, lambda: position + rows.count)
    reader: _ThreadReader | _TaskReader
    if hasattr(iterator, "__anext__"):
        reader = _TaskReader(current, iterator, random)  # type: ignore[arg-type]
        fusion = None
    else:
        reader = _ThreadReader(stage, iterator, random)

    def next_buffer(start: int) -> RowBuffer:
        count = sizer.next_size(start, current.request.hints.batch_size)
        count = count if end is None else min(count, end - start)
        # The first row is the source's own, for a state to compare.
        if fusion is not None and start and fusion.takes_next(stage):
            return _FusedBuffer(fusion, count, sizer.max_bytes)
        return RowBuffer(names, count, sizer.max_bytes, rule)

    def take() -> list[Chunk]:
        taken, columns = rows.take()
        is_empty = taken.start == taken.stop
        return [] if is_empty else [Chunk.starting_at(position + taken.start, columns)]

    rows = next_buffer(first)
    try:
        done = reader.fill(rows)
        while True:
            nbytes = 0
            if not await finishes_within(done, current.request.max_delay):
                rows.interrupt()
                chunks = take()
                nbytes = sum(chunk.nbytes for chunk in chunks)
                while chunks:
                    yield chunks.pop()
            outcome = await asyncio.shield(done)
            chunks = take()
            position += rows.count
            sizer.record(rows.count, nbytes + sum(c.nbytes for c in chunks), outcome.seconds)
            more = outcome.value and position != end
            rows = next_buffer(position) if more else rows
            # The reader carries on while this chunk waits for room, if the budget allows that.
            reads_ahead = (sizer.row_bytes or 0) <= stage.workers.memory
            if more and reads_ahead:
                done = reader.fill(rows)
            while chunks:
                yield chunks.pop()
            if more and not reads_ahead:
                done = reader.fill(rows)
            if outcome.error is not None:
                raise stage.failure(outcome.error, position)
            if not more:
                return
    finally:
        rows.interrupt()
        reader.close()


class _FusedBuffer(RowBuffer):
    """For the results of the map above."""

    def __init__(self, fusion: Fusion, max_rows: int, max_bytes: int) -> None:
        super().__init__(fusion.columns, max_rows, max_bytes)
        self.fusion = fusion

    def take(self) -> tuple[slice, dict[str, Column]]:
        taken, columns = super().take()
        return taken, {MAPPED: columns[self.fusion.columns[0]]}


class _ThreadReader:
    """Drives a blocking iterator, always from the stage's one thread."""

    def __init__(self, stage: Stage, iterator: Iterator[Any], random: RowRandom) -> None:
        self._stage = stage
        self._iterator = iterator
        self._rows: Iterator[Any] = (
            iterator if inspect.isgenerator(iterator) else _without_rewinding(iterator)
        )
        self._random = random

    def fill(self, rows: RowBuffer) -> asyncio.Future[Outcome]:
        """Fill a buffer. The outcome's value says whether the iterator may have more."""
        return self._stage.workers.submit(
            lambda: self._fill(rows), rows.interrupt, _row_finder(self._random)
        )

    def close(self) -> None:
        # Queued behind the row in hand and not awaited, since that row may never come.
        if inspect.isgenerator(self._iterator):
            self._stage.workers.submit(self._close)

    def _fill(self, rows: RowBuffer) -> bool:
        row_in_hand.set(self._random)
        if not isinstance(rows, _FusedBuffer):
            return rows.extend(self._rows)
        has_more = rows.fusion.fill(rows, self._rows, self._random)
        if rows.fusion.put_back:
            self._rows = itertools.chain([rows.fusion.put_back.pop()], self._rows)
        return has_more

    def _close(self) -> None:
        try:
            self._iterator.close()  # type: ignore[attr-defined]
        except Exception as error:
            _warn_of_failed_cleanup(self._stage, error)


def _row_finder(random: RowRandom) -> RowFinder:
    return lambda ahead: (random.position(), Origin())


def _without_rewinding(iterator: Iterator[Any]) -> Iterator[Any]:
    """Each `for` calls __iter__, which sends many hand-written sources back to their start."""
    while (row := next(iterator, _END)) is not _END:
        yield row


class _TaskReader:
    """Drives an async iterator, always from one task, as its timeouts and contexts require."""

    def __init__(self, current: Pass, iterator: AsyncIterator[Any], random: RowRandom) -> None:
        self._stage = current.stage
        self._iterator = rows_from_trio(iterator) if serves_trio() else iterator
        self._random = random
        self._orders: asyncio.Queue[tuple[RowBuffer, asyncio.Future[Outcome]]] = asyncio.Queue()
        current.spawn(self._serve())

    def fill(self, rows: RowBuffer) -> asyncio.Future[Outcome]:
        done: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._orders.put_nowait((rows, done))
        return done

    def close(self) -> None:
        """Nothing to do: the stage cancels the task, which closes the iterator."""

    async def _serve(self) -> None:
        row_in_hand.set(self._random)
        try:
            while True:
                await self._answer(*await self._orders.get())
        finally:
            if inspect.isasyncgen(self._iterator):
                try:
                    await self._iterator.aclose()
                except Exception as error:
                    _warn_of_failed_cleanup(self._stage, error)

    async def _answer(self, rows: RowBuffer, done: asyncio.Future[Outcome]) -> None:
        more, error, began = False, None, time.perf_counter()
        stage, filling = self._stage, self._fill(rows)
        # Nothing leads from an awaited `anext` to its generator's frame.
        visible = self._iterator if inspect.isasyncgen(self._iterator) else filling
        stack = functools.partial(stack_of_coroutine, visible, threading.get_ident())
        try:
            with stage.counters.working, stage.workers.watching(_row_finder(self._random), stack):
                more = await stage.counters.timing(filling)
        except BaseException as caught:
            error = caught
        done.set_result(Outcome(more, error, time.perf_counter() - began))
        self._stage.counters.charge(Cost(done.result().seconds))
        if error is not None and is_interruption(error):
            raise error
        if asyncio.current_task().cancelling():  # type: ignore[union-attr]
            raise asyncio.CancelledError  # The iterator swallowed or replaced the cancellation.

    async def _fill(self, rows: RowBuffer) -> bool:
        turn_began = time.perf_counter()
        while (row := await anext(self._iterator, _END)) is not _END:
            rows.append(row)
            if rows.full:
                return True
            if time.perf_counter() - turn_began > _LOOP_TURN_SECONDS:
                await asyncio.sleep(0)
                turn_began = time.perf_counter()
        return False


def _warn_of_failed_cleanup(stage: Stage, error: Exception) -> None:
    # The consumer has stopped reading by now, so there is nobody to raise it to.
    message = f"{stage}: closing the source raised {describe(error)}"
    warnings.warn(message, RuntimeWarning, stacklevel=1)
