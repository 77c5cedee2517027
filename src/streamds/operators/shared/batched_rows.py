"""Calling a function on a dict of lists, for rows that stay single."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from streamds.core.callables import name_of
from streamds.core.cells import Boxed, Cell
from streamds.core.chunk import Chunk
from streamds.core.conversion import to_cell
from streamds.core.errors import InputError
from streamds.core.failures import Failed, unwrap_step
from streamds.graph.node import Chunks, Names
from streamds.operators.shared.plain_rows import as_is_columns, checked_row, plain_values, row_cell
from streamds.runtime.naming import WHOLE_ROW
from streamds.runtime.passes import Pass
from streamds.workers.calls import Calls
from streamds.workers.groups import GROUP, Group
from streamds.workers.remote.errors import PackedError
from streamds.workers.retries import Retries
from streamds.workers.row_buffer import Outputs

_ROWS = "rows"  # Beside each group: a chunk with the positions and origins of its rows.


class _Context(NamedTuple):
    names: Names
    tries: Retries
    finds_bad_rows: bool


async def in_batches(current: Pass, calls: Calls, size: int) -> Chunks:
    """The results as a `WHOLE_ROW` column."""
    async for chunk in calls.over(current, current.closing(_groups(current, calls.retries, size))):
        for rows, result in zip(chunk.columns[_ROWS], chunk.columns[WHOLE_ROW], strict=True):
            wanted = current.rows.keep(rows.with_columns({WHOLE_ROW: list(result.values())}))
            for good in _without_bad_rows(current, wanted, calls.outputs.step) if wanted else ():
                yield good


def _without_bad_rows(current: Pass, rows: Chunk, step: str | None) -> Iterator[Chunk]:
    start = 0
    for index, row in enumerate(rows.columns[WHOLE_ROW]):
        if isinstance(row, Boxed):
            if start < index:
                yield rows[start:index]
            current.bad_row(row.value.unpack().cause, rows, index, step)
            start = index + 1
    if start < len(rows):
        yield rows[start:]


async def _groups(current: Pass, tries: Retries, size: int) -> Chunks:
    """A batch is the same rows wherever the pass began, since a result may depend on them all."""
    stage = current.stage
    waiting: list[Chunk] = []

    def group() -> Chunk:
        context = _Context(stage.inputs[0].columns, tries, stage.error_policy is not None)
        pieces, waiting[:] = [*waiting], []
        rows = Chunk.join([piece.with_columns({}) for piece in pieces])
        return rows[:1].with_columns({GROUP: [Group(pieces, context)], _ROWS: [rows]})

    try:
        async for chunk in current.read():
            cuts = np.flatnonzero(np.diff(chunk.positions // size)) + 1
            ready = []
            for start, stop in itertools.pairwise([0, *cuts.tolist(), len(chunk)]):
                piece = chunk[start:stop]
                if waiting and waiting[0].start // size != piece.start // size:
                    ready.append(group())
                waiting.append(piece)
                if piece.end % size == 0:
                    ready.append(group())
            if ready:
                yield Chunk.join(ready)
    except Failed:
        if waiting:  # The rows before a failure still come.
            yield group()
        raise
    if waiting:
        yield group()


class BatchOutputs(Outputs):
    @classmethod
    def of(cls, step: str | None) -> Self:
        return cls((WHOLE_ROW,), (_ROWS,), step=step)

    def report(self, current: Pass, error: BaseException, source: Chunk, index: int) -> None:
        """No one row is known to be at fault, so each of them is."""
        rows: Chunk = source.columns[_ROWS][index]
        cause, step = unwrap_step(error)
        during = f"{step or self.step}, given rows {rows.start} to {rows.end - 1},"
        if wanted := current.rows.keep(rows):
            for row in range(len(wanted)):
                current.bad_row(cause, wanted, row, during)


class _BatchStep:
    """Gives a dict from each row's index to its cells or, boxed, to its error."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.__name__ = name_of(function)

    async def _call(self, batch: Mapping[str, list[Any]]) -> Any:
        return await self._function(batch)

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def _results(self, group: Group) -> dict[int, Cell]:
        rows, context = Chunk.join(group.pieces), group.context
        try:
            return dict(enumerate(await self._together(rows, context)))
        except Exception:
            if not context.finds_bad_rows or len(rows) == 1:
                raise
        return {row: await self._alone(rows[row : row + 1], context) for row in range(len(rows))}

    async def _alone(self, row: Chunk, context: _Context) -> Cell:
        tries = 0
        while True:
            try:
                return to_cell((await self._together(row, context))[0])  # It may be a buffer.
            except Exception as error:
                if (tries := tries + 1) > context.tries.count:
                    return Boxed(PackedError.of(error))
            await self._sleep(context.tries.pause(tries))

    async def _together(self, rows: Chunk, context: _Context) -> list[Cell]:
        as_is = as_is_columns(rows)
        if context.tries.count or context.finds_bad_rows:  # A try that fails may write into them.
            rows = rows.copy()
        batch = {name: plain_values(rows.columns[name]) for name in context.names}
        result = checked_row(await self._call(batch))
        if not result:
            raise InputError("expected a dict with at least one column, got an empty one")
        columns = [_rows_in(name, values, len(rows)) for name, values in result.items()]
        names = list(result)
        made = (dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True))
        return [row_cell(row, as_is) for row in made]


class AwaitBatch(_BatchStep):
    async def __call__(self, group: Group) -> Any:
        return await self._results(group)


class OnBatch(_BatchStep):
    """The same steps for a plain function. Nothing in them suspends, so they need no loop."""

    def __call__(self, group: Group) -> Any:
        try:
            self._results(group).send(None)
        except StopIteration as finished:
            return finished.value
        raise AssertionError("a plain function's batch was suspended")

    async def _call(self, batch: Mapping[str, list[Any]]) -> Any:
        return self._function(batch)

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def _rows_in(name: str, values: Any, count: int) -> list[Any]:
    is_single = isinstance(values, str | bytes | Mapping) or getattr(values, "ndim", 1) == 0
    if is_single or not hasattr(values, "__len__"):
        raise InputError(f"expected a list of rows for {name!r}, got a {type(values).__name__}")
    if len(values) != count:
        raise InputError(
            f"got {len(values)} rows for {name!r}, from a batch of {count}; "
            "to change the number of rows, use pipe or flat_map"
        )
    return list(values)
