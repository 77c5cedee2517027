"""From a text file, however it was saved, to its lines. Every text format reads through here."""

import codecs
import io
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeAlias

from streamds.core import checks
from streamds.formats.errors import FormatError
from streamds.formats.unpacking import Unpacked, open_unpacked

Lines: TypeAlias = Iterator[tuple[int, int, str]]  # Each one's number, offset and text.

# A place in any text format is (offset, line, row): the offset and the number, from 1, of the line
# on which the row begins, and the row's number, from 0. The offset counts plain bytes if the file
# is UTF-8. In any other encoding it is 0, and the lines before the place are passed over.
START = (0, 1, 0)

MAX_LINE_CHARACTERS = 2**26
LINE_BREAKS = "\r\n"
NAME_THE_ENCODING = "pass the file's encoding, such as encoding='cp1252' or encoding='gbk'"

_BOM = "\ufeff"
_PIECE_CHARACTERS = 2**16
_WIDE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_UNDECODED = re.compile("[\udc80-\udcff]")

# Like "surrogateescape", which gives up on the bytes below 128 that wide encodings can fail at.
codecs.register_error("streamds.escape", lambda error: ("\udcff", error.end))


class Piece(NamedTuple):
    """Neighbouring lines with their line breaks, and the first one's number and offset.

    Attributes:
        offset: None unless the file is UTF-8.
        written: The lines with any byte-order marks, which count in offsets.
        faults: What is wrong with each line that is not text, by its number.
    """

    number: int
    offset: int | None
    lines: list[str]
    written: list[str]
    faults: dict[int, str]

    def offset_of(self, index: int) -> int:
        return 0 if self.offset is None else self.offset + _size("".join(self.written[:index]))

    def offsets(self) -> Iterator[int]:
        if self.offset is None:
            return itertools.repeat(0)
        encoded = "".join(self.written).encode(errors="replace").splitlines(keepends=True)
        return itertools.accumulate(map(len, encoded), initial=self.offset)

    def part(self, start: int, stop: int | None = None) -> "Piece":
        offset = None if self.offset is None else self.offset_of(start)
        lines, written = self.lines[start:stop], self.written[start:stop]
        return Piece(self.number + start, offset, lines, written, self.faults)


def checked_encoding(encoding: Any) -> str | None:
    allowed = "None or the name of a text encoding, such as 'cp1252'"
    if encoding is None:
        return None
    if not isinstance(encoding, str):
        raise checks.wrong_type("encoding", allowed, encoding)
    try:
        "a".encode(encoding)  # Unlike a lookup, this refuses codecs such as base64.
    except (LookupError, ValueError):
        raise checks.wrong_value("encoding", allowed, encoding) from None
    return codecs.lookup(encoding).name


@contextmanager
def open_lines(
    path: str,
    encoding: str | None,
    remedy: str = NAME_THE_ENCODING,
    offset: int = 0,
    number: int = 1,
) -> Iterator[Lines]:
    """As `open_pieces`, but line by line, and with no word of lines that are not text."""
    with open_pieces(path, encoding, remedy, offset, number) as pieces:
        yield itertools.chain.from_iterable(
            zip(itertools.count(piece.number), piece.offsets(), piece.lines) for piece in pieces
        )


@contextmanager
def open_pieces(
    path: str, encoding: str | None, remedy: str, offset: int, number: int
) -> Iterator[Iterator[Piece]]:
    """A file's lines, which end at LF, CRLF or CR, from the one with this offset and number.

    `remedy` is the advice for a line that does not decode.
    """
    with open_unpacked(path) as file:
        yield from_line(_pieces(file, encoding, remedy, offset, number), number)


def from_line(pieces: Iterator[Piece], number: int) -> Iterator[Piece]:
    for piece in pieces:
        if piece.number >= number:
            yield piece
        elif piece.number + len(piece.lines) > number:
            yield piece.part(number - piece.number)


class _Bytes(io.RawIOBase):
    """Ends quietly at damage, since `TextIOWrapper` drops the text in hand if a read fails."""

    def __init__(self, head: bytearray, file: Unpacked) -> None:
        self._held, self._file = head, file

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        with suppress(FormatError):
            self._held = self._held or self._file.read()
        data, self._held = bytes(self._held), bytearray()
        return data


