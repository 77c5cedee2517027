"""Batches of one size, made a whole chunk at a time."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamds.core.cells import Cell
from streamds.core.chunk import Chunk
from streamds.core.columns import Column, column_bytes
from streamds.core.errors import InputError
from streamds.core.failures import Failed, Fault
from streamds.core.ragged import Ragged
from streamds.graph.node import Chunks
from streamds.graph.request import Hints
from streamds.operators.shared.padding import Padding, collate, pad_chunk
from streamds.operators.shared.stacking import Unstackable, stack
from streamds.runtime.passes import Pass

# Copying fewer bytes costs less than passing on another chunk.
_WORTH_SPARING = 512 * 1024


def _needs_copying(parts: Sequence[Chunk]) -> bool:
    return len(parts) > 1 or not all(isinstance(c, np.ndarray) for c in parts[0].columns.values())


def _padding_cost(column: Column) -> int:
    """As the bytes that are copied in that time. Ragged rows are padded in a few quick passes."""
    if isinstance(column, Ragged):
        return len(column) * int(column.lengths.max()) * column.flat.itemsize // 8
    return column_bytes(column)


@dataclass(frozen=True)
class FixedBatches:
    batch_size: int
    drop_remainder: bool
    padding: Padding | None = None

    async def chunks(self, current: Pass) -> Chunks:
        size = self.batch_size
        hints = Hints(batched=frozenset(current.stage.columns), batch_size=size)
        waiting: list[Chunk] = []
        count = 0
        async for chunk in current.read(hints):
            count += len(chunk)
            if count < size:
                waiting.append(chunk)
                continue
            count %= size
            cut = len(chunk) - count
            ready, waiting = [*waiting, chunk[:cut]], [chunk[cut:]] if count else []
            async for batches in current.closing(self._batches(current, ready, size)):
                yield batches
        if count and not self.drop_remainder:
            async for batches in current.closing(self._batches(current, waiting, count)):
                yield batches

    async def _batches(self, current: Pass, parts: Sequence[Chunk], size: int) -> Chunks:
        *earlier, last = parts
        if (
            earlier
            and len(last) > size
            and last.nbytes > _WORTH_SPARING
            and not _needs_copying([last])
        ):
            # Only the batch that spans chunks is copied. The rest are views.
            cut = len(last) % size
            async for batch in current.closing(
                self._batches(current, [*earlier, last[:cut]], size)
            ):
                yield batch
            parts = [last[cut:]]
        nbytes = sum(part.nbytes for part in parts) if _needs_copying(parts) else 0
        if self.padding is not None:
            nbytes = sum(
                _padding_cost(column) for part in parts for column in part.columns.values()
            )
        batches, failure = await current.compute(nbytes, self._stack, current, parts, size)
        if batches is not None:
            yield batches
        if failure is not None:
            raise failure

    def _stack(
        self, current: Pass, parts: Sequence[Chunk], size: int
    ) -> tuple[Chunk | None, Failed | None]:
        """Batches of `size` rows each, up to the first that fails, and that failure."""
        rows = Chunk.join(parts)
        if self.padding is not None:
            return self._pad(current, rows, size)
        good, failure = len(rows) // size, None
        columns: dict[str, Column] = {}
        for name in current.stage.columns:
            column = rows.columns[name]
            if isinstance(column, np.ndarray):
                shape = len(rows) // size, size, *column.shape[1:]
                columns[name] = stack(name, column).reshape(shape)
                continue
            stacked = columns[name] = []
            try:
                for start in range(0, good * size, size):
                    stacked.append(stack(name, column[start : start + size]))
            except Unstackable as error:
                good = len(stacked)
                failure = current.row_failure(error, rows, good * size + error.index)
        batches = Chunk(columns, rows.positions[::size] // self.batch_size)
        return (batches[:good] if good else None), failure

    def _pad(self, current: Pass, rows: Chunk, size: int) -> tuple[Chunk | None, Failed | None]:
        stage, failure = current.stage, None
        assert self.padding is not None
        positions = rows.positions[::size] // self.batch_size
        with contextlib.suppress(InputError):  # Batch by batch, it is met again with its row.
            if at_once := pad_chunk(rows, stage.inputs[0].columns, size, self.padding):
                return Chunk(at_once, positions), None
        padded: list[dict[str, Cell]] = []
        try:
            for start in range(0, len(rows), size):
                padded.append(
                    collate(rows[start : start + size], stage.inputs[0].columns, self.padding)
                )
        except (Fault, InputError) as error:
            failure = current.row_failure(error, rows, len(padded) * size)
        columns: dict[str, Column] = {name: [row[name] for row in padded] for name in stage.columns}
        return (Chunk(columns, positions[: len(padded)]) if padded else None), failure
