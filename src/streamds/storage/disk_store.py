"""Values under keys in a local folder, which processes share. Everything here may block.

Each writer appends to a *segment* of its own: a ``.data`` file of values, and an ``.index`` file
that says where each one lies. A value is checked on every read, so whatever a kill, a full disk
or damage leaves behind is only a missing value. Files are read and not mapped, since a mapped file
that is cut short kills its reader.
"""

import contextlib
import hashlib
import os
import shutil
import struct
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np

from streamds.core.cells import Array
from streamds.core.errors import describe

Entry: TypeAlias = tuple[bytes, Sequence[Any]]
"""A key of `KEY_BYTES`, and the parts of its value: each is bytes or a flat uint8 array."""

FORMAT_VERSION = 1
KEY_BYTES = 16

_INDEX_ENTRY = struct.Struct(f"<{KEY_BYTES}sQQI")  # Key, offset, length and checksum.
_FILE_PREFIX = "streamds-"
_REFRESH_SECONDS = 1.0


class _Location(NamedTuple):
    segment: str
    offset: int
    length: int
    checksum: int


def key_of(*parts: str | int | tuple[int, ...]) -> bytes:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=KEY_BYTES).digest()


class DiskStore:
    """A bounded map from keys to bytes. Safe from any thread.

    Args:
        folder: It is created, or else this is an OSError.
        max_bytes: For all the stores in it. By default, half of what would be free without them.
        name: Tells it from those others.
        edition: Names the data that the values were made from. Other editions' files are removed.

    Attributes:
        why_full: Why it takes no more values, once it does not.
    """

    def __init__(
        self, folder: str, max_bytes: int | None, name: str = "0", edition: str = "0"
    ) -> None:
        self.folder = folder
        self.why_full: str | None = None
        self._max_bytes = max_bytes
        self._family = f"{_FILE_PREFIX}{FORMAT_VERSION}-{name}-"
        self._prefix = f"{self._family}{edition}-"
        self._segment = self._new_segment()
        self._index: dict[bytes, _Location] = {}
        self._index_read: defaultdict[str, int] = defaultdict(int)
        self._refreshed = 0.0
        self._extend = _crc32c()
        os.makedirs(folder, exist_ok=True)
        with contextlib.suppress(OSError), self._locked():  # It may be there only to be read.
            self._remove_leftovers()
        self.refresh()

    def __contains__(self, key: bytes) -> bool:
        """Whether it is listed. Only reading it shows whether it is whole."""
        return key in self._index

    def get(self, keys: Sequence[bytes], most_bytes: int | None = None) -> list[Array | None]:
        """Each key's value in new memory, or None. It stops once it has read `most_bytes`."""
        if time.monotonic() - self._refreshed > _REFRESH_SECONDS:
            self.refresh()
        values: list[Array | None] = []
        with contextlib.ExitStack() as stack:
            files: dict[str, BinaryIO] = {}
            total = 0
            for key in keys:
                values.append(value := self._read(key, files, stack))
                total += 0 if value is None else len(value)
                if most_bytes is not None and total >= most_bytes:
                    break
        return values

    def put(self, entries: Sequence[Entry]) -> None:
        """Keep as many of these as fit."""
        if index := self._append(self._segment, entries):
            self._publish(self._segment, index)

    def draft(self) -> "DiskDraft":
        return DiskDraft(self)

    def is_intact(self) -> bool:
        """Whether all the files that it knows of are still there."""
        return all(os.path.exists(f"{segment}.index") for segment in list(self._index_read))

    def refresh(self) -> None:
        """Learn of the values that other processes have added."""
        self._refreshed = time.monotonic()
        with contextlib.suppress(OSError):
            for name in sorted(os.listdir(self.folder)):
                if name.startswith(self._prefix) and name.endswith(".index"):
                    self._read_index(os.path.join(self.folder, name.removesuffix(".index")))

    def _read(
        self, key: bytes, files: dict[str, BinaryIO], stack: contextlib.ExitStack
    ) -> Array | None:
        if (location := self._index.get(key)) is None:
            return None
        segment, offset, length, checksum = location
        with contextlib.suppress(OSError):
            if segment not in files:
                files[segment] = stack.enter_context(open(f"{segment}.data", "rb"))  # noqa: SIM115
            value = np.empty(length, np.uint8)
            files[segment].seek(offset)
            is_whole = files[segment].readinto(value.data) == length  # type: ignore[attr-defined]
            if is_whole and self._checksum(key, [value]) == checksum:
                return value
        self._index.pop(key, None)
        return None

    def _read_index(self, segment: str) -> None:
        with contextlib.suppress(OSError), open(f"{segment}.index", "rb") as file:
            start = file.seek(self._index_read[segment])
            data = file.read()
            data = data[: len(data) - len(data) % _INDEX_ENTRY.size]
            size = os.path.getsize(f"{segment}.data") if data else 0
            for key, offset, length, checksum in _INDEX_ENTRY.iter_unpack(data):
                if offset + length <= size:
                    self._index[key] = _Location(segment, offset, length, checksum)
            self._index_read[segment] = start + len(data)

    def _append(self, segment: str, entries: Sequence[Entry], owed: int = 0) -> bytes:
        """Write the values that fit, and give their index. It has `owed` bytes already."""
        if self.why_full is not None:
            return b""
        index = bytearray()
        checksums = [self._checksum(*entry) for entry in entries]
        try:
            with self._locked():
                room = self._room() - owed
                if segment == self._segment:  # Or a process that starts now would remove the data.
                    open(f"{segment}.index", "ab").close()
                with open(f"{segment}.data", "ab") as file:
                    for (key, parts), checksum in zip(entries, checksums, strict=True):
                        length = sum(map(len, parts))
                        if (room := room - length - _INDEX_ENTRY.size) < 0:
                            self.why_full = self._limit()
                            break
                        index += _INDEX_ENTRY.pack(key, file.tell(), length, checksum)
                        file.writelines(parts)
        except OSError as error:
            self.why_full = f"writing to {self.folder!r} failed ({describe(error)})"
            return b""
        return bytes(index)

    def _publish(self, segment: str, index: bytes) -> None:
        try:
            with self._locked(), open(f"{segment}.index", "ab") as file:
                file.truncate(file.tell() - file.tell() % _INDEX_ENTRY.size)  # If it was cut.
                self._index_read[segment] = min(
                    self._index_read[segment], file.seek(0, os.SEEK_END)
                )
                file.write(index)
        except OSError as error:
            self.why_full = f"writing to {self.folder!r} failed ({describe(error)})"
        self._read_index(segment)

    def _room(self) -> int:
        with os.scandir(self.folder) as files:
            ours = (file for file in files if file.name.startswith(_FILE_PREFIX))
            used = sum(map(_size_of, ours))
        if self._max_bytes is not None:
            return self._max_bytes - used
        return (shutil.disk_usage(self.folder).free + used) // 2 - used

    def _limit(self) -> str:
        if self._max_bytes is None:
            return f"{self.folder!r} has taken half of the disk's free space"
        return f"{self.folder!r} has reached max_bytes={self._max_bytes}"

    def _checksum(self, key: bytes, parts: Sequence[Any]) -> int:
        checksum = self._extend(0, self._prefix.encode() + key)
        for part in parts:
            checksum = self._extend(checksum, part)
        return checksum

    def _new_segment(self) -> str:
        # Later segments sort last, so a value that was made again hides the damaged one.
        name = f"{self._prefix}{time.time_ns():016x}{os.urandom(4).hex()}"
        return os.path.join(self.folder, name)

    def _remove_leftovers(self) -> None:
        """Those of other editions, and values that a killed writer never listed."""
        import fcntl

        names = set(os.listdir(self.folder))
        for name in names:
            path, stem = os.path.join(self.folder, name), os.path.splitext(name)[0]
            if not name.startswith(self._family):
                continue
            if not name.startswith(self._prefix) or f"{stem}.index" not in names:
                with contextlib.suppress(OSError), open(path, "ab") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # A live draft holds this.
                    os.unlink(path)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        import fcntl

        os.makedirs(self.folder, exist_ok=True)  # It may have been cleared meanwhile.
        with open(os.path.join(self.folder, f"{_FILE_PREFIX}lock"), "ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # Closing would not, if a fork has it open too.


class DiskDraft:
    """Values that appear all at once, on `commit`, or never."""

    def __init__(self, store: DiskStore) -> None:
        self._store = store
        self._segment = store._new_segment()
        self._index = bytearray()
        self._in_use = contextlib.ExitStack()
        with contextlib.suppress(OSError), store._locked():  # Writing will fail too, and say why.
            import fcntl

            file = self._in_use.enter_context(open(f"{self._segment}.data", "ab"))  # noqa: SIM115
            fcntl.flock(file, fcntl.LOCK_EX)

    def put(self, entries: Sequence[Entry]) -> None:
        self._index += self._store._append(self._segment, entries, len(self._index))

    def commit(self) -> None:
        with self._in_use:
            self._store._publish(self._segment, bytes(self._index))

    def close(self) -> None:
        """Remove the values, unless they were committed."""
        with self._in_use, contextlib.suppress(OSError):
            if not os.path.exists(f"{self._segment}.index"):
                os.unlink(f"{self._segment}.data")


def _size_of(file: os.DirEntry[str]) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:  # A draft has just been given up.
        return 0


def _crc32c() -> Callable[[int, Any], int]:
    import google_crc32c

    return google_crc32c.extend
