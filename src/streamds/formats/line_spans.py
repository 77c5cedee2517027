"""Random access to a text format: from the line on which each row begins to its bytes, and back."""

import codecs
import io
from collections.abc import Callable, Iterable

import numpy as np

from streamds import storage
from streamds.core.cells import Array
from streamds.formats.blocks import Columns, Group
from streamds.formats.errors import FormatError
from streamds.formats.line_groups import Convert
from streamds.formats.row_index import RowIndex, cannot_seek, compressed, outcomes
from streamds.formats.text import LINE_BREAKS, encoding_of
from streamds.formats.unpacking import open_unpacked

_SCAN_BYTES = 2**20
_PAST_THE_END = 2**62
# In these, what a byte means depends on those before it, or a line break may be spelled out.
_STATEFUL = ("iso2022", "hz", "utf-7", "unicode-escape", "raw-unicode-escape", "idna", "punycode")


def line_index(
    path: str, given_encoding: str | None, groups_of: Callable[[Convert], Iterable[Group]]
) -> RowIndex:
    """`groups_of` gives the file's groups, which are to convert their rows with its argument."""
    encoding, places, parts = _seekable_encoding(path, given_encoding), [], []
    for group in groups_of(_line_numbers):
        if not group.place[1]:
            cause = "it is a JSON array or has pretty-printed objects"
            raise cannot_seek(cause, "save it as JSON Lines, with one object on each line")
        places.append((group.first, *group.place))
        parts.append(np.full(group.rows, _PAST_THE_END))
        for rows, outcome in outcomes(group, np.arange(group.rows)):
            if not isinstance(outcome, FormatError):
                parts[-1][rows] = outcome["line"]
    lines = np.concatenate([*parts, np.array([_PAST_THE_END])])
    del parts
    np.minimum.accumulate(lines[::-1], out=lines[::-1])  # So a bad row gets an empty span.
    return RowIndex.of(len(lines) - 1, places, _offsets(path, encoding, lines), encoding)


def lines_in(span: bytes, encoding: str) -> list[str]:
    """As `open_pieces` gives them. What follows the span's own row need not be text."""
    text = span.decode(encoding, "replace")
    if text[-1] not in LINE_BREAKS:
        text = text.removesuffix("\x1a")
    if text.find("\n") == len(text) - 1 and "\r" not in text:
        return [text.lstrip("\ufeff")]
    return [line.lstrip("\ufeff") for line in io.StringIO(text, newline="")]


def first_lines(spans: list[bytes], encoding: str) -> list[str]:
    return [lines_in(span, encoding)[0] for span in spans]


def _line_numbers(numbers: list[int], texts: list[str]) -> Columns:
    return {"line": np.array(numbers)}


def _seekable_encoding(path: str, given: str | None) -> str:
    """One that needs no byte-order mark."""
    with open_unpacked(path) as file:
        if file.is_compressed:
            raise compressed()
        head = bytes(file.read())
    encoding = encoding_of(head, given).removesuffix("-sig")
    if encoding.startswith(_STATEFUL):
        raise cannot_seek(f"{encoding} can be decoded only from the start", "save it as UTF-8")
    if encoding in ("utf-16", "utf-32"):
        return encoding + ("-le" if head.startswith(codecs.BOM_LE) else "-be")
    return encoding


def _offsets(path: str, encoding: str, lines: Array) -> Array:
    """Where the lines with these ascending numbers start, or else the file's size."""
    unit = np.dtype(f"u{len(LINE_BREAKS.encode(encoding)) // 2}")
    cr, lf = np.frombuffer(LINE_BREAKS.encode(encoding), unit)
    offsets, done, number, offset, last = np.empty_like(lines), 0, 1, 0, lf
    with storage.open_file(path) as file:
        while len(data := file.read(_SCAN_BYTES)) >= unit.itemsize:
            units = np.frombuffer(data, unit, len(data) // unit.itemsize)
            before = np.concatenate([[last], units[:-1]])
            starts = np.flatnonzero((before == lf) | ((before == cr) & (units != lf)))
            number += len(starts)
            stop = int(lines.searchsorted(number))
            offsets[done:stop] = offset + unit.itemsize * starts[lines[done:stop] - number]
            done, offset, last = stop, offset + len(data), units[-1]
    offsets[done:] = offset + len(data)
    return offsets
