"""Batches that end when they are full or have waited long enough, in a way that can be resumed."""

from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Any

from streamds.core import checks
from streamds.core.chunk import Chunk
from streamds.core.errors import InputError
from streamds.graph.restart_points import RestartPoint
from streamds.graph.selection import Selection
from streamds.runtime.cursor import TimedCursor
from streamds.runtime.passes import Pass

_SHORTEST_DELAY = 0.001


def checked_timeout(name: str, seconds: Any) -> float | None:
    return None if seconds is None else checks.number(name, seconds, 0, 1e6)


def hurry(current: Pass, timeout: float | None) -> None:
    """Have the ops below hold no row back for a good part of the `timeout`."""
    if timeout is not None:
        delay = min(current.request.max_delay, max(timeout / 4, _SHORTEST_DELAY))
        current.request = replace(current.request, max_delay=delay)


async def timed_batches(
    current: Pass, size: int, timeout: float
) -> AsyncGenerator[tuple[int, list[Chunk]], None]:
    """Each batch's position and rows. Those that the log has a size for get that size again."""
    if current.has_fixed_order:
        raise InputError(
            "a batch with a timeout differs from run to run, so it must come after any zip, "
            "split, cache or sharded concat"
        )
    hurry(current, timeout)
    sizes, start = current.log.chosen(), current.start or RestartPoint(0, [0])
    number, (position,) = start.output, start.inputs
    while number < current.rows.first and number in sizes:
        number, position = number + 1, position + sizes[number]
    rows = TimedCursor(current, current.read(rows=Selection(position)))
    while number != current.rows.end:
        is_timed = number not in sizes and not current.stage.settings.ignores_timing
        pieces = await rows.take_within(sizes.get(number, size), timeout if is_timed else None)
        if not pieces:
            return
        current.note(RestartPoint(number, [pieces[0].start]))
        if number not in sizes:
            current.log.choices[number] = [sum(map(len, pieces))]
        yield number, pieces
        number += 1
