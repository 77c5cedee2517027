"""What a CSV file's first lines tell: its delimiter, and which line is its header."""

import re
import reprlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, compress, islice
from typing import NamedTuple

from streamds.formats.csv_cells import MISSING
from streamds.formats.csv_records import NEVER_CLOSED, Dialect, Splitter
from streamds.formats.errors import FormatError
from streamds.formats.text import Piece

COMMON_DELIMITERS = ",;\t|"
SAMPLE_RECORDS = 64

_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,:/-]*(e[-+]?\d+)?\s*", re.IGNORECASE)  # Or a date.
_COMMENT_MARKS = ("#", "//")


class Record(NamedTuple):
    """A record that is not blank, with its first line, and its width less blank last fields."""

    number: int
    line: str
    fields: list[str]
    filled: int
    fault: str | None


class Layout(NamedTuple):
    """A file's first records under one delimiter.

    Attributes:
        above: The title and the comments. The header is the first record of `table`.
        doubt: Why those might be part of the table after all.
    """

    dialect: Dialect
    above: list[Record]
    table: list[Record]
    doubt: str | None = None

    @property
    def misfits(self) -> int:
        header, *rows = self.table
        return sum(not row.filled <= header.filled <= len(row.fields) for row in rows)

    @property
    def is_table(self) -> bool:
        """Whether it has several columns, which most of its rows fit."""
        return bool(self.table) and self.table[0].filled > 1 and 2 * self.misfits < len(self.table)


def try_delimiter(delimiter: str) -> str:
    return f"if fields are separated by {delimiter!r}, pass field_delim={delimiter!r}"


def filled_width(fields: list[str]) -> int:
    """How many fields there are up to the last one that is not blank."""
    return next((count for count in range(len(fields), 0, -1) if fields[count - 1].strip()), 0)


def sample(head: list[Piece], dialect: Dialect) -> list[Record]:
    def records() -> Iterator[Record]:
        # In two parts, so that most files have only a few lines split.
        halves = ((p.part(0, 2 * SAMPLE_RECORDS), p.part(2 * SAMPLE_RECORDS)) for p in head)
        parts = (part for part in chain.from_iterable(halves) if part.lines)
        for piece, numbers, rows, _, faults in Splitter(parts, dialect):
            for number, fields in compress(zip(numbers, rows, strict=True), rows):
                if "".join(fields).strip():
                    line, fault = piece.lines[number - piece.number], faults.get(number)
                    yield Record(number, line, fields, filled_width(fields), fault)
                    if fault and fault.endswith(NEVER_CLOSED) and not _is_comment(line):
                        return  # It may close after the head.

    found: list[Record] = []
    with suppress(FormatError):  # Reading will meet it again, in its turn.
        comments = 0
        for record in islice(records(), 16 * SAMPLE_RECORDS):
            found.append(record)
            comments += _is_comment(record.line)
            if len(found) - comments == SAMPLE_RECORDS:
                break
    return found


def without_header(head: list[Piece], given: Dialect, width: int, may_guess: bool) -> Layout:
    """The layout of a file that is said to have this many columns."""
    layouts = [Layout(given, [], sample(head, given))]

    def fits(layout: Layout) -> bool:
        return 2 * sum(e.filled <= width <= len(e.fields) for e in layout.table) > len(layout.table)

    if may_guess and given.delimiter == "," and width > 1 and not fits(layouts[0]):
        others = [Layout(each, [], sample(head, each)) for each in _others(head, given)]
        layouts = fitting if len(fitting := list(filter(fits, others))) == 1 else layouts
    return layouts[0]


def with_header(
    head: list[Piece], given: Dialect, may_guess: bool, finds_title: bool
) -> tuple[Layout, str | None]:
    """The likeliest layout, and a warning if another one is possible."""
    own, *others = (
        _below_title(dialect, sample(head, dialect), finds_title)
        for dialect in [given, *(_others(head, given) if may_guess else ())]
    )
    widths = {len(each.fields) for each in own.above + own.table}
    is_even = len(widths) == 1 and widths != {1}  # Then no line of it is another table's title.
    others = [each for each in others if each.is_table and not (is_even and each.above)]
    has_columns = bool(own.table) and own.table[0].filled > 1
    if given.delimiter != ",":  # The user chose it, so it is only ever refused.
        for other in others:
            if not (other.above or other.misfits or (has_columns and not own.doubt)):
                raise FormatError(
                    f"the header has no {given.delimiter!r}; "
                    + try_delimiter(other.dialect.delimiter)
                )
        others = []
    sure = [each for each in [own, *others] if each.is_table and not each.doubt]
    if not sure:
        for each in [own, *others]:
            if each.doubt and (each is own or each.above[-1].filled > 1):
                raise FormatError(each.doubt + _if_other(each, given))
        possible = (each for each in others if _are_names(each.table[0]) and not each.misfits)
        return own, next((f"{each.doubt}{_if_other(each, given)}" for each in possible), None)
    best, *rest = sorted(sure, key=_oddities)
    for other in rest:
        is_narrower = other.table[0].filled < best.table[0].filled
        if _oddities(other) == _oddities(best) and not (best is own and is_narrower):
            first, second = best.dialect.delimiter, other.dialect.delimiter
            raise FormatError(
                f"the header and the rows fit both {first!r} and {second!r}; "
                f"{try_delimiter(second)}, and if it is part of a name, put that name in quotes"
            )
    return best, None


