"""Compressed data as a file of its plain bytes. Every reader that decompresses does it here."""

import contextlib
import importlib
import io
import re
import sys
import zlib
from collections.abc import Generator
from typing import Any

from streamds.core.errors import InputError

DEFLATED = ("gzip", "zlib")
MAX_DEFLATE_EXPANSION = 1032  # The most that gzip or zlib can make of one byte.

_PACKED_BYTES = 2**14
_PLAIN_BYTES = 2**18
_GZIP = 16 + zlib.MAX_WBITS
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_MAGICS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9]1AY&SY",
    "lzma": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # pzstd starts with a skippable frame.
}
_ZSTD_WINDOW_BITS = 31  # As `zstd --long=31` makes. Memory is taken only as the window fills.
_ZLIB_WORDS = {"incorrect data check": "it fails its CRC or Adler checksum"}


class Damaged(InputError):
    """Compressed data that cannot be read to its end."""

    def __init__(self, cause: object) -> None:
        super().__init__(f"the compressed data is damaged: {cause}")


class CutOff(InputError):
    """Compressed data that is sound as far as it goes."""

    def __init__(self) -> None:
        super().__init__("the compressed data is cut off")


def compression_of(head: bytes) -> str | None:
    """The module for data that starts so. Text can pass for "zlib"."""
    if len(head) >= 2 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0:
        return "zlib"
    return next((module for module, magic in _MAGICS.items() if re.match(magic, head)), None)


def decompressed(file: Any, compression: str, buffer_bytes: int = 2**16) -> io.BufferedReader:
    """The bytes of one or more streams, end to end. Past them it raises `Damaged` or `CutOff`."""
    pieces = _inflate(file) if compression in DEFLATED else _read_with(compression, file)
    return io.BufferedReader(_Joined(pieces), buffer_bytes)


def compressor(compression: str) -> Any:
    """For one "gzip" or "zstd" stream: ``compress`` takes each piece, and ``flush`` ends it."""
    if compression == "gzip":
        return zlib.compressobj(wbits=_GZIP)
    zstd = _zstd()
    return zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: 1})


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Generator[bytes, None, None]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(filter(None, self._pieces), b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count

    def close(self) -> None:
        self._pieces.close()
        super().close()


def _inflate(file: Any) -> Generator[bytes, None, None]:
    """`gzip.open` reads no zlib, and drops the good bytes of a piece that ends in damage."""
    inflater, data = zlib.decompressobj(_GZIP_OR_ZLIB), b""
    while data := data or file.read(_PACKED_BYTES):
        if inflater.eof:
            if not (data := data.lstrip(b"\0")):  # Padding, which gzip allows.
                continue
            inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        before = inflater.copy()
        try:
            yield inflater.decompress(data, _PLAIN_BYTES)
        except zlib.error as error:
            # A call that fails returns nothing, so go again in steps, up to the damage.
            with contextlib.suppress(zlib.error):
                for index in range(len(data)):
                    yield before.decompress(data[index : index + 1])
            cause = str(error).rpartition(": ")[2]
            raise Damaged(_ZLIB_WORDS.get(cause, cause)) from None
        data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    if not inflater.eof:
        with contextlib.suppress(zlib.error):
            yield inflater.flush()  # What the limit on a piece held back.
        raise CutOff


def _open_with(module: str, file: Any) -> Any:
    """Imported on use, since a Python can be built without it."""
    if module != "zstd":
        return importlib.import_module(module).open(file)
    zstd = _zstd()
    return zstd.open(file, options={zstd.DecompressionParameter.window_log_max: _ZSTD_WINDOW_BITS})


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def _read_with(module: str, file: Any) -> Generator[bytes, None, None]:
    with _open_with(module, file) as plain:
        try:
            while piece := plain.read1(2**16):
                yield piece
        except EOFError:
            raise CutOff from None
        except Exception as error:  # Each module has its own types, and bz2's is OSError.
            if getattr(error, "errno", None):
                raise
            raise Damaged(error) from None
