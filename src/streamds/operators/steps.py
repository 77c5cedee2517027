"""The operations of one map, fused where they can be and run one after another."""

import functools
import itertools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import numpy as np

from streamds.core.callables import is_async, name_of
from streamds.core.cells import Array
from streamds.core.columns import Column
from streamds.core.randomness import ChunkRandom, RowRandom, row_in_hand
from streamds.engine.ordered import StepError
from streamds.engine.row_buffer import RowBuffer
from streamds.engine.stage import Stage
from streamds.transforms.base import Step, any_uses_opencv, as_arguments, is_builtin
from streamds.transforms.compose import checked_steps, fused


class Steps:
    def __init__(self, operations: Any) -> None:
        self.operations = checked_steps("operations", operations)
        self._steps = fused(self.operations)
        self.is_async = any(map(is_async, self._steps))
        self.uses_opencv = any_uses_opencv(self._steps)
        self.name = name_of(self._steps[-1]) if self._steps else None
        """The step to blame for a result that does not fit the columns."""

    def writing_to(self, rows: RowBuffer) -> Step:
        """The function of one row. A last step that can write straight into `rows` does so."""
        steps = self._steps
        if steps and is_builtin(steps[-1]):
            steps = [*steps[:-1], _Named(steps[-1].writing_to(rows.slot), steps[-1])]
        return steps[0] if len(steps) == 1 else functools.partial(_run, steps)

    def apply_stacked(self, column: Column, random: ChunkRandom) -> Array | None:
        """Every row at once, or None if the rows must go one by one."""
        transforms = [step for step in self._steps if is_builtin(step)]
        if not isinstance(column, np.ndarray) or len(transforms) < len(self._steps):
            return None
        if not all(transform.has_stacked_form for transform in transforms):
            return None
        try:
            for transform in transforms:
                column = transform.apply_stacked(column, random)
        except Exception:  # Row by row, the same fault is met again, and at the right row.
            return None
        return np.ascontiguousarray(column)

    def awaitable(self, stage: Stage) -> Callable[..., Awaitable[Any]]:
        """The async function of one row. Its blocking steps go to the stage's threads."""
        groups = [
            (awaited, list(group)) for awaited, group in itertools.groupby(self._steps, is_async)
        ]

        async def run(*values: Any) -> Any:
            for awaited, steps in groups:
                if awaited:
                    values = await _await_each(steps, values)
                else:
                    values = await stage.call(_run_for, row_in_hand.get(), steps, values)
            return values

        return run


class _Named:
    """A step's fast form, under the name of the step."""

    def __init__(self, function: Step, step: Step) -> None:
        self._function = function
        self.__name__ = name_of(step)

    def __call__(self, *values: Any) -> Any:
        return self._function(*values)


def _run(steps: Sequence[Step], *values: Any) -> tuple[Any, ...]:
    for step in steps:
        try:
            values = as_arguments(step(*values))
        except BaseException as error:
            raise StepError(name_of(step), error) from None
    return values


def _run_for(
    row: RowRandom | None, steps: Sequence[Step], values: tuple[Any, ...]
) -> tuple[Any, ...]:
    row_in_hand.set(row)
    return _run(steps, *values)


async def _await_each(steps: Sequence[Step], values: tuple[Any, ...]) -> tuple[Any, ...]:
    for step in steps:
        try:
            values = as_arguments(await step(*values))
        except Exception as error:
            raise StepError(name_of(step), error) from None
    return values
