"""How the results of an op's calls become its rows: copied, stacked, and visible at once."""

import math
import sys
import threading
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from streamds.core.cells import NUMERIC_KINDS, Array, DType
from streamds.core.chunk import Chunk
from streamds.core.columns import Column
from streamds.core.failures import is_fault_of_row, unwrap_step
from streamds.core.ragged import GrowingRagged
from streamds.core.recycling import Recycler
from streamds.graph.node import Names
from streamds.graph.request import Hints
from streamds.runtime.passes import Pass
from streamds.workers.column_builder import LARGEST_VECTOR, BlockSource, ColumnBuilder, Room, Shape
from streamds.workers.row_rules import RESULTS, RowRule


def fresh_block(name: str, rows: int, shape: Shape, dtype: DType) -> Array:
    return np.empty((rows, *shape), dtype)


class BatchBlocks:
    """Gives workers their own slice of each coming batch, which then needs no copy to assemble."""

    def __init__(self, hints: Hints, max_bytes: int, recyclers: defaultdict[str, Recycler]) -> None:
        self._recyclers = recyclers
        self._lock = threading.Lock()
        self._hints = hints
        self._max_bytes = max_bytes
        self._blocks: WeakValueDictionary[object, Array] = WeakValueDictionary()

    def at(self, position: int) -> BlockSource:
        size = self._hints.batch_size
        batch, offset = divmod(position, size)

        def block_for(name: str, rows: int, shape: Shape, dtype: DType) -> Array:
            batch_bytes = size * dtype.itemsize * math.prod(shape)
            if (
                name not in self._hints.batched
                or offset + rows > size
                or batch_bytes > self._max_bytes
            ):
                return fresh_block(name, rows, shape, dtype)
            key = (name, batch, shape, dtype)
            with self._lock:
                if (block := self._blocks.get(key)) is None:
                    block = self._blocks[key] = self._recyclers[name].empty((size, *shape), dtype)
            return block[offset : offset + rows]

        return block_for


# Up to this size, copying a cell through `bytes` beats NumPy's assignment.
_SMALL_CELL = 2048
# From this size, an array that nothing else refers to is kept in place of a copy.
_HUGE_CELL = 32 * 2**20


def _references_to_a_local() -> int:
    row = np.empty(0)
    return sys.getrefcount(row)


_BARE = frozenset({np.ndarray, int, float})
UNSHARED = _references_to_a_local()  # It depends on the version of Python.


