"""Records: a 64-bit length, its checksum, that many bytes of payload, and their checksum."""

import functools
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BufferedReader
from typing import Any

import numpy as np

from streamds import storage
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.formats.compression import (
    DEFLATED,
    MAX_DEFLATE_EXPANSION,
    compression_of,
    decompressed,
)
from streamds.formats.errors import FormatError
from streamds.formats.tfrecord.slices import Slices
from streamds.formats.unpacking import Unpacked

MAX_RECORD_BYTES = 2**30

_LENGTH_BYTES = 8
_CHECKSUM_BYTES = 4
_HEADER_BYTES = _LENGTH_BYTES + _CHECKSUM_BYTES
_FRAME_BYTES = _HEADER_BYTES + _CHECKSUM_BYTES
_READ_BYTES = 256 * 1024
_HOP_BYTES = 8 * 1024
_SMALL_RECORD_BYTES = 2048


@dataclass(frozen=True)
class Records:
    """Neighbouring records whose payloads are not yet checked, and where the first one is.

    Attributes:
        data: The records as they are in the file.
        bounds: Where in `data` each starts, and where the last one ends.
        offset: Where it starts. In a compressed file, that counts the plain bytes.
    """

    data: bytes
    bounds: Array
    number: int
    offset: int

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def checked(self, rows: Sequence[int]) -> Slices:
        """The payloads at these indices, if all pass their checksums."""
        picks = np.arange(rows.start, rows.stop) if isinstance(rows, range) else np.array(rows)
        ends = self.bounds[picks + 1] - _CHECKSUM_BYTES
        payloads = Slices(self.data, self.bounds[picks] + _HEADER_BYTES, ends)
        crcs = np.fromiter(map(_crc32c(), payloads.strings()), np.uint32, len(payloads))
        stored = Slices(self.data, ends, ends + _CHECKSUM_BYTES).joined()
        if _masked(crcs).astype("<u4").tobytes() != stored:
            raise InputError("the record is damaged: its data fails the CRC checksum")
        return payloads

    def offset_of(self, row: int) -> int:
        return self.offset + int(self.bounds[row])

    def fault(self, problem: object, row: int = 0) -> FormatError:
        """An error that blames the record at this index."""
        return FormatError(str(problem), record=self.number + row, offset=self.offset_of(row))


def frame(payload: bytes) -> bytes:
    """A payload as a record."""
    length = _check_length(len(payload)).to_bytes(_LENGTH_BYTES, "little")
    return b"".join((length, _checksum(length), payload, _checksum(payload)))


def read_records(
    path: str, max_count: int, max_bytes: int, offset: int = 0, number: int = 0
) -> Generator[Records, None, None]:
    """The records from the one at `offset`, in groups that end at either limit, then any fault."""
    with _opened(path, _READ_BYTES) as (file, most_bytes):
        if offset:
            plain = Unpacked(file, most_bytes if file.seekable() else None)
            plain.skip(offset)
            plain.raise_damage()
        while True:
            data, bounds, problem = _read_group(file, most_bytes - offset, max_count, max_bytes)
            records = Records(data, np.array(bounds, np.intp), number, offset)
            if records:
                yield records
            if problem:
                raise records.fault(problem, len(records))
            if not records:
                return
            number, offset = number + len(records), records.offset_of(len(records))


def count_records(path: str) -> int:
    """How many records there are, going by their headers alone."""
    number = offset = 0
    with _opened(path, _HOP_BYTES) as (file, most_bytes):
        try:
            while header := file.read(_HEADER_BYTES):
                length = _length_in(header)
                end = offset + length + _FRAME_BYTES
                if end > most_bytes:
                    raise _cut_off(length)
                if file.seekable():
                    file.seek(end)
                elif len(file.read(length + _CHECKSUM_BYTES)) < length + _CHECKSUM_BYTES:
                    raise _cut_off(length)
                number, offset = number + 1, end
        except InputError as error:
            raise FormatError(str(error), record=number, offset=offset) from None
    return number


