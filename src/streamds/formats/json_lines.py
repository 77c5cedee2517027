"""Cutting a file into JSON records: one on each line, or in an array, or pretty-printed."""

import json
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import dropwhile, islice
from typing import Any

from streamds.formats import blocks
from streamds.formats.blocks import CHARACTER_BYTES, Columns, Groups, Place
from streamds.formats.errors import FormatError
from streamds.formats.json_objects import TOO_DEEP, invalid
from streamds.formats.line_groups import Convert, line_groups

SAVE_AS_UTF8 = "save the file as UTF-8"

# For a record of a document, which is parsed again each time that more of it is read.
MAX_RECORD_CHARACTERS = 2**22
MAX_RECORD_LINES = 2**19
_PIECE_CHARACTERS = 2**17

# A file whose records are not lines is a *document*. A place in one is (0, 0, row), with a line
# that no file has, and the records before it are passed over.
_IN_DOCUMENT = (0, 0)
_ARRAY = re.compile(r"\s*\[\s*(\{|\]|$)")
_NOT_SPACE = re.compile(r"\S|\Z")
_LONGEST_TOKEN = len(r"\ud83d\ude42")


class _NotLines(Exception):
    """Stops the reading by lines of what turns out to be a document."""


def json_groups(path: str, place: Place, convert: Convert) -> Groups:
    """`convert` is given each record, as text or UTF-8, and the line on which it begins."""
    head: list[str] = []

    def texts_of(lines: list[str]) -> list[str]:
        texts = ["" if line.isspace() else line for line in lines]
        if not place and len(head) < 2:
            head.extend(islice(filter(None, texts), 2 - len(head)))
            if len(head) == 2 and _is_document(*head):
                raise _NotLines
        return texts

    if place[:2] != _IN_DOCUMENT:
        # The first lines are looked at on their way, since a remote file is costly to open twice.
        groups = line_groups(path, place, None, texts_of, convert, SAVE_AS_UTF8, as_written=True)
        with closing(groups), suppress(_NotLines):
            first = list(islice(groups, 1))
            if len(head) == 1 and _is_document(*head):
                raise _NotLines
            head += ["", ""]  # It is decided.
            yield from first
            yield from groups
            return
    yield from _document_groups(path, place, convert)


def unparsed(numbers: list[int], texts: list[Any]) -> Columns:
    return {"number": numbers, "text": texts}


def _is_document(first: str, second: str = "") -> bool:
    """From its first lines, which must not be mistaken for a damaged line and then a good one."""
    first = first.strip()
    if _ARRAY.match(first):
        is_followed_by_record = second.startswith("{") and second.rstrip().endswith("}")
        return not second or first[-1] in "[," or not (first[-1] == "]" or is_followed_by_record)
    return first.startswith("{") and first[-1] in "{[," and bool(re.match(r'\s*"|\s+\S', second))


def _document_groups(path: str, place: Place, convert: Convert) -> Groups:
    def converted(records: list[tuple[int, str]]) -> Columns:
        return convert([number for number, _ in records], [text for _, text in records])

    first = blocks.checked_place(place, (*_IN_DOCUMENT, 0))[-1]
    with closing(line_groups(path, (), None, list, unparsed, SAVE_AS_UTF8)) as lines:
        groups = blocks.grouped(
            _Document(_pieces(lines)).records(),
            0,
            lambda record: CHARACTER_BYTES * len(record[1]),
            lambda _: _IN_DOCUMENT,
            converted,
        )
        yield from blocks.starting_at(place, first, dropwhile(lambda g: g.first < first, groups))


class _Document:
    """Only parsing tells where a record ends, so none can be found after one that is not valid."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces
        self._text, self._at = "", 0
        self._number = 1  # Of the line at `_at`.
        self._decode = json.JSONDecoder().raw_decode

    def records(self) -> Iterator[tuple[int, str]]:
        """The line and the text of each."""
        is_array = self._skip("[")
        while not (is_array and self._skip("]")):
            if not self._has_more():
                if is_array:
                    raise FormatError("the file ends before the ']' that closes its array")
                return
            yield self._number, self._take(self._record_end())
            self._skip(",")
        if self._has_more():
            raise FormatError(f"line {self._number}: there is more after the end of the array")

    def _record_end(self) -> int:
        while True:
            try:
                return self._decode(self._text, self._at)[1]
            except RecursionError:
                raise FormatError(f"line {self._number} {TOO_DEEP}") from None
            except json.JSONDecodeError as error:
                is_at_end = len(self._text) - error.pos <= _LONGEST_TOKEN
                first = self._number - self._text.count("\n", 0, self._at)
                if not ((is_at_end or error.msg.startswith("Unterminated")) and self._read()):
                    raise FormatError(invalid(error, first)) from None
            except ValueError as error:
                raise FormatError(f"line {self._number}: {error}") from None

    def _read(self) -> bool:
        """Make what is left several times as long, and say whether there was any more."""
        parts = [self._text[self._at :]]
        size, lines = len(parts[0]), parts[0].count("\n")
        if size >= MAX_RECORD_CHARACTERS or lines >= MAX_RECORD_LINES:
            raise FormatError(
                f"line {self._number}: the record goes on for more than {MAX_RECORD_LINES} lines "
                f"or {MAX_RECORD_CHARACTERS} characters; save the rows as JSON Lines"
            )
        wanted = min(8 * size, MAX_RECORD_CHARACTERS)
        for piece in self._pieces:
            parts.append(piece)
            size, lines = size + len(piece), lines + piece.count("\n")
            if size >= wanted or lines >= MAX_RECORD_LINES:
                break
        self._text, self._at = "".join(parts), 0
        return len(parts) > 1

    def _has_more(self) -> bool:
        """Also passes over white space."""
        while True:
            self._take(next(_NOT_SPACE.finditer(self._text, self._at)).start())
            if self._at < len(self._text):
                return True
            if not self._read():
                return False

    def _skip(self, mark: str) -> bool:
        is_there = self._has_more() and self._text[self._at] == mark
        self._at += is_there
        return is_there

    def _take(self, end: int) -> str:
        taken, self._at = self._text[self._at : end], end
        self._number += taken.count("\n")
        return taken


def _pieces(lines: Groups) -> Iterator[str]:
    """The text, with LF for each line break, in pieces of a bounded size."""
    for group in lines:
        for block in group.blocks(None):
            text = "".join(block["text"]).replace("\r\n", "\n").replace("\r", "\n")
            for start in range(0, len(text), _PIECE_CHARACTERS):
                yield text[start : start + _PIECE_CHARACTERS]