class RowBuffer:
    """Written by one worker, row by row, while the stage takes the finished rows.

    Attributes:
        count: Rows finished so far.
        full: Set, by either side, when the worker should stop after the row in hand.
        filled_at_once: Whether the rows came from one whole-chunk call.
    """

    def __init__(
        self,
        names: Sequence[str],
        max_rows: int,
        max_bytes: int,
        rule: RowRule = RESULTS,
        blocks: BlockSource = fresh_block,
    ) -> None:
        self.count = 0
        self.full = False
        self.filled_at_once = False
        self._names = names
        self._needs_rule = not rule.takes_arrays
        self._rule = rule
        self._taken = 0
        room = Room(max_rows, max_bytes // max(len(names), 1))
        self._room = room
        self._builders = [ColumnBuilder(name, room, blocks) for name in names]
        self._only = self._builders[0] if len(names) == 1 and not self._needs_rule else None

    @property
    def has_room(self) -> bool:
        """Whether another row would fit, interrupted or not."""
        return self.count < self._room.rows

    def interrupt(self) -> None:
        self.full = True

    def append(self, row: Any) -> None:
        if not self.count:
            self._rule.inspect(row)
        width = len(self._builders)
        if self._needs_rule or type(row) is not tuple or len(row) != width or width == 1:
            is_bare = width == 1 and type(row) in _BARE and not self._needs_rule
            row = (row,) if is_bare else self._rule.values(row, self._names)
        self.append_values(row)

    def append_values(self, values: Sequence[Any]) -> None:
        """One value, or cell, for each column."""
        index, builders = self.count, self._builders
        for column, value in enumerate(values):
            builders[column].put(index, value)
        self.count = index = index + 1
        if index >= self._room.rows:
            self.full = True

    def extend(self, rows: Iterable[Any], function: Callable[[Any], Any] | None = None) -> bool:
        """Append rows until the buffer is full, giving True, or until they end, giving False.

        With a `function`, append what that makes of each.
        """
        only, ndarray, rows = self._only, np.ndarray, iter(rows)
        memory: Any = None
        shape = dtype = None
        index = limit = size = offset = 0
        for row in rows:
            if function is not None:
                row = function(row)
            # `append` for small arrays, spelled out: this loop is most of a cheap op's own cost.
            if type(row) is ndarray and row.shape == shape and row.dtype is dtype:
                memory[offset : (offset := offset + size)] = row.tobytes()
                self.count = index = index + 1
                if index >= limit:
                    return True
            elif (
                not self.count
                and only is not None
                and _is_huge(row)
                and sys.getrefcount(row) == UNSHARED
            ):
                only.cells, self._room.rows, self.count = row[np.newaxis], 1, 1
                return True
            else:
                self.append(row)
                shape = None
                if only is None or type(row) is not ndarray or self.full:
                    pass
                elif type(only.cells) is GrowingRagged:
                    return self._extend_vectors(rows, function, only.cells)
                elif only.shape is not None:
                    index, limit, size = self.count, self._room.rows, row.nbytes
                    if 0 < size <= _SMALL_CELL:
                        shape, dtype, memory = only.shape, only.dtype, only.memory()
                        offset = index * size
            if self.full:
                return True
        return False

    def _extend_vectors(
        self, rows: Iterable[Any], function: Callable[[Any], Any] | None, vectors: GrowingRagged
    ) -> bool:
        """The same, once the only column has turned out to be ragged."""
        ndarray, dtype = np.ndarray, vectors.dtype
        write, add = vectors.memory.write, vectors.sizes.append
        index, limit = self.count, self._room.rows
        room = min(self._room.column_bytes, vectors.room - LARGEST_VECTOR)
        for row in rows:
            if function is not None:
                row = function(row)
            if not (type(row) is ndarray and row.dtype is dtype and row.ndim == 1):
                break
            try:
                add(size := write(row))  # type: ignore[arg-type]
            except (ValueError, BufferError):  # It has strides, or does not fit.
                break
            self.count = index = index + 1
            if index >= limit or (room := room - size) <= 0 or self.full:
                return True
        else:
            return False
        self.append(row)
        return self.full or self._append_each(rows, function)

    def _append_each(self, rows: Iterable[Any], function: Callable[[Any], Any] | None) -> bool:
        for row in rows:
            self.append(row if function is None else function(row))
            if self.full:
                return True
        return False

    def slot(self, shape: Shape, dtype: DType) -> Array:
        """Memory for the next row's only cell. Appending it afterwards copies nothing."""
        if self._only is None:
            return np.empty(shape, dtype)
        return self._only.slot(self.count, shape, dtype)

    def adopt(self, columns: Sequence[Column]) -> None:
        """Take whole columns, which nothing else refers to, as all of the rows."""
        for builder, column in zip(self._builders, columns, strict=True):
            builder.cells = column
        self.filled_at_once = True
        self.count = len(columns[0])

    def take(self) -> tuple[slice, dict[str, Column]]:
        """The rows finished since the last call: their range, and their columns."""
        rows = slice(self._taken, self.count)
        self._taken = rows.stop
        return rows, {builder.name: builder.cells[rows] for builder in self._builders}


@dataclass(frozen=True)
class Outputs:
    """The columns that a call's result fills, and those that go with them.

    Attributes:
        made: The columns that the result becomes.
        kept: The input columns that pass through beside them.
        rule: How the result is taken apart.
        step: The function to name in an error, unless that is a `StepError`.
        on_error: Hears of a row that has failed for good, as a chunk of its own.
    """

    made: Names
    kept: Names = ()
    rule: RowRule = RESULTS
    step: str | None = None
    on_error: Callable[[Pass, BaseException, Chunk], Awaitable[None]] | None = None

    def chunk(self, source: Chunk, made: Mapping[str, Column]) -> Chunk:
        return source.with_columns({**{name: source.columns[name] for name in self.kept}, **made})

    async def report(self, current: Pass, error: BaseException, source: Chunk, index: int) -> None:
        """Raise a call's failure, unless the op's error policy takes it."""
        cause, step = unwrap_step(error)
        if self.on_error is not None and is_fault_of_row(cause):
            await self.on_error(current, cause, source[index : index + 1])
        current.bad_row(cause, source, index, step or self.step)


def _is_huge(row: Any) -> bool:
    """Whether it is a large array that owns its memory, and could be a cell just as it is."""
    if type(row) is not np.ndarray or row.nbytes < _HUGE_CELL:
        return False
    return row.flags.owndata and row.flags.carray and row.dtype.kind in NUMERIC_KINDS
