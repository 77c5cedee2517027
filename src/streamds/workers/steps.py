"""The operations of one op, fused where they can be and run one after another."""

import functools
import itertools
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, TypeAlias, cast

import numpy as np

from streamds.core.callables import is_async, name_of
from streamds.core.cells import Cell, unboxed
from streamds.core.columns import Column, may_hold_boxes
from streamds.core.failures import StepError
from streamds.core.randomness import ChunkRandom
from streamds.runtime.stage import Stage
from streamds.runtime.trio_callers import on_callers_loop, serves_trio
from streamds.transforms.base import Step, Transform, any_uses_opencv, as_arguments, is_builtin
from streamds.transforms.compose import checked_steps, fused
from streamds.workers.on_tasks import on_a_thread
from streamds.workers.row_buffer import RowBuffer
from streamds.workers.row_rules import boxed_like
from streamds.workers.timeouts import with_timeout, within

Seconds: TypeAlias = defaultdict[str, float] | None
"""Time by step, or None when nobody is watching."""


class _Named(NamedTuple):
    name: str
    function: Step


class Steps:
    """An op's functions.

    Args:
        boxes: How the steps get boxed cells: ``"closed"``, ``"opened"``, or opened and with the
            results ``"boxed again"`` in the same way.
    """

    def __init__(
        self, operations: Any, boxes: Literal["closed", "opened", "boxed again"] = "opened"
    ) -> None:
        self.operations = checked_steps("operations", operations)
        self._steps = [_Named(name_of(step), step) for step in fused(self.operations)]
        self.names = [step.name for step in self._steps]
        self.is_async = any(is_async(step.function) for step in self._steps)
        self.uses_opencv = any_uses_opencv(step.function for step in self._steps)
        self.has_python_code = any(_is_python_code(step.function) for step in self._steps)
        self.has_stacked_form = all(
            is_builtin(step.function) and step.function.has_stacked_form for step in self._steps
        )
        last = self._steps[-1].function if self._steps else None
        makes_arrays = last is not None and is_builtin(last) and last.has_column_form
        self._has_column_form = makes_arrays and len(self._steps) == 1
        self.has_stacked_form |= self._has_column_form
        # Row by row its results are then what they are a column at a time, and never kept as is.
        self._boxes = "opened" if makes_arrays and boxes == "boxed again" else boxes
        self.name = self.names[-1] if self.names else None
        """The step to blame for a result that does not fit the columns."""

    @contextmanager
    def timer(self, stage: Stage) -> Iterator[Seconds]:
        """A single step needs no timing of its own: its time is the op's."""
        if not stage.counters.watchers or len(self._steps) < 2:
            yield None
            return
        seconds: defaultdict[str, float] = defaultdict(float)
        yield seconds
        stage.counters.charge_steps(seconds)

    def function(self, seconds: Seconds, rows: RowBuffer | None = None, *, boxed: bool) -> Step:
        """The function of a row's cells, if any is `boxed`. Its last step may write into `rows`."""
        steps = self._steps
        has_boxes = boxed and self._boxes != "closed"
        if rows is not None and steps and is_builtin(last := steps[-1].function) and not has_boxes:
            steps = [*steps[:-1], _Named(steps[-1].name, last.writing_to(rows.slot))]
        run = steps[0].function if len(steps) == 1 else functools.partial(_run, steps, seconds)
        return (lambda *cells: self._result(cells, run(*map(unboxed, cells)))) if has_boxes else run

    def _result(self, cells: Sequence[Cell], result: Any) -> Any:
        return boxed_like(cells, result) if self._boxes == "boxed again" else result

    def apply_stacked(
        self, columns: list[Column], random: ChunkRandom, seconds: Seconds
    ) -> Column | None:
        """Every row at once, if `has_stacked_form`. None if the rows must go one by one."""
        if self._has_column_form and len(columns) == 1:
            try:
                return cast(Transform, self._steps[0].function).apply_column(columns[0])
            except BaseException:  # Even a panic in Rust is met again at the right row.
                return None
        if len(columns) != 1 or not isinstance(column := columns[0], np.ndarray):
            return None
        stacked = [
            _Named(name, functools.partial(function.apply_stacked, random=random))
            for name, function in self._steps
            if is_builtin(function)
        ]
        try:
            return np.ascontiguousarray(*_run(stacked, seconds, column))
        except StepError:  # Row by row, the same fault is met again, and at the right row.
            return None

    def awaitable(self, stage: Stage, timeout: float | None) -> Callable[..., Awaitable[Any]]:
        """The async function of one row. Its blocking steps go to the stage's threads.

        Each run of async or of blocking steps has the `timeout`, so no wait for a thread counts.
        """
        run = self._awaitable(stage, timeout)

        async def on_boxes(cells: Sequence[Cell]) -> Any:
            return self._result(cells, await run(*map(unboxed, cells)))

        def on_cells(*cells: Cell) -> Awaitable[Any]:
            return on_boxes(cells) if may_hold_boxes(list(cells)) else run(*cells)

        return run if self._boxes == "closed" else on_cells

    def _awaitable(self, stage: Stage, timeout: float | None) -> Callable[..., Awaitable[Any]]:
        if len(self._steps) == 1 and timeout is None:
            function = self._steps[0].function
            return (
                (lambda *values: on_callers_loop(function(*values))) if serves_trio() else function
            )
        groups = [
            (awaited, list(group))
            for awaited, group in itertools.groupby(self._steps, lambda s: is_async(s.function))
        ]

        async def run(*values: Any) -> Any:
            with self.timer(stage) as seconds:
                for awaited, steps in groups:
                    if awaited:
                        work = on_callers_loop(_await_each(steps, seconds, values))
                        values = await within(timeout, work)
                    else:
                        blocking = with_timeout(functools.partial(_run, steps, seconds), timeout)
                        values = await on_a_thread(stage, blocking, *values)
            return values

        return run


def _is_python_code(step: Step) -> bool:
    """Whether it is the user's, or a transform that holds some of the user's."""
    inner = getattr(step, "transforms", ())
    return not is_builtin(step) or step.calls_user_code or any(map(_is_python_code, inner))


def _run(steps: Sequence[_Named], seconds: Seconds, *values: Any) -> tuple[Any, ...]:
    for name, function in steps:
        began = 0.0 if seconds is None else time.perf_counter()
        try:
            values = as_arguments(function(*values))
        except BaseException as error:
            raise StepError(name, error) from None
        if seconds is not None:
            seconds[name] += time.perf_counter() - began
    return values


async def _await_each(
    steps: Sequence[_Named], seconds: Seconds, values: tuple[Any, ...]
) -> tuple[Any, ...]:
    for name, function in steps:
        began = time.perf_counter()
        try:
            values = as_arguments(await function(*values))
        except (Exception, SystemExit) as error:
            raise StepError(name, error) from None
        if seconds is not None:
            seconds[name] += time.perf_counter() - began
    return values
