"""map_rows: a function from a plain row to a new one, or from a batch of them to another."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from streamds.caching.hits import around_hits
from streamds.core import checks
from streamds.core.callables import is_async, name_of
from streamds.core.cells import AsIs, Cell
from streamds.core.chunk import Chunk
from streamds.core.columns import Column, cells_of
from streamds.core.conversion import to_plain
from streamds.core.error_policy import ErrorSamplesMode
from streamds.graph.node import Chunks, Names, Node
from streamds.graph.request import Hints
from streamds.graph.row_maps import AsFinished, InBatches, OneToOne
from streamds.operators.shared.batched_rows import AwaitBatch, Batching, OnBatch
from streamds.operators.shared.per_row import Forgiving
from streamds.operators.shared.plain_rows import row_cell
from streamds.operators.shared.timed_batches import checked_timeout, hurry
from streamds.operators.shared.unordered import KeepsOrder, as_finished
from streamds.runtime.naming import WHOLE_ROW, into_columns
from streamds.runtime.passes import Pass
from streamds.workers.executor import ExecutorChoice
from streamds.workers.row_buffer import Outputs
from streamds.workers.steps import Steps

# Long enough for the requests that have arrived to join the batch.
_SERVICE_BATCH_TIMEOUT = 0.001


class MapRows(Forgiving):
    name = "MapRows"
    role = "map_rows"

    def __init__(
        self,
        source: Node,
        function: Callable[..., Any],
        num_parallel_workers: int | None = None,
        *,
        batch_size: int | None = None,
        executor: ExecutorChoice = None,
        executor_options: Mapping[str, Any] | None = None,
        python_multiprocessing: bool = False,
        error_samples_mode: ErrorSamplesMode | None = None,
        error_budget: int | None = None,
        retries: int = 0,
        retry_backoff: float | None = None,
        timeout: float | None = None,
        batch_timeout: float | None = None,
        ordered: bool = True,
        rate_limit: float | None = None,
        retry_on: Any = None,
        on_error: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(source)
        self.function = checks.function("function", function)
        self.batch_size = checks.optional_integer("batch_size", batch_size, 1)
        self.batch_timeout = checked_timeout("batch_timeout", batch_timeout)
        if batch_timeout is not None and batch_size is None:
            raise ValueError("batch_timeout needs a batch_size")
        self.num_parallel_workers = checks.workers(num_parallel_workers)
        plain, awaited = (_OnRow, _AwaitRow) if batch_size is None else (OnBatch, AwaitBatch)
        self.steps = Steps((awaited if is_async(function) else plain)(function), "closed")
        self.set_executor(executor, executor_options, python_multiprocessing)
        self.set_failures(error_samples_mode, error_budget, on_error)
        self.set_tries(retries, retry_backoff, retry_on, rate_limit, timeout)
        self.ordered = checks.flag("ordered", ordered)

    def columns(self, inputs: list[Names]) -> Names:
        return ()

    def row_map(self) -> OneToOne:
        if not self.ordered:
            return AsFinished(keeps_items=self.batch_size is None)
        if self.batch_size is None:
            return OneToOne()
        return InBatches(self.batch_size if self.batch_timeout is None else 1)

    def chunks(self, current: Pass) -> Chunks:
        def apply(rows: Chunks, keeps_order: KeepsOrder = None) -> Chunks:
            calls = self.calls(current, (WHOLE_ROW,), Outputs((WHOLE_ROW,), step=self.steps.name))
            calls = replace(calls, arguments=whole_rows, keeps_order=keeps_order)
            if self.batch_size is None:
                return calls.over(current, rows)
            # A batch is the same rows wherever the pass began, unless timing has a say anyway.
            is_aligned = self.ordered and self.batch_timeout is None and not is_service
            return Batching(current, calls, self.batch_size, timeout, is_aligned).over(rows)

        def whole_rows(piece: Chunk) -> list[Column]:
            names = current.stage.inputs[0].columns
            rows = zip(*(cells_of(piece.columns[name]) for name in names), strict=True)
            return [[dict(zip(names, cells, strict=True)) for cells in rows]]

        timeout, is_service = self.batch_timeout, current.request.is_service
        timeout = _SERVICE_BATCH_TIMEOUT if timeout is None and is_service else timeout
        hurry(current, timeout)
        if self.is_unordered(current):
            return into_columns(current, as_finished(current, Hints(), apply))
        if self.batch_size is not None:
            return into_columns(current, apply(current.read()))
        return around_hits(current, current.read(), lambda rows: into_columns(current, apply(rows)))


class _OnRow:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.__name__ = name_of(function)

    def __call__(self, row: dict[str, Cell]) -> Any:
        return row_cell(self._function(to_plain(row)), _as_is_names(row))


class _AwaitRow(_OnRow):
    async def __call__(self, row: dict[str, Cell]) -> Any:
        return row_cell(await self._function(to_plain(row)), _as_is_names(row))


def _as_is_names(row: dict[str, Cell]) -> frozenset[str]:
    return frozenset(name for name, cell in row.items() if type(cell) is AsIs)
