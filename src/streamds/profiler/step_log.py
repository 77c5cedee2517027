"""Every step of a run, in a temporary file, so that a million of them cost no memory."""

import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterator
from typing import IO

import numpy as np

from streamds.core.cells import Array

_FIELDS = ("time", "wait", "size", "capacity", "push")
STEP = np.dtype([(name, np.float64) for name in _FIELDS])
_BLOCK_STEPS = 4096


class StepLog:
    """Times are in milliseconds."""

    def __init__(self) -> None:
        self._recent = array("d")
        self._file: IO[bytes] | None = None
        self._stored = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        with self._lock:
            return self._stored + len(self._recent) // len(_FIELDS)

    def append(self, time: float, wait: float, size: int, capacity: int, push: float = 0) -> None:
        self._recent.extend((time, wait, size, capacity, push))
        if len(self._recent) >= _BLOCK_STEPS * len(_FIELDS):
            with self._lock:
                self._store()

    def read(self, start: int, stop: int) -> Array:
        with self._lock:
            stored, data = self._stored, b""
            if self._file is not None and start < stored:
                self._file.seek(start * STEP.itemsize)
                data = self._file.read((min(stop, stored) - start) * STEP.itemsize)
            recent = self._recent[
                max(start - stored, 0) * len(_FIELDS) : max(stop - stored, 0) * len(_FIELDS)
            ]
        return np.frombuffer(data + recent.tobytes(), STEP)

    def blocks(self) -> Iterator[Array]:
        count = len(self)
        for start in range(0, count, _BLOCK_STEPS):
            yield self.read(start, min(start + _BLOCK_STEPS, count))

    def time_of(self, index: int) -> float:
        return float(self.read(index, index + 1)["time"][0])

    def _store(self) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix="streamds-steps-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._file.seek(self._stored * STEP.itemsize)
        self._file.write(self._recent.tobytes())
        self._stored += len(self._recent) // len(_FIELDS)
        del self._recent[:]
