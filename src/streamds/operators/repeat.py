"""repeat: several laps over the input, each with new randomness."""

import itertools

from streamds.core import checks
from streamds.graph.node import Chunks, Node
from streamds.graph.row_maps import Laps
from streamds.runtime.passes import Pass
from streamds.runtime.subpipelines import EndToEnd


class Repeat(Node):
    name = "Repeat"
    inline = True

    def __init__(self, source: Node, count: int | None) -> None:
        super().__init__(source)
        self.count = None if count is None else checks.count_or_all("count", count)

    def row_map(self) -> Laps:
        return Laps(self.count)

    async def chunks(self, current: Pass) -> Chunks:
        laps, count = (
            EndToEnd(current, current.request),
            self.count or (1 if current.request.one_lap else None),
        )
        for lap in itertools.count() if count is None else range(count):
            before = laps.offset
            async for chunk in laps.read(current.request.lap(lap), last=lap + 1 == count):
                yield chunk
            # Repeating nothing for ever would hang.
            if laps.finished or (count is None and laps.offset == before):
                return
