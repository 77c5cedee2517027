"""take: the first rows."""

from streamds.core import checks
from streamds.graph.node import Chunks, Node
from streamds.graph.parts import Carrier
from streamds.graph.row_maps import Range
from streamds.runtime.passes import Pass


class Take(Node, Carrier):
    name = "Take"
    inline = True

    def __init__(self, source: Node, count: int) -> None:
        super().__init__(source)
        self.count = checks.count_or_all("count", count)

    def row_map(self) -> Range:
        return Range(count=self.count)

    def chunks(self, current: Pass) -> Chunks:
        return current.read(current.request.hints)
