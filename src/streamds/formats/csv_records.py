"""CSV lines as records, split by `csv.reader`. One that it refuses spoils only its first line."""

import functools
import importlib.util
import re
import reprlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, filterfalse, repeat, takewhile
from typing import Any, NamedTuple

from streamds.formats.errors import FormatError
from streamds.formats.line_groups import Records
from streamds.formats.text import LINE_BREAKS, MAX_LINE_CHARACTERS, Piece

MAX_RECORD_CHARACTERS = MAX_LINE_CHARACTERS
MAX_RECORD_LINES = 2**20
MAX_FIELDS = 2**20
TURN_QUOTING_OFF = "if quotes are plain text in this file, pass quoting=False"
NEVER_CLOSED = f"a quote is never closed; is the file cut short? Or {TURN_QUOTING_OFF}"

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"?'  # To its closing quote, or to the end of the line.
_PADDED_QUOTE = re.compile(' +"')
_FEW_FIELDS = 600  # In a piece. They are then so long that `csv.reader` is the slower way.


class Dialect(NamedTuple):
    """How fields are written.

    Attributes:
        trims: Whether spaces around unquoted fields are dropped. Those around quotes always are.
    """

    delimiter: str
    quoting: bool = True
    trims: bool = False


@functools.cache
def _csv() -> Any:
    """A private instance of the csv module's core, as its limit on a field's size is shared."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)
    return module


class Splitter:
    """The records of some lines. That of an empty line has no fields, or one that is empty.

    Each item is a list of fields. But if a piece has only rows of the right width with no quotes,
    its items are their texts and its `lengths` are set, since a block of those splits faster whole.

    Args:
        width: How many fields a record should have, or 0 if that is not known.
        on_swallowed: Told the first and last line of a record whose lines each look like a row.
    """

    def __init__(
        self,
        pieces: Iterator[Piece],
        dialect: Dialect,
        width: int = 0,
        on_swallowed: Callable[[int, int], None] = lambda first, last: None,
    ) -> None:
        self._pieces, self._dialect = pieces, dialect
        self._width, self._on_swallowed = width, on_swallowed
        self._ahead: deque[Piece] = deque()  # Those that an open quote has run into.
        self._failed_at = 0  # A quote that is left open above this line would fail there again.
        self._has_padding = dialect.delimiter != " "
        mark = re.escape(dialect.delimiter)
        end = rf"(?<! ) ++(?![^{mark}\r\n])"
        padding = rf"(?<![^{mark}]) *+({_QUOTED})(?:{end})?"
        self._padding = re.compile(padding + (rf"|(?<![^{mark}]) ++|{end}" * dialect.trims))
        field = rf"(?: *+{_QUOTED})?+" * dialect.quoting + rf"[^{mark}]*+{mark}"
        self._too_wide = re.compile(f"(?:{field}){{{MAX_FIELDS}}}+")

    def __iter__(self) -> Iterator[Records]:
        at = 0
        while piece := self._ahead.popleft() if self._ahead else next(self._pieces, None):
            if not at and (run := self._unsplit(piece)):
                yield run
                continue
            run = Records(piece, [], [], (), {})
            try:
                while (at := self._add_plain(run, at)) < len(piece.lines):
                    at = self._add_one(run, at)
            except FormatError:
                yield run
                raise
            yield run
            at -= len(piece.lines)

    def _unsplit(self, piece: Piece) -> Records | None:
        (delimiter, quoting, trims), lines, gaps = self._dialect, piece.lines, self._width - 1
        if gaps < 0 or trims or piece.faults or (quoting and '"' in "".join(lines)):
            return None
        texts = list(map(str.rstrip, lines, repeat(LINE_BREAKS)))
        if set(map(str.count, texts, repeat(delimiter))) != {gaps}:
            return None
        if not all(map(str.strip, texts, repeat(delimiter + _SPACES))):
            return None
        numbers = list(range(piece.number, piece.number + len(texts)))
        return Records(piece, numbers, texts, [len(text) - gaps for text in texts], {})

    def _add_plain(self, run: Records, start: int) -> int:
        """Add the records that need no special care, and say at which line they end."""
        number, _, lines, _, faults = run.piece
        delimiter, quoting, trims = self._dialect
        stop = len(lines) - (len(lines[-1]) > MAX_FIELDS)
        if faults or start >= stop or number + start < self._failed_at:
            return start
        if trims:
            if start or (quoting and '"' in "".join(lines)):
                return start
            rows = (line.rstrip(LINE_BREAKS).split(delimiter) for line in lines[:stop])
            run.items.extend([each.strip(" ") for each in row] for row in rows)
            run.numbers.extend(range(number, number + stop))
            return stop
        at, own = start, map(lines.__getitem__, range(start, stop))
        if quoting and 0 < self._width * len(lines) < _FEW_FIELDS:
            return self._add_long(run, start, own, may_run_on=stop == len(lines))
        reader = self._reader(own)
        with suppress(_csv().Error):
            for row in reader:
                end = start + reader.line_num
                if (end > at + 1 or ' "' in lines[at]) and any(map(_PADDED_QUOTE.match, row)):
                    break
                if end > at + 1 and self._are_rows(lines[at:end]):
                    break
                run.numbers.append(number + at)
                run.items.append(row)
                at = end
        return at

    def _add_long(self, run: Records, at: int, own: Iterator[str], may_run_on: bool) -> int:
        """As `_add_plain`, but it jumps from quote to quote. The last may end in the next piece."""
        delimiter, taken, quotes = self._dialect.delimiter, list[str](), 0

        def later() -> Iterator[str]:
            is_open = may_run_on and taken and _well_quoted("".join([*taken, '"']), delimiter)
            if is_open and next(self._later_lines(), None) and not self._ahead[0].faults:
                yield from takewhile(lambda _: taken, self._ahead[0].lines[:-1])

        for line in chain(own, later()):
            taken.append(line)
            if (quotes := quotes + line.count('"')) % 2:
                continue
            fields = _well_quoted("".join(taken), delimiter)
            if not fields or (len(taken) > 1 and self._are_rows(taken)):
                break
            run.numbers.append(run.piece.number + at)
            run.items.append(fields)
            at, taken = at + len(taken), []
        return at

    def _add_one(self, run: Records, at: int) -> int:
        number, taken = run.piece.number + at, list[str]()
        fields, problem = [run.piece.lines[at]], None
        try:
            fields = next(self._reader(self._unpadded(run.piece, at, taken)))
        except _csv().Error as error:
            problem = NEVER_CLOSED
            if "expected after" in str(error):
                problem = f"text follows a closing quote in {reprlib.repr(taken[-1].strip())}; "
                problem += f'a quote inside quotes is written "", or {TURN_QUOTING_OFF}'
        if not problem and len(taken) > 1 and self._are_rows(taken):
            if len(fields) >= self._width and not any(fields[self._width :]):
                self._on_swallowed(number, number + len(taken) - 1)
            else:
                problem = f"a quote runs on over lines that look like rows; {TURN_QUOTING_OFF}"
        if problem:
            self._failed_at = max(self._failed_at, number + len(taken) - 1)
            run.faults[number] = f"line {number}: {problem}"
            fields, taken = [taken[0]], taken[:1]
        lines = range(number, number + len(taken))
        for piece in chain([run.piece], self._ahead if len(taken) > 1 else ()):
            if piece.faults and (bad := piece.faults.keys() & lines):
                run.faults[number] = piece.faults[min(bad)]
        run.numbers.append(number)
        run.items.append(fields)
        return at + len(taken)

    def _unpadded(self, piece: Piece, at: int, taken: list[str]) -> Iterator[str]:
        """The lines of one record, less the spaces around quotes, which the reader would keep."""
        number, length = piece.number + at, 0
        own = map(piece.lines.__getitem__, range(at, len(piece.lines)))
        for line in chain(own, chain.from_iterable(self._later_lines())):
            opening = '"' if taken else ""
            length += len(line)
            if taken and number < self._failed_at:
                return
            if taken and (length > MAX_RECORD_CHARACTERS or len(taken) == MAX_RECORD_LINES):
                if line.count(self._dialect.delimiter) == self._width - 1 and line.strip():
                    return  # These are rows, so the quote was a stray one.
                raise FormatError(
                    f"line {number}: a quote is still open after {MAX_RECORD_CHARACTERS} "
                    f"characters or {MAX_RECORD_LINES} lines; {TURN_QUOTING_OFF}"
                )
            taken.append(line)
            if opening and '"' not in line:
                yield line
                continue
            if len(line) > MAX_FIELDS and self._too_wide.match(opening + line):
                raise FormatError(f"line {number} has more than {MAX_FIELDS} fields")
            if not self._dialect.quoting and self._dialect.trims:
                mark = self._dialect.delimiter
                line = mark.join(each.strip(" ") for each in line.rstrip(LINE_BREAKS).split(mark))
            elif self._dialect.quoting and self._has_padding and " " in line:
                line = self._padding.sub(r"\1", opening + line)[len(opening) :]
            yield line

    def _later_lines(self) -> Iterator[list[str]]:
        yield from (piece.lines for piece in self._ahead)
        for piece in self._pieces:
            self._ahead.append(piece)
            yield piece.lines

    def _reader(self, lines: Iterator[str]) -> Any:
        quoting = _csv().QUOTE_MINIMAL if self._dialect.quoting else _csv().QUOTE_NONE
        return _csv().reader(lines, delimiter=self._dialect.delimiter, quoting=quoting, strict=True)

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether each is a row if quotes are plain text. In prose, a space follows a comma."""
        mark, gaps = self._dialect.delimiter, self._width - 1
        for line in lines:
            if line.count(mark) != gaps and not line.isspace():
                return False
        text = "".join(filterfalse(str.isspace, lines))
        is_prose = mark != "\t" and not self._dialect.trims
        return bool(text) and not (is_prose and (gaps < 1 or f"{mark} " in text))


def _well_quoted(record: str, delimiter: str) -> list[str] | None:
    """The fields, if each has no quotes or is wholly inside them. The quotes must be even."""
    parts, at = record.split('"'), 1
    fields = '"'.join(parts[::2]).rstrip(LINE_BREAKS).split(delimiter)  # A quote for each pair.
    for index, field in enumerate(fields):
        if '"' in field:
            if field.strip('"'):
                return None
            fields[index] = '"'.join(parts[at : at + 2 * len(field) : 2])
            at += 2 * len(field)
    return fields
