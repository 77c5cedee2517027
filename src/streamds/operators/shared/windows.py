"""Ops that rearrange a window of rows by their lengths, as pack and batch_by_tokens do."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from streamds.core.cells import Array
from streamds.core.chunk import Chunk
from streamds.graph.node import Chunks
from streamds.graph.restart_points import PassKey, RestartPoint
from streamds.graph.row_maps import ByContent, Point
from streamds.runtime import chunk_sizer
from streamds.runtime.passes import Pass

LENGTH = ""  # The column of lengths. No real one can have this name.
# A window has the tokens of this many outputs, so that its one unfilled output hardly counts. It
# decides which rows meet, so it never changes.
OUTPUTS_IN_A_WINDOW = 128

Measure: TypeAlias = Callable[[Chunk], tuple[Chunk, Exception | None]]
"""The rows with a `LENGTH` column, up to any that is at fault, and that row's failure."""


class Windows(ByContent):
    """A restart point is at its window's first input. It has that window's first output and end."""

    def __init__(self) -> None:
        super().__init__(by_order=True)

    def used_below(self, used: int, before: Point, after: Point) -> Iterable[tuple[PassKey, int]]:
        return [((0, 0), after.own[1])] if after else ()


async def arranged(
    current: Pass,
    pieces: Chunks,
    measure: Measure,
    arrange: Callable[[Chunk], Chunk | None],
    tokens: int,
    most_rows: int | None = None,
) -> Chunks:
    """What `arrange` makes of each window, which ends at so many tokens or rows."""
    position = 0 if current.start is None else current.start.own[0]
    async for window in current.closing(_windows(current, pieces, measure, tokens, most_rows)):
        if (made := await current.compute(window.nbytes, arrange, window)) is None:
            continue
        inputs, own = [window.start], [position, window.end]
        del window
        for start in range(0, len(made), step := _rows_in_a_chunk(current, made)):
            rows = made[start : start + step].numbered_from(position)
            for output in range(position, rows.end):
                current.note(RestartPoint(output, inputs, own=own))
            position = rows.end
            yield rows


async def _windows(
    current: Pass, pieces: Chunks, measure: Measure, tokens: int, most_rows: int | None
) -> Chunks:
    held: list[Chunk] = []
    room, places = tokens, most_rows or tokens
    async for piece in pieces:
        rows, failure = await current.compute(piece.nbytes, measure, piece)
        del piece
        ends: Array = np.maximum(np.asarray(rows.columns[LENGTH]), 1).cumsum()
        while len(rows):
            count = min(int(ends.searchsorted(room)) + 1, places, len(rows))
            held.append(rows[:count])
            room, places = room - int(ends[count - 1]), places - count
            rows, ends = rows[count:], ends[count:] - ends[count - 1]
            if room <= 0 or not places:
                yield await _joined(current, held)
                held, room, places = [], tokens, most_rows or tokens
        if failure is not None:  # Resuming would refill an unfinished window, so none is given.
            raise failure
    if held:
        yield await _joined(current, held)


async def _joined(current: Pass, pieces: list[Chunk]) -> Chunk:
    return await current.compute(sum(piece.nbytes for piece in pieces), Chunk.join, pieces)


def _rows_in_a_chunk(current: Pass, made: Chunk) -> int:
    fitting = current.stage.workers.sizer.max_bytes * len(made) // max(made.nbytes, 1)
    return max(min(fitting, chunk_sizer.MAX_ROWS), 1)
