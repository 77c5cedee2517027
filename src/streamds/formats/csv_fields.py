"""Splitting CSV lines into fields.

Python's csv module is not used because its limit on a field's size is shared by the whole process.
"""

import reprlib
from collections.abc import Iterator
from typing import TypeAlias

from streamds.formats.errors import FormatError
from streamds.formats.text import LINE_BREAKS, MAX_LINE_CHARACTERS, Lines

Record: TypeAlias = tuple[int, int, list[str]]  # Its first line's number and offset; its fields.

COMMON_DELIMITERS = ",;\t|"
MAX_RECORD_CHARACTERS = MAX_LINE_CHARACTERS


def split_records(lines: Lines, delimiter: str) -> Iterator[Record]:
    """The fields of each record. Empty lines hold none."""
    for number, offset, line in lines:
        if '"' in line:
            yield number, offset, _split_quoted(number, line, lines, delimiter)
        elif text := line.rstrip(LINE_BREAKS):
            yield number, offset, text.split(delimiter)


def try_delimiter(delimiter: str) -> str:
    return f"if fields are separated by {delimiter!r}, pass field_delim={delimiter!r}"


def _split_quoted(number: int, line: str, more: Lines, delimiter: str) -> list[str]:
    """Split a record that has quotes, taking more lines while one is open."""
    padding = "" if delimiter == " " else " "
    fields: list[str] = []
    at, length = 0, len(line)
    while (quote := line.find('"', at)) >= 0:
        *plain, before = line[at:quote].split(delimiter)
        fields += plain
        at = quote + 1
        if is_literal := bool(before.strip(padding)):  # As in: 5" disk
            value = before + '"'
        else:
            pieces = []
            while (quote := _closing_quote(line, at)) < 0:
                pieces.append(line[at:])
                line, at = _next_line(number, more, length), 0
                length += len(line)
            value, at = "".join([*pieces, line[at:quote]]).replace('""', '"'), quote + 1
        end = line.find(delimiter, at)
        after = line[at:end] if end >= 0 else line[at:].rstrip(LINE_BREAKS)
        if is_literal:
            value += after
        elif stray := after.strip(padding):
            advice = 'a quote inside quotes is written ""'
            raise FormatError(
                f"line {number}: {reprlib.repr(stray)} follows a closing quote; "
                + (try_delimiter(stray[0]) if stray[0] in COMMON_DELIMITERS else advice)
            )
        fields.append(value)
        if end < 0:
            return fields
        at = end + 1
    return fields + line[at:].rstrip(LINE_BREAKS).split(delimiter)


def _closing_quote(line: str, start: int) -> int:
    quote = line.find('"', start)
    while quote >= 0 and line.startswith('"', quote + 1):
        quote = line.find('"', quote + 2)
    return quote


def _next_line(number: int, more: Lines, length: int) -> str:
    for _, _, line in more:
        if length + len(line) > MAX_RECORD_CHARACTERS:
            raise FormatError(
                f"line {number}: a quote is still open after {MAX_RECORD_CHARACTERS} characters"
            )
        return line
    raise FormatError(f"line {number}: a quote is never closed; is the file cut short?")
