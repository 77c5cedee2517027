"""rename: new names for some columns."""

from collections.abc import Sequence

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.graph.node import Chunks, Names, Node, require_columns
from streamds.graph.parts import Carrier
from streamds.graph.request import Hints
from streamds.graph.row_maps import OneToOne
from streamds.runtime.passes import Pass


class Rename(Node, Carrier):
    name = "Rename"
    inline = True

    def __init__(
        self, source: Node, input_columns: str | Sequence[str], output_columns: str | Sequence[str]
    ) -> None:
        super().__init__(source)
        self.input_columns = checks.column_names("input_columns", input_columns)
        self.output_columns = checks.column_names("output_columns", output_columns)
        if len(self.input_columns) != len(self.output_columns):
            allowed = f"{len(self.input_columns)} name(s), as input_columns has"
            raise checks.wrong_value("output_columns", allowed, output_columns)

    def columns(self, inputs: list[Names]) -> Names:
        require_columns(self.input_columns, inputs[0])
        renamed = dict(zip(self.input_columns, self.output_columns, strict=True))
        names = tuple(renamed.get(name, name) for name in inputs[0])
        if len(set(names)) < len(names):
            raise InputError(f"renaming would give two columns one name: {list(names)}")
        return names

    def carried(self, column: str, before: Names) -> str | None:
        return dict(zip(self.input_columns, self.output_columns, strict=True)).get(column, column)

    def row_map(self) -> OneToOne:
        return OneToOne()

    async def chunks(self, current: Pass) -> Chunks:
        stage = current.stage
        old = dict(zip(self.output_columns, self.input_columns, strict=True))
        unread, batched = (
            frozenset(old.get(name, name) for name in names if name in stage.columns)
            for names in (current.request.hints.unread, current.request.hints.batched)
        )
        hints = Hints(unread, batched, current.request.hints.batch_size)
        async for chunk in current.read(hints):
            yield chunk.with_columns(
                {name: chunk.columns[old.get(name, name)] for name in stage.columns}
            )