def _pieces(
    file: Unpacked, given: str | None, remedy: str, offset: int, wanted: int
) -> Iterator[Piece]:
    number = 1
    try:
        head = file.read()
        encoding = encoding_of(bytes(head), given)
        if (is_utf8 := encoding == "utf-8") and offset:
            number = wanted
            file.skip(max(offset - len(head), 0))
            del head[:offset]
        errors = "surrogateescape" if is_utf8 else "streamds.escape"
        stream = io.TextIOWrapper(_Bytes(head, file), encoding, errors, newline="")  # type: ignore[type-var]
        for lines in _lines(stream, file):
            text = "".join(lines)
            piece = Piece(number, offset if is_utf8 else None, lines, lines, {})
            try:
                size = len(text if text.isascii() else text.encode())
                is_sound = given is not None or "\0" not in text
            except UnicodeEncodeError:
                size, is_sound = _size(text), False
            if not is_sound:
                piece.faults.update(_faults(piece, encoding, given is None, remedy))
            if _BOM in text:  # Files that were joined end to end have a mark where each one began.
                piece = piece._replace(lines=[line.lstrip(_BOM) for line in lines])
            yield piece
            number, offset = number + len(lines), offset + size
    except FormatError as error:
        error.args = (f"line {number}: {error}",)
        raise


def _lines(stream: io.TextIOBase, file: Unpacked) -> Iterator[list[str]]:
    """A few whole lines at a time. Only the last of them can be longer than a piece."""
    while text := stream.read(_PIECE_CHARACTERS):
        lines = text.splitlines(keepends=True)  # Quick, but it also splits at such as U+2028.
        if len(lines) != text.count("\n", 0, -1) + 1:
            lines = io.StringIO(text, newline="").readlines()
        last = lines.pop()
        rest = "" if last[-1] == "\n" else stream.readline(MAX_LINE_CHARACTERS + 2)
        if last[-1] == "\r" and rest not in ("", "\n"):
            lines.append(last)
            last = ""
        last += rest
        if last[-1] in LINE_BREAKS and len(last) <= MAX_LINE_CHARACTERS:
            yield [*lines, last]
            continue
        if lines:
            yield lines
        if len(last.rstrip(LINE_BREAKS)) > MAX_LINE_CHARACTERS:
            raise FormatError(f"the line has more than {MAX_LINE_CHARACTERS} characters")
        if last[-1] not in LINE_BREAKS:
            file.raise_damage()
        if (last := last.removesuffix("\x1a")).lstrip(_BOM):  # DOS tools end a file with Ctrl-Z.
            yield [last]
    file.raise_damage()


def _size(text: str) -> int:
    """In UTF-8. A byte that did not decode counts as one again."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _faults(piece: Piece, encoding: str, is_guess: bool, remedy: str) -> Iterator[tuple[int, str]]:
    for number, offset, line in zip(itertools.count(piece.number), piece.offsets(), piece.lines):
        if is_guess and "\0" in line:
            problem = f"a NUL suggests that this is not {encoding} text; if it is text, {remedy}"
        elif found := _UNDECODED.search(line):
            problem = f"the text is not valid {encoding}; {remedy}"
            if encoding == "utf-8":
                problem += f" (at byte offset {offset + _size(line[: found.start()])})"
        else:
            continue
        yield number, f"line {number}: {problem}"


def encoding_of(head: bytes, given: str | None) -> str:
    if (found := json.detect_encoding(head)) in ("utf-8-sig", "utf-16", "utf-32"):  # It has a mark.
        return found.removesuffix("-sig")
    # With no mark that call needs an ASCII start: it takes UTF-16-LE's U+4E00 for big-endian.
    if given in ("utf-16", "utf-32"):  # Python's decoders for these insist on a mark.
        return max(f"{given}-le", f"{given}-be", key=lambda each: _evidence(head, each))
    if given is None and b"\0" in head:
        likeliest = max(_WIDE_ENCODINGS, key=lambda each: _evidence(head, each))
        if _evidence(head, likeliest):
            return likeliest
    return given or "utf-8"


def _evidence(head: bytes, encoding: str) -> int:
    """How many ASCII characters a wide encoding finds, or 0 if the bytes do not fit it."""
    text = _strictly(head, encoding)
    if not text or "\0" in text:
        return 0
    ascii_count = len(text.encode("ascii", "ignore"))
    breaks = text.count("\n") + text.count("\r")
    # A stray NUL in UTF-8 can make one wide line break, but leaves the other breaks narrow.
    has_wide_lines = 2 * breaks > head.count(b"\n") + head.count(b"\r") or (
        breaks > 0 and not _strictly(head, "utf-8")
    )
    return ascii_count if has_wide_lines or 2 * ascii_count > len(text) else 0


def _strictly(head: bytes, encoding: str) -> str:
    """The text of a file's first bytes, or nothing if they are not valid."""
    try:
        return codecs.getincrementaldecoder(encoding)().decode(head)
    except UnicodeError:
        return ""
