"""zip: the columns of several datasets side by side."""

from collections import Counter
from collections.abc import Sequence

from streamds.core.errors import InputError
from streamds.graph.node import Chunks, Names, Node
from streamds.graph.row_maps import SideBySide
from streamds.runtime.cursor import Cursor
from streamds.runtime.passes import Pass


class Zip(Node):
    name = "Zip"
    inline = True

    def __init__(self, parts: Sequence[Node]) -> None:
        if len(parts) < 2:
            raise ValueError("datasets must hold something to zip: two or more datasets in all")
        super().__init__(*parts)

    def columns(self, inputs: list[Names]) -> Names:
        names = tuple(name for each in inputs for name in each)
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"more than one dataset has the column(s) {repeated}; rename them")
        return names

    def row_map(self) -> SideBySide:
        return SideBySide()

    async def chunks(self, current: Pass) -> Chunks:
        hints = current.request.hints
        cursors = [Cursor(current.read(hints, index=index)) for index in range(len(self.inputs))]
        while count := await _ready_in_all(cursors):
            parts = [cursor.take_ready(count) for cursor in cursors]
            columns = {name: column for part in parts for name, column in part.columns.items()}
            named = next((part for part in parts if "file" in part.origins), parts[0])
            yield named.with_columns(columns)


async def _ready_in_all(cursors: list[Cursor]) -> int:
    counts = []
    for cursor in cursors:
        counts.append(await cursor.ready())
        if not counts[-1]:
            break
    return min(counts)
