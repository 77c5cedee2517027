"""One pass of an op's functions over its rows, wherever they run."""

import functools
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from streamds.core.cells import Cell
from streamds.core.chunk import Chunk
from streamds.core.columns import Column, cells_of, first_cell, may_hold_boxes, read_cells_of
from streamds.core.opencv_threads import load_opencv, single_threaded_opencv
from streamds.core.randomness import ChunkRandom, draws
from streamds.graph.node import Chunks, Names
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage
from streamds.workers.executor import ExecutorSpec
from streamds.workers.for_callers import AsyncCall, contained, while_wanted
from streamds.workers.fusion import MAPPED
from streamds.workers.global_draws import watch_of
from streamds.workers.on_tasks import AwaitedWork, on_a_thread
from streamds.workers.on_threads import PATIENCE_SECONDS, OrderedWork, call_per_row
from streamds.workers.retries import Retries
from streamds.workers.row_buffer import Outputs, RowBuffer
from streamds.workers.steps import Steps
from streamds.workers.timeouts import with_timeout

if TYPE_CHECKING:
    from streamds.workers.remote.runner import Runner

_Arguments: TypeAlias = Callable[[Chunk], list[Column]]
_Work: TypeAlias = Callable[[Chunk, _Arguments, RowBuffer], float | None]


@dataclass(frozen=True)
class Calls:
    """What an op calls for each row, and with what.

    Attributes:
        arguments: Gives a piece's column for each of the first step's parameters.
        inputs: The names of those columns, where they have any.
        copier: What to pass each argument through, if the steps must not write into it.
        guard: Gives what to hold around each job that runs on a thread.
        one_by_one: Whether the loop starts each call by itself, even a blocking one, in place of
            giving a worker a job of many. That costs more, but no call then waits behind another.
        keeps_order, on_demand: As for `AwaitedWork`.
        around: Makes a call of its own from such a call with its retries, and one without.
    """

    steps: Steps
    spec: ExecutorSpec
    arguments: _Arguments
    outputs: Outputs
    copier: Callable[[Any], Any] | None = None
    guard: Callable[[], AbstractContextManager[Any]] = nullcontext
    retries: Retries = field(default_factory=Retries)
    timeout: float | None = None
    inputs: Names = ()
    one_by_one: bool = False
    keeps_order: Callable[[int], bool] | None = None
    on_demand: bool = False
    around: Callable[[AsyncCall, AsyncCall], AsyncCall] | None = None

    def over(self, current: Pass, pieces: Chunks) -> Chunks:
        stage = current.stage
        if self.steps.is_async:
            function = self.steps.awaitable(stage, self.timeout)
            results = self._awaited(current, function, pieces, self._cells)
        elif stage.workers.executor != "thread":
            return current.closing(self._remotely(current, current.closing(pieces)))
        else:
            work = functools.partial(self._on_thread, stage, current.row_key)
            results = self._blocking(current, work, pieces)
        return (
            current.closing(_sharing_cores(current, results)) if self.steps.uses_opencv else results
        )

    def _awaited(
        self,
        current: Pass,
        function: AsyncCall,
        pieces: Chunks,
        cells: Callable[[list[Column]], list[Iterable[Any]]],
    ) -> Chunks:
        stage, step, callers = current.stage, self.outputs.step, current.request.callers
        bare = function if callers is None else contained(function)
        function = self.retries.awaited(stage, bare, step)
        if self.around is not None:
            function = self.around(
                function, replace(self.retries, count=0).awaited(stage, bare, step)
            )
        elif callers is not None:
            function = while_wanted(callers, function)
        work = AwaitedWork(
            current, function, self.outputs, self.keeps_order, on_demand=self.on_demand
        )
        return work.over(pieces, lambda piece: cells(self.arguments(piece)))

    def _blocking(self, current: Pass, work: _Work, pieces: Chunks) -> Chunks:
        stage, outputs = current.stage, self.outputs

        def on_piece(piece: Chunk, rows: RowBuffer) -> float | None:
            if MAPPED in piece.columns:
                rows.adopt([piece.columns[MAPPED]])
                return None
            return work(piece, self.arguments, rows)

        async def on_row(*cells: Cell) -> tuple[Cell, ...]:
            rows = RowBuffer(outputs.made, 1, stage.workers.sizer.max_bytes, outputs.rule)
            piece = Chunk({}, np.array([draws().position()]))
            columns: list[Column] = [[cell] for cell in cells]
            await on_a_thread(stage, work, piece, lambda _: columns, rows, interrupt=rows.interrupt)
            return tuple(map(first_cell, rows.take()[1].values()))

        if self.one_by_one:
            return self._awaited(current, on_row, pieces, lambda each: list(map(cells_of, each)))
        retried = self.retries.blocking(stage, on_piece, outputs.step)
        return OrderedWork(current, retried, outputs).over(pieces)

    def _cells(self, columns: list[Column]) -> list[Iterable[Any]]:
        cells = list(map(read_cells_of, columns))
        return cells if self.copier is None else [map(self.copier, each) for each in cells]

    def _on_thread(
        self, stage: Stage, key: int, piece: Chunk, arguments: _Arguments, rows: RowBuffer
    ) -> None:
        steps, rest = self.steps, piece[rows.count :] if rows.count else piece
        columns = arguments(rest)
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
            results = self._blocking(current, work, pieces)
        async for chunk in results:
            yield chunk

    def _on_runner(
        self, runner: "Runner", key: int, piece: Chunk, arguments: _Arguments, rows: RowBuffer
    ) -> float:
        from streamds.workers.remote.jobs import Job
        from streamds.workers.remote.runner import work_remotely

        stage, columns = runner.stage, arguments(piece)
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
