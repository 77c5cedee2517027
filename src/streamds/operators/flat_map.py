"""flat_map: a dataset for each row, read one after another."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from streamds.core.callables import name_of
from streamds.core.cells import Cell
from streamds.core.columns import cells_of
from streamds.core.errors import InputError
from streamds.core.failures import Failed
from streamds.core.randomness import RowRandom, drawing_from
from streamds.core.settings import Settings
from streamds.graph.node import Chunks, Names, Node
from streamds.graph.parts import OnDemand, RunState, WorkerSpec
from streamds.graph.request import Request
from streamds.graph.row_maps import ByContent
from streamds.runtime.counters import Cost
from streamds.runtime.pass_log import GuestNotes, PassLog
from streamds.runtime.passes import Pass, tell_ops
from streamds.runtime.plan import plan, resolve_columns
from streamds.runtime.stage import Stage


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

    def row_map(self) -> ByContent:
        return ByContent()

    def columns(self, inputs: list[Names]) -> Names:
        return self.names

    async def chunks(self, current: Pass) -> Chunks:
        stage, request = current.stage, current.request
        offset, key = 0, current.row_key
        note = stage.notes.of(request)  # Its one mark counts the graphs that have ended.
        ended_before = max(note.marks, default=0)
        async for chunk in current.read():
            columns = (cells_of(chunk.columns[name]) for name in stage.inputs[0].columns)
            for index, cells in enumerate(zip(*columns, strict=True)):
                position = int(chunk.positions[index])
                rows, seen = current.rows.shifted(-offset).from_the_top(), 0
                inner = _request_for(stage, request, position).of(rows, current.request.hints)
                try:
                    guest = stage.subpipeline = await self._plan(stage, key, position, cells)
                    is_final = stage.notes.is_final or position < ended_before
                    lent = _lend_notes(note, guest, position, inner, is_final)
                    await tell_ops(guest, inner, ended=False)
                    async for found in current.read_from(guest, inner):
                        seen = found.end
                        yield found.shifted(offset)
                    await tell_ops(guest, inner, ended=True)
                except Exception as error:
                    cause = error.error if isinstance(error, Failed) else error
                    raise current.row_failure(cause, chunk, index) from None
                offset += seen
                note.marks = [max(position + 1, ended_before)]
                for notes in lent:
                    notes.keep_only_bad_rows()

    async def _plan(self, stage: Stage, key: int, position: int, cells: tuple[Cell, ...]) -> Stage:
        def call() -> Any:
            with drawing_from(RowRandom(key, lambda: position)):
                return self.func(*cells)

        result = await stage.workers.call(call)
        if inspect.isawaitable(result):
            with drawing_from(RowRandom(key, lambda: position)):
                result = await result
        if stage.subpipeline is not None:
            for finished in stage.subpipeline.walk(subpipelines=True):
                finished.workers.close()
                if finished.workers.pool is not None:
                    finished.workers.pool.close(even_lingering=True)
                done = finished.counters.statistics()
                stage.counters.charge(Cost(done.work, done.cpu, done.system))
        settings = replace(stage.settings, memory_budget=stage.workers.memory)
        guest = plan(self._graph_of(result), settings, host=stage)
        await stage.workers.call(resolve_columns, guest)
        if guest.columns != self.names:
            raise InputError(
                f"this row's dataset has the columns {list(guest.columns)}, "
                f"but the first had {list(self.names)}"
            )
        return guest


def _lend_notes(
    host: PassLog, guest: Stage, position: int, request: Request, is_final: bool
) -> list[GuestNotes]:
    """So that the bad rows of a row's graph reach a saved state."""
    lent = []
    for number, stage in enumerate(guest.walk()):
        if stage.error_policy is not None or isinstance(stage.node, FlatMap):
            stage.notes = GuestNotes(host, (position, number), request, is_final=is_final)
            lent.append(stage.notes)
    return lent


def _request_for(stage: Stage, request: Request, position: int) -> Request:
    """Each row's graph numbers its own streams from 0, so its laps must set it apart."""
    laps, own_laps = (*request.laps, -1, stage.info.stream, stage.info.use), request.own_laps
    if stage.info.must_agree(request):
        laps += (position,)
    else:  # Another rank may have this row at another position.
        own_laps += (position,)
    return replace(request, laps=laps, own_laps=own_laps, one_lap=False)
