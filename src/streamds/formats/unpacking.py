"""Reading a file from its start, unpacked if its first bytes say that it is compressed."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader

from streamds import storage
from streamds.formats.compression import CutOff, Damaged, compression_of, decompressed
from streamds.formats.errors import FormatError

_PIECE_BYTES = 2**16

_UNSUPPORTED = {
    b"PK\x03\x04": "a zip archive or an .xlsx workbook; unpack or export it first",
    b"\xd0\xcf\x11\xe0\xa1\xb1": "an .xls workbook or another Office file; export it first",
    b"PAR1\x15": "Parquet; read it with ParquetDataset",
}


class Unpacked:
    """A file's plain bytes. Damage is raised only once the bytes before it have been read.

    Attributes:
        offset: How many plain bytes have been read.
        can_look_back: Whether `read_at` works and is cheap, as in a plain local file.
    """

    def __init__(self, file: BufferedReader, size: int | None, can_look_back: bool = False) -> None:
        self.offset = 0
        self.can_look_back = can_look_back
        self._file = file
        self._size = size  # None if compressed.
        self._fault: FormatError | None = None

    @property
    def is_compressed(self) -> bool:
        return self._size is None

    def may_hold(self, count: int) -> bool:
        """False if the file is known to end within the next `count` bytes."""
        return self._size is None or self.offset + count <= self._size

    def read(self, count: int = _PIECE_BYTES) -> bytearray:
        """Fewer than `count` bytes only at the end or before damage. It grows as they arrive."""
        data = bytearray()
        while len(data) < count and (piece := self._piece(count - len(data))):
            data += piece
        if count and not data:
            self.raise_damage()
        return data

    def read_at(self, offset: int, count: int) -> bytearray:
        """Bytes that were skipped. The next `read` goes on as if they had not been asked for."""
        data = bytearray(storage.read_at(self._file, offset, count))
        self._file.seek(self.offset)
        return data

    def skip(self, count: int) -> int:
        """Move on by up to `count` bytes, and say by how many."""
        start = self.offset
        if self._size is not None:
            self.offset = self._file.seek(min(start + count, self._size))
        else:
            while (left := start + count - self.offset) and self._piece(left):
                pass
        return self.offset - start

    def raise_damage(self) -> None:
        """Raise if it was damage, not the file's end, that cut a read short."""
        if self._fault is not None:
            raise self._fault

    def _piece(self, most: int) -> bytes:
        if self._fault is not None:
            return b""
        try:
            piece = self._file.read1(min(most, _PIECE_BYTES))
        except (CutOff, Damaged) as error:
            problem = "the compressed data is cut short" if type(error) is CutOff else str(error)
            self._fault = FormatError(problem, offset=self.offset)
            return b""
        self.offset += len(piece)
        return piece


@contextmanager
def open_unpacked(path: str) -> Iterator[Unpacked]:
    with storage.open_file(path) as file:
        head = file.peek(16)
        for magic, what in _UNSUPPORTED.items():
            if head.startswith(magic):
                raise FormatError(f"the file is {what}")
        compression = compression_of(head)
        if compression is None or compression == "zlib":  # Such as a line that starts with "x^".
            yield Unpacked(file, storage.size_of(file), not storage.is_remote(path))
        else:
            with decompressed(file, compression) as plain:
                yield Unpacked(plain, None)
