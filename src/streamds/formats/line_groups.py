"""Groups of the rows of a text format, cut from whole pieces of text with no step per line."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, compress
from typing import Any, NamedTuple, TypeAlias

from streamds.formats import blocks
from streamds.formats.blocks import CHARACTER_BYTES, Columns, Group, Groups, Place
from streamds.formats.errors import FormatError
from streamds.formats.text import NAME_THE_ENCODING, START, Piece, open_pieces

Convert: TypeAlias = Callable[[list[int], list[Any]], Columns]  # From line numbers and items.


class Records(NamedTuple):
    """The records that begin in a piece.

    Attributes:
        numbers: The line on which each begins.
        lengths: How many characters each counts for in its block.
        faults: What is wrong with the bad ones, by those line numbers.
    """

    piece: Piece
    numbers: list[int]
    items: list[Any]
    lengths: Sequence[int]
    faults: dict[int, str]


def line_groups(
    path: str,
    place: Place,
    encoding: str | None,
    texts_of: Callable[[list[str]], list[str]],
    convert: Convert,
    remedy: str = NAME_THE_ENCODING,
    *,
    as_written: bool = False,
) -> Groups:
    """`texts_of` gives the text of each line's row, or "" for a line that has no row.

    `convert` is given those, or with `as_written` the bytes of the lines. See `text.text_of`.
    """

    def records(piece: Piece) -> Records:
        texts = texts_of(piece.lines)
        numbers = list(range(piece.number, piece.number + len(texts)))
        items, lengths = list[Any](piece.written if as_written else texts), list(map(len, texts))
        if not all(texts):
            numbers, items, lengths = (list(compress(e, texts)) for e in (numbers, items, lengths))
        return Records(piece, numbers, items, lengths, piece.faults)

    offset, number, first = blocks.checked_place(place, START)
    with open_pieces(path, encoding, remedy, offset, number) as pieces:
        groups = record_groups(map(records, pieces), first, convert)
        yield from blocks.starting_at(place, first, groups)


def record_groups(runs: Iterable[Records], first: int, convert: Convert) -> Iterator[Group]:
    """Groups of rows numbered from `first`. A bad record is an error once it is converted."""

    def group(offset: int, numbers: list[int], items: list[Any], faults: dict[int, str]) -> Group:
        def columns(rows: Sequence[int]) -> Columns:
            lines = blocks.picked(numbers, rows)
            if faults and (bad := faults.keys() & lines):
                raise FormatError(faults[min(bad)])
            return convert(lines, blocks.picked(items, rows))

        return blocks.group_of((offset, numbers[0], first), first, len(items), columns)

    most_rows, most_characters = blocks.BLOCK_ROWS, blocks.BLOCK_BYTES // CHARACTER_BYTES
    held_numbers: list[int] = []
    held: list[Any] = []
    held_faults: dict[int, str] = {}
    offset, room = 0, most_characters
    try:
        for piece, numbers, items, lengths, faults in runs:
            ends, start = list(accumulate(lengths, initial=0)), 0
            while start < len(items):
                if not held:
                    offset = piece.offset_of(numbers[start] - piece.number)
                full = bisect_left(ends, ends[start] + room)
                stop = min(full, start + most_rows - len(held), len(items))
                held_numbers += numbers[start:stop]
                held += items[start:stop]
                held_faults |= faults
                room, start = room - ends[stop] + ends[start], stop
                if len(held) == most_rows or room <= 0:
                    yield group(offset, held_numbers, held, held_faults)
                    first, room = first + len(held), most_characters
                    held_numbers, held, held_faults = [], [], {}
    except FormatError:
        if held:
            yield group(offset, held_numbers, held, held_faults)
        raise
    if held:
        yield group(offset, held_numbers, held, held_faults)
