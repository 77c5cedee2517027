"""zip: the columns of several datasets side by side."""

import functools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamds.core.chunk import Chunk
from streamds.core.errors import InputError
from streamds.graph.node import Chunks, Names, Node
from streamds.graph.parts import Carrier
from streamds.graph.request import Hints
from streamds.graph.restart_points import RestartPoint
from streamds.graph.row_maps import SideBySide
from streamds.graph.selection import Selection
from streamds.runtime.counting import skips
from streamds.runtime.cursor import Cursor
from streamds.runtime.passes import Pass


class Zip(Node, Carrier):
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
        return SideBySide(len(self.inputs))

    async def chunks(self, current: Pass) -> Chunks:
        hints, rows, position = current.request.hints, None, None
        if _closes_gaps(current):
            start = current.start or RestartPoint(0, [0])
            current.note(start)
            hints, rows, position = Hints(hints.unread), Selection(start.inputs[0]), start.output
        cursors = [Cursor(current.read(hints, rows, index)) for index in range(len(self.inputs))]
        while parts := await _matched(cursors):
            columns = {name: column for part in parts for name, column in part.columns.items()}
            named = next((part for part in parts if "file" in part.origins), parts[0])
            chunk = named.with_columns(columns)
            if position is not None:
                current.note(RestartPoint(position, sources=np.append(chunk.positions, chunk.end)))
                chunk, position = chunk.numbered_from(position), position + len(chunk)
            yield chunk
        if current.log.bad_rows.leaves_gaps:
            await _note_length(current, cursors)


def _closes_gaps(current: Pass) -> bool:
    """Whether it numbers the pairs that are left after skipping, as the outermost zip does."""
    if current.request.epoch.is_format_1 or current.log.bad_rows.leaves_gaps:
        return False
    return any(stage.info.may_leave_gaps and skips(stage) for stage in current.stage.walk())


async def _matched(cursors: list[Cursor]) -> list[Chunk]:
    """The next rows whose positions all inputs have, or nothing once one of them has ended."""
    while True:
        for cursor in cursors:
            if not await cursor.ready():
                return []
        end = min(cursor.end for cursor in cursors)
        parts = [cursor.take_before(end) for cursor in cursors]
        first = parts[0].positions
        if all(np.array_equal(part.positions, first) for part in parts[1:]):
            return parts
        common = functools.reduce(np.intersect1d, (part.positions for part in parts))
        if len(common):
            return [part[part.positions.searchsorted(common)] for part in parts]


async def _note_length(current: Pass, cursors: list[Cursor]) -> None:
    """Its last rows may be missing, and a repeat or a concat above numbers on from their end."""
    logs = [current.log.of((index, 0)) for index in range(len(cursors))]
    for cursor, log in zip(cursors, logs, strict=True):
        lengths = [each.reached for each in logs if each.ended]
        while lengths and log.reached < min(lengths) and await cursor.ready():
            cursor.take_ready(cursor.at_hand)
    current.log.reached = max(current.log.reached, min(log.reached for log in logs))
