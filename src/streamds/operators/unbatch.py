"""unbatch: each row taken apart along its first axis."""

from typing import Any

import numpy as np

from streamds.core.cells import AsIs, Boxed, Cell, kind_of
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
            columns = list(map(_rows_of, names, cells))
            counts.append(_common_length(dict(zip(names, columns, strict=True))))
        except InputError as caught:
            error = caught
            break
        if counts[-1]:
            batches.append(columns)
    if not batches:
        return None, error, len(counts)
    owners = np.repeat(np.arange(len(counts)), counts)
    joined = dict(zip(names, map(join, zip(*batches, strict=True)), strict=True))
    return chunk.with_columns({})[owners].with_columns(joined), error, len(counts)


def _rows_of(name: str, cell: Cell) -> Column:
    if isinstance(cell, np.ndarray) and cell.ndim:
        return cell
    if isinstance(cell, dict) and any(each is not None for each in cell.values()):
        given = {k: _rows_of(f"{name}.{k}", each) for k, each in cell.items() if each is not None}
        count = _common_length({f"{name}.{key}": column for key, column in given.items()})
        columns = (cells_of(given[key]) if key in given else [None] * count for key in cell)
        return [dict(zip(cell, row, strict=True)) for row in zip(*columns, strict=True)]
    value: Any = cell.value if isinstance(cell, Boxed) else None
    if not (isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0):
        raise InputError(f"column {name!r} is {kind_of(cell)}, which has no rows to take apart")
    if type(cell) is AsIs:
        return list(map(AsIs, value))
    return list(map(to_cell if isinstance(value, np.ndarray) else from_plain, value))


def _common_length(columns: dict[str, Column]) -> int:
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"the columns have different numbers of rows: {lengths}")
    return next(iter(lengths.values()))
