"""skip: all but the first rows. Ops that can seek never compute the skipped ones."""

from streamds.core import checks
from streamds.graph.node import Chunks, Node, Size
from streamds.graph.request import Request
from streamds.runtime.stage import Stage


class Skip(Node):
    name = "Skip"
    inline = True

    def __init__(self, source: Node, count: int) -> None:
        super().__init__(source)
        self.count = checks.integer("count", count, 0)

    @property
    def picks_by_order(self) -> bool:
        return True

    def size(self, inputs: list[Size]) -> Size:
        (size,) = inputs
        return size if size.endless else size.of(max(size.rows - self.count, 0))

    async def chunks(self, stage: Stage, request: Request) -> Chunks:
        async for chunk in stage.read(request.of(request.rows.shifted(self.count), request.hints)):
            yield chunk.shifted(-self.count)
