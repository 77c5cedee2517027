"""What a run has learned about its passes, so that a resumed run need not learn it again.

Passes write their logs while the consumer's thread trims and copies them. So each change is one
step on a dict or a list, and a copy reads a log before the logs below it.
"""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streamds.core.cells import Array
from streamds.graph.restart_points import PassKey, RestartPoint
from streamds.graph.row_maps import Laps, RowMap
from streamds.graph.selection import Selection
from streamds.runtime.stage import Stage

# Reading on through so many rows costs less than starting again beyond them.
FEWEST_ROWS_JUMPED = 256
_EVERY_ROW = 2**52  # Any reader of JSON keeps it exact.


@dataclass
class BadRowLog:
    """The ascending input positions of a pass's bad rows.

    Attributes:
        forgotten: A position that no resumed run goes back before, and how many rows before it
            were skipped and replaced. A state lists only the later ones.
        leaves_gaps: Whether the rows after a skipped one keep their positions.
    """

    skipped: list[int] = field(default_factory=list)
    replaced: list[int] = field(default_factory=list)
    forgotten: tuple[int, int, int] = (0, 0, 0)
    leaves_gaps: bool = False

    def __len__(self) -> int:
        return len(self.skipped) + len(self.replaced) + sum(self.forgotten[1:])

    def __contains__(self, position: int) -> bool:
        return bool(self.between(position, position + 1))

    def between(self, start: int, stop: int) -> list[int]:
        return [
            position
            for rows in (self.skipped, self.replaced)
            for position in rows[bisect.bisect_left(rows, start) : bisect.bisect_left(rows, stop)]
        ]

    def input_of(self, output: int) -> int:
        if self.leaves_gaps:
            return output
        skipped, output = self.skipped, output + self.forgotten[1]
        return output + bisect.bisect_right(
            range(len(skipped)), output, key=lambda i: skipped[i] - i
        )

    def outputs_of(self, inputs: Array) -> Array:
        if self.leaves_gaps:
            return inputs
        first, last = (bisect.bisect_left(self.skipped, each) for each in (inputs[0], inputs[-1]))
        before = np.array(self.skipped[first:last], np.int64).searchsorted(inputs)
        return inputs - self.forgotten[1] - first - before

    def donor_for(self, position: int) -> int:
        """The good row before a position or, if there is none, the first one."""
        candidates = itertools.chain(range(position - 1, -1, -1), itertools.count(position))
        return next(each for each in candidates if each not in self)

    def forget_from(self, position: int) -> None:
        for rows in (self.skipped, self.replaced):
            del rows[bisect.bisect_left(rows, position) :]

    def since(self, position: int) -> "BadRowLog":
        lists = self.skipped, self.replaced
        skipped, replaced = (bisect.bisect_left(rows, position) for rows in lists)
        forgotten = self.forgotten
        if skipped or replaced:
            forgotten = position, forgotten[1] + skipped, forgotten[2] + replaced
        return BadRowLog(lists[0][skipped:], lists[1][replaced:], forgotten)


