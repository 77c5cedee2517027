"""project: some of the columns, in a given order."""

from collections.abc import Sequence

from streamds.core import checks
from streamds.graph.node import Chunks, Names, Node, Size, require_columns
from streamds.graph.request import Hints, Request
from streamds.runtime.stage import Stage


class Project(Node):
    name = "Project"
    inline = True
    one_to_one = True

    def __init__(self, source: Node, columns: str | Sequence[str]) -> None:
        super().__init__(source)
        self.kept = checks.column_names("columns", columns)

    def columns(self, inputs: list[Names]) -> Names:
        require_columns(self.kept, inputs[0])
        return self.kept

    def size(self, inputs: list[Size]) -> Size:
        return inputs[0]

    async def chunks(self, stage: Stage, request: Request) -> Chunks:
        hints = request.hints
        dropped = frozenset(stage.inputs[0].columns).difference(self.kept)
        hints = Hints(hints.unread | dropped, hints.batched, hints.batch_size)
        async for chunk in stage.read(request.of(request.rows, hints)):
            yield chunk.with_columns({name: chunk.columns[name] for name in self.kept})