def is_compressed(path: str) -> bool:
    with _opened(path, _HOP_BYTES) as (file, _):
        return not file.seekable()


def _read_group(
    file: BufferedReader, bytes_left: int, max_count: int, max_bytes: int
) -> tuple[bytes, list[int], InputError | None]:
    """Whole records, their bounds, and what cut the group short, if anything did."""
    pieces: list[bytes] = []
    bounds, problem = [0], None
    try:
        while len(bounds) <= max_count and bounds[-1] < max_bytes:
            if not (header := file.read(_HEADER_BYTES)):
                break
            length = _length_in(header)
            end = bounds[-1] + length + _FRAME_BYTES
            if end > bytes_left:
                raise _cut_off(length)
            if len(rest := file.read(length + _CHECKSUM_BYTES)) < length + _CHECKSUM_BYTES:
                raise _cut_off(length)
            pieces += header, rest
            bounds.append(end)
            if length <= _SMALL_RECORD_BYTES and len(bounds) <= max_count:
                _add_bounds(bounds, file.peek(), max_count, max_bytes)
                pieces.append(file.read(bounds[-1] - end))
    except InputError as error:
        problem = error
    return b"".join(pieces), bounds, problem


def _add_bounds(bounds: list[int], ahead: bytes, max_count: int, max_bytes: int) -> None:
    """Add the whole records in the bytes that follow, which is quicker than reading each."""
    start, at = bounds[-1], 0
    stop = min(max_bytes - start, len(ahead))
    with suppress(InputError):  # It is met again when that record is read by itself.
        for _ in range(max_count + 1 - len(bounds)):
            if at >= stop:
                break
            at += _length_in(ahead[at : at + _HEADER_BYTES]) + _FRAME_BYTES
            bounds.append(start + at)
    if at > len(ahead):
        bounds.pop()


def _cut_off(length: int) -> InputError:
    return InputError(f"the file is cut off inside this record, which should have {length} bytes")


@contextmanager
def _opened(path: str, buffer_bytes: int) -> Iterator[tuple[BufferedReader, int]]:
    """The plain bytes of a file, and the most there can be."""
    with storage.open_file(path, buffer_bytes) as file:
        head, size = file.read(_HEADER_BYTES), storage.size_of(file)
        file.seek(0)
        # A record's length can look like either signature, so its checksum decides first.
        if not head or _is_header(head):
            yield file, size
        elif compression := compression_of(head):
            with decompressed(file, compression, buffer_bytes) as plain:
                yield (
                    plain,
                    size * MAX_DEFLATE_EXPANSION if compression in DEFLATED else sys.maxsize,
                )
        else:
            raise FormatError(
                "this is not a TFRecord file, or its start is damaged: it begins with neither a "
                f"length that passes its CRC checksum, nor compressed data, but with {head!r}",
                record=0,
                offset=0,
            )


@functools.lru_cache(maxsize=4096)  # Most files have few different lengths.
def _length_in(header: bytes) -> int:
    if len(header) < _HEADER_BYTES:
        raise InputError("the file is cut off inside this record's header")
    if not _is_header(header):
        raise InputError("a length fails its CRC checksum: the file is damaged, or not TFRecord")
    return _check_length(int.from_bytes(header[:_LENGTH_BYTES], "little"))


def _is_header(header: bytes) -> bool:
    return header[_LENGTH_BYTES:] == _checksum(header[:_LENGTH_BYTES])


def _check_length(length: int) -> int:
    if length > MAX_RECORD_BYTES:
        raise InputError(f"a record of {length} bytes is over the limit of {MAX_RECORD_BYTES}")
    return length


def _checksum(data: bytes) -> bytes:
    return _masked(_crc32c()(data)).to_bytes(_CHECKSUM_BYTES, "little")


def _masked(crc: Any) -> Any:
    """What is stored for a CRC, or for a uint32 array of them."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


@functools.cache
def _crc32c() -> Callable[[bytes], int]:
    import google_crc32c

    return google_crc32c.value
