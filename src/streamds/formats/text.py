"""From a text file, however it was saved, to its lines. Every text format reads through here."""

import codecs
import io
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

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
_WIDE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # Longest mark first.


class Piece(NamedTuple):
    """Neighbouring lines with their line breaks, the offset of each, and the first's number."""

    number: int
    offsets: list[int]
    lines: list[str]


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
    """As `open_pieces`, but line by line."""
    with open_pieces(path, encoding, remedy, offset, number) as pieces:
        yield itertools.chain.from_iterable(
            zip(itertools.count(piece.number), piece.offsets, piece.lines) for piece in pieces
        )


@contextmanager
def open_pieces(
    path: str, encoding: str | None, remedy: str, offset: int, number: int
) -> Iterator[Iterator[Piece]]:
    """A file's lines, which end at LF, CRLF or CR, from the one with this offset and number.

    `remedy` is the advice if the file does not decode.
    """
    with open_unpacked(path) as file:
        yield _pieces(file, encoding, remedy, offset, number)


def _pieces(
    file: Unpacked, given: str | None, remedy: str, offset: int, wanted: int
) -> Iterator[Piece]:
    number = 1
    try:
        data = file.read()
        encoding = _encoding_of(bytes(data), given)
        is_utf8, starts = encoding == "utf-8", [offset]
        if is_utf8 and offset:
            number = wanted
            file.skip(max(offset - len(data), 0))
            data = data[offset:] or file.read()
        reads: Iterator[bytearray] = itertools.chain([data], iter(file.read, b""))
        reads = _noting_line_starts(reads, starts) if is_utf8 else reads
        for lines in _lines(_texts(_decoded(file, reads, encoding, given is None, remedy))):
            if number < wanted:
                number, lines = min(number + len(lines), wanted), lines[wanted - number :]
            offsets = starts[: len(lines)] if is_utf8 else [0] * len(lines)
            del starts[: len(lines)]
            if _BOM in "".join(lines):
                # Files that were joined end to end have a mark where each one began.
                lines = [line.lstrip(_BOM) for line in lines]
            yield Piece(number, offsets, lines)
            number += len(lines)
    except FormatError as error:
        error.args = (f"line {number}: {error}",)
        raise


def _noting_line_starts(reads: Iterator[bytearray], starts: list[int]) -> Iterator[bytearray]:
    """The same bytes, which begin at `starts[0]`. The offset of each later line is appended."""
    offset, after_cr = starts[0], False
    for data in reads:
        codes = np.frombuffer(data, np.uint8)
        ends = codes == ord("\n")
        if b"\r" in data:
            ends |= (codes == ord("\r")) & ~np.append(ends[1:], False)
        if after_cr and data.startswith(b"\n"):
            starts.pop()
        starts += (ends.nonzero()[0] + (offset + 1)).tolist()
        offset, after_cr = offset + len(data), data.endswith(b"\r")
        yield data


def _lines(texts: Iterator[str]) -> Iterator[list[str]]:
    """The lines that each piece of text completes."""
    length = 0
    unfinished: list[str] = []
    for text in texts:
        lines = io.StringIO(text, newline="").readlines()
        length += len(lines[0].rstrip(LINE_BREAKS))
        if length > MAX_LINE_CHARACTERS:
            raise FormatError(f"the line has more than {MAX_LINE_CHARACTERS} characters")
        rest = "" if text[-1] in LINE_BREAKS else lines.pop()
        if lines:
            lines[0] = "".join([*unfinished, lines[0]])
            length, unfinished = len(rest), []
            yield lines
        unfinished.append(rest)
    # DOS tools end a file with Ctrl-Z.
    if (last := "".join(unfinished).removesuffix("\x1a")).lstrip(_BOM):
        yield [last]


def _texts(decoded: Iterator[str]) -> Iterator[str]:
    """Non-empty pieces of text, none of which ends in the middle of a CRLF."""
    held = ""
    try:
        for text in decoded:
            text = held + text
            text, held = (text[:-1], "\r") if text.endswith("\r") else (text, "")
            if text:
                yield text
    except FormatError:
        if held:
            yield held
        raise
    if held:
        yield held


def _decoded(
    file: Unpacked, reads: Iterator[bytearray], encoding: str, is_guess: bool, remedy: str
) -> Iterator[str]:
    """The text up to the first bytes that are not text, and then an error."""
    decoder = codecs.getincrementaldecoder(encoding)()
    for data in itertools.chain(reads, [bytearray()]):
        text, bad_bytes = _decode(decoder, data)
        if is_guess and "\0" in text:
            yield text.partition("\0")[0]
            raise FormatError(
                f"a NUL suggests that this is not {encoding} text; if it is text, {remedy}"
            )
        yield text
        if bad_bytes:
            raise FormatError(
                f"the text is not valid {encoding}; {remedy}", offset=file.offset - bad_bytes
            )


def _decode(decoder: codecs.IncrementalDecoder, data: bytearray) -> tuple[str, int]:
    """The text before any fault, and how far before the end of `data` that fault begins."""
    state = decoder.getstate()
    try:
        return decoder.decode(data, final=not data), 0
    except UnicodeError:
        decoder.setstate(state)
    good = []
    for index in range(len(data)):
        begun = len(decoder.getstate()[0])
        try:
            good.append(decoder.decode(data[index : index + 1]))
        except UnicodeError:
            return "".join(good), len(data) - index + begun
    return "".join(good), len(state[0]) + len(data)


def _encoding_of(head: bytes, given: str | None) -> str:
    for encoding in ("utf-8", *_WIDE_ENCODINGS):
        if head.startswith(_BOM.encode(encoding)):
            return encoding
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
