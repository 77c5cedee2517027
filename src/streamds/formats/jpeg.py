"""Enough of a JPEG's header to choose a decoder, and decoding all or part of it with OpenCV."""

from typing import NamedTuple, TypeAlias

import numpy as np

from streamds.core.cells import Array
from streamds.core.lazy import cv2

Window: TypeAlias = tuple[slice, slice]
"""Some rows and some columns of an image."""

REDUCTIONS = (8, 4, 2, 1)
"""What a decoder can divide both sides by, at less cost than decoding them whole."""

_START, _END = b"\xff\xd8", b"\xff\xd9"
_SEQUENTIAL_FRAMES = (0xC0, 0xC1)
_PROGRESSIVE_FRAME = 0xC2
_SCAN = 0xDA
_RESTART_INTERVAL = 0xDD
_MOST_SEGMENTS = 1024
# Smoothing a row's colour looks at the next row of colour samples, each up to 4 pixels high.
_ROWS_OF_CONTEXT = 4
# The decoder reads ahead, and gives up if the data ends before a marker.
_ROWS_LEFT_OVER = 16


class JpegHeader(NamedTuple):
    """Of an ordinary 8-bit grey or colour JPEG."""

    height: int
    width: int
    height_offset: int
    scan_offset: int
    block_width: int  # Of the smallest block that has whole samples of every channel.
    has_one_scan: bool
    has_restarts: bool

    def upper_part(self, data: Array, rows: int, reduction: int) -> Array:
        """A JPEG with the same first `rows` reduced rows that takes less time to decode."""
        height = (rows + _ROWS_OF_CONTEXT) * reduction
        if not self.has_one_scan or self.has_restarts or height + _ROWS_LEFT_OVER > self.height:
            return data
        # Without its end marker: finding one after unread data makes libjpeg print a warning.
        # The marker need not be last: in an MPO photo, further pictures follow it.
        shorter = bytearray(data.data)
        shorter[self.height_offset : self.height_offset + 2] = height.to_bytes(2)
        return np.frombuffer(shorter, np.uint8)[: shorter.find(_END, self.scan_offset)]


def decode_with_opencv(data: Array, reduction: int = 1) -> Array | None:
    """RGB pixels. Another package's OpenCV may shadow ours, and before 4.11 it gives only BGR."""
    as_rgb = getattr(cv2, "IMREAD_COLOR_RGB", None)
    flags = (as_rgb or cv2.IMREAD_COLOR) | cv2.IMREAD_IGNORE_ORIENTATION
    if reduction > 1:  # These are the flags for size alone. Those for colour also ask for BGR.
        flags |= getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{reduction}")
    pixels = cv2.imdecode(data, flags)
    return pixels if as_rgb or pixels is None else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def reduced(side: int, reduction: int) -> int:
    return -(-side // reduction)


def has_end_marker(data: Array) -> bool:
    return data.data[-2:] == _END


def read_header(data: Array) -> JpegHeader | None:
    """None for anything else: other formats, CMYK, a lossless JPEG, an odd header."""
    view = np.ascontiguousarray(data).data
    if view[:2] != _START:
        return None
    offset, frame, has_restarts = 2, 0, False
    for _ in range(_MOST_SEGMENTS):
        if offset + 12 > len(view) or view[offset] != 0xFF:
            return None
        marker = view[offset + 1]
        if marker in _SEQUENTIAL_FRAMES or marker == _PROGRESSIVE_FRAME:
            if frame:
                return None
            frame = offset
        elif marker == _RESTART_INTERVAL:
            has_restarts = True
        elif marker == _SCAN:
            return _describe(view, frame, offset, has_restarts) if frame else None
        elif marker not in (0xC4, 0xDB, 0xFE) and not 0xE0 <= marker <= 0xEF:
            return None  # Not a table, a comment or an application's segment.
        offset += 2 + (view[offset + 2] << 8 | view[offset + 3])
    return None


def _describe(view: memoryview, frame: int, scan: int, has_restarts: bool) -> JpegHeader | None:
    precision, channels = view[frame + 4], view[frame + 9]
    height = view[frame + 5] << 8 | view[frame + 6]
    width = view[frame + 7] << 8 | view[frame + 8]
    if precision != 8 or channels not in (1, 3) or not height or not width:
        return None
    samplings = view[frame + 11 : frame + 10 + 3 * channels : 3]
    block_width = 8 * max(max(samplings) >> 4, 1)
    has_one_scan = view[frame + 1] in _SEQUENTIAL_FRAMES and view[scan + 4] == channels
    return JpegHeader(height, width, frame + 5, scan, block_width, has_one_scan, has_restarts)
