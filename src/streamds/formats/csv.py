"""A CSV file as a table: its header, its rows, and the types of its columns."""

import collections
import itertools
import re
import reprlib
from collections.abc import Iterator, Sequence
from typing import TypeVar

from streamds.formats.blocks import CHARACTER_BYTES, Columns, Groups, grouped
from streamds.formats.csv_cells import to_column
from streamds.formats.csv_fields import COMMON_DELIMITERS, Record, split_records, try_delimiter
from streamds.formats.errors import FormatError
from streamds.formats.text import Lines

_EXCEL_DELIMITER = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')
_LOOK_AHEAD = 20  # Lines, or records, by which to judge the header.

_Item = TypeVar("_Item")


class Table:
    """The records of one file. Without `names`, its first one gives them."""

    def __init__(self, lines: Lines, delimiter: str, names: Sequence[str] | None) -> None:
        head, lines = _peek(lines)
        if head and (declared := _EXCEL_DELIMITER.fullmatch(head[0][2])):
            delimiter = declared[1]
            next(lines)
        elif names is None:
            _check_delimiter("".join(line for _, _, line in head), delimiter)
        self._delimiter = delimiter
        self._records = split_records(lines, delimiter)
        self._header_width = 0  # With the empty fields that spreadsheets pad lines with.
        self.names = self._read_header() if names is None else tuple(names)

    def move_to(self, lines: Lines) -> None:
        """Go on with these lines of the same file, which start at a record."""
        self._records = split_records(lines, self._delimiter)

    def records(self) -> Iterator[Record]:
        """The records, each with one field for every name."""
        width = len(self.names)
        for record in self._records:
            number, _, fields = record
            if len(fields) != width:
                if len(fields) == 1 and fields[0].isspace():
                    continue
                if not _filled_width(fields) <= width < len(fields) <= self._header_width:
                    raise self._misfit(number, fields)
                del fields[width:]
            yield record

    def groups(self, types: Sequence[type], first: int = 0) -> Groups:
        """The rows, numbered from `first`. Columns past the end of `types` are text."""
        if len(types) > len(self.names):
            raise FormatError(
                f"column_defaults has {len(types)} entries, but the columns are {list(self.names)}"
            )
        types = [*types, *[str] * (len(self.names) - len(types))]

        def convert(records: list[Record]) -> Columns:
            numbers, _, rows = zip(*records, strict=True)
            columns = zip(self.names, types, zip(*rows, strict=True), strict=True)
            return {name: to_column(name, kind, texts, numbers[0]) for name, kind, texts in columns}

        return grouped(self.records(), first, _record_bytes, _offset_and_line, convert)

    def _read_header(self) -> tuple[str, ...]:
        header = next((record for record in self._records if _filled_width(record[2])), None)
        if header is None:
            raise FormatError("the file is empty: it has no header")
        number, _, fields = header
        names, self._header_width = fields[: _filled_width(fields)], len(fields)
        following, self._records = _peek(self._records)
        _check_not_a_title(number, names, following)
        name, count = collections.Counter(names).most_common(1)[0]
        if count > 1:
            raise FormatError(
                f"line {number}: the header has the name {name!r} {count} times; "
                "if this line is a title, remove it, and if it is data, pass column_names"
            )
        return tuple(names)

    def _misfit(self, number: int, fields: list[str]) -> FormatError:
        width, text = len(self.names), self._delimiter.join(fields)
        others = COMMON_DELIMITERS.replace(self._delimiter, "")
        if fitting := [each for each in others if text.count(each) == width - 1 > 0]:
            advice = try_delimiter(fitting[0])
        elif len(fields) > width:
            advice = f"a value that holds {self._delimiter!r} needs quotes"
        else:
            advice = f"is {reprlib.repr(text)} a title, a note, or a row that was cut short?"
        expected = "the header" if self._header_width else "column_names"
        return FormatError(
            f"line {number} has {len(fields)} field(s), but {expected} has {width}; {advice}"
        )


def _peek(items: Iterator[_Item]) -> tuple[list[_Item], Iterator[_Item]]:
    """The first few items, and all of them again. A fault among the first waits for its turn."""
    head: list[_Item] = []
    fault = None
    try:
        for item in itertools.islice(items, _LOOK_AHEAD):
            head.append(item)
    except FormatError as error:
        fault = error

    def again() -> Iterator[_Item]:
        yield from head
        if fault is not None:
            raise fault
        yield from items

    return head, again()


def _filled_width(fields: list[str]) -> int:
    """How many fields there are up to the last one that is not blank."""
    return next((count for count in range(len(fields), 0, -1) if fields[count - 1].strip()), 0)


def _check_delimiter(text: str, delimiter: str) -> None:
    """Raise if a file's first lines fit another delimiter at least as well."""
    unquoted = _QUOTED.sub("q", text).partition('"')[0]
    rows = [row for row in re.split("[\r\n]", unquoted) if row.strip()]
    if not rows:
        return
    header, own = rows[0], rows[0].count(delimiter)
    if own and delimiter != ",":  # The user chose it, and it is there.
        return
    for other in COMMON_DELIMITERS.replace(delimiter, ""):
        count = header.count(other)
        if count >= max(own, 1) and all(row.count(other) >= count for row in rows):
            raise FormatError(
                f"the header has {count} {other!r} and {own} {delimiter!r}; "
                f"{try_delimiter(other)}, and if it is part of a name, put that name in quotes"
            )


def _check_not_a_title(number: int, names: list[str], following: list[Record]) -> None:
    """Raise if a wider table starts below. A single wide record is more likely just a bad one."""
    filled = [(line, width) for line, _, fields in following if (width := _filled_width(fields))]
    for (line, width), (_, next_width) in itertools.pairwise(filled):
        if min(width, next_width) > len(names):
            raise FormatError(
                f"line {number}, {reprlib.repr(names[0])}, looks like a title or a comment: it has "
                f"{len(names)} field(s), but line {line} and the next have more; remove what is "
                "above the header, or if this is the header, name every column and put quotes "
                "around values that hold the delimiter"
            )


def _record_bytes(record: Record) -> int:
    return CHARACTER_BYTES * len("".join(record[2]))


def _offset_and_line(record: Record) -> tuple[int, int]:
    return record[1], record[0]
