"""One pass of an op's functions over its rows, wherever they run."""

import functools
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from streamds.core.chunk import Chunk
from streamds.core.columns import Column, may_hold_boxes, read_cells_of
from streamds.core.opencv_threads import load_opencv, single_threaded_opencv
from streamds.core.randomness import ChunkRandom
from streamds.graph.node import Chunks, Names
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage
from streamds.workers.executor import ExecutorSpec
from streamds.workers.fusion import MAPPED
from streamds.workers.global_draws import watch_of
from streamds.workers.on_tasks import AwaitedWork
from streamds.workers.on_threads import PATIENCE_SECONDS, OrderedWork, Work, call_per_row
from streamds.workers.retries import Retries
from streamds.workers.row_buffer import Outputs, RowBuffer
from streamds.workers.steps import Steps
from streamds.workers.timeouts import with_timeout

if TYPE_CHECKING:
    from streamds.workers.remote.runner import Runner


@dataclass(frozen=True)
class Calls:
    """What an op calls for each row, and with what.

    Attributes:
        arguments: Gives a piece's column for each of the first step's parameters.
        inputs: The names of those columns, where they have any.
        copier: What to pass each argument through, if the steps must not write into it.
        guard: Gives what to hold around each job that runs on a thread.
    """

    steps: Steps
    spec: ExecutorSpec
    arguments: Callable[[Chunk], list[Column]]
    outputs: Outputs
    copier: Callable[[Any], Any] | None = None
    guard: Callable[[], AbstractContextManager[Any]] = nullcontext
    retries: Retries = field(default_factory=Retries)
    timeout: float | None = None
    inputs: Names = ()

    def over(self, current: Pass, pieces: Chunks) -> Chunks:
        stage = current.stage
        if self.steps.is_async:
            function = self.steps.awaitable(stage, self.timeout)
            function = self.retries.awaited(function, self.outputs.step)
            results = AwaitedWork(current, function, self.outputs).over(
                pieces, lambda piece: self._cells(self.arguments(piece))
            )
        elif stage.workers.executor != "thread":
            return current.closing(self._remotely(current, current.closing(pieces)))
        else:
            work = functools.partial(self._on_thread, stage, current.row_key)
            results = self._in_order(current, work, pieces)
        return (
            current.closing(_sharing_cores(current, results)) if self.steps.uses_opencv else results
        )

    def _in_order(self, current: Pass, work: Work, pieces: Chunks) -> Chunks:
        work = self.retries.blocking(current.stage, work, self.outputs.step)
        return OrderedWork(current, work, self.outputs).over(pieces)

    def _cells(self, columns: list[Column]) -> list[Iterable[Any]]:
        cells = list(map(read_cells_of, columns))
        return cells if self.copier is None else [map(self.copier, each) for each in cells]

    def _on_thread(self, stage: Stage, key: int, piece: Chunk, rows: RowBuffer) -> None:
        if MAPPED in piece.columns:
            rows.adopt([piece.columns[MAPPED]])
            return
        steps, rest = self.steps, piece[rows.count :] if rows.count else piece
        columns = self.arguments(rest)
        is_stackable = steps.has_stacked_form and len(self.outputs.made) == 1
        with self.guard(), steps.timer(stage) as seconds:
            if is_stackable and not (rows.count or self.timeout):
                random = ChunkRandom(key, piece.positions)
                column = steps.apply_stacked(columns, random, seconds)
                if column is not None:
                    rows.adopt([column])
                    return
            # A call that is left behind must not write into the rows.
            boxed = any(map(may_hold_boxes, columns))
            function = steps.function(seconds, None if self.timeout else rows, boxed=boxed)
            is_users = steps.has_python_code
            with (
                watch_of(stage).job(stage, function) if is_users else nullcontext(function) as call
            ):
                call = with_timeout(call, self.timeout)
                call_per_row(call, self._cells(columns), piece.positions, key, rows)

    async def _remotely(self, current: Pass, pieces: Chunks) -> Chunks:
        from streamds.workers.remote.choosing import prepared_runner

        runner = await prepared_runner(current.stage, self.spec, self.steps)
        if runner is None:
            results = self.over(current, pieces)
        else:
            work = functools.partial(self._on_runner, runner, current.row_key)
            results = self._in_order(current, work, pieces)
        async for chunk in results:
            yield chunk

    def _on_runner(self, runner: "Runner", key: int, piece: Chunk, rows: RowBuffer) -> float:
        from streamds.workers.remote.jobs import Job
        from streamds.workers.remote.runner import work_remotely

        stage, columns = runner.stage, self.arguments(piece)
        try:
            runner.catch_up(self.steps)
        except Exception as error:  # No fault of the row.
            raise stage.failure(error) from None
        job = Job(
            key=key,
            positions=piece.positions,
            arguments=[],
            outputs=self.outputs.made,
            rule=self.outputs.rule,
            inputs=self.inputs,
            travels=runner.pickles,
            max_bytes=stage.workers.sizer.max_bytes,
            max_seconds=PATIENCE_SECONDS * runner.stretch,
            timeout=self.timeout,
            times_steps=stage.counters.watchers > 0,
        )
        return work_remotely(runner, job, functools.partial(_read_part, columns), rows)


def _read_part(columns: list[Column], part: slice) -> list[Column]:
    return [_read(column[part]) for column in columns]


def _read(column: Column) -> Column:
    return list(read_cells_of(column)) if isinstance(column, list) else column


async def _sharing_cores(current: Pass, results: Chunks) -> Chunks:
    await current.call(load_opencv)
    with single_threaded_opencv():
        async for chunk in results:
            yield chunk
