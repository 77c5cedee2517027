"""Just enough of a JPEG's header to choose a decoder, and to decode only its upper part."""

from dataclasses import dataclass

import numpy as np

from streamds.core.cells import Array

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


@dataclass(frozen=True)
class PlainJpeg:
    """A whole 8-bit grey or colour JPEG: the kind that needs no second opinion."""

    height: int
    width: int
    height_offset: int
    can_stop_early: bool

    def upper_part(self, data: Array, rows: int) -> Array:
        """A JPEG with the same first `rows` rows of pixels that takes less time to decode."""
        height = rows + _ROWS_OF_CONTEXT
        if not self.can_stop_early or height + _ROWS_LEFT_OVER > self.height:
            return data
        # Without its end marker: finding one after unread data makes libjpeg print a warning.
        shorter = data[: -len(_END)].copy()
        shorter[self.height_offset : self.height_offset + 2] = divmod(height, 256)
        return shorter


def plain_jpeg(data: Array) -> PlainJpeg | None:
    """None for anything else: other formats, CMYK, a file cut short, an odd header."""
    view = np.ascontiguousarray(data).data
    if view[:2] != _START or view[-2:] != _END:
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
            return _describe(view, frame, view[offset + 4], has_restarts) if frame else None
        elif marker not in (0xC4, 0xDB, 0xFE) and not 0xE0 <= marker <= 0xEF:
            return None  # Not a table, a comment or an application's segment.
        offset += 2 + (view[offset + 2] << 8 | view[offset + 3])
    return None


def _describe(view: memoryview, frame: int, scanned: int, has_restarts: bool) -> PlainJpeg | None:
    precision, channels = view[frame + 4], view[frame + 9]
    height = view[frame + 5] << 8 | view[frame + 6]
    width = view[frame + 7] << 8 | view[frame + 8]
    if precision != 8 or channels not in (1, 3) or not height or not width:
        return None
    one_scan = view[frame + 1] in _SEQUENTIAL_FRAMES and scanned == channels
    return PlainJpeg(height, width, frame + 5, one_scan and not has_restarts)
