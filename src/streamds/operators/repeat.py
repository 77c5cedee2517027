"""repeat: several laps over the input, each with new randomness."""

from streamds.core import checks
from streamds.graph.node import Chunks, Node
from streamds.graph.parts import Carrier
from streamds.graph.row_maps import Laps
from streamds.runtime.passes import Pass
from streamds.runtime.subpipelines import EndToEnd


class Repeat(Node, Carrier):
    name = "Repeat"
    inline = True

    def __init__(self, source: Node, count: int | None) -> None:
        super().__init__(source)
        self.count = None if count is None else checks.count_or_all("count", count)

    def row_map(self) -> Laps:
        return Laps(self.count)

    async def chunks(self, current: Pass) -> Chunks:
        (source,), request = current.stage.inputs, current.request
        laps, count = EndToEnd(current), self.count or (1 if request.one_lap else None)
        lap = laps.first
        while (lap := lap + await laps.skip_laps(source, count and count - lap)) != count:
            before, is_last = laps.offset, lap + 1 == count
            below = request.lap(lap, is_last=is_last)
            async for chunk in laps.read(source, below, (0, lap), lap, is_last=is_last):
                yield chunk
            # Repeating nothing for ever would hang.
            if laps.finished or (count is None and laps.offset == before):
                return
            lap += 1
