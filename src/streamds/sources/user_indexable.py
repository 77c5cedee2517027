"""A user's object with ``__getitem__`` and ``__len__``, as a source."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from streamds.core.callables import is_async
from streamds.core.cells import DType
from streamds.core.chunk import Chunk
from streamds.core.locks import CopyableLock
from streamds.core.settings import Settings
from streamds.engine.awaiting import AwaitedWork
from streamds.engine.node import Chunks, Names
from streamds.engine.ordered import OrderedWork, call_per_row
from streamds.engine.request import Request
from streamds.engine.row_buffer import RowBuffer
from streamds.engine.stage import Stage
from streamds.samplers.arguments import Sampling
from streamds.sources.declared_types import generator_arguments, with_declared_types
from streamds.sources.indexed import ROW_TYPES, IndexedSource, items_of


class UserIndexable(IndexedSource):
    name = "Generator"

    def __init__(
        self,
        source: Any,
        names: Names,
        types: Mapping[str, DType],
        sampling: Sampling,
        num_parallel_workers: int | None,
    ) -> None:
        super().__init__(names, sampling)
        self.source = source
        self.types = types
        # A user's object is never made concurrent unasked.
        self.num_parallel_workers = num_parallel_workers or 1
        self._one_at_a_time = CopyableLock()  # A zip, or two iterators, have a thread each.

    def own_arguments(self) -> dict[str, Any]:
        arguments = generator_arguments(self.source, self.names, self.types)
        return {**arguments, "num_parallel_workers": self.num_parallel_workers}

    @property
    def waits_for_consumer(self) -> bool:
        return True

    def count(self) -> int:
        return len(self.source)

    def threads(self, settings: Settings) -> int:
        return self.num_parallel_workers

    def calls(self, settings: Settings) -> int | None:
        return self.num_parallel_workers if is_async(self.source.__getitem__) else None

    def read(self, stage: Stage, request: Request, pieces: Chunks) -> Chunks:
        get, key = self.source.__getitem__, stage.row_key(request)

        def work(piece: Chunk, rows: RowBuffer) -> None:
            with self._one_at_a_time if self.num_parallel_workers == 1 else nullcontext():
                call_per_row(get, _indices(piece), piece, key, rows)

        if is_async(get):
            awaited = AwaitedWork(stage, request, get, self.names, splits=ROW_TYPES)
            chunks = awaited.over(pieces, _indices)
        else:
            chunks = OrderedWork(stage, request, work, self.names, splits=ROW_TYPES).over(pieces)
        return with_declared_types(stage, chunks, self.types)


def _indices(piece: Chunk) -> list[list[int]]:
    return [items_of(piece).tolist()]
