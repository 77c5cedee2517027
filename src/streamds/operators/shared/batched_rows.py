"""Calling a function on a dict of lists, for rows that stay single."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamds.core.callables import name_of
from streamds.core.cells import Boxed, Cell
from streamds.core.chunk import Chunk
from streamds.core.conversion import to_cell
from streamds.core.errors import InputError, describe
from streamds.core.failures import Failed, StepError, is_fault_of_row, unwrap_step
from streamds.graph.node import Chunks
from streamds.operators.shared.plain_rows import as_is_columns, checked_row, plain_values, row_cell
from streamds.runtime.cursor import TimedCursor
from streamds.runtime.naming import WHOLE_ROW
from streamds.runtime.passes import Pass
from streamds.transforms.base import as_arguments
from streamds.workers.calls import Calls
from streamds.workers.for_callers import AsyncCall
from streamds.workers.groups import GROUP, Group
from streamds.workers.row_buffer import Outputs


class _Failure(NamedTuple):
    """Takes the place of a row's result."""

    error: BaseException


class Batching:
    """One pass, whose results are a `WHOLE_ROW` column.

    Args:
        is_aligned: Whether batches begin at multiples of `size`, and not just where the last ended.
    """

    def __init__(
        self, current: Pass, calls: Calls, size: int, timeout: float | None, is_aligned: bool
    ) -> None:
        self._current, self._size, self._timeout = current, size, timeout
        self._is_aligned = is_aligned
        self._outputs = calls.outputs
        self._calls = replace(
            calls,
            arguments=lambda piece: [piece.columns[GROUP]],
            inputs=(GROUP,),
            outputs=Outputs((WHOLE_ROW,), (GROUP,), step=calls.outputs.step),
            copier=None,
            one_by_one=True,
            on_demand=timeout is not None,  # A batch goes on filling while every worker is busy.
            around=self._searching,
        )

    async def over(self, pieces: Chunks) -> Chunks:
        current = self._current
        groups = current.closing((self._aligned if self._is_aligned else self._in_turn)(pieces))
        async for chunk in self._calls.over(current, groups):
            for group, results in zip(chunk.columns[GROUP], chunk.columns[WHOLE_ROW], strict=True):
                (rows,) = group.pieces
                rows = rows.with_columns({**rows.columns, WHOLE_ROW: list(results.values())})
                if wanted := current.rows.keep(rows) if self._is_aligned else rows:
                    async for good in current.closing(self._without_bad_rows(wanted)):
                        yield good

    async def _without_bad_rows(self, rows: Chunk) -> Chunks:
        results, start = rows.with_columns({WHOLE_ROW: rows.columns[WHOLE_ROW]}), 0
        for index, row in enumerate(rows.columns[WHOLE_ROW]):
            if isinstance(row, Boxed):
                if start < index:
                    yield results[start:index]
                await self._outputs.report(self._current, row.value.error, rows, index)
                start = index + 1
        if start < len(rows):
            yield results[start:]

    async def _in_turn(self, pieces: Chunks) -> Chunks:
        rows = TimedCursor(self._current, pieces)
        while taken := await rows.take_within(self._size, self._timeout):
            yield await self._group(taken)

    async def _aligned(self, pieces: Chunks) -> Chunks:
        size, waiting = self._size, list[Chunk]()
        try:
            async for chunk in pieces:
                cuts = np.flatnonzero(np.diff(chunk.positions // size)) + 1
                for start, stop in itertools.pairwise([0, *cuts.tolist(), len(chunk)]):
                    piece = chunk[start:stop]
                    if waiting and waiting[0].start // size != piece.start // size:
                        yield await self._group(waiting)
                    waiting.append(piece)
                    if piece.end % size == 0:
                        yield await self._group(waiting)
        except Failed:
            if waiting:  # The rows before a failure still come.
                yield await self._group(waiting)
            raise
        if waiting:
            yield await self._group(waiting)

    async def _group(self, pieces: list[Chunk]) -> Chunk:
        """It empties the list."""
        nbytes = sum(piece.nbytes for piece in pieces) if len(pieces) > 1 else 0
        rows = await self._current.compute(nbytes, Chunk.join, pieces)
        pieces.clear()
        return rows[:1].with_columns(
            {GROUP: [Group([rows], self._current.stage.inputs[0].columns)]}
        )

    def _searching(self, retried: AsyncCall, once: AsyncCall) -> AsyncCall:
        """If a batch fails, try each half of it, and so on down to the rows at fault.

        Only the whole batch and single rows are retried, since halving is a retry of its own.
        """
        goes_on = self._current.survives_bad_rows

        async def results(group: Group, call: AsyncCall) -> list[Cell]:
            (rows,) = group.pieces
            try:
                return list(to_cell(as_arguments(await call(group))[0]).values())
            except Exception as error:
                cause, step = unwrap_step(error)
                if not is_fault_of_row(cause):
                    raise
                if len(rows) == 1:
                    return [Boxed(_Failure(error))]
            found: list[Cell] = []
            for half in rows[: len(rows) // 2], rows[len(rows) // 2 :]:
                if goes_on or not _has_failure(found):
                    call = retried if len(half) == 1 else once
                    found += await results(Group([half], group.context), call)
                else:  # The pipeline stops before these rows.
                    found += [Boxed(None)] * len(half)
            if _has_failure(found):
                return found
            if goes_on:
                message = "a batch failed, but its rows did not, so they took several calls"
                self._current.stage.warn_once("batch", f"{message}: {describe(cause)}")
                return found
            together = f"{step or self._outputs.step}, given {len(rows)} rows together,"
            return [Boxed(_Failure(StepError(together, cause)))] * len(rows)

        async def by_index(group: Group) -> dict[int, Cell]:
            return dict(enumerate(await results(group, retried)))

        return by_index


def _has_failure(results: list[Cell]) -> bool:
    return any(isinstance(each, Boxed) for each in results)


class OnBatch:
    """Gives a dict from each row's index to its cells."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.__name__ = name_of(function)

    def __call__(self, group: Group) -> Any:
        return _as_rows(group, self._function(_as_lists(group)))


class AwaitBatch(OnBatch):
    async def __call__(self, group: Group) -> Any:
        return _as_rows(group, await self._function(_as_lists(group)))


def _as_lists(group: Group) -> dict[str, list[Any]]:
    rows = group.pieces[0].copy()  # A try that fails may write into them.
    return {name: plain_values(rows.columns[name]) for name in group.context}


def _as_rows(group: Group, result: Any) -> dict[int, Cell]:
    (rows,), result = group.pieces, checked_row(result)
    if not result:
        raise InputError("expected a dict with at least one column, got an empty one")
    columns = [_rows_in(name, values, len(rows)) for name, values in result.items()]
    names, as_is = list(result), as_is_columns(rows)
    made = (dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True))
    return {index: row_cell(row, as_is) for index, row in enumerate(made)}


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
