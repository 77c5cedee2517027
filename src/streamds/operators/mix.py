"""mix: several datasets interleaved by their weights."""

import bisect
import math
import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.chunk import Chunk
from streamds.core.errors import InputError
from streamds.graph.node import Chunks, Names, Node
from streamds.graph.request import Hints
from streamds.graph.restart_points import PassKey, RestartPoint
from streamds.graph.row_maps import Parts, Size
from streamds.graph.selection import Selection
from streamds.operators.shared.parts import SameKinds, interleaved, other_columns
from streamds.runtime import chunk_sizer
from streamds.runtime.cursor import Cursor
from streamds.runtime.passes import Pass

Stop: TypeAlias = Literal["first", "all", "drain", "never"]


class Mix(Node):
    name = "Mix"

    def __init__(
        self, parts: Sequence[Node], weights: Sequence[float] | None = None, *, stop: Stop = "first"
    ) -> None:
        super().__init__(*parts)
        self.weights = _checked_weights(weights, len(parts))
        self.stop = checks.choice("stop", stop, get_args(Stop))

    def columns(self, inputs: list[Names]) -> Names:
        for index, names in enumerate(inputs):
            if set(names) != set(inputs[0]):
                raise other_columns(index, names, inputs[0])
        return inputs[0]

    def row_map(self) -> "_Mixture":
        return _Mixture(self.weights, self.stop)

    def chunks(self, current: Pass) -> Chunks:
        is_one_lap = self.stop == "never" and current.request.one_lap
        return _Mixing(current, self.weights, "all" if is_one_lap else self.stop).rows()


class _Schedule:
    """Each part's rows fall due at even steps of one over its weight, and are given in that order.

    The parts start at different times, so that many light ones do not all fall due at once.
    """

    def __init__(self, weights: Sequence[float]) -> None:
        self._weights = [weight / max(weights) for weight in weights]
        self.parts = [part for part, weight in enumerate(self._weights) if weight]

    def turns(self, counts: list[int], parts: list[int], rows: int) -> Array:
        """Whose turn it is, `rows` times, if the parts have had `counts` and only `parts` go on."""
        total = sum(self._weights[part] for part in parts)
        ahead = [math.ceil((rows + len(parts)) * self._weights[part] / total) + 1 for part in parts]
        dues = [
            self._due(part, counts[part] + np.arange(count))
            for part, count in zip(parts, ahead, strict=True)
        ]
        return np.repeat(parts, ahead)[np.argsort(np.concatenate(dues), kind="stable")[:rows]]

    def position(self, part: int, row: int) -> int:
        """That of a part's row in the mixture, if no part runs out."""
        due, rows = (self._due(part, row), part), range(checks.INT64_MAX)
        return sum(
            bisect.bisect_left(rows, due, key=lambda row, each=each: (self._due(each, row), each))  # type: ignore[misc]
            for each in self.parts
        )

    def _due(self, part: int, rows: Any) -> Any:
        return (rows + (part + 0.5) / len(self._weights)) / self._weights[part]


class _Mixture(Parts):
    counts_by_reading = True
    seeks_by_length = False

    def __init__(self, weights: Sequence[float], stop: Stop) -> None:
        super().__init__(is_mixed=True)
        self.by_order, self.varies_by_epoch = stop != "drain", stop in ("all", "never")
        self._schedule, self._stop = _Schedule(weights), stop

    def size(self, inputs: list[Size]) -> Size:
        sizes = {part: inputs[part] for part in self._schedule.parts}
        is_endless = self.is_endless([size.endless for size in inputs])
        if self._stop == "drain":
            rows = sum(size.rows for size in sizes.values())
        elif self._stop == "first":
            ending = [part for part, size in sizes.items() if is_endless or not size.endless]
            rows = min(self._schedule.position(part, sizes[part].rows) for part in ending)
        else:
            rows = 1 + max(self._schedule.position(p, size.rows - 1) for p, size in sizes.items())
        return Size(rows, is_endless, exact=False)  # A restored pass may have other weights.

    def is_endless(self, inputs: list[bool]) -> bool:
        endless = [inputs[part] for part in self._schedule.parts]
        return self._stop == "never" or (all if self._stop == "first" else any)(endless)

    def starts_below(self, point: RestartPoint, position: int) -> Any:
        laps, _ = point.own
        keys: list[PassKey] = list(enumerate(laps))
        return zip(keys, point.inputs, strict=True)


