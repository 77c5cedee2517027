"""Audio files as people save them, made into streams that libsndfile reads to their end.

Left to itself, it drops audio in silence: after an ID3 tag in a WAV file, past its guess at the
length of an MP3 file, and after the first of several joined files.
"""

import itertools
import re
import struct
from collections.abc import Iterator
from typing import TypeAlias

from streamds.core.errors import InputError

# A program that writes WAV to a pipe cannot go back to its header, and claims 2 or 4 GiB.
_LEAST_PLACEHOLDER_SIZE = 0x7FFF0000
_MOST_WAV_CHUNKS = 1024
_LONGEST_MP3_FRAME = 1441
_MOST_GAP_SIZE = 2**16
_ID3V1_SIZE = 128
_MPEG1_KILOBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG2_KILOBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_MP3_SYNC = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")
_ZEROS = re.compile(rb"\0*")
_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")


Stream: TypeAlias = bytes | memoryview


def streams_in(file: memoryview) -> Iterator[Stream]:
    data = _after_tags(file)
    name = bytes(data[:4])
    if name == b"RIFF":
        yield _whole_wav(data)
    elif name == b"OggS":
        yield from _chained_oggs(data)
    elif name in (b"fLaC", b"RF64", b"RIFX", b"FORM", b"NIST"):
        yield data
    elif (start := _find_mp3(data, _LONGEST_MP3_FRAME)) is not None:  # It may start within a frame.
        yield from _joined_mp3s(data[start:])
    else:
        yield file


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


def _whole_wav(data: memoryview) -> Stream:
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


def _joined_mp3s(data: memoryview) -> Iterator[Stream]:
    """An encoder may count the frames and bytes in a first, silent frame: the Xing header."""
    while True:
        xing = bytes(data[_xing_offset(data) :][:16]).ljust(16, b"\0")
        name, flags, frames, size = struct.unpack(">4s3I", xing)
        if name in (b"Xing", b"Info") and flags & 1 and frames:
            rest = _after_tags(data[size:])
            if not (flags & 2 and size and _starts_mp3(rest)):
                yield data
                return
            yield data[:size]
        else:
            sizes = list(_mp3_frame_sizes(data))
            size = sum(sizes)
            rest = _after_tags(data[size:])
            if not _starts_mp3(rest) and _find_mp3(rest, _MOST_GAP_SIZE) is not None:
                raise InputError(f"the MP3 file is damaged after {len(sizes)} frames")
            yield _xing_frame(data, len(sizes)) + data[:size]
            if not _starts_mp3(rest):
                return
        data = rest


def _find_mp3(data: memoryview, within: int) -> int | None:
    starts = (found.start() for found in _MP3_SYNC.finditer(data, 0, within))
    return next((start for start in starts if _starts_mp3(data[start:])), None)


def _starts_mp3(data: memoryview) -> bool:
    """One frame's header may be chance, and several in a row are not."""
    return len(list(itertools.islice(_mp3_frame_sizes(data), 3))) == 3


def _mp3_frame_sizes(data: memoryview) -> Iterator[int]:
    """Those of the whole frames at the start, while they have the first's rate and channels."""
    start, first = 0, None
    while len(header := bytes(data[start : start + 4])) == 4 and (size := _mp3_frame_size(header)):
        kind = (header[1] & 0x18, header[2] & 0x0C, header[3] >> 6 == 3)
        first, start = first or kind, start + size
        if kind != first or start > len(data):
            return
        yield size


def _mp3_frame_size(header: bytes) -> int:
    """0 if it is no header of MPEG Layer III."""
    version, bit_rate_index, rate_index = header[1] >> 3 & 3, header[2] >> 4, header[2] >> 2 & 3
    if not (_MP3_SYNC.match(header) and 0 < bit_rate_index < 15 and rate_index < 3):
        return 0
    rate = (44100, 48000, 32000)[rate_index] // {3: 1, 2: 2, 0: 4}[version]
    samples, kilobits = (1152, _MPEG1_KILOBITS) if version == 3 else (576, _MPEG2_KILOBITS)
    return samples * kilobits[bit_rate_index - 1] * 125 // rate + (header[2] >> 1 & 1)


def _xing_offset(frame: memoryview) -> int:
    is_mpeg1, is_mono = frame[1] & 0x08, frame[3] >> 6 == 3
    return (21 if is_mono else 36) if is_mpeg1 else (13 if is_mono else 21)


def _xing_frame(like: memoryview, frames: int) -> bytes:
    no_checksum, ample_bit_rate = 0x01, 0x90
    header = bytes([0xFF, like[1] | no_checksum, ample_bit_rate | like[2] & 0x0C, like[3]])
    counts = struct.pack(">4s2I", b"Xing", 1, frames)
    return (header.ljust(_xing_offset(like), b"\0") + counts).ljust(_mp3_frame_size(header), b"\0")
