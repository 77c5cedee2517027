"""A file as groups of records, which become blocks of columns only when they are asked for."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from streamds.core.cells import Array
from streamds.core.columns import Column
from streamds.core.errors import InputError
from streamds.formats.errors import FormatError

Columns: TypeAlias = dict[str, Column]
ColumnBlocks: TypeAlias = Generator[Columns, None, None]
# Users' saved states hold places, so what a format means by one must never change.
Place: TypeAlias = tuple[int, ...]

# These decide the shuffled order of rows, so they never change, nor follow the configuration.
BLOCK_ROWS = 1024
BLOCK_BYTES = 2**20
CHARACTER_BYTES = 4  # As NumPy stores text.

_Record = TypeVar("_Record")


class Group(NamedTuple):
    """A block's worth of neighbouring records, not yet converted.

    Attributes:
        place: Where to start reading to get this group first. ``()`` is the file's start.
        first: The number, in the file, of its first row.
        rows: How many records it has, which is at least one.
        blocks: Converts the rows at these ascending indices, or all for None. Call it before
            asking for the next group, or not at all.
        offsets: Where each row starts, if the format can read single rows by that.
    """

    place: Place
    first: int
    rows: int
    blocks: Callable[[Array | None], ColumnBlocks]
    offsets: Sequence[int] = ()


Groups: TypeAlias = Generator[Group, None, None]


def group_of(
    place: Place, first: int, count: int, convert: Callable[[Sequence[int]], Columns]
) -> Group:
    """A group whose rows `convert` makes from their indices.

    Rows that fail together are halved until the fault is in one, so that those before it still
    arrive. The only error of `convert` that gets out is about one row, and may assume that.
    """
    return Group(
        place,
        first,
        count,
        lambda rows: _converted(range(count) if rows is None else rows.tolist(), first, convert),
    )


def picked(records: list[_Record], rows: Sequence[int]) -> list[_Record]:
    if isinstance(rows, range):
        return records[rows.start : rows.stop]
    return [records[row] for row in rows]


def grouped(
    records: Iterable[_Record],
    first: int,
    size: Callable[[_Record], int],
    locate: Callable[[_Record], Place],
    convert: Callable[[list[_Record]], Columns],
    *,
    with_offsets: bool = False,
) -> Groups:
    """Groups whose place is what `locate` says of the first record, and then its row number."""

    def group(run: list[_Record]) -> Group:
        place = (*locate(run[0]), first)
        made = group_of(place, first, len(run), lambda rows: convert(picked(run, rows)))
        return made._replace(offsets=[locate(each)[0] for each in run]) if with_offsets else made

    for run in _runs(records, size):
        yield group(run)
        first += len(run)


def checked_place(place: Place, start: Place) -> Place:
    """The place, or `start` for ``()``."""
    are_counts = all(type(each) is int and 0 <= each < 2**62 for each in place)
    if place and not (len(place) == len(start) and are_counts):
        raise _misplaced(place)
    return place or start


def starting_at(place: Place, first: int, groups: Iterable[Group]) -> Groups:
    """The same groups, which must start at `place`. A fault after them gets its record's number."""
    try:
        for group in groups:
            if place and group.place != place:
                break
            place, first = (), group.first + group.rows
            yield group
    except FormatError as error:
        error.record = first
        raise
    if place:
        raise _misplaced(place)


def _misplaced(place: Place) -> InputError:
    return InputError(
        f"no rows start at the saved place {place}; the file has changed, or the state is damaged"
    )


def _runs(records: Iterable[_Record], size: Callable[[_Record], int]) -> Iterator[list[_Record]]:
    """Lists of a block's worth of records. Those before a fault are given before it."""
    run: list[_Record] = []
    nbytes = 0
    try:
        for record in records:
            run.append(record)
            nbytes += size(record)
            if len(run) == BLOCK_ROWS or nbytes >= BLOCK_BYTES:
                yield run
                run, nbytes = [], 0
    except FormatError:
        if run:
            yield run
        raise
    if run:
        yield run


def _converted(
    rows: Sequence[int], first: int, convert: Callable[[Sequence[int]], Columns]
) -> ColumnBlocks:
    if not rows:
        return
    try:
        block = convert(rows)
    except FormatError as error:
        if len(rows) == 1:
            error.record = first + rows[0]
            raise
    else:
        yield block
        return
    yield from _converted(rows[: len(rows) // 2], first, convert)
    yield from _converted(rows[len(rows) // 2 :], first, convert)
