"""From a text file, however it was saved, to its lines. Every text format reads through here."""

import codecs
import io
import itertools
import json
import re
from bisect import bisect_left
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
        written: The lines in UTF-8, with any byte-order marks.
        faults: What is wrong with each line that is not text, by its number.
    """

    number: int
    offset: int | None
    lines: list[str]
    written: list[bytes]
    faults: dict[int, str]

    def offset_of(self, index: int) -> int:
        return 0 if self.offset is None else self.offset + sum(map(len, self.written[:index]))

    def offsets(self) -> Iterator[int]:
        if self.offset is None:
            return itertools.repeat(0)
        return itertools.accumulate(map(len, self.written), initial=self.offset)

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


def text_of(line: str | bytes) -> str:
    """A line that has no fault, as it is in a piece's `lines`, even if taken from `written`."""
    return line if isinstance(line, str) else line.decode().lstrip(_BOM)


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
        chunks = _chunks(head, file)
        if not is_utf8:
            texts = codecs.iterdecode(chunks, encoding, "streamds.escape")
            chunks = (text.encode(errors="surrogatepass") for text in texts)
        errors = "surrogateescape" if is_utf8 else "surrogatepass"
        for lines, written, is_valid in _decoded(_lines(chunks, errors, file), errors):
            text = "".join(lines)
            piece = Piece(number, offset if is_utf8 else None, lines, written, {})
            if not is_valid or (given is None and "\0" in text):
                piece.faults.update(_faults(piece, encoding, given is None, remedy))
            if _BOM in text:  # Files that were joined end to end have a mark where each one began.
                piece = piece._replace(lines=[line.lstrip(_BOM) for line in lines])
            yield piece
            number, offset = number + len(lines), offset + sum(map(len, written))
    except FormatError as error:
        error.args = (f"line {number}: {error}",)
        raise


def _chunks(head: bytearray, file: Unpacked) -> Iterator[bytes]:
    """Ends quietly at damage, which waits until the lines before it have been given."""
    with suppress(FormatError):
        while head := head or file.read():
            yield bytes(head)
            head.clear()


def _lines(chunks: Iterator[bytes], errors: str, file: Unpacked) -> Iterator[list[bytes]]:
    """Lists of whole lines. An empty list ends a piece, as it must before an error."""
    decode = codecs.getincrementaldecoder("utf-8")(errors).decode
    held, length, cr = list[bytes](), 0, b""  # Of the line that has begun.
    for chunk in itertools.chain(filter(None, chunks), [b""]):
        data, cr = cr + chunk, b"\r" * chunk.endswith(b"\r")  # The next chunk may have its LF.
        data = data.removesuffix(cr)
        # The second is several times as fast on long lines.
        lines = data.splitlines(keepends=True) if b"\r" in data else io.BytesIO(data).readlines()
        rest = lines.pop() if data[-1:] not in b"\r\n" else b""
        length += len(decode(lines[0].rstrip(b"\r\n"), True) if lines else decode(rest, not chunk))
        if length > MAX_LINE_CHARACTERS:
            yield []
            raise FormatError(f"the line has more than {MAX_LINE_CHARACTERS} characters")
        if lines:
            lines[0], held, length = b"".join([*held, lines[0]]), [], len(decode(rest))
            yield lines
        held.append(rest)
    yield []
    file.raise_damage()
    last = b"".join(held).removesuffix(b"\x1a")  # DOS tools end a file with Ctrl-Z.
    if last.replace(_BOM.encode(), b""):
        yield from ([last], [])


def _decoded(
    runs: Iterator[list[bytes]], errors: str
) -> Iterator[tuple[list[str], list[bytes], bool]]:
    """Each piece's lines, of which only the last can be very long, and if they surely decode."""
    lines, written, starts, doubtful = list[str](), list[bytes](), [0], 0
    for run in runs:
        try:
            texts = list(map(bytes.decode, run))
        except UnicodeError:
            texts, doubtful = [each.decode(errors=errors) for each in run], len(lines) + len(run)
        lines += texts
        written += run
        starts += itertools.accumulate(map(len, texts), initial=starts.pop())
        while lines and (not run or starts[-1] - starts[0] >= _PIECE_CHARACTERS):
            stop = min(bisect_left(starts, starts[0] + _PIECE_CHARACTERS), len(lines))
            yield lines[:stop], written[:stop], doubtful <= 0
            del lines[:stop], written[:stop], starts[:stop]
            doubtful -= stop


def _faults(piece: Piece, encoding: str, is_guess: bool, remedy: str) -> Iterator[tuple[int, str]]:
    for number, offset, line in zip(itertools.count(piece.number), piece.offsets(), piece.lines):
        if is_guess and "\0" in line:
            problem = f"a NUL suggests that this is not {encoding} text; if it is text, {remedy}"
        elif found := _UNDECODED.search(line):
            problem = f"the text is not valid {encoding}; {remedy}"
            if encoding == "utf-8":
                problem += f" (at byte offset {offset + len(line[: found.start()].encode())})"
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
