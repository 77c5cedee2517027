"""batch with a changing size or a per_batch_map, and padded_batch."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.callables import accepts, is_async, name_of
from streamds.core.cells import Cell, to_cell
from streamds.core.chunk import Chunk
from streamds.core.columns import cells_of
from streamds.core.errors import InputError
from streamds.graph.node import Chunks, Names, Node, require_columns
from streamds.graph.restart_points import RestartPoint
from streamds.graph.row_maps import Groups
from streamds.operators.shared.per_row import PerRow, columns_after
from streamds.operators.shared.stacking import PadInfo, checked_pad_info, collate, stack
from streamds.runtime.cursor import Cursor
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage
from streamds.workers.executor import ExecutorChoice
from streamds.workers.row_buffer import split_row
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


class _Group:
    """The rows of one batch, on their way to a worker."""

    def __init__(self, pieces: list[Chunk], info: BatchInfo, before: Names, after: Names) -> None:
        self.pieces = pieces
        self.info = info
        self.before = before
        self.after = after
        self.nbytes = sum(piece.nbytes for piece in pieces)


class CustomBatch(PerRow):
    name = "Batch"
    role = "batch"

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
    ) -> None:
        super().__init__(source)
        if callable(batch_size) and not accepts(batch_size, 1):
            raise ValueError("a callable batch_size must take one argument, a BatchInfo")
        self.batch_size = (
            batch_size if callable(batch_size) else checks.integer("batch_size", batch_size, 1)
        )
        self.drop_remainder = checks.flag("drop_remainder", drop_remainder)
        self.num_parallel_workers = checks.workers(num_parallel_workers)
        self.per_batch_map = per_batch_map
        self.input_columns = checks.optional_column_names("input_columns", input_columns)
        self.output_columns = checks.optional_column_names("output_columns", output_columns)
        self.pad_info = None if pad_info is None else checked_pad_info(pad_info)
        self.steps = Steps(self._steps())
        self.set_executor(executor, executor_options, python_multiprocessing)

    def _steps(self) -> list[Callable[..., Any]]:
        function, taken = self.per_batch_map, self.input_columns
        if function is None:
            if taken or self.output_columns:
                raise ValueError("input_columns and output_columns need a per_batch_map")
            return [_Collate(self.pad_info)]
        if taken and not accepts(checks.function("per_batch_map", function), len(taken) + 1):
            raise ValueError(
                f"per_batch_map must take {len(taken) + 1} arguments: "
                f"a list for each of {list(taken)}, then a BatchInfo"
            )
        kind = _AwaitBatchMap if is_async(checks.function("per_batch_map", function)) else _BatchMap
        return [kind(function, taken, self.output_columns)]

    def columns(self, inputs: list[Names]) -> Names:
        taken, made = _taken_and_made(self.input_columns, self.output_columns, inputs[0])
        require_columns([*taken, *(self.pad_info or ())], inputs[0])
        return columns_after(inputs[0], taken, made)

    def row_map(self) -> Groups:
        return Groups(None if callable(self.batch_size) else self.batch_size, self.drop_remainder)

    def chunks(self, current: Pass) -> Chunks:
        groups = current.closing(self._groups(current))
        return self.apply(current, groups, ("group",), current.stage.columns, ())

    async def _groups(self, current: Pass) -> Chunks:
        stage, fixed = current.stage, self.row_map().inputs_per_row
        rows = Cursor(current.read())
        groups: list[_Group] = []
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
            groups.append(_Group(pieces, info, stage.inputs[0].columns, stage.columns))
            # Those whose rows are at hand go together, and so can share a job.
            if fixed is None or rows.at_hand < fixed or number + 1 == current.rows.end:
                positions = [group.info.get_batch_num() for group in groups]
                yield Chunk({"group": groups}, np.array(positions))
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

    def __init__(self, pad_info: PadInfo | None) -> None:
        self._pad_info = pad_info

    def __call__(self, group: _Group) -> tuple[Cell, ...]:
        return tuple(collate(Chunk.join(group.pieces), group.after, self._pad_info).values())


class _BatchMap:
    def __init__(
        self, function: Callable[..., Any], taken: Names | None, made: Names | None
    ) -> None:
        self._named = taken, made
        self._function = function
        self.__name__ = name_of(function)

    def __call__(self, group: _Group) -> Any:
        return self._row(group, self._function(*self._arguments(group)))

    def _arguments(self, group: _Group) -> list[Any]:
        taken, _ = _taken_and_made(*self._named, group.before)
        columns = ([c for p in group.pieces for c in cells_of(p.columns[name])] for name in taken)
        return [*columns, group.info]

    def _row(self, group: _Group, result: Any) -> tuple[Cell, ...]:
        _, made = _taken_and_made(*self._named, group.before)
        untouched = [name for name in group.after if name not in made]
        rows = Chunk.join(
            [p.with_columns({n: p.columns[n] for n in untouched}) for p in group.pieces]
        )
        cells = collate(rows, untouched)
        if isinstance(result, list) and result and isinstance(result[0], list):
            raise InputError("got a list of lists; return the columns in a tuple")
        for name, values in zip(made, split_row(result, made, (tuple,)), strict=True):
            if isinstance(values, list):  # Rows to stack. Anything else is the batch already.
                if not values or (untouched and len(values) != len(rows)):
                    raise InputError(
                        f"got {len(values)} rows for {name!r}, in a batch of {len(rows)}"
                    )
                values = stack(name, list(map(to_cell, values)))
            cells[name] = values
        return tuple(cells[name] for name in group.after)


class _AwaitBatchMap(_BatchMap):
    async def __call__(self, group: _Group) -> Any:
        return self._row(group, await self._function(*self._arguments(group)))
