"""What every source with random access shares: sampling, sharding and seeking."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from streamds.core.cells import Array
from streamds.core.chunk import Chunk
from streamds.core.selection import Selection
from streamds.engine import sizing
from streamds.engine.node import Chunks, Names, Node, Size
from streamds.engine.request import Request
from streamds.engine.stage import Stage
from streamds.samplers.arguments import Keys, Sampling
from streamds.samplers.order import Order

ROW_TYPES = (tuple, list)
"""What a source's row may be made of, to hold one value per column."""


class IndexedSource(Node):
    """A source of `count` items, any of which `read` can fetch."""

    piece_rows: ClassVar[int | None] = None
    """How many items to hand `read` at a time, if fewer than a chunk may hold."""

    def __init__(self, names: Names, sampling: Sampling) -> None:
        super().__init__()
        self.names = names
        self.sampling = sampling

    @abstractmethod
    def count(self) -> int:
        """How many items there are. It may block."""

    @abstractmethod
    def read(self, stage: Stage, request: Request, pieces: Chunks) -> Chunks:
        """Give columns to the pieces, which have only positions and `items_of`."""

    def files(self, items: Array) -> list[str] | None:
        """The file of each item, to name in errors."""
        return None

    def labels(self, column: str) -> Array | None:
        """Every item's value in a label column, if that is known without reading the items."""
        return None

    @property
    def shard(self) -> tuple[int, ...]:
        return self.sampling.shard

    def columns(self, inputs: list[Names]) -> Names:
        return self.names

    def size(self, inputs: list[Size]) -> Size:
        return Size(self.sampling.size(self.count()))

    def chunks(self, stage: Stage, request: Request) -> Chunks:
        return self.read(stage, request, stage.closing(self._pieces(stage, request)))

    async def _pieces(self, stage: Stage, request: Request) -> Chunks:
        keys = Keys(
            stage.order_key(request),
            stage.order_key(request, agreed=True),
            is_rerun=stage.order_epoch(request)[1] != request.epoch.agreed_number,
        )
        order = await stage.call(lambda: self.sampling.order(self.count(), keys))
        step = self.piece_rows or sizing.MAX_ROWS
        if step > request.hints.batch_size:
            step -= step % request.hints.batch_size
        for positions in _positions(request.rows.before(order.length), step):
            yield self._piece(order, positions)

    def _piece(self, order: Order, positions: Array) -> Chunk:
        items = order.at(positions)
        files = self.files(items)
        return Chunk({}, positions, {"item": items} | ({} if files is None else {"file": files}))


def items_of(piece: Chunk) -> Array:
    return np.asarray(piece.origins["item"])


def _positions(rows: Selection, step: int) -> Iterator[Array]:
    assert rows.stop is not None
    for start in range(0, len(rows.earlier), step):
        yield np.array(rows.earlier[start : start + step])
    for start in range(rows.start, rows.stop, step):
        yield np.arange(start, min(start + step, rows.stop))
