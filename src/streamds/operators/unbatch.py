"""unbatch: each row taken apart along its first axis."""

from collections.abc import Iterator

import numpy as np

from streamds.core.cells import AsIs, Boxed, Cell, as_dict_cell, kind_of, unboxed
from streamds.core.chunk import Chunk
from streamds.core.columns import Column, cells_of, join
from streamds.core.conversion import from_plain, to_cell
from streamds.core.errors import InputError
from streamds.graph.node import Chunks, Node
from streamds.graph.restart_points import RestartPoint
from streamds.graph.row_maps import ByContent
from streamds.runtime.passes import Pass


class Unbatch(Node):
    name = "Unbatch"

    def __init__(self, source: Node) -> None:
        super().__init__(source)

    def row_map(self) -> ByContent:
        return ByContent()

    async def chunks(self, current: Pass) -> Chunks:
        position = 0 if current.start is None else current.start.output
        async for chunk in current.read():
            current.note(RestartPoint(position, [chunk.start]))
            rows, error, taken = await current.compute(chunk.nbytes, _taken_apart, chunk)
            if rows is not None:
                yield rows.numbered_from(position)
                position += len(rows)
            if error is not None:
                raise current.row_failure(error, chunk, taken)


def _taken_apart(chunk: Chunk) -> tuple[Chunk | None, InputError | None, int]:
    """The rows of the batches before the first faulty one, its fault, and how many those are."""
    names, error = list(chunk.columns), None
    batches: list[list[Column]] = []
    counts: list[int] = []
    for cells in zip(*map(cells_of, chunk.columns.values()), strict=True):
        try:
            counts.append(_common_length(dict(zip(names, cells, strict=True))))
        except InputError as caught:
            error = caught
            break
        if counts[-1]:
            batches.append([_rows_of(cell, counts[-1]) for cell in cells])
    if not batches:
        return None, error, len(counts)
    owners = np.repeat(np.arange(len(counts)), counts)
    joined = dict(zip(names, map(join, zip(*batches, strict=True)), strict=True))
    return chunk.with_columns({})[owners].with_columns(joined), error, len(counts)


def _rows_of(cell: Cell, count: int) -> Column:
    if cell is None:
        return [None] * count
    if isinstance(cell := as_dict_cell(cell), dict):
        columns = {key: list(cells_of(_rows_of(each, count))) for key, each in cell.items()}
        return [{key: column[row] for key, column in columns.items()} for row in range(count)]
    if type(cell) is AsIs:
        return list(map(AsIs, cell.value))
    if isinstance(cell, Boxed):
        return list(map(to_cell if isinstance(cell.value, np.ndarray) else from_plain, cell.value))
    return cell


def _common_length(cells: dict[str, Cell]) -> int:
    lengths = {name: length for each in cells.items() for name, length in _lengths(*each)}
    if len(distinct := set(lengths.values())) != 1:
        raise InputError(f"the columns must have one number of rows, and they have {lengths}")
    return distinct.pop()


def _lengths(name: str, cell: Cell) -> Iterator[tuple[str, int]]:
    """A key that is None in a whole batch has no length of its own."""
    if isinstance(cell := as_dict_cell(cell), dict):
        for key, each in cell.items():
            yield from () if each is None else _lengths(f"{name}.{key}", each)
    elif isinstance(value := unboxed(cell), list | tuple) or len(getattr(value, "shape", ())):
        yield name, len(value)
    else:
        raise InputError(f"column {name!r} is {kind_of(cell)}, which has no rows to take apart")
