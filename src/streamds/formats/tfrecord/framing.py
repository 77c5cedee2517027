"""Records: a 64-bit length, its checksum, that many bytes of payload, and their checksum."""

import functools
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader
from typing import Any

import numpy as np

from streamds import storage
from streamds.core.errors import InputError
from streamds.formats.blocks import picked
from streamds.formats.compression import MAX_DEFLATE_EXPANSION, compression_of, decompressed
from streamds.formats.errors import FormatError
from streamds.formats.unpacking import Unpacked

MAX_RECORD_BYTES = 2**30

_LENGTH_BYTES = 8
_CHECKSUM_BYTES = 4
_HEADER_BYTES = _LENGTH_BYTES + _CHECKSUM_BYTES
_FRAME_BYTES = _HEADER_BYTES + _CHECKSUM_BYTES
_READ_BYTES = 256 * 1024
_HOP_BYTES = 8 * 1024


@dataclass(frozen=True)
class Records:
    """Neighbouring records whose payloads are not yet checked, and where the first one is.

    Attributes:
        offset: Where it starts. In a compressed file, that counts the plain bytes.
    """

    payloads: list[bytes]
    checksums: list[bytes]
    number: int
    offset: int

    def __len__(self) -> int:
        return len(self.payloads)

    def checked(self, rows: Sequence[int]) -> list[bytes]:
        """The payloads at these indices, if all pass their checksums."""
        payloads = picked(self.payloads, rows)
        crcs = np.fromiter(map(_crc32c(), payloads), np.uint32, len(payloads))
        if _masked(crcs).astype("<u4").tobytes() != b"".join(picked(self.checksums, rows)):
            raise InputError("the record is damaged: its data fails the CRC checksum")
        return payloads

    def offset_of(self, row: int) -> int:
        return self.offset + sum(map(len, self.payloads[:row])) + row * _FRAME_BYTES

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
            payloads, checksums, problem = _read_group(
                file, most_bytes - offset, max_count, max_bytes
            )
            records = Records(payloads, checksums, number, offset)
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


def _read_group(
    file: BufferedReader, bytes_left: int, max_count: int, max_bytes: int
) -> tuple[list[bytes], list[bytes], InputError | None]:
    """Whole records' payloads and checksums, and what cut the group short, if anything did."""
    payloads, checksums, size = [], [], 0
    try:
        for _ in range(max_count):
            if size >= max_bytes or not (header := file.read(_HEADER_BYTES)):
                break
            length = _length_in(header)
            size += length + _FRAME_BYTES
            if size > bytes_left:
                raise _cut_off(length)
            payload, checksum = file.read(length), file.read(_CHECKSUM_BYTES)
            if len(checksum) < _CHECKSUM_BYTES:
                raise _cut_off(length)
            payloads.append(payload)
            checksums.append(checksum)
    except InputError as error:
        return payloads, checksums, error
    return payloads, checksums, None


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
        elif (compression := compression_of(head)) in ("gzip", "zlib"):
            with decompressed(file, compression, buffer_bytes) as plain:
                yield plain, size * MAX_DEFLATE_EXPANSION
        else:
            raise Records([], [], 0, 0).fault(
                "this is not a TFRecord file, or its start is damaged: it begins with neither a "
                f"length that passes its CRC checksum, nor gzip or zlib data, but with {head!r}"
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