def _others(head: list[Piece], given: Dialect) -> list[Dialect]:
    text = "".join(chain.from_iterable(piece.lines for piece in head))
    marks = COMMON_DELIMITERS.replace(given.delimiter, "")
    return [given._replace(delimiter=mark) for mark in marks if mark in text]


def _if_other(layout: Layout, given: Dialect) -> str:
    return "" if layout.dialect == given else f"; {try_delimiter(layout.dialect.delimiter)}"


def _oddities(layout: Layout) -> tuple[int, int]:
    titles = sum(not _is_comment(each.line) for each in layout.above)
    return titles + layout.misfits, layout.misfits


def _below_title(dialect: Dialect, records: list[Record], finds_title: bool) -> Layout:
    start = _comments(records) if finds_title else 0
    comments = start
    while finds_title and start < len(records) and _is_narrow(records[start], records[start + 1 :]):
        start += 1
    if finds_title and start == comments and _is_set_apart(records[start:], dialect.delimiter):
        return Layout(dialect, records[: start + 1], records[start + 1 :])
    above, table, titles = records[:start], records[start:], records[comments:start]
    if not titles or _is_title(titles, table, dialect.delimiter):
        return Layout(dialect, above, table)
    title, header = titles[0], table[0]
    doubt = (
        f"line {title.number}, {reprlib.repr(title.line.strip())}, has {title.filled} field(s), "
        f"but line {header.number} and later ones have more; if it is a title, pass "
        f"skip_rows={header.number - 1}, and if it is the header, pass "
        f"skip_rows={title.number - 1}, name every column and quote values that hold the delimiter"
    )
    return Layout(dialect, above, table, doubt)


def _is_comment(line: str) -> bool:
    return line.lstrip('" ').startswith(_COMMENT_MARKS)


def _comments(records: list[Record]) -> int:
    """How many records at the start are comments. A header may start with their mark too."""
    count = next((at for at, each in enumerate(records) if not _is_comment(each.line)), 0)
    marked, table = records[:count], records[count:]
    are_notes = all(each.fields[0].startswith(("# ", "// ")) for each in marked)
    if count and are_notes and (_heads_numbers(table, 1) or (count > 1 and _are_names(table[0]))):
        return count
    widths = {len(each.fields) for each in table[:1]}
    fitting = [at for at, each in enumerate(marked) if {each.filled, len(each.fields)} & widths]
    return next((at for at in fitting if 2 * marked[at].filled > table[0].filled), count)


def _is_narrow(record: Record, below: list[Record]) -> bool:
    """Whether a wider table starts below. A single wide record is more likely just a bad one."""
    is_next_wider = bool(below) and below[0].filled > record.filled
    wider = sum(
        each.filled > record.filled or (is_next_wider and len(each.fields) > len(record.fields))
        for each in below
    )
    return wider >= max(2, len(below) / 2)


def _is_set_apart(records: list[Record], delimiter: str) -> bool:
    """Whether the first is a title even though it is as wide as the table, or wider."""
    if len(records) < 3 or records[1].filled < 2:
        return False
    title, header, row = records[:3]
    is_prose = f"{delimiter} " in title.line and f"{delimiter} " not in header.line + row.line
    if is_prose and _is_comment(title.line):
        return _are_names(header)
    last_line = title.number + "".join(title.fields).count("\n")
    has_gap = header.number - last_line > row.number - header.number
    return (is_prose or has_gap) and _heads_numbers(records[1:], share=1)


def _is_title(titles: list[Record], table: list[Record], delimiter: str) -> bool:
    """Whether narrow lines are surely not a header that lacks names, or that of one column."""
    header, last = table[0], titles[-1]
    if _heads_numbers(table):
        return True
    if header.number > last.number + 1 and table[1:] and table[1].number == header.number + 1:
        return _are_names(header) or (last.filled == 1 and " " in last.fields[0].strip())
    if last.filled > 1 or not _are_names(header):
        return False
    if len(last.fields) > 1:  # A spreadsheet has padded it to the table's width.
        return True
    is_prose = f"{delimiter} " in header.line and header.filled == 2
    is_phrase = " " in last.fields[0].strip()
    is_even = all(len(each.fields) == len(header.fields) for each in table)
    return is_even and not is_prose and (delimiter == "," or (is_phrase and delimiter != "|"))


def _are_names(record: Record) -> bool:
    names = [each.strip() for each in record.fields[: record.filled]]
    named = names if names[0] else names[1:]  # pandas gives its index no name.
    are_values = (_NUMBER.fullmatch(each) or each.lower() in MISSING for each in named)
    return len(set(names)) == len(names) and not any(are_values)


def _heads_numbers(table: list[Record], share: float = 0.6) -> bool:
    """Whether the first record has only names, and one of them is above a column of numbers."""
    if len(table) < 2 or not _are_names(table[0]):
        return False
    rows = [each.fields for each in table[1:] if len(each.fields) >= table[0].filled]
    columns = islice(zip(*rows, strict=False), table[0].filled)
    return any(
        sum(bool(_NUMBER.fullmatch(each)) for each in column) >= share * len(column)
        for column in columns
    )
