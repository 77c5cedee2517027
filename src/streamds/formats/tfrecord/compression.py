"""A gzip or zlib stream as a file that gives every good byte before it reports damage.

`unpacking` does not serve here: the standard library has no file for zlib streams, and its gzip
file drops the good bytes of a piece that ends in damage.
"""

import contextlib
import io
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from streamds.core.errors import InputError

MAX_EXPANSION = 1032  # The most that deflate can make of one byte.

_PIECE_BYTES = 16 * 1024
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def is_compressed(head: bytes) -> bool:
    """Whether a file's first bytes are a gzip or a zlib header."""
    is_zlib = len(head) >= 2 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0
    return is_zlib or head.startswith(b"\x1f\x8b")


class Inflating(io.RawIOBase):
    """The plain bytes of one or more compressed streams, end to end."""

    def __init__(self, file: BinaryIO) -> None:
        self._pieces = filter(None, _inflate(file))
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count


def _inflate(file: BinaryIO) -> Iterator[bytes]:
    inflater, data = zlib.decompressobj(_GZIP_OR_ZLIB), b""
    while data := data or file.read(_PIECE_BYTES):
        if inflater.eof:
            if not (data := data.lstrip(b"\0")):  # Padding, which gzip allows.
                continue
            inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        before = inflater.copy()
        try:
            yield inflater.decompress(data)
        except zlib.error as error:
            # A call that fails returns nothing, so go again in steps, up to the damage.
            with contextlib.suppress(zlib.error):
                for index in range(len(data)):
                    yield before.decompress(data[index : index + 1])
            raise InputError(f"the compressed data is damaged: {error}") from None
        data = inflater.unused_data
    if not inflater.eof:
        raise InputError("the compressed data is cut off")
