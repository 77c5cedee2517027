"""bucket_batch_by_length: batches of rows of similar length, so that little is padding."""

import bisect
import functools
import itertools
import operator
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array, Cell, cells_bytes, kind_of
from streamds.core.chunk import Chunk
from streamds.core.columns import cells_of, copied, first_cell
from streamds.core.errors import InputError
from streamds.core.settings import Settings
from streamds.graph.node import Chunks, Names, Node, require_columns
from streamds.graph.parts import WorkerSpec
from streamds.graph.restart_points import RestartPoint
from streamds.graph.row_maps import ByContent
from streamds.operators.shared.padding import Padding, Side, collate, lengths_of, pad_chunk
from streamds.operators.shared.per_row import PerRow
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
        *,
        pad_side: Side = "right",
        mask_columns: Mapping[str, str] | None = None,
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
            self.steps = Steps([])
        else:
            measure = checks.function("element_length_function", element_length_function)
            self.steps = Steps([measure, _checked_length])
        self._padding = Padding.checked(
            {} if pad_info is None else pad_info, pad_side, mask_columns
        )
        self.pad_info = self._padding.info
        self.pad_side, self.mask_columns = pad_side, mask_columns and dict(mask_columns)
        self.pad_to_bucket_boundary = checks.flag("pad_to_bucket_boundary", pad_to_bucket_boundary)
        self.drop_remainder = checks.flag("drop_remainder", drop_remainder)

    def workers(self, settings: Settings) -> WorkerSpec:
        return super().workers(settings)._replace(is_parallel=False)

    def row_map(self) -> ByContent:
        return ByContent(by_order=True)

    def columns(self, inputs: list[Names]) -> Names:
        require_columns(self.column_names, inputs[0])
        return self._padding.columns(inputs[0])

    def chunks(self, current: Pass) -> Chunks:
        return current.once_named(current.read(), lambda rows: self._batches(current, rows))

    async def _batches(self, current: Pass, pieces: Chunks) -> Chunks:
        stage, names = current.stage, current.stage.inputs[0].columns
        buckets = [_Bucket(size) for size in self.bucket_batch_sizes]
        made = 0 if current.start is None else current.start.output
        numbers = itertools.count(made + 1)

        def empty(index: int) -> _Batch:
            return buckets[index].take(names, self._padding_for(index))

        def sort(chunk: Chunk, lengths: Array) -> Iterator[_Batch]:
            chosen = np.searchsorted(self.bucket_boundaries, lengths, "right")
            filled_by = [
                (position, index)
                for index in np.unique(chosen).tolist()
                for position in buckets[index].put(chunk[np.flatnonzero(chosen == index)])
            ]
            for position, index in sorted(filled_by):
                batch = empty(index)
                held = functools.reduce(
                    operator.add, (each.held_before(position) for each in buckets)
                )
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
                    yield Chunk.starting_at(made, {n: [b[n] for b in ready] for n in stage.columns})
                made, has_more = made + len(ready), outcome.unwrap()

        async for chunk in current.closing(self._with_lengths(current, pieces, names)):
            lengths = np.asarray(chunk.columns[_LENGTH])
            chunk = chunk.with_columns({name: chunk.columns[name] for name in names})
            async for batches in current.closing(deliver(sort(chunk, lengths))):
                yield batches
        if not self.drop_remainder:
            unfilled = [index for index, bucket in enumerate(buckets) if bucket.positions]
            async for batches in current.closing(deliver(map(empty, unfilled))):
                yield batches

    async def _with_lengths(self, current: Pass, pieces: Chunks, names: Names) -> Chunks:
        if self.element_length_function is not None:
            async for chunk in self.apply(current, pieces, self.column_names, (_LENGTH,), names):
                yield chunk
            return
        async for chunk in pieces:
            lengths = lengths_of(chunk.columns[self.column_names[0]])
            if len(lengths):
                measured = chunk[: len(lengths)]
                yield measured.with_columns({**measured.columns, _LENGTH: lengths})
            if len(lengths) < len(chunk):
                kind = kind_of(first_cell(chunk.columns[self.column_names[0]][len(lengths) :]))
                problem = f"{kind} has no length to go by; give an element_length_function"
                raise current.row_failure(InputError(problem), chunk, len(lengths))

    def _padding_for(self, index: int) -> Padding:
        is_open_ended = any(None in (shape or ()) for shape, _ in self.pad_info.values())
        if not (self.pad_to_bucket_boundary and is_open_ended):
            return self._padding
        if index == len(self.bucket_boundaries):
            raise InputError(
                f"a row of length {self.bucket_boundaries[-1]} or more has no boundary to pad to"
            )
        return self._padding.to_length(self.bucket_boundaries[index] - 1)


class _Bucket:
    """Rows that wait for their batch to fill."""

    def __init__(self, size: int) -> None:
        self.positions: list[int] = []
        self._size = size
        self._pieces: list[Chunk] = []
        self._padded: deque[_Batch] = deque()

    def put(self, rows: Chunk) -> list[int]:
        """Gives the position of each row that fills a batch."""
        # Cells in a list may be views, and holding one would hold its whole chunk.
        lists = {name: copied(c) for name, c in rows.columns.items() if isinstance(c, list)}
        self._pieces.append(rows.with_columns({**rows.columns, **lists}))
        self.positions += rows.positions.tolist()
        return self.positions[self._size - 1 :: self._size]

    def take(self, names: Names, padding: Padding) -> _Batch:
        """The next batch, or all the rows if they are fewer."""
        del self.positions[: self._size]
        if self._padded:
            return self._padded.popleft()
        rows = Chunk.join(self._pieces)
        whole = len(rows) - len(rows) % self._size
        columns = pad_chunk(rows[:whole], names, self._size, padding) if whole else None
        rest = rows[self._size if columns is None else whole :]
        self._pieces = [rest.copy() if len(rest) < self._size else rest] if len(rest) else []
        if columns is None:
            return collate(rows[: self._size], names, padding)
        batches = zip(*map(cells_of, columns.values()), strict=True)
        self._padded += (dict(zip(columns, cells, strict=True)) for cells in batches)
        return self._padded.popleft()

    def held_before(self, position: int) -> list[int]:
        return self.positions[: bisect.bisect(self.positions, position)]


def _gather(batches: Iterator[_Batch], ready: list[_Batch], room: int) -> bool:
    """Move batches to `ready` until they fill `room` bytes, giving True, or until they end."""
    for batch in batches:
        ready.append(batch)
        room -= cells_bytes(batch.values())
        if room <= 0:
            return True
    return False


def _checked_length(length: Any) -> int:
    return checks.integer("a length", operator.index(np.asarray(length).item()), 0)


def _positive_ints(name: str, values: Any) -> list[int]:
    numbers = [checks.integer(name, value, 1) for value in checks.sequence(name, values)]
    if not numbers:
        raise checks.wrong_value(name, "one or more ints", values)
    return numbers