@dataclass
class PassLog:
    """One pass's log, which holds those of the passes below it.

    Attributes:
        ended: Whether `reached` is the pass's length.
        reached: How many rows the pass is known to have.
        marks: Numbers of the op's own, such as digests that tell whether a replay is faithful.
        own: JSON data of the op's own that holds for the whole pass.
        points: Its restart points, by their output positions.
        choices: What timing decided for its rows, a number for each, by the first one's position.
            A resumed pass chooses the same, since the ops above know those rows by position.
        unplaced: Logs from a state of format 1, by the number of an op in the graph from here down
            and the laps above it. They wait here until a subpipeline has been made.
        is_final: Whether it had ended when the state was saved, so that no row may move.
        settled: For an op that sets it to 0, how many of its rows had had their effect on what was
            delivered when the state was saved. Later ones may change.
        row_map: Its op's, once the pass has begun in this run.
    """

    ended: bool = False
    reached: int = 0
    marks: list[int] = field(default_factory=list)
    own: dict[str, Any] = field(default_factory=dict)
    points: dict[int, RestartPoint] = field(default_factory=dict)
    bad_rows: BadRowLog = field(default_factory=BadRowLog)
    below: dict[PassKey, "PassLog"] = field(default_factory=dict)
    unplaced: dict[tuple[int, ...], "PassLog"] = field(default_factory=dict)
    choices: dict[int, list[int]] = field(default_factory=dict)
    is_final: bool = False
    settled: int | None = None
    row_map: RowMap | None = None
    _mends_rows: bool = False
    _resumes_afresh: bool = False

    def begin(self, stage: Stage, *, leaves_gaps: bool) -> None:
        self.bad_rows.leaves_gaps = leaves_gaps
        self._mends_rows = stage.error_policy is not None
        self._resumes_afresh = stage.error_policy is not None and stage.error_policy.resumes_afresh
        self.row_map = stage.info.row_map

    def of(self, key: PassKey) -> "PassLog":
        """The log of a pass below this one."""
        log = self.below.get(key) or self.below.setdefault(key, PassLog())
        log.is_final = log.is_final or self.is_final
        return log

    def walk(self) -> Iterator["PassLog"]:
        yield self
        for log in [*self.below.values(), *self.unplaced.values()]:
            yield from log.walk()

    def agrees(self, index: int, mark: int) -> bool:
        """Keep a mark, or compare it with the one that a saved state has."""
        if index == len(self.marks):
            self.marks.append(mark)
        return self.marks[index] == mark

    def note(self, point: RestartPoint) -> None:
        """Safe from any thread."""
        self.points[point.output] = point

    def choice_at(self, row: int) -> int | None:
        for first, made in reversed(self.choices.copy().items()):
            if first <= row < first + len(made):
                return made[row - first]
        return None

    def chosen(self) -> dict[int, int]:
        """The `choices`, row by row."""
        stretches = sorted(self.choices.copy().items())
        return {row: each for first, made in stretches for row, each in enumerate(made, first)}

    def points_before(self, positions: list[int]) -> list[RestartPoint | None]:
        """The latest restart point at or before each position."""
        points = self.points.copy()
        outputs = sorted(points)
        found = (bisect.bisect_right(outputs, position) for position in positions)
        return [points[outputs[index - 1]] if index else None for index in found]

    def stretches(self, rows: Selection) -> list[Selection]:
        """The rows, cut wherever a restart point lets the op jump over many that are not wanted."""
        wanted = [*rows.earlier.tolist(), *[rows.start] * rows.has_range]
        later = zip(wanted, self.points_before(wanted[1:]), strict=False)
        cuts = [
            index
            for index, (before, point) in enumerate(later, 1)
            if point is not None and point.output - before > FEWEST_ROWS_JUMPED
        ]
        *first, last = np.split(rows.earlier, cuts)
        return [*map(Selection.exactly, first), Selection(rows.start, last, rows.stop, rows.where)]

    def trim(self, starts: Selection) -> None:
        """Let go of what no start at these positions, or after the last of them, can need."""
        if self.row_map is None:
            return
        if not self.row_map.can_restart:  # It will read its inputs from the top.
            for log in list(self.walk())[1:]:
                log._drop_points(lambda output: output > 0)
        needs = self._needs(starts, self.reached)
        kept = {point.output for point, _ in needs.points}
        latest = max(kept, default=0)
        self._drop_points(lambda output: output < latest and output not in kept)
        for first, made in self.choices.copy().items():
            if first + len(made) <= needs.earliest:
                self.choices.pop(first, None)
        for key, log in self.below.copy().items():
            if key in needs.below:
                log.trim(needs.below[key])
            elif needs.is_past(key):
                self.below.pop(key, None)

    def saved(
        self,
        starts: Selection | None,
        *,
        with_length: bool = False,
        used: int | None = None,
        may_shrink: bool = True,
    ) -> "PassLog":
        """A copy of what it takes to start at these positions or, for None, of everything.

        Args:
            used: At most how many rows have had an effect on those delivered, if that is known.
            may_shrink: Whether no op above relies on how many rows come after those.
        """
        kept = PassLog(self.ended, self.reached, [*self.marks], self.own.copy())
        kept.unplaced, kept.settled, row_map = self.unplaced, self.settled, self.row_map
        if starts is None or row_map is None:  # It has not begun, and is as a state had it.
            kept.points = {at: point.nearest(at) for at, point in self.points.copy().items()}
            kept.bad_rows, kept.choices = self.bad_rows.since(0), self.choices.copy()
            kept.below = {key: log.saved(None) for key, log in self.below.copy().items()}
            return kept
        needs = self._needs(starts, kept.reached)
        # A restart point may pass over rows that gave nothing, such as those that a filter drops.
        used = None if used is None else max(used, starts.start)
        if self.settled is not None:
            kept.settled = max(
                self.settled, max(kept.reached, starts.start) if used is None else used
            )
            if kept.ended and kept.settled >= kept.reached:  # Its end has had its effect too.
                kept.settled = _EVERY_ROW
        used_below = {} if used is None else self._used_below(used)
        if not (with_length or self._mends_rows):
            kept.ended, kept.reached = False, min(kept.reached, starts.start)
        for point, position in needs.points:
            kept.note(point.nearest(position))
        kept.bad_rows = self.bad_rows.since(needs.first)
        if may_shrink and self._resumes_afresh and used is not None and used < kept.reached:
            kept.ended, kept.reached = False, used
            kept.bad_rows.forget_from(self.bad_rows.input_of(used))
        kept.choices = self._choices_from(needs.earliest)  # After the bad rows, to cover them all.
        for key, log in self.below.copy().items():
            if not needs.is_past(key):  # Later passes start at their tops.
                below, by_length = needs.below.get(key, Selection()), row_map.seeks_by_length
                kept.below[key] = log.saved(
                    below,
                    with_length=by_length,
                    used=used_below.get(key),
                    may_shrink=may_shrink and not (by_length or len(self.below) > 1),
                )
        return kept

    def _choices_from(self, start: int) -> dict[int, list[int]]:
        joined: dict[int, list[int]] = {}
        first = end = -1
        for row, each in self.chosen().items():
            if row >= start:
                first, end = first if row == end else row, row + 1
                joined.setdefault(first, []).append(each)
        return joined

    def _used_below(self, used: int) -> dict[PassKey, int]:
        assert self.row_map is not None
        used = self.bad_rows.input_of(used) if self._mends_rows else used
        points = [point.nearest(max(used, at)) for at, point in sorted(self.points.copy().items())]
        if not points and (inputs := self.row_map.inputs_for(Selection(used))) is not None:
            return dict.fromkeys(self.below.copy(), inputs.start)
        before = next((point for point in reversed(points) if point.output <= used), None)
        after = next((point for point in points if point.output >= used), None)
        return dict(self.row_map.used_below(used, before, after))

    def _needs(self, starts: Selection, reached: int) -> "_Needs":
        assert self.row_map is not None
        positions = [*starts.earlier.tolist(), starts.start]
        if self._mends_rows:  # It goes back to the row that would stand in for a bad one.
            rows = (self.bad_rows.input_of(min(each, reached)) for each in positions)
            donors = ((self.bad_rows.donor_for(row), row) for row in rows)
            positions = sorted({donor if donor < row else 0 for donor, row in donors})
        found = list(zip(self.points_before(positions), positions, strict=True))
        points = [(point, position) for point, position in found if point is not None]
        below: defaultdict[PassKey, set[int]] = defaultdict(set)
        if not points and (inputs := self.row_map.inputs_for(_selection(positions))) is not None:
            return _Needs(positions[0], [], dict.fromkeys(self.below.copy(), inputs))
        for point, position in points:
            for key, start in self.row_map.starts_below(point.nearest(position), position):
                below[key].add(start)
                log = self.below.get(key) if self.row_map.seeks_by_length else None
                if log is not None and log.reached < start:  # It will read on from what it knows.
                    below[key].add(log.reached)
        for key in self.below.copy() if len(points) < len(found) else ():
            below[key].add(0)
        return _Needs(positions[0], points, {key: _selection(sorted(below[key])) for key in below})

    def _drop_points(self, is_unneeded: Callable[[int], bool]) -> None:
        for output in filter(is_unneeded, list(self.points)):
            self.points.pop(output, None)

    def place(self, stage: Stage) -> None:
        """Put the `unplaced` logs where they belong, given the stage that this log is for."""
        unplaced, self.unplaced = self.unplaced, {}
        routes = list(_routes(stage)) if unplaced else []
        for (number, *laps), found in unplaced.items():
            log, route = self, routes[number]
            if sum(is_lap for _, is_lap in route) == len(laps):
                for index, is_lap in route:
                    log = log.of((index, laps.pop(0) if is_lap else 0))
                log.ended, log.reached, log.marks = found.ended, found.reached, found.marks
                log.bad_rows, log.below = found.bad_rows, log.below | found.below


class _Needs(NamedTuple):
    """What it takes to start a pass at some positions.

    Attributes:
        first: The earliest row that the op must give.
        points: Each restart point that is needed, with the position that it is needed for.
        below: Where the passes below must be able to start.
    """

    first: int
    points: list[tuple[RestartPoint, int]]
    below: dict[PassKey, Selection]

    @property
    def earliest(self) -> int:
        """The first row that the op may make again on its way."""
        return min([self.first, *(point.output for point, _ in self.points[:1])])

    def is_past(self, key: PassKey) -> bool:
        """Whether a pass comes before those that are needed: of its own input, if any is."""
        own = [each for each in self.below if each[0] == key[0]]
        return key not in self.below and key < max(own or self.below, default=(-1, 0))


def _selection(ascending: list[int]) -> Selection:
    return Selection(ascending[-1], ascending[:-1])


def _routes(stage: Stage) -> Iterator[list[tuple[int, bool]]]:
    """For each stage, root first, the inputs that lead to it, and whether each is read in laps."""
    yield []
    for index, each in enumerate(stage.inputs):
        step = index, isinstance(stage.info.row_map, Laps)
        yield from ([step, *route] for route in _routes(each))
