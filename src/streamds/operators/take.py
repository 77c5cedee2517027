"""take: the first rows."""

from streamds.core import checks
from streamds.graph.node import Chunks, Node, Size
from streamds.graph.request import Request
from streamds.runtime.stage import Stage


class Take(Node):
    name = "Take"
    inline = True

    def __init__(self, source: Node, count: int) -> None:
        super().__init__(source)
        self.count = checks.count_or_all("count", count)

    @property
    def counts_by_reading(self) -> bool:
        return self.count is not None  # Its input may never end.

    @property
    def endless(self) -> bool:
        return self.count is None and super().endless

    @property
    def picks_by_order(self) -> bool:
        return True

    def size(self, inputs: list[Size]) -> Size:
        (size,) = inputs
        if self.count is None:
            return size
        if size.endless:
            return Size(self.count, exact=size.exact)
        return size.of(min(size.rows, self.count))

    def chunks(self, stage: Stage, request: Request) -> Chunks:
        rows = request.rows if self.count is None else request.rows.before(self.count)
        return stage.read(request.of(rows, request.hints))
