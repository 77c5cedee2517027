"""repeat: several laps over the input, each with new randomness."""

import itertools
from dataclasses import replace

from streamds.core import checks
from streamds.graph.node import Chunks, Node, Size
from streamds.graph.request import Request
from streamds.runtime.stage import Stage
from streamds.runtime.subpipelines import EndToEnd


class Repeat(Node):
    name = "Repeat"
    inline = True
    seeks_by_length = True

    def __init__(self, source: Node, count: int | None) -> None:
        super().__init__(source)
        self.count = None if count is None else checks.count_or_all("count", count)

    @property
    def endless(self) -> bool:
        return self.count is None or super().endless

    @property
    def counts_by_reading(self) -> bool:
        return self.size_follows_chance

    def fewest_inputs(self, rows: int) -> int:
        return 0

    def repeat_count(self) -> int:
        return self.count or -1

    def size(self, inputs: list[Size]) -> Size:
        (size,) = inputs
        if self.count is None:
            return replace(size, endless=size.endless or size.rows > 0)
        return size.of(size.rows * self.count)

    async def chunks(self, stage: Stage, request: Request) -> Chunks:
        laps, count = EndToEnd(stage, request), self.count or (1 if request.one_lap else None)
        for lap in itertools.count() if count is None else range(count):
            before = laps.offset
            async for chunk in laps.read(request.lap(lap), last=lap + 1 == count):
                yield chunk
            # Repeating nothing for ever would hang.
            if laps.finished or (count is None and laps.offset == before):
                return
