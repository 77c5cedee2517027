"""batch with a changing size, a per_batch_map or a collate_fn, and padded_batch."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

import numpy as np

from streamds.core import checks
from streamds.core.callables import accepts, is_async, name_of
from streamds.core.cells import AsIs, Cell, unboxed
from streamds.core.chunk import Chunk
from streamds.core.columns import cells_of
from streamds.core.conversion import to_cell
from streamds.core.errors import InputError
from streamds.graph.node import Chunks, Names, Node, require_columns
from streamds.graph.parts import Carrier
from streamds.graph.restart_points import RestartPoint
from streamds.graph.row_maps import Groups, TimedGroups
from streamds.operators.shared.fixed_batches import FixedBatches
from streamds.operators.shared.padding import Padding, Side, collate
from streamds.operators.shared.per_row import PerRow, columns_after
from streamds.operators.shared.plain_rows import as_is_columns, checked_row, plain_rows
from streamds.operators.shared.stacking import stack
from streamds.operators.shared.timed_batches import checked_timeout, timed_batches
from streamds.runtime.cursor import Cursor
from streamds.runtime.naming import WHOLE_ROW, into_columns
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage
from streamds.workers.executor import ExecutorChoice
from streamds.workers.groups import GROUP, Group
from streamds.workers.row_rules import RESULTS
from streamds.workers.steps import Steps


class BatchInfo:
    """What a callable ``batch_size`` and a ``per_batch_map`` are told about their batch.

    Example:
        >>> data = ds.NumpySlicesDataset([1, 2, 3], shuffle=False)
        >>> [x.tolist() for (x,) in data.batch(lambda info: info.get_batch_num() + 1)]
        [[1], [2, 3]]
    """

    def __init__(self, epoch_num: int, batch_num: int) -> None:
        self._epoch_num = epoch_num
        self._batch_num = batch_num

    def get_epoch_num(self) -> int:
        """The iterator's epoch, from 0 or from what `Dataset.set_epoch` was given."""
        return self._epoch_num

    def get_batch_num(self) -> int:
        """The batch's number, from 0. It starts again with each epoch, and each later repeat."""
        return self._batch_num


class _Context(NamedTuple):
    """What a worker is told beside a batch's rows: its number, and the op's columns."""

    info: BatchInfo
    before: Names
    after: Names


