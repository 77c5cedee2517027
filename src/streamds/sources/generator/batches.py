"""A user's indexable, read a batch at a time by a ``batch_sampler``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from streamds.core.arguments import Supplied
from streamds.core.callables import is_async
from streamds.core.cells import Array, AsIs, Cell, unboxed
from streamds.core.chunk import Chunk
from streamds.core.conversion import to_cell
from streamds.core.errors import InputError
from streamds.graph.node import Chunks
from streamds.graph.row_maps import NoInput, Size
from streamds.graph.selection import Selection
from streamds.operators.shared.stacking import stack
from streamds.runtime.passes import Pass
from streamds.samplers.arguments import Sampling
from streamds.samplers.batches import BatchChain, checked_batch_sampler
from streamds.sources.generator.indexable import UserIndexable
from streamds.sources.generator.row_shape import RowShape
from streamds.workers.calls import Calls
from streamds.workers.executor import ExecutorSpec
from streamds.workers.row_buffer import Outputs
from streamds.workers.row_rules import RESULTS
from streamds.workers.steps import Steps

_INDICES = "indices"


class UserBatches(UserIndexable):
    gives_batches = True

    def __init__(
        self,
        source: Any,
        shape: RowShape,
        batch_sampler: Any,
        collate_fn: Callable[..., Any] | None,
        num_parallel_workers: int | None,
        spec: ExecutorSpec,
    ) -> None:
        sampling = Sampling(None, None, None, None, checked_batch_sampler(batch_sampler))
        super().__init__(source, shape, sampling, num_parallel_workers, spec)
        self.batch_sampler = batch_sampler
        self.collate_fn = collate_fn

    def saved_arguments(self) -> dict[str, Any]:
        batching = {"batch_sampler": Supplied(self.batch_sampler), "collate_fn": self.collate_fn}
        return self.own_arguments() | batching

    def use_sampler(self, sampler: Any, *, keep_current: bool) -> None:
        raise InputError("a source with a batch_sampler takes no other sampler")

    def split_into(self, *_: Any, **__: Any) -> None:  # type: ignore[override]
        return None

    def item_at(self, index: Any, epoch: Any) -> int:
        raise InputError("a source with a batch_sampler has no random access")

    def run_state(self) -> BatchChain:
        return BatchChain(self.samplers)

    def row_map(self) -> NoInput:
        return replace(super().row_map(), keeps_items=False)

    def scan_size(self, epoch: Any = None) -> Size:
        pieces = self.run_state().pieces(self.count(), self._keys(0), Selection(), 0)
        return Size(sum(len(positions) for positions, _ in pieces))

    def read(self, current: Pass, pieces: Chunks) -> Chunks:
        guard = self._guard(current)
        calls = Calls(self._steps, self.spec, _batches, Outputs(self.names), guard=guard)
        return calls.over(current, pieces)

    def _piece(self, positions: Array, items: Array) -> Chunk:
        return Chunk({_INDICES: items.tolist()}, positions)

    @property
    def _steps(self) -> Steps:
        kind = _AwaitBatch if is_async(self.source.__getitem__) else _ReadBatch
        return Steps(kind(self.source, self.shape, self.collate_fn))


def _batches(piece: Chunk) -> list[Any]:
    return [piece.columns[_INDICES]]


@dataclass
class _ReadBatch:
    source: Any
    shape: RowShape
    collate_fn: Callable[..., Any] | None

    __name__ = "__getitem__"

    def __call__(self, indices: Array) -> Any:
        # Each row is converted before the next is read, since the source may reuse its buffers.
        return self._collated([self.shape.cells(self.source[index]) for index in indices.tolist()])

    def _collated(self, rows: Sequence[Sequence[Cell]]) -> tuple[Any, ...]:
        names, columns = self.shape.names, list(map(list, zip(*rows, strict=True)))
        if self.collate_fn is None:
            return tuple(map(stack, names, columns))
        result = self.collate_fn(*(list(map(unboxed, column)) for column in columns))
        return tuple(map(self._batch, names, RESULTS.values(result, names)))

    def _batch(self, name: str, values: Any) -> Any:
        """A list is rows to stack. Anything else is the batch already."""
        box = AsIs if self.shape.as_is else to_cell
        return stack(name, list(map(box, values))) if isinstance(values, list) else box(values)


class _AwaitBatch(_ReadBatch):
    async def __call__(self, indices: Array) -> Any:
        return self._collated([self.shape.cells(await self.source[i]) for i in indices.tolist()])
