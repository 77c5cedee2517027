"""Row maps: how an op's output rows relate to its input's.

An op declares one. Its size, how it seeks, and whether it can be split or resharded all follow.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

from streamds.core.members import Members
from streamds.graph.restart_points import PassKey, RestartPoint
from streamds.graph.selection import Selection

Point: TypeAlias = RestartPoint | None


@dataclass(frozen=True)
class Size:
    """How many rows a pass gives. For an endless pass, `rows` counts one lap."""

    rows: int
    endless: bool = False
    exact: bool = True  # False when it rests on a user's len(), or bad rows may be skipped.

    def of(self, rows: int) -> Self:
        return replace(self, rows=rows)


class RowMap:
    """The default: nothing is known. Such an op is slow to count and to seek, and never wrong."""

    by_content = True
    """Whether the number of rows depends on what is in them."""
    by_order = True
    """Whether it would give other rows, and not just another order, if its input were shuffled."""
    counts_by_reading = True
    """Whether to count its own rows, not its inputs', when their size is unknown."""
    inputs_per_row: int | None = None
    """How many input rows make each output row, if it takes that many in turn."""
    shard: tuple[int, ...] = ()
    """(num_shards, shard_id) if it picks one rank's rows."""
    can_restart = False
    """Whether it can begin in the middle of a pass, by arithmetic or from a restart point."""
    seeks_by_length = False
    """Whether it can seek only if it knows how many rows its inputs have."""
    carries_gaps = False
    """Whether a row that is missing from its input is just missing from its output."""
    keeps_items = False
    """Whether each row comes from one item alone, and can pass as a cache's hit."""
    varies_by_epoch = False
    """Whether the same input may give other rows, or another order, in another epoch."""

    def size(self, inputs: list[Size]) -> Size | None:
        """The output's size, given the inputs', or None if only reading tells."""
        return None

    def is_endless(self, inputs: list[bool]) -> bool:
        return any(inputs)

    def inputs_for(self, rows: Selection) -> Selection | None:
        """The input rows that make up these output rows, if arithmetic can tell."""
        return None

    def starts_below(self, point: RestartPoint, position: int) -> Iterator[tuple[PassKey, int]]:
        """Where the passes below must be able to start, to reach `position` from `point`."""
        yield from (((0, 0), each) for each in point.held)
        yield from (((index, 0), each) for index, each in enumerate(point.inputs))

    def used_below(self, used: int, before: Point, after: Point) -> Iterable[tuple[PassKey, int]]:
        """At most how many rows of the passes below have gone into its first `used`, where known.

        Args:
            before, after: Its nearest restart points at or before, and at or after, that position.
        """
        return self.starts_below(after, after.output) if after and self.can_restart else ()


class ByContent(RowMap):
    """Each input row's content decides how many rows it becomes, as in a filter."""

    can_restart = True

    def __init__(self, *, by_order: bool = False, keeps_items: bool = False) -> None:
        self.by_order, self.keeps_items = by_order, keeps_items


class Subpipelines(ByContent):
    """The rows of a graph that is made from each input row, one graph after another."""

    seeks_by_length = True

    def starts_below(self, point: RestartPoint, position: int) -> Iterator[tuple[PassKey, int]]:
        row, offset = point.own
        yield from [((0, 0), row), ((1, row), position - offset)]

    def used_below(self, used: int, before: Point, after: Point) -> Iterable[tuple[PassKey, int]]:
        return [((0, 0), before.own[0] + 1)] if before else ()


class Known(RowMap):
    """The base of the maps that do not depend on what is in the rows."""

    by_content = by_order = counts_by_reading = False
    can_restart = True


@dataclass
class NoInput(Known):
    """A source's rows. It is `by_order` if a random order decides which of them it gives."""

    known_size: Callable[[], Size | None]
    shard: tuple[int, ...] = ()
    by_order: bool = False
    can_restart: bool = True
    keeps_items: bool = True
    varies_by_epoch: bool = False

    def size(self, inputs: list[Size]) -> Size | None:
        return self.known_size()


@dataclass
class Reordering(Known):
    """The same rows, of which none comes more than `buffer_size` places early."""

    buffer_size: int
    seeks_by_length = keeps_items = varies_by_epoch = True

    def size(self, inputs: list[Size]) -> Size:
        return inputs[0]

    def used_below(self, used: int, before: Point, after: Point) -> Iterable[tuple[PassKey, int]]:
        return [((0, 0), used and used + self.buffer_size)]


class OneToOne(Known):
    inputs_per_row: int | None = 1
    carries_gaps = keeps_items = True

    def size(self, inputs: list[Size]) -> Size:
        return inputs[0]

    def inputs_for(self, rows: Selection) -> Selection:
        return rows


class Unchanged(OneToOne):
    """The input's rows themselves. Adding such an op changes no other op's draws."""


@dataclass
class InBatches(OneToOne):
    """One to one, but each row is made together with the others of its batch."""

    batch_size: int
    keeps_items = False

    def inputs_for(self, rows: Selection) -> Selection:
        return rows.in_groups(self.batch_size).scaled(self.batch_size)


class AsFinished(OneToOne):
    """One row from each, in an order that timing decides, and that its log therefore has."""

    inputs_per_row = None

    def __init__(self, *, keeps_items: bool = True) -> None:
        self.keeps_items = keeps_items

    def used_below(self, used: int, before: Point, after: Point) -> Iterable[tuple[PassKey, int]]:
        return ()


