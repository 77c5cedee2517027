"""project: some of the columns, in a given order."""

from collections.abc import Sequence
from typing import ClassVar

from streamds.core import checks
from streamds.graph.node import Chunks, Names, Node, require_columns
from streamds.graph.parts import Carrier
from streamds.graph.request import Hints
from streamds.graph.row_maps import OneToOne
from streamds.runtime.passes import Pass


class Project(Node, Carrier):
    name = "Project"
    inline = True
    argument_attributes: ClassVar = {"columns": "kept"}

    def __init__(self, source: Node, columns: str | Sequence[str]) -> None:
        super().__init__(source)
        self.kept = checks.column_names("columns", columns)

    def columns(self, inputs: list[Names]) -> Names:
        require_columns(self.kept, inputs[0])
        return self.kept

    def carried(self, column: str, before: Names) -> str | None:
        return column if column in self.kept else None

    def row_map(self) -> OneToOne:
        return OneToOne()

    async def chunks(self, current: Pass) -> Chunks:
        hints = current.request.hints
        dropped = frozenset(current.stage.inputs[0].columns).difference(self.kept)
        hints = Hints(hints.unread | dropped, hints.batched, hints.batch_size)
        async for chunk in current.read(hints):
            yield chunk.with_columns({name: chunk.columns[name] for name in self.kept})
