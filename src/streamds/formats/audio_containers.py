"""Audio files as people save them, made into streams that libsndfile reads to their end.

Left to itself, it drops audio in silence: after an ID3 tag in a WAV file, past its guess at the
length of an MP3 file, and after the first of several joined files.
"""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from streamds.core.errors import InputError

# A program that writes WAV to a pipe cannot go back to its header, and claims 2 or 4 GiB.
_LEAST_PLACEHOLDER_SIZE = 0x7FFF0000
_MOST_WAV_CHUNKS = 1024
_LONGEST_MP3_FRAME = 1441
_ID3V1_SIZE = 128
_ZEROS = re.compile(rb"\0*")
_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")


class Stream(NamedTuple):
    """One recording. If its header has no length, or a made-up one, `has_length` is False."""

    data: bytes | memoryview
    has_length: bool = True


def streams_in(file: memoryview) -> Iterator[Stream]:
    data = _after_tags(file)
    if bytes(data[:4]) == b"RIFF" and bytes(data[8:12]) == b"WAVE":
        yield Stream(_whole_wav(data))
    elif bytes(data[:4]) == b"OggS":
        yield from map(Stream, _chained_oggs(data))
    elif _is_mp3(data):
        yield from _joined_mp3s(data)
    else:
        yield Stream(data if bytes(data[:4]) == b"fLaC" else file)


def _after_tags(data: memoryview) -> memoryview:
    while True:
        padding = _ZEROS.match(data)
        data = data[padding.end() if padding else 0 :]
        if bytes(data[:3]) == b"TAG":
            data = data[_ID3V1_SIZE:]
        elif bytes(data[:3]) == b"ID3" and len(data) >= 10:
            size = data[6] << 21 | data[7] << 14 | data[8] << 7 | data[9]
            has_footer = data[5] & 0x10
            data = data[size + (20 if has_footer else 10) :]
        else:
            return data


def _whole_wav(data: memoryview) -> bytes | memoryview:
    start = 12
    for _ in range(_MOST_WAV_CHUNKS):
        if start + 8 > len(data):
            break
        name, size = struct.unpack_from("<4sI", data, start)
        start += 8
        if name == b"data":
            # Some writers count the header too.
            if len(data) < size < _LEAST_PLACEHOLDER_SIZE:
                raise InputError(
                    f"the WAV file is cut short: it has {len(data) - start} of {size} bytes"
                )
            if size == 0 and not _is_last_chunk(data[start:]):  # The recorder never closed it.
                return b"".join([data[: start - 4], b"\xff" * 4, data[start:]])
            break
        start += size + size % 2
    return data


def _is_last_chunk(after: memoryview) -> bool:
    """Whether no samples follow: only the end of the file, or a chunk such as a list of tags."""
    size = int.from_bytes(after[4:8], "little")
    return not after or (bool(_CHUNK_NAME.match(after)) and size <= len(after) - 8)


def _chained_oggs(data: memoryview) -> Iterator[memoryview]:
    start = end = 0
    was_first_page = True
    while bytes(data[end : end + 4]) == b"OggS":
        page = data[end:]
        segments = page[26] if len(page) > 26 else 0
        size = 27 + segments + sum(page[27 : 27 + segments])
        if size > len(page):
            raise InputError("the Ogg file is cut short")
        is_first_page = bool(page[5] & 2)
        if is_first_page and not was_first_page:
            yield data[start:end]
            start = end
        end, was_first_page = end + size, is_first_page
    yield data[start:]


def _is_mp3(data: memoryview) -> bool:
    """Whether it starts with a frame of MPEG Layer III, with no reserved version or rate."""
    return (
        len(data) >= 4
        and (data[0], data[1] & 0xE6) == (0xFF, 0xE2)
        and data[1] & 0x18 != 0x08
        and data[2] & 0x0C != 0x0C
    )


def _joined_mp3s(data: memoryview) -> Iterator[Stream]:
    """An encoder puts the counts of frames and bytes in a first, silent frame: the Xing header."""
    while True:
        xing = bytes(data[_xing_offset(data) :][:16]).ljust(16, b"\0")
        name, flags, frames, size = struct.unpack(">4s3I", xing)
        if name not in (b"Xing", b"Info") or not (flags & 1 and frames):
            yield Stream(_endless_xing_frame(data) + data, has_length=False)
            return
        rest = _after_tags(data[size:])
        if not (flags & 2 and size and len(rest) > _LONGEST_MP3_FRAME and _is_mp3(rest)):
            yield Stream(data)
            return
        yield Stream(data[:size])
        data = rest


def _xing_offset(frame: memoryview) -> int:
    is_mpeg1, is_mono = frame[1] & 0x08, frame[3] >> 6 == 3
    return (21 if is_mono else 36) if is_mpeg1 else (13 if is_mono else 21)


def _endless_xing_frame(like: memoryview) -> bytes:
    """It claims more frames than there are, so that the decoder stops only at the end."""
    version, rate_index = like[1] >> 3 & 3, like[2] >> 2 & 3
    rate = (44100, 48000, 32000)[rate_index] // {3: 1, 2: 2, 0: 4}[version]
    bit_rate_index, size = 9, (144 * 128_000 if version == 3 else 72 * 80_000) // rate
    header = bytes([0xFF, like[1] | 1, bit_rate_index << 4 | rate_index << 2, like[3]])
    counts = struct.pack(">4s2I", b"Xing", 1, len(like))
    return (header.ljust(_xing_offset(like), b"\0") + counts).ljust(size, b"\0")
