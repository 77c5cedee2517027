"""flat_map: a dataset for each row, read one after another."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from streamds.caching.freezing import refuse_to_record
from streamds.core.callables import name_of
from streamds.core.cells import Cell, unboxed
from streamds.core.columns import cells_of
from streamds.core.errors import InputError
from streamds.core.failures import Failed
from streamds.core.randomness import RowRandom, drawing_from
from streamds.core.settings import Settings
from streamds.graph.node import Chunks, Names, Node
from streamds.graph.parts import OnDemand, RunState, WorkerSpec
from streamds.graph.request import Request
from streamds.graph.row_maps import Subpipelines
from streamds.runtime.pass_log import FEWEST_ROWS_JUMPED, PassLog
from streamds.runtime.passes import Pass, tell_ops
from streamds.runtime.stage import Stage
from streamds.runtime.subpipelines import EndToEnd, start_subpipeline
from streamds.runtime.trio_callers import awaited_if_async


class FlatMap(Node):
    """`graph_of` takes the Node out of what `func` returns; `names` are that graph's columns."""

    name = "FlatMap"
    role = "flat_map"

    def __init__(
        self, source: Node, func: Callable[..., Any], graph_of: Callable[[Any], Node], names: Names
    ) -> None:
        super().__init__(source)
        self.func = func
        self.names = names
        self._graph_of = graph_of

    def run_state(self) -> RunState:
        return OnDemand()  # The graphs are not known yet, and may hold a user's source.

    def workers(self, settings: Settings) -> WorkerSpec:
        return WorkerSpec(functions=[name_of(self.func)])

    def row_map(self) -> Subpipelines:
        return Subpipelines()

    def columns(self, inputs: list[Names]) -> Names:
        return self.names

    async def chunks(self, current: Pass) -> Chunks:
        stage, graphs = current.stage, EndToEnd(current)
        # The log's one mark counts the graphs that have ended.
        ended_before = max(current.log.marks, default=0)
        async for chunk in current.read():
            columns = (cells_of(chunk.columns[name]) for name in stage.inputs[0].columns)
            for index, cells in enumerate(zip(*columns, strict=True)):
                position = int(chunk.positions[index])
                request, key = _request_for(stage, current.request, position), (1, position)
                log = current.log.of(key)
                log.is_final = log.is_final or position < ended_before
                try:
                    graph = await self._subpipeline(current, position, cells)
                    await tell_ops(graph, request, ended=False)
                    async for rows in graphs.read(graph, request, key, position, inputs=[position]):
                        self._check_columns(graph)
                        yield rows
                    await tell_ops(graph, request, ended=True)
                except Exception as error:
                    cause = error.error if isinstance(error, Failed) else error
                    raise current.row_failure(cause, chunk, index) from None
                if graphs.finished:
                    return
                current.log.marks = [max(position + 1, ended_before)]
                # There may be millions, and a short one is quickly read again.
                if log.reached < FEWEST_ROWS_JUMPED and not _may_have_had_bad_rows(graph, log):
                    current.log.below.pop(key, None)

    async def _subpipeline(self, current: Pass, position: int, cells: tuple[Cell, ...]) -> Stage:
        key = current.row_key

        def call() -> Any:
            with drawing_from(RowRandom(key, lambda: position)):
                return self.func(*map(unboxed, cells))

        result = await current.call(call)
        with drawing_from(RowRandom(key, lambda: position)):
            result = await awaited_if_async(result)
        node = self._graph_of(result)
        if current.request.cache is not None:
            refuse_to_record(node)
        graph = await start_subpipeline(current.stage, node)
        self._check_columns(graph)
        return graph

    def _check_columns(self, graph: Stage) -> None:
        if graph.columns not in (self.names, ()):
            raise InputError(
                f"this row's dataset has the columns {list(graph.columns)}, "
                f"but the first had {list(self.names)}"
            )


def _may_have_had_bad_rows(graph: Stage, log: PassLog) -> bool:
    """Those before a restart point may have been trimmed from the log."""
    is_tolerant = any(stage.error_policy for stage in graph.walk(subpipelines=True))
    return any(each.bad_rows or (is_tolerant and each.points) for each in log.walk())


def _request_for(stage: Stage, request: Request, position: int) -> Request:
    """Each row's graph numbers its own streams from 0, so its laps must set it apart."""
    laps, own_laps = (*request.laps, -1, stage.info.stream, stage.info.use), request.own_laps
    if stage.info.must_agree(request):
        laps += (position,)
    else:  # Another rank may have this row at another position.
        own_laps += (position,)
    return replace(request, laps=laps, own_laps=own_laps, one_lap=False)
