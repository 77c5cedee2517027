"""Groups of rows that are one line each, cut from whole pieces of text with no step per line."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, compress
from typing import TypeAlias

from streamds.formats import blocks
from streamds.formats.blocks import CHARACTER_BYTES, Columns, Group, Groups, Place
from streamds.formats.errors import FormatError
from streamds.formats.text import NAME_THE_ENCODING, START, Piece, open_pieces

Convert: TypeAlias = Callable[[list[int], list[str]], Columns]  # From line numbers and texts.


def line_groups(
    path: str,
    place: Place,
    encoding: str | None,
    texts_of: Callable[[list[str]], list[str]],
    convert: Convert,
    remedy: str = NAME_THE_ENCODING,
) -> Groups:
    """`texts_of` gives the text of each line's row, or "" for a line that has no row."""
    offset, number, first = blocks.checked_place(place, START)
    with open_pieces(path, encoding, remedy, offset, number) as pieces:
        yield from blocks.starting_at(place, first, _groups(pieces, first, texts_of, convert))


def _groups(
    pieces: Iterable[Piece],
    first: int,
    texts_of: Callable[[list[str]], list[str]],
    convert: Convert,
) -> Iterator[Group]:
    def group(offset: int, numbers: list[int], texts: list[str]) -> Group:
        return blocks.group_of(
            (offset, numbers[0], first),
            first,
            len(texts),
            lambda rows: convert(blocks.picked(numbers, rows), blocks.picked(texts, rows)),
        )

    most_rows, most_characters = blocks.BLOCK_ROWS, blocks.BLOCK_BYTES // CHARACTER_BYTES
    held_numbers: list[int] = []
    held: list[str] = []
    offset, room = 0, most_characters
    try:
        for piece in pieces:
            texts = texts_of(piece.lines)
            numbers = list(compress(range(piece.number, piece.number + len(texts)), texts))
            texts = list(filter(None, texts))
            ends, start = list(accumulate(map(len, texts), initial=0)), 0
            while start < len(texts):
                if not held:
                    offset = piece.offsets[numbers[start] - piece.number]
                full = bisect_left(ends, ends[start] + room)
                stop = min(full, start + most_rows - len(held), len(texts))
                held_numbers += numbers[start:stop]
                held += texts[start:stop]
                room, start = room - ends[stop] + ends[start], stop
                if len(held) == most_rows or room <= 0:
                    yield group(offset, held_numbers, held)
                    first, held_numbers, held, room = first + len(held), [], [], most_characters
    except FormatError:
        if held:
            yield group(offset, held_numbers, held)
        raise
    if held:
        yield group(offset, held_numbers, held)
