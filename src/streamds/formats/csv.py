"""A CSV file as a table: its header, its rows, and the types of its columns."""

import collections
import copy
import itertools
import re
import reprlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from streamds.formats import csv_layout
from streamds.formats.blocks import Columns, Group
from streamds.formats.csv_cells import decimal_mark, number_columns, to_column
from streamds.formats.csv_layout import Record, filled_width, try_delimiter
from streamds.formats.csv_records import TURN_QUOTING_OFF, Dialect, Splitter
from streamds.formats.errors import FormatError
from streamds.formats.line_groups import Convert, Records, record_groups
from streamds.formats.text import Piece, from_line

_EXCEL_DELIMITER = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"?')
_HEAD_PIECES = 8


class Table:
    """The records of one file. Without `names`, its header gives them."""

    def __init__(
        self,
        path: str,
        pieces: Iterator[Piece],
        dialect: Dialect,
        names: Sequence[str] | None,
        finds_title: bool,
    ) -> None:
        self._path, self._has_header, self._has_warned = path, names is None, False
        head, self._pieces = _peek(pieces)
        if declared := head and _EXCEL_DELIMITER.fullmatch(head[0].lines[0]):
            dialect, start = dialect._replace(delimiter=declared[1]), head[0].number + 1
            head, self._pieces = list(from_line(iter(head), start)), from_line(self._pieces, start)
        if names is None:
            layout, doubt = csv_layout.with_header(head, dialect, not declared, finds_title)
            if doubt:
                self._warn(f"it is read as one column. {doubt}")
            header = layout.table[:1]
            self.names = self._read_header(head, layout.dialect, header)
        else:
            layout, header = csv_layout.without_header(head, dialect, len(names), not declared), []
            self.names = tuple(names)
        self._sample = rows = layout.table[len(header) :]
        trims = _is_spaced(header, rows, layout.dialect)
        self._dialect = layout.dialect._replace(trims=trims)
        self._header_line = header[0].number if header else 0
        # Spreadsheets pad lines with empty fields, and some programs end each row with a delimiter.
        narrowest = min((len(row.fields) for row in rows), default=0)
        self._padded_width = max(len(header[0].fields) if header else 0, narrowest)

    def move_to(self, pieces: Iterator[Piece]) -> None:
        """Go on with these lines of the same file, which start at a record."""
        self._pieces = pieces

    def records(self) -> Iterator[Records]:
        """The rows. Those that are not among the faults have one field for every name."""
        width, pieces = len(self.names), from_line(self._pieces, self._header_line)
        for run in Splitter(pieces, self._dialect, width, self._warn_of_swallowed_rows):
            piece, numbers, items, lengths, faults = run
            if numbers[:1] == [self._header_line]:
                run = Records(piece, numbers[1:], items[1:], lengths[1:], faults)
            if run.lengths:
                yield run
                continue
            texts = list(map("".join, run.items))
            if set(map(len, run.items)) != {width} or not all(map(str.strip, texts)):
                run = self._fitted(run)
                texts = list(map("".join, run.items))
            yield run._replace(lengths=list(map(len, texts)))

    def groups(self, types: Mapping[str, type], decimal: str | None, first: int) -> Iterator[Group]:
        """The rows, numbered from `first`, with their columns in the order of `types`."""
        return record_groups(self.records(), first, self._converter(types, decimal))

    def span_converter(
        self, types: Mapping[str, type], decimal: str | None
    ) -> Callable[[list[list[str]]], Columns]:
        """Makes rows from the lines of each, wherever in the file they were."""
        table, convert = copy.copy(self), self._converter(types, decimal)
        table._has_warned = True  # The numbers of these lines are not their own.

        def from_lines(spans: list[list[str]]) -> Columns:
            lines = list(itertools.chain.from_iterable(spans))
            starts = list(itertools.accumulate(map(len, spans[:-1]), initial=self._header_line + 1))
            table.move_to(iter([Piece(starts[0], None, lines, [], {})]))
            (run,) = table.records()
            if run.faults or run.numbers != starts:
                raise FormatError("a bad record follows one of these")
            return convert(run.numbers, run.items)

        self._pieces = table._pieces = iter(())
        return from_lines

    def _converter(self, types: Mapping[str, type], decimal: str | None) -> Convert:
        starts = {name: at for at, name in enumerate(self.names)}
        numeric = [at for at, name in enumerate(self.names) if types[name] is not str]
        rows = [row.fields for row in self._sample if len(row.fields) >= len(self.names)]
        shown = decimal_mark(row[at] for row in rows for at in numeric)
        delimiter, width = self._dialect.delimiter, len(self.names)
        decimal = decimal or (None if shown == delimiter else shown)

        def convert(numbers: list[int], rows: list[Any]) -> Columns:
            if set(map(type, rows)) != {str}:
                rows = [row.split(delimiter) if type(row) is str else row for row in rows]
                fields = list(itertools.chain.from_iterable(rows))
            elif (
                len(numeric) == width
                and decimal != ","
                and (columns := number_columns(rows, delimiter, self.names, types))
            ):
                return columns
            else:
                fields = delimiter.join(rows).split(delimiter)
            return {
                name: to_column(name, kind, fields[starts[name] :: width], numbers[0], decimal)
                for name, kind in types.items()
            }

        return convert

    def _read_header(
        self, head: list[Piece], dialect: Dialect, found: list[Record]
    ) -> tuple[str, ...]:
        if not found:
            for run in itertools.islice(Splitter(self._pieces, dialect), _HEAD_PIECES + 1):
                if run.faults:  # One of them hid the header.
                    raise FormatError(run.faults[min(run.faults)])
            raise FormatError("the file is empty: it has no header")
        number, _, fields, width, fault = found[0]
        if fault:  # Reading on past the head may tell more.
            list(itertools.islice(Splitter(from_line(self._pieces, number), dialect), 2))
            raise FormatError(fault)
        names = fields[:width]
        if dialect.delimiter != " " and any(name != name.strip(" ") for name in names):
            rest = list(from_line(iter(head), number))
            trimmed = csv_layout.sample(rest, dialect._replace(trims=True))[0].fields[:width]
            names = trimmed if len(set(trimmed)) == width else names
        name, count = collections.Counter(names).most_common(1)[0]
        if count > 1:
            raise FormatError(
                f"line {number}: the header has the name {name!r} {count} times; if this line is a "
                f"title, pass skip_rows={number}, and to name the columns yourself, column_names"
            )
        return tuple(names)

    def _fitted(self, run: Records) -> Records:
        """Without blank rows and padding, and with a fault for each row of another width."""
        width, kept = len(self.names), Records(run.piece, [], [], (), run.faults)
        for number, fields in zip(run.numbers, run.items, strict=True):
            if not "".join(fields).strip():
                line = run.piece.lines[number - run.piece.number]
                if not len(fields) == width == 1 or line[0] in "\r\n":
                    continue
            if len(fields) != width and number not in run.faults:
                if width < len(fields) <= self._padded_width and filled_width(fields) <= width:
                    del fields[width:]
                else:
                    run.faults[number] = self._misfit(number, fields)
            kept.numbers.append(number)
            kept.items.append(fields)
        return kept

    def _misfit(self, number: int, fields: list[str]) -> str:
        width, delimiter = len(self.names), self._dialect.delimiter
        text, others = delimiter.join(fields), csv_layout.COMMON_DELIMITERS.replace(delimiter, "")
        if fitting := [each for each in others if text.count(each) == width - 1 > 0]:
            advice = try_delimiter(fitting[0])
        elif len(fields) > width:
            advice = f"a value that holds {delimiter!r} needs quotes"
        else:
            advice = f"is {reprlib.repr(text)} a note, or a row that was cut short?"
        if self._sample and number <= self._sample[min(1, len(self._sample) - 1)].number:
            advice += " (skip_rows passes over lines above the table)"
        expected = "the header" if self._has_header else "column_names"
        return f"line {number} has {len(fields)} field(s), but {expected} has {width}; {advice}"

    def _warn_of_swallowed_rows(self, first: int, last: int) -> None:
        self._warn(
            f"a quoted field makes one row of lines {first} to {last}, which each look like a "
            f"row; {TURN_QUOTING_OFF}"
        )

    def _warn(self, message: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(f"{str(self._path)!r}: {message}", RuntimeWarning, stacklevel=1)


def _peek(pieces: Iterator[Piece]) -> tuple[list[Piece], Iterator[Piece]]:
    """The first few pieces, and all of them again. A fault among the first waits for its turn."""
    head: list[Piece] = []
    fault, filled = None, 0
    try:
        for piece in itertools.islice(pieces, _HEAD_PIECES):
            head.append(piece)
            filled += len(piece.lines) - sum(map(str.isspace, piece.lines))
            if filled >= csv_layout.SAMPLE_RECORDS:
                break
    except FormatError as error:
        fault = error

    def again() -> Iterator[Piece]:
        yield from head
        if fault is not None:
            raise fault
        yield from pieces

    return head, again()


def _is_spaced(header: list[Record], rows: list[Record], dialect: Dialect) -> bool:
    """Whether a space follows every delimiter, but for those before a quote or an empty field."""
    mark = re.escape(dialect.delimiter)

    def starts(records: list[Record]) -> list[str]:
        lines = (_QUOTED.sub('"', each.line) if dialect.quoting else each.line for each in records)
        return re.findall(f'{mark}([^{mark}"\r\n])', "".join(lines))

    # Under a header with none, spaces in just one column belong to its values.
    in_rows, fewest = starts(rows), len(rows) if header else 0
    return set(starts(header)) == {" "} or (set(in_rows) == {" "} and len(in_rows) > fewest)
