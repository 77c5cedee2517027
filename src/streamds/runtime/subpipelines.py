"""Reading passes one after another: a concat's parts, a repeat's laps, a flat_map's graphs."""

from collections.abc import Sequence
from dataclasses import replace

from streamds.graph.node import Chunks, Node
from streamds.graph.request import Request
from streamds.graph.restart_points import PassKey, RestartPoint
from streamds.graph.selection import Selection
from streamds.runtime.counters import Cost
from streamds.runtime.counting import certain_rows
from streamds.runtime.passes import Pass
from streamds.runtime.plan import plan, resolve_columns
from streamds.runtime.stage import Stage


class EndToEnd:
    """Numbers the rows of consecutive passes as one, and seeks over those that are not wanted.

    It notes a restart point for each pass: its number, and the `offset` of its first row.

    Attributes:
        first: The number of the pass to begin with.
    """

    def __init__(self, current: Pass, wanted: Selection | None = None) -> None:
        start: list[int] = [0, 0] if current.start is None else current.start.own
        self.first, self.offset = start
        self._current = current
        self._wanted = wanted or current.rows
        self._sizes: dict[Stage, int | None] = {}

    @property
    def finished(self) -> bool:
        end = self._wanted.end
        return end is not None and self.offset >= end

    async def skip_laps(self, source: Stage, most: int | None) -> int:
        """Pass over all the laps before the next wanted row, if their length is certain."""
        first = self._wanted.shifted(-self.offset).first
        if not (first and (size := await self._certain_rows(source))):
            return 0
        laps = first // size if most is None else min(first // size, most)
        self.offset += laps * size
        return laps

    def read(
        self,
        source: Stage,
        request: Request,
        key: PassKey,
        number: int,
        *,
        is_last: bool = False,
        inputs: Sequence[int] = (),
    ) -> Chunks:
        """One more pass. `inputs` are for its restart point."""
        step, first = self._current.stage.info.row_map.shard or (1, 0)
        point = RestartPoint(
            len(range(first, self.offset, step)), inputs, own=[number, self.offset]
        )
        return self._current.closing(self._read(source, request, key, point, is_last))

    async def _read(
        self, source: Stage, request: Request, key: PassKey, point: RestartPoint, is_last: bool
    ) -> Chunks:
        current, rows, size = self._current, self._wanted.shifted(-self.offset), None
        log = current.log.of(key)
        log.place(source)
        if (rows.start or rows.where) and not is_last:
            # Later rows are numbered from this pass's length: it must be known, or else seen.
            size = await self._certain_rows(source)
            size = log.reached if size is None and log.ended else size
            rows = rows.from_at_most(log.reached) if size is None else rows.before(size)
        if rows.end != 0:
            async for chunk in current.read_from(source, request.of(rows, request.hints), key):
                current.note(point)
                yield chunk.shifted(self.offset)
                del chunk
        self.offset += log.reached if size is None else size
        step, first = current.stage.info.row_map.shard or (1, 0)
        current.log.reached = max(current.log.reached, len(range(first, self.offset, step)))

    async def _certain_rows(self, source: Stage) -> int | None:
        if source not in self._sizes:
            self._sizes = {source: await self._current.call(certain_rows, source)}
        return self._sizes[source]


def hand_on_threads(finished: Stage) -> None:
    """The next part has the same threads, and must not wait behind a call that was abandoned."""
    for stage in finished.walk(subpipelines=True):
        if stage.workers.underway:
            stage.workers.threads.renew()


async def start_subpipeline(host: Stage, root: Node) -> Stage:
    """Plan a graph that is made while running, in place of the host's last one."""
    if host.subpipeline is not None:
        hand_on_threads(host.subpipeline)
        for finished in host.subpipeline.walk(subpipelines=True):
            finished.workers.close()
            if finished.workers.pool is not None:
                finished.workers.pool.close(even_lingering=True)
            done = finished.counters.statistics()
            host.counters.charge(Cost(done.work, done.cpu, done.system))
    settings = replace(host.settings, memory_budget=host.workers.memory)
    host.subpipeline = plan(root, settings, host=host)
    await host.workers.call(resolve_columns, host.subpipeline)
    return host.subpipeline
