"""Parallel work on threads, delivered in order."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from streamds.core.cells import Array
from streamds.core.chunk import Chunk
from streamds.core.columns import column_bytes
from streamds.core.randomness import RowRandom, drawing_from
from streamds.graph.node import Chunks
from streamds.graph.request import Hints
from streamds.runtime.cancellation import error_of, finishes_within
from streamds.runtime.passes import Pass
from streamds.runtime.workers import Outcome
from streamds.workers.row_buffer import BatchBlocks, Outputs, RowBuffer

Work: TypeAlias = Callable[[Chunk, RowBuffer], float | None]
"""Appends one result per row of a chunk, stopping early once the buffer is full.

It may give the seconds that the rows took, if its own time includes something else.
"""

# After this long, a job hands over the rows it has finished and gives back those it has not begun.
PATIENCE_SECONDS = 0.1


def call_per_row(
    function: Callable[..., Any],
    arguments: Sequence[Iterable[Any]],
    positions: Array,
    key: int,
    rows: RowBuffer,
) -> None:
    """Append `function`'s result for each row, with that row's randomness in hand."""
    listed = positions.tolist()
    with drawing_from(RowRandom(key, lambda: listed[rows.count])):
        if len(arguments) == 1:
            rows.extend(arguments[0], function)
        else:
            rows.extend(zip(*arguments, strict=True), lambda values: function(*values))


@dataclass
class _Job:
    """Some input rows. `rows` and `done` are set once a worker has been given them."""

    piece: Chunk
    input_bytes: int  # Of one row.
    rows: RowBuffer | None = None
    done: asyncio.Future[Outcome] | None = None
    made_bytes: int = 0


class OrderedWork:
    """Cuts its input into jobs, runs a window of them at once, and yields results in order.

    A job holds its place in the window until it is delivered, so a slow row or a slow consumer
    stops new work and nothing piles up.
    """

    def __init__(self, current: Pass, work: Work, outputs: Outputs) -> None:
        self._current, self._stage = current, current.stage
        self._workers = current.stage.workers
        self._work = work
        self._outputs = outputs
        # Hints are about the op's output, whose positions may not be these rows'.
        hints = Hints() if self._stage.info.row_map.by_content else current.request.hints
        self._batch_size, budget = hints.batch_size, self._stage.settings.memory_budget
        self._blocks = BatchBlocks(hints, budget, self._workers.recyclers)
        self._jobs: deque[_Job] = deque()
        self._arrived = asyncio.Event()
        self._running_low = asyncio.Event()
        self._has_all_input = self._is_handing_over = False

    def over(self, pieces: Chunks) -> Chunks:
        return self._current.closing(self._deliver(self._current.closing(pieces)))

    async def _deliver(self, pieces: Chunks) -> Chunks:
        feeder = self._current.spawn(self._feed(pieces), self._arrived)
        self._workers.windows.append(self)
        try:
            while self._jobs or not feeder.done():
                if not self._jobs or (job := self._jobs[0]).done is None:
                    self._arrived.clear()
                    await self._arrived.wait()
                    continue
                assert job.rows is not None
                if not await finishes_within(job.done, PATIENCE_SECONDS):
                    job.rows.interrupt()
                    if (early := self._take(job)) is not None:
                        yield early
                    del early
                outcome = await asyncio.shield(job.done)
                chunk = self._take(job)
                if outcome.error is None or self._current.survives_bad_rows:
                    self._retire(job, outcome)
                    # Rows that are too large for the budget count until they are handed over.
                    self._is_handing_over = self._is_over_budget()
                    self._refill_all()
                if chunk is not None:
                    yield chunk
                if outcome.error is not None:
                    await self._outputs.report(
                        self._current, outcome.error, job.piece, job.rows.count
                    )
                del chunk, job
                if self._is_handing_over:
                    self._is_handing_over = False
                    self._refill_all()
            if (error := error_of(feeder)) is not None:
                raise error
        finally:
            for job in self._jobs:
                if job.rows is not None and job.done is not None:
                    job.rows.interrupt()
                    job.done.cancel()
            self._workers.windows.remove(self)
            self._refill_all()

    async def _feed(self, pieces: Chunks) -> None:
        async for piece in pieces:
            self._running_low.clear()
            self._jobs.append(_Job(piece, piece.nbytes // len(piece)))
            del piece
            self._refill()
            await self._running_low.wait()
        self._has_all_input = True
        self._refill()

    def _refill_all(self) -> None:
        for window in self._workers.windows:
            window._refill()

    def _refill(self) -> None:
        sizer, threads = self._workers.sizer, self._workers.threads.limit
        index, places = 0, self._places()
        waiting = sum(len(job.piece) for job in self._jobs if job.done is None)
        # The last jobs get smaller, so that the threads finish together, unless more will follow.
        tapers = self._has_all_input and threads > 1 and not self._current.is_followed
        while index < min(places, len(self._jobs)):
            job = self._jobs[index]
            index += 1
            if job.done is not None:
                continue
            share = waiting // threads if tapers else None
            count = sizer.next_size(job.piece.start, self._batch_size, share)
            if count < len(job.piece):
                self._jobs.insert(index, _Job(job.piece[count:], job.input_bytes))
                job.piece = job.piece[:count]
            waiting -= len(job.piece)
            self._start(job)
        pieces = sum(job.done is None for job in self._jobs)
        if self._has_all_input and not pieces:
            self._current.release()
        if self._is_over_budget():  # It takes no rows that it has no worker for.
            is_low = len(self._jobs) < places
        else:  # Asking a little early is what tells that the end is near.
            is_low = not pieces or (pieces == 1 and waiting <= 2 * threads * sizer.rows)
        if is_low:
            self._running_low.set()

    def _start(self, job: _Job) -> None:
        piece, work, outputs = job.piece, self._work, self._outputs
        blocks = self._blocks.at(piece.start)
        max_bytes = self._workers.sizer.max_bytes
        rows = job.rows = RowBuffer(outputs.made, len(piece), max_bytes, outputs.rule, blocks)
        job.done = self._workers.submit(
            lambda: work(piece, rows),
            rows.interrupt,
            lambda ahead: piece.whereabouts(rows.count + ahead),
        )
        job.done.add_done_callback(lambda _: self._drop_inputs(job))
        self._arrived.set()

    def _places(self) -> int:
        """A job for each thread and, memory allowing, another, so that none waits on the loop."""
        threads, sizer = self._workers.threads.limit, self._workers.sizer
        places = threads
        if sizer.row_bytes is not None:
            affordable = self._workers.memory // (sizer.rows * sizer.row_bytes)
            places = max(threads, min(2 * threads + 1, affordable))
        for window in self._workers.windows:
            places -= window._is_handing_over
            if window is self:
                break
            places -= len(window._jobs)
        return places

    def _is_over_budget(self) -> bool:
        """Whether a single row is more than the stage's share."""
        input_bytes = self._jobs[-1].input_bytes if self._jobs else 0
        return max(self._workers.sizer.row_bytes or 0, input_bytes) > self._workers.memory

    def _drop_inputs(self, job: _Job) -> None:
        """A finished job may wait long to be delivered."""
        if job.rows is not None and job.rows.count == len(job.piece):
            kept = {name: job.piece.columns[name] for name in self._outputs.kept}
            job.piece = job.piece.with_columns(kept)

    def _take(self, job: _Job) -> Chunk | None:
        assert job.rows is not None
        rows, made = job.rows.take()
        if rows.start == rows.stop:
            return None
        job.made_bytes += sum(map(column_bytes, made.values()))
        source = job.piece if rows == slice(0, len(job.piece)) else job.piece[rows]
        return self._outputs.chunk(source, made)

    def _retire(self, job: _Job, outcome: Outcome) -> None:
        assert job.rows is not None
        count = job.rows.count
        # One call's wait for the GIL is the same for any number of rows. Charged to the rows, it
        # would shrink chunks just when larger ones are needed.
        seconds = outcome.value or (outcome.cpu if job.rows.filled_at_once else outcome.seconds)
        self._workers.sizer.record(
            count,
            job.input_bytes * count + job.made_bytes,
            seconds,
            at_once=job.rows.filled_at_once,
        )
        self._jobs.popleft()
        count += outcome.error is not None  # The bad row is done with too.
        if count < len(job.piece):
            self._jobs.appendleft(_Job(job.piece[count:], job.input_bytes))
        self._cut_short_long_jobs()

    def _cut_short_long_jobs(self) -> None:
        """Once rows have slowed down, such jobs would keep every thread from the rows due next."""
        for job in self._jobs:
            if job.rows is not None and self._workers.sizer.is_far_too_many(len(job.piece)):
                job.rows.interrupt()