class CustomBatch(PerRow, Carrier):
    name = "Batch"
    role = "batch"
    batch_timeout: float | None = None  # For a batch that was pickled before it had one.

    def __init__(
        self,
        source: Node,
        batch_size: int | Callable[[BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        per_batch_map: Callable[..., Any] | None = None,
        input_columns: str | Sequence[str] | None = None,
        output_columns: str | Sequence[str] | None = None,
        pad_info: Mapping[str, Any] | None = None,
        *,
        executor: ExecutorChoice = None,
        executor_options: Mapping[str, Any] | None = None,
        python_multiprocessing: bool = False,
        collate_fn: Callable[..., Any] | None = None,
        pad_side: Side = "right",
        mask_columns: Mapping[str, str] | None = None,
        batch_timeout: float | None = None,
    ) -> None:
        super().__init__(source)
        if callable(batch_size) and not accepts(batch_size, 1):
            raise ValueError("a callable batch_size must take one argument, a BatchInfo")
        self.batch_size = (
            batch_size if callable(batch_size) else checks.integer("batch_size", batch_size, 1)
        )
        self.drop_remainder = checks.flag("drop_remainder", drop_remainder)
        self.batch_timeout = checked_timeout("timeout", batch_timeout)
        if batch_timeout is not None and (drop_remainder or callable(batch_size)):
            raise ValueError(
                "with a timeout any batch may be smaller, so it cannot have drop_remainder or a "
                "callable batch_size"
            )
        self.num_parallel_workers = checks.workers(num_parallel_workers)
        self.per_batch_map = per_batch_map
        self.input_columns = checks.optional_column_names("input_columns", input_columns)
        self.output_columns = checks.optional_column_names("output_columns", output_columns)
        self.collate_fn = collate_fn
        if pad_info is None and (pad_side, mask_columns) != ("right", None):
            pad_info = {}
        self._padding = (
            None if pad_info is None else Padding.checked(pad_info, pad_side, mask_columns)
        )
        self.pad_info = self._padding and self._padding.info
        self.pad_side, self.mask_columns = pad_side, mask_columns and dict(mask_columns)
        self.steps = Steps(self._steps(), "closed")
        self.set_executor(executor, executor_options, python_multiprocessing)

    def _steps(self) -> list[Callable[..., Any]]:
        function, taken = self.per_batch_map, self.input_columns
        if self.collate_fn is not None:
            if function is not None or taken or self.output_columns:
                raise ValueError("give either a collate_fn, or a per_batch_map and its columns")
            collates = checks.function("collate_fn", self.collate_fn)
            return [(_AwaitCollateFn if is_async(collates) else _CollateFn)(collates)]
        if function is None:
            if taken or self.output_columns:
                raise ValueError("input_columns and output_columns need a per_batch_map")
            return [_Collate(self._padding)]
        if taken and not accepts(checks.function("per_batch_map", function), len(taken) + 1):
            raise ValueError(
                f"per_batch_map must take {len(taken) + 1} arguments: "
                f"a list for each of {list(taken)}, then a BatchInfo"
            )
        kind = _AwaitBatchMap if is_async(checks.function("per_batch_map", function)) else _BatchMap
        return [kind(function, taken, self.output_columns)]

    def columns(self, inputs: list[Names]) -> Names:
        taken, made = _taken_and_made(self.input_columns, self.output_columns, inputs[0])
        require_columns(taken, inputs[0])
        if self._padding is not None:
            return self._padding.columns(inputs[0])
        return () if self.collate_fn else columns_after(inputs[0], taken, made)

    def carried(self, column: str, before: Names) -> str | None:
        is_padded = self.pad_info is not None and (not self.pad_info or column in self.pad_info)
        has_function = self.per_batch_map is not None or self.collate_fn is not None
        return None if is_padded or has_function else column

    def row_map(self) -> Groups:
        if self.batch_timeout is not None:
            return TimedGroups()
        return Groups(None if callable(self.batch_size) else self.batch_size, self.drop_remainder)

    def chunks(self, current: Pass) -> Chunks:
        if self._padding and not callable(self.batch_size) and self.num_parallel_workers is None:
            return FixedBatches(self.batch_size, self.drop_remainder, self._padding).chunks(current)
        is_timed = self.batch_timeout is not None
        groups = current.closing((self._timed_groups if is_timed else self._groups)(current))
        if self.collate_fn is not None:
            return into_columns(current, self.apply(current, groups, (GROUP,), (WHOLE_ROW,), ()))
        return current.once_named(
            groups, lambda rows: self.apply(current, rows, (GROUP,), current.stage.columns, ())
        )

    async def _timed_groups(self, current: Pass) -> Chunks:
        assert self.batch_timeout is not None and not callable(self.batch_size)
        stage, batches = current.stage, timed_batches(current, self.batch_size, self.batch_timeout)
        async with aclosing(batches):
            async for number, pieces in batches:
                info = BatchInfo(current.request.epoch.agreed_number, number)
                group = Group(pieces, _Context(info, stage.inputs[0].columns, stage.columns))
                yield Chunk({GROUP: [group]}, np.array([number]))

    async def _groups(self, current: Pass) -> Chunks:
        stage, fixed = current.stage, self.row_map().inputs_per_row
        rows = Cursor(current.read())
        groups: list[Group] = []
        for number in itertools.count(0 if current.start is None else current.start.output):
            if number == current.rows.end or not await rows.ready():
                return
            size = fixed or await self._ask_size(
                stage, BatchInfo(current.request.epoch.agreed_number, number)
            )
            pieces = await rows.take(size)
            if self.drop_remainder and sum(map(len, pieces)) < size:
                return
            if fixed is None:
                current.note(RestartPoint(number + 1, [pieces[-1].end]))
            position = number if fixed is None else pieces[0].start // fixed
            info = BatchInfo(current.request.epoch.agreed_number, position)
            groups.append(Group(pieces, _Context(info, stage.inputs[0].columns, stage.columns)))
            # Those whose rows are at hand go together, and so can share a job.
            if fixed is None or rows.at_hand < fixed or number + 1 == current.rows.end:
                positions = [group.context.info.get_batch_num() for group in groups]
                yield Chunk({GROUP: groups}, np.array(positions))
                groups = []

    async def _ask_size(self, stage: Stage, info: BatchInfo) -> int:
        assert callable(self.batch_size)
        try:
            return checks.integer("its result", await stage.workers.call(self.batch_size, info), 1)
        except Exception as error:
            raise stage.failure(error, info.get_batch_num(), during="batch_size") from None


def _taken_and_made(taken: Names | None, made: Names | None, before: Names) -> tuple[Names, Names]:
    return taken or before, made or taken or before


class _Collate:
    __name__ = "stacking"

    def __init__(self, padding: Padding | None) -> None:
        self._padding = padding

    def __call__(self, group: Group) -> tuple[Cell, ...]:
        return tuple(
            collate(Chunk.join(group.pieces), group.context.before, self._padding).values()
        )


class _BatchMap:
    def __init__(
        self, function: Callable[..., Any], taken: Names | None, made: Names | None
    ) -> None:
        self._named = taken, made
        self._function = function
        self.__name__ = name_of(function)

    def __call__(self, group: Group) -> Any:
        return self._row(group, self._function(*self._arguments(group)))

    def _arguments(self, group: Group) -> list[Any]:
        taken, _ = _taken_and_made(*self._named, group.context.before)
        cells = ([c for p in group.pieces for c in cells_of(p.columns[name])] for name in taken)
        return [*(list(map(unboxed, each)) for each in cells), group.context.info]

    def _row(self, group: Group, result: Any) -> tuple[Cell, ...]:
        taken, made = _taken_and_made(*self._named, group.context.before)
        untouched = [name for name in group.context.after if name not in made]
        rows = Chunk.join(
            [p.with_columns({n: p.columns[n] for n in untouched}) for p in group.pieces]
        )
        cells = collate(rows, untouched)
        is_as_is = not as_is_columns(group.pieces[0]).isdisjoint(taken)
        if isinstance(result, list) and result and isinstance(result[0], list):
            raise InputError("got a list of lists; return the columns in a tuple")
        for name, values in zip(made, RESULTS.values(result, made), strict=True):
            if isinstance(values, list):  # Rows to stack. Anything else is the batch already.
                if not values or (untouched and len(values) != len(rows)):
                    raise InputError(
                        f"got {len(values)} rows for {name!r}, in a batch of {len(rows)}"
                    )
                values = stack(name, list(map(AsIs if is_as_is else to_cell, values)))
            elif is_as_is:
                values = AsIs(values)
            cells[name] = values
        return tuple(cells[name] for name in group.context.after)


class _AwaitBatchMap(_BatchMap):
    async def __call__(self, group: Group) -> Any:
        return self._row(group, await self._function(*self._arguments(group)))


class _CollateFn:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.__name__ = name_of(function)

    def __call__(self, group: Group) -> Any:
        return self._row(self._function(self._rows(group)))

    def _rows(self, group: Group) -> list[dict[str, Any]]:
        return [row for piece in group.pieces for row in plain_rows(piece, group.context.before)]

    def _row(self, result: Any) -> dict[str, Cell]:
        return {name: AsIs(value) for name, value in checked_row(result).items()}


class _AwaitCollateFn(_CollateFn):
    async def __call__(self, group: Group) -> Any:
        return self._row(await self._function(self._rows(group)))
