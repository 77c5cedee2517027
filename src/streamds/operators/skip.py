"""skip: all but the first rows. Ops that can seek never compute the skipped ones."""

from streamds.core import checks
from streamds.graph.node import Chunks, Node
from streamds.graph.parts import Carrier
from streamds.graph.row_maps import Range
from streamds.runtime.passes import Pass


class Skip(Node, Carrier):
    name = "Skip"
    inline = True

    def __init__(self, source: Node, count: int) -> None:
        super().__init__(source)
        self.count = checks.integer("count", count, 0)

    def row_map(self) -> Range:
        return Range(skipped=self.count)

    async def chunks(self, current: Pass) -> Chunks:
        async for chunk in current.read(current.request.hints):
            yield chunk.shifted(-self.count)
