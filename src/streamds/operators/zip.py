"""zip: the columns of several datasets side by side."""

from collections import Counter
from collections.abc import Sequence

from streamds.core.errors import InputError
from streamds.graph.node import Chunks, Names, Node, Size
from streamds.graph.request import Request
from streamds.runtime.cursor import Cursor
from streamds.runtime.stage import Stage


class Zip(Node):
    name = "Zip"
    inline = True
    pairs_rows = True

    def __init__(self, parts: Sequence[Node]) -> None:
        if len(parts) < 2:
            raise ValueError("datasets must hold something to zip: two or more datasets in all")
        super().__init__(*parts)

    @property
    def endless(self) -> bool:
        return all(node.endless for node in self.inputs)

    @property
    def counts_by_reading(self) -> bool:
        return True  # One input may be a generator that never ends.

    def columns(self, inputs: list[Names]) -> Names:
        names = tuple(name for each in inputs for name in each)
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"more than one dataset has the column(s) {repeated}; rename them")
        return names

    @property
    def picks_by_order(self) -> bool:
        return True

    def size(self, inputs: list[Size]) -> Size:
        finite = [size.rows for size in inputs if not size.endless]
        rows = min(finite or [size.rows for size in inputs])
        return Size(rows, not finite, all(size.exact for size in inputs))

    async def chunks(self, stage: Stage, request: Request) -> Chunks:
        cursors = [Cursor(stage.read(request, index)) for index in range(len(stage.inputs))]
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