class Groups(Known):
    """One row from each `count` neighbours or, for None, from numbers that only running tells."""

    by_order = True

    def __init__(self, count: int | None, drops_remainder: bool) -> None:
        self.inputs_per_row, self.counts_by_reading = count, count is None
        self.varies_by_epoch = count is None
        self._drops_remainder = drops_remainder

    def size(self, inputs: list[Size]) -> Size | None:
        if self.inputs_per_row is None:
            return None
        whole, rest = divmod(inputs[0].rows, self.inputs_per_row)
        return inputs[0].of(whole + (rest > 0 and not self._drops_remainder))

    def inputs_for(self, rows: Selection) -> Selection | None:
        return None if self.inputs_per_row is None else rows.scaled(self.inputs_per_row)


class TimedGroups(Groups):
    """Groups whose sizes timing decides, and that its log therefore has."""

    def __init__(self) -> None:
        super().__init__(None, drops_remainder=False)

    def used_below(self, used: int, before: Point, after: Point) -> Iterable[tuple[PassKey, int]]:
        return ()


class Range(Known):
    """At most `count` rows, after the first `skipped`."""

    by_order = carries_gaps = keeps_items = True

    def __init__(self, skipped: int = 0, count: int | None = None) -> None:
        self._skipped, self._count = skipped, count
        self.counts_by_reading = count is not None  # Its input may never end.

    def size(self, inputs: list[Size]) -> Size:
        (size,) = inputs
        if size.endless:
            return size if self._count is None else Size(self._count, exact=size.exact)
        return size.of(min(max(size.rows - self._skipped, 0), self._count or size.rows))

    def is_endless(self, inputs: list[bool]) -> bool:
        return self._count is None and any(inputs)

    def inputs_for(self, rows: Selection) -> Selection:
        return (rows if self._count is None else rows.before(self._count)).shifted(self._skipped)


@dataclass
class Picking(Known):
    """The rows at some ascending positions. Every order below it is held still."""

    members: Members
    keeps_items = True

    def size(self, inputs: list[Size]) -> Size:
        return Size(self.members.length)

    def inputs_for(self, rows: Selection) -> Selection:
        members = self.members
        rows = rows.before(members.length)
        return rows.among(members.at, members.contains, members.before)


@dataclass
class Laps(Known):
    """The input, `count` times over or, for None, without end."""

    count: int | None
    seeks_by_length = carries_gaps = keeps_items = True

    def size(self, inputs: list[Size]) -> Size:
        (size,) = inputs
        if self.count is None:
            return replace(size, endless=size.endless or size.rows > 0)
        return size.of(size.rows * self.count)

    def is_endless(self, inputs: list[bool]) -> bool:
        return self.count is None or any(inputs)

    def starts_below(self, point: RestartPoint, position: int) -> Iterator[tuple[PassKey, int]]:
        lap, offset = point.own
        yield (0, lap), position - offset

    def used_below(self, used: int, before: Point, after: Point) -> Iterable[tuple[PassKey, int]]:
        return self.starts_below(before, used) if before else ()


@dataclass
class Parts(Known):
    """All rows of all inputs, or one rank's share: one input after another, or else mixed."""

    shard: tuple[int, ...] = ()
    is_mixed: bool = False
    seeks_by_length = keeps_items = True

    def __post_init__(self) -> None:
        self.varies_by_epoch = self.is_mixed
        self.by_order, self.carries_gaps = bool(self.shard), not self.is_mixed

    def size(self, inputs: list[Size]) -> Size:
        step, first = self.shard or (1, 0)
        rows = len(range(first, sum(size.rows for size in inputs), step))
        return Size(rows, any(size.endless for size in inputs), all(size.exact for size in inputs))

    def before_sharding(self, rows: Selection) -> Selection:
        """The same rows, by their positions among those of all ranks."""
        if not self.shard:
            return rows
        step, first = self.shard
        return rows.among(
            lambda i: first + i * step, lambda p: p % step == first, lambda p: p // step
        )

    def starts_below(self, point: RestartPoint, position: int) -> Iterator[tuple[PassKey, int]]:
        if self.is_mixed:
            yield from super().starts_below(point, position)
            return
        (part, offset), (step, first) = point.own, self.shard or (1, 0)
        yield (part, 0), first + position * step - offset

    def used_below(self, used: int, before: Point, after: Point) -> Iterable[tuple[PassKey, int]]:
        if self.is_mixed:
            return super().used_below(used, before, after)
        return self.starts_below(before, used) if before else ()


@dataclass
class SideBySide(Known):
    """Each row joins the rows at its position in all inputs, until the shortest ends."""

    count: int
    by_order = carries_gaps = True
    counts_by_reading = True  # One input may be a generator that never ends.

    def size(self, inputs: list[Size]) -> Size:
        finite = [size.rows for size in inputs if not size.endless]
        rows = min(finite or [size.rows for size in inputs])
        return Size(rows, not finite, all(size.exact for size in inputs))

    def is_endless(self, inputs: list[bool]) -> bool:
        return all(inputs)

    def inputs_for(self, rows: Selection) -> Selection:
        return rows

    def starts_below(self, point: RestartPoint, position: int) -> Iterator[tuple[PassKey, int]]:
        yield from (((index, 0), point.inputs[0]) for index in range(self.count))
