"""Decoding part of a JPEG with libjpeg-turbo's TurboJPEG API, where that can be found.

That API returns its errors, so it is safe to call through ctypes, which plain libjpeg is not.
"""

import ctypes
import functools
import importlib.util
import sys
from collections.abc import Iterator
from ctypes import c_int, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from streamds.core.cells import Array
from streamds.core.lazy import cv2
from streamds.formats.jpeg import JpegHeader, Window, decode_with_opencv, read_header, reduced

# From turbojpeg.h.
_INIT_DECOMPRESS = 1
_PIXELS_RGB = 0
_STOP_ON_WARNING, _WIDTH, _HEIGHT, _SAVE_MARKERS = 0, 5, 6, 25
# Subsampled colour is smoothed differently at the sides of a region, and in a very narrow one.
_COLUMNS_OF_CONTEXT = 8


class _Region(ctypes.Structure):
    _fields_ = (("x", c_int), ("y", c_int), ("width", c_int), ("height", c_int))


class _Fraction(ctypes.Structure):
    _fields_ = (("numerator", c_int), ("denominator", c_int))


class RegionDecoder:
    """One copy of the library. It holds no state, so threads may share it."""

    def __init__(self, path: str) -> None:
        # The quick calls keep the GIL, since getting it back can take longer than they do.
        self._quick = quick = ctypes.PyDLL(path)
        quick.tj3Init.restype = c_void_p
        quick.tj3Destroy.argtypes, quick.tj3Destroy.restype = [c_void_p], None
        quick.tj3Get.argtypes = [c_void_p, c_int]
        quick.tj3Set.argtypes = [c_void_p, c_int, c_int]
        quick.tj3DecompressHeader.argtypes = [c_void_p, c_void_p, c_size_t]
        quick.tj3SetScalingFactor.argtypes = [c_void_p, _Fraction]
        quick.tj3SetCroppingRegion.argtypes = [c_void_p, _Region]
        self._decompress = ctypes.CDLL(path).tj3Decompress8
        self._decompress.argtypes = [c_void_p, c_void_p, c_size_t, c_void_p, c_int, c_int]

    def decode(
        self, data: Array, header: JpegHeader, window: Window, reduction: int
    ) -> Array | None:
        """An image that is right inside `window`, or None if the library finds any fault."""
        height, width = reduced(header.height, reduction), reduced(header.width, reduction)
        (top, bottom, _), (left, right, _) = window[0].indices(height), window[1].indices(width)
        margin = _COLUMNS_OF_CONTEXT if header.block_width > 8 else 0
        left = max(left - margin, 0)
        left -= left % (header.block_width // reduction)
        right = min(right + margin, width)
        if top >= bottom or left >= right:  # To the library, a size of 0 means all the rest.
            return None
        pixels = np.empty((height, width, 3), np.uint8)
        corner = pixels.ctypes.data + 3 * (top * width + left)
        quick, source = self._quick, data.ctypes.data
        # A used handle would lend the last file's tables to one that lacks its own.
        if not (handle := quick.tj3Init(_INIT_DECOMPRESS)):
            return None
        try:
            failed = (
                quick.tj3Set(handle, _STOP_ON_WARNING, 1)
                or quick.tj3Set(handle, _SAVE_MARKERS, 0)  # Releases before 3.1 refuse this.
                or quick.tj3DecompressHeader(handle, source, len(data))
                or quick.tj3Get(handle, _HEIGHT) != header.height
                or quick.tj3Get(handle, _WIDTH) != header.width
                or quick.tj3SetScalingFactor(handle, _Fraction(1, reduction))
                or quick.tj3SetCroppingRegion(
                    handle, _Region(left, top, right - left, bottom - top)
                )
                or self._decompress(handle, source, len(data), corner, 3 * width, _PIXELS_RGB)
            )
        finally:
            quick.tj3Destroy(handle)
        return None if failed else pixels


@functools.cache
def region_decoder() -> RegionDecoder | None:
    """The first copy of the library that loads and gives OpenCV's pixels."""
    for path in _candidates():
        try:
            decoder = RegionDecoder(path)
        except (OSError, AttributeError):  # It is not there, or is older than version 3.
            continue
        if _agrees_with_opencv(decoder):
            return decoder
    return None


def _candidates() -> Iterator[str]:
    wheel = importlib.util.find_spec("pylibjxl")
    # This wheel's copy would call into any libjpeg that the process has loaded globally.
    if wheel and wheel.origin and not hasattr(ctypes.pythonapi, "jpeg_CreateDecompress"):
        yield from map(str, Path(wheel.origin).parent.glob("_pylibjxl*.so"))
    name = "libturbojpeg.0.dylib" if sys.platform == "darwin" else "libturbojpeg.so.0"
    yield str(Path(sys.prefix, "lib", name))  # In a conda environment.
    yield name


def _agrees_with_opencv(decoder: RegionDecoder) -> bool:
    """An OpenCV that was built with another JPEG library rounds differently."""
    pattern = (np.arange(48 * 64 * 3) ** 2 % 251).astype(np.uint8).reshape(48, 64, 3)
    data, window = cv2.imencode(".jpg", pattern)[1], np.s_[19:40, 27:50]
    header = read_header(data)
    found = None if header is None else decoder.decode(data, header, window, 1)
    expected = decode_with_opencv(data)
    return found is not None and expected is not None and (found == expected)[window].all()
