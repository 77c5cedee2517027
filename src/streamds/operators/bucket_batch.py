"""bucket_batch_by_length: batches of rows of similar length, so that little is padding."""

import bisect
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Cell, cells_bytes
from streamds.core.chunk import Chunk
from streamds.core.errors import InputError
from streamds.core.row_store import RowStore
from streamds.core.settings import Settings
from streamds.graph.node import Chunks, Names, Node, require_columns
from streamds.graph.parts import WorkerSpec
from streamds.graph.restart_points import RestartPoint
from streamds.graph.row_maps import ByContent
from streamds.operators.shared.per_row import PerRow
from streamds.operators.shared.stacking import PadInfo, checked_pad_info, collate
from streamds.runtime.passes import Pass
from streamds.workers.steps import Steps

_LENGTH = ""  # No real column can have this name.

_Batch = dict[str, Cell]


class BucketBatch(PerRow):
    name = "BucketBatchByLength"
    num_parallel_workers = 1
    own_steps = 1

    def __init__(
        self,
        source: Node,
        column_names: Sequence[str],
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        element_length_function: Callable[..., Any] | None = None,
        pad_info: Mapping[str, Any] | None = None,
        pad_to_bucket_boundary: bool = False,
        drop_remainder: bool = False,
    ) -> None:
        super().__init__(source)
        self.column_names = checks.column_names("column_names", column_names)
        self.bucket_boundaries = _positive_ints("bucket_boundaries", bucket_boundaries)
        if any(a >= b for a, b in itertools.pairwise(self.bucket_boundaries)):
            raise checks.wrong_value("bucket_boundaries", "increasing", bucket_boundaries)
        self.bucket_batch_sizes = _positive_ints("bucket_batch_sizes", bucket_batch_sizes)
        if len(self.bucket_batch_sizes) != len(self.bucket_boundaries) + 1:
            allowed = "one longer than bucket_boundaries"
            raise checks.wrong_value("bucket_batch_sizes", allowed, bucket_batch_sizes)
        if element_length_function is None and len(self.column_names) != 1:
            raise ValueError("several column_names need an element_length_function")
        self.element_length_function = element_length_function
        if element_length_function is None:
            self.steps = Steps(_first_axis)
        else:
            measure = checks.function("element_length_function", element_length_function)
            self.steps = Steps([measure, _checked_length])
        self.pad_info = {} if pad_info is None else checked_pad_info(pad_info)
        self.pad_to_bucket_boundary = checks.flag("pad_to_bucket_boundary", pad_to_bucket_boundary)
        self.drop_remainder = checks.flag("drop_remainder", drop_remainder)

    def workers(self, settings: Settings) -> WorkerSpec:
        return super().workers(settings)._replace(is_parallel=False)

    def row_map(self) -> ByContent:
        return ByContent(by_order=True)

    def columns(self, inputs: list[Names]) -> Names:
        require_columns([*self.column_names, *self.pad_info], inputs[0])
        return inputs[0]

    async def chunks(self, current: Pass) -> Chunks:
        buckets: list[list[int]] = [[] for _ in self.bucket_batch_sizes]  # Positions on the store.
        stage = current.stage
        store, names = RowStore(), stage.columns
        made = 0 if current.start is None else current.start.output
        numbers = itertools.count(made + 1)

        def empty(index: int) -> _Batch:
            group, buckets[index] = store.take(buckets[index]), []
            return collate(group, names, self._pad_info_for(index))

        def sort(chunk: Chunk) -> Iterator[_Batch]:
            store.put(chunk.with_columns({name: chunk.columns[name] for name in names}))
            lengths = np.asarray(chunk.columns[_LENGTH]).tolist()
            for length, position in zip(lengths, chunk.positions.tolist(), strict=True):
                index = bisect.bisect_right(self.bucket_boundaries, length)
                buckets[index].append(position)
                if len(buckets[index]) == self.bucket_batch_sizes[index]:
                    batch, held = empty(index), tuple(itertools.chain.from_iterable(buckets))
                    current.note(RestartPoint(next(numbers), [position + 1], held))
                    yield batch

        async def deliver(batches: Iterator[_Batch]) -> Chunks:
            nonlocal made
            has_more = True
            while has_more:
                ready: list[_Batch] = []
                gather = functools.partial(_gather, batches, ready, stage.workers.sizer.max_bytes)
                outcome = await stage.workers.submit(gather)
                if ready:  # Even those that came before a failure.
                    yield Chunk.starting_at(made, {n: [each[n] for each in ready] for n in names})
                made, has_more = made + len(ready), outcome.unwrap()

        pieces = current.read()
        async for chunk in self.apply(current, pieces, self.column_names, (_LENGTH,), names):
            async for batches in current.closing(deliver(sort(chunk))):
                yield batches
        if not self.drop_remainder:
            unfilled = [index for index, bucket in enumerate(buckets) if bucket]
            async for batches in current.closing(deliver(map(empty, unfilled))):
                yield batches

    def _pad_info_for(self, index: int) -> PadInfo:
        open_ended = [name for name, (shape, _) in self.pad_info.items() if None in (shape or ())]
        if not (self.pad_to_bucket_boundary and open_ended):
            return self.pad_info
        if index == len(self.bucket_boundaries):
            raise InputError(
                f"a row of length {self.bucket_boundaries[-1]} or more has no boundary to pad to"
            )
        longest = self.bucket_boundaries[index] - 1
        return {
            name: (shape and tuple(axis or longest for axis in shape), value)
            for name, (shape, value) in self.pad_info.items()
        }


def _gather(batches: Iterator[_Batch], ready: list[_Batch], room: int) -> bool:
    """Move batches to `ready` until they fill `room` bytes, giving True, or until they end."""
    for batch in batches:
        ready.append(batch)
        room -= cells_bytes(batch.values())
        if room <= 0:
            return True
    return False


def _first_axis(cell: Cell) -> int:
    if isinstance(cell, dict):
        raise InputError("a dict has no length to go by; give an element_length_function")
    return len(cell) if cell.ndim else 0


def _checked_length(length: Any) -> int:
    return checks.integer("a length", operator.index(np.asarray(length).item()), 0)


def _positive_ints(name: str, values: Any) -> list[int]:
    numbers = [checks.integer(name, value, 1) for value in checks.sequence(name, values)]
    if not numbers:
        raise checks.wrong_value(name, "one or more ints", values)
    return numbers
