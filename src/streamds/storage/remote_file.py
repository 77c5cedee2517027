"""An object as a file, for a parser on a thread. A loop fetches its ranges, ahead of need."""

import io
import mmap
import os
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from streamds.storage import sessions
from streamds.storage.objects import RemoteObject
from streamds.storage.sessions import result_of

SMALLEST_RANGE = 32 * 1024
LARGEST_RANGE = 2 * 2**20
AHEAD_BYTES = 8 * 2**20
HELD_BYTES = 16 * 2**20
# A hop forward by less than this is cheaper to read through than to wait for.
_SHORT_HOP = 2**20


@dataclass(eq=False)
class _Range:
    start: int
    stop: int
    run: int  # How many bytes were read in sequence before it.
    data: Future[bytearray]


class RemoteFile(io.RawIOBase):
    """Reads as far ahead as it has read in sequence, so a lone read costs one small request.

    It follows several sequences at once, as Parquet's columns need.
    """

    def __init__(self, remote: RemoteObject) -> None:
        self._remote = remote
        self._session = sessions.current()
        self._position = 0
        self._ranges: list[_Range] = []  # The one used longest ago comes first.

    def begin(self, count: int) -> None:
        """Start to fetch its first bytes, and do not wait."""
        self._fetch(0, count, 0)

    def size(self) -> int:
        remote = self._remote
        if remote.size is None and remote.takes_ranges:
            result_of((self._held(0) or self._fetch(0, SMALLEST_RANGE, 0)).data)
        return len(self._copy()) if remote.size is None else remote.size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence != os.SEEK_SET:
            offset += self._position if whence == os.SEEK_CUR else self.size()
        if offset < 0:
            raise ValueError(f"cannot seek to {offset}")
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        data = self._bytes_at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        while self._ranges:
            self._ranges.pop().data.cancel()
        super().close()

    def _bytes_at(self, offset: int, count: int) -> bytes | memoryview:
        remote, held = self._remote, self._held(offset)
        if remote.size is not None and offset >= remote.size:
            return b""
        if held is None and not remote.takes_ranges:
            return self._copy()[offset : offset + count]
        held = held or self._fetch_missing(offset, count)
        if self._ranges[-1] is not held:
            self._ranges.remove(held)
            self._ranges.append(held)
        self._read_ahead(held)
        data = memoryview(result_of(held.data))[offset - held.start :][:count]
        # Only the size can tell whether a range that came back short is the last.
        return data if data or offset >= self.size() else self._copy()[offset : offset + count]

    def _held(self, offset: int) -> _Range | None:
        return next((r for r in reversed(self._ranges) if r.start <= offset < r.stop), None)

    def _fetch_missing(self, offset: int, count: int) -> _Range:
        behind = (r for r in self._ranges if 0 <= offset - r.stop <= _SHORT_HOP)
        run = max((r.run + offset - r.start for r in behind), default=0)
        return self._fetch(offset, max(count, run), run)

    def _read_ahead(self, held: _Range) -> None:
        if not held.run or self._remote.size is None or not self._remote.takes_ranges:
            return
        # The range just behind stays, since a buffered reader may step back into it.
        for passed in [r for r in self._ranges if r.start - r.run == held.start - held.run]:
            if passed.stop < held.start:
                self._drop(passed)
        last, end = held, min(held.stop + min(2 * held.run, AHEAD_BYTES), self._remote.size)
        while last.stop < end:
            run = last.run + last.stop - last.start
            last = self._held(last.stop) or self._fetch(last.stop, run, run, keep=held)

    def _fetch(self, start: int, count: int, run: int, keep: _Range | None = None) -> _Range:
        stop = start + min(max(count, SMALLEST_RANGE), LARGEST_RANGE)
        while sum(r.stop - r.start for r in self._ranges) + stop - start > HELD_BYTES:
            self._drop(next(r for r in self._ranges if r is not keep))
        remote = self._remote
        data = self._session.submit(lambda session: remote.read(session, start, stop))
        self._ranges.append(_Range(start, stop, run, data))
        return self._ranges[-1]

    def _drop(self, held: _Range) -> None:
        self._ranges.remove(held)
        held.data.cancel()

    def _copy(self) -> bytes | mmap.mmap:
        remote = self._remote
        with remote.copying:
            if remote.copy is None:
                remote.copy = result_of(self._session.submit(remote.download))
                remote.size = len(remote.copy)
            return remote.copy
