"""batch: consecutive rows stacked into one."""

from collections.abc import Sequence

import numpy as np

from streamds.core import checks
from streamds.core.chunk import Chunk
from streamds.core.columns import Column
from streamds.core.failures import Failed
from streamds.graph.node import Chunks, Node
from streamds.graph.request import Hints
from streamds.graph.row_maps import Groups
from streamds.operators.shared.stacking import Unstackable, stack
from streamds.runtime.passes import Pass

# Copying fewer bytes costs less than passing on another chunk.
_WORTH_SPARING = 512 * 1024


def _needs_copying(parts: Sequence[Chunk]) -> bool:
    return len(parts) > 1 or not all(isinstance(c, np.ndarray) for c in parts[0].columns.values())


class Batch(Node):
    name = "Batch"

    def __init__(self, source: Node, batch_size: int, drop_remainder: bool = False) -> None:
        super().__init__(source)
        self.batch_size = checks.integer("batch_size", batch_size, 1)
        self.drop_remainder = checks.flag("drop_remainder", drop_remainder)

    def row_map(self) -> Groups:
        return Groups(self.batch_size, self.drop_remainder)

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