class _Mixing:
    """One pass. A restart point has each part's lap, and its rows under the latest weights."""

    def __init__(self, current: Pass, weights: list[float], stop: Stop) -> None:
        self._current, self._stop, self._kinds = current, stop, SameKinds(current)
        zeros = [0] * len(weights)
        start = current.start or RestartPoint(0, zeros, own=[zeros, zeros])
        self._position, self._taken = start.output, [*start.inputs]
        self._laps, self._counts = map(list, start.own)
        self._cursors: dict[int, Cursor] = {}
        log = current.log
        log.settled = log.settled or 0
        # Rows that have had their effect keep their places, so new weights begin after those.
        changes = log.own.get("weights", [])
        if changes and changes[-1][1] != weights:
            changes = [each for each in changes if each[0] < log.settled]
        if not changes or changes[-1][1] != weights:
            changes = [*changes, [log.settled if changes else 0, weights]]
        self._changes = log.own["weights"] = changes

    async def rows(self) -> Chunks:
        ends = [*(position for position, _ in self._changes[1:]), checks.INT64_MAX]
        for (start, weights), end in zip(self._changes, ends, strict=True):
            schedule = _Schedule(weights)
            while self._position < end:
                counts = [*self._counts]  # A point at a change must hold if that is taken back.
                if self._position == start:
                    self._counts = [0] * len(weights)
                if not len(turns := await self._next_turns(schedule, end - self._position)):
                    return
                own = [[*self._laps], counts]
                self._current.note(RestartPoint(self._position, [*self._taken], own=own))
                rows = await interleaved(self._current, turns, self._take)
                yield rows.numbered_from(self._position)
                self._position += len(rows)
                del rows

    async def _next_turns(self, schedule: _Schedule, most: int) -> Array:
        """As far as the rows at hand go, so that a part's end is seen right after its last row."""
        at_hand = np.zeros(len(self._taken), np.int64)
        for part in schedule.parts:
            at_hand[part] = await self._ready(part)
        parts = [part for part in schedule.parts if at_hand[part] or self._stop != "drain"]
        if not parts or (self._stop == "all" and all(self._laps[part] for part in parts)):
            return at_hand[:0]
        turns = schedule.turns(self._counts, parts, min(most, chunk_sizer.MAX_ROWS))
        for part in parts:
            places, count = np.flatnonzero(turns == part), at_hand[part]
            if len(places) >= max(count, 1):
                turns = turns[: places[count - 1] + 1 if count else places[0]]
        return turns

    async def _ready(self, part: int) -> int:
        """How many of a part's rows are at hand, in a new lap if it is one that repeats."""
        while not (count := await self._cursor(part).ready()):
            if not self._taken[part]:
                raise InputError(f"dataset {part} has no rows; leave it out, or give it weight 0")
            if self._stop in ("first", "drain"):
                break
            del self._cursors[part]
            self._laps[part], self._taken[part] = self._laps[part] + 1, 0
        return count

    def _cursor(self, part: int) -> Cursor:
        if part not in self._cursors:
            current, lap = self._current, self._laps[part]
            request = current.request.of(
                Selection(self._taken[part]), Hints(current.request.hints.unread)
            )
            if lap:
                request = replace(request.lap(lap, is_last=False), rotation=request.rotation + lap)
            request = replace(request, is_last=request.is_last and self._stop in ("first", "drain"))
            chunks = current.read_from(current.stage.inputs[part], request, (part, lap))
            self._cursors[part] = Cursor(chunks)
        return self._cursors[part]

    def _take(self, part: int, count: int) -> Chunk:
        self._taken[part] += count
        self._counts[part] += count
        self._current.stage.counters.count_part(part, count)
        return self._kinds.checked(part, self._cursors[part].take_ready(count))


def _checked_weights(weights: Any, parts: int) -> list[float]:
    if not parts:
        raise ValueError("datasets must be one or more datasets, got none")
    if weights is None:
        return [1.0] * parts
    listed = checks.sequence("weights", weights)
    if not all(isinstance(each, numbers.Real) for each in listed):
        raise checks.wrong_type("weights", "a list of numbers", weights)
    if len(listed) != parts or not any(listed) or not all(0 <= each < math.inf for each in listed):
        allowed = f"{parts} finite numbers from 0 up, one for each dataset, and not all 0"
        raise checks.wrong_value("weights", allowed, weights)
    return list(map(float, listed))
