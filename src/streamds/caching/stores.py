"""Where a cache keeps its values: in memory, or encoded on disk. Safe from any thread.

Keys are ints of 128 bits. What `get` gives is the store's own, and must not be changed.
"""

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from streamds.caching.encoding import decode, encode
from streamds.caching.hits import Kept
from streamds.core.cells import Array, Boxed, cell_bytes
from streamds.core.errors import InputError, describe
from streamds.core.machine import free_memory
from streamds.core.ragged import Ragged
from streamds.storage.disk_store import KEY_BYTES, DiskDraft, DiskStore, Entry

_ENTRY_BYTES = 256  # What Python keeps for a key and its place in a dict.
_MEMORY_PARTS = 4


Entries = Iterable[tuple[int, Any]]


class Draft(ABC):
    """Values that a store gets all at once, or not at all."""

    @abstractmethod
    def put(self, entries: Entries) -> None: ...

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Let go of the values, unless they were committed."""


class Store(ABC):
    blocks: bool
    """Whether `get` may wait, and so belongs on a thread."""
    rows = nbytes = 0
    """What this process has put there."""

    @property
    @abstractmethod
    def why_full(self) -> str | None:
        """Why it takes no more values, once it does not."""

    @abstractmethod
    def __contains__(self, key: int) -> bool: ...

    @abstractmethod
    def get(self, keys: Sequence[int], most_bytes: int | None = None) -> list[Kept | None]:
        """It may stop short of the last key, once it has read `most_bytes`."""

    @abstractmethod
    def put(self, entries: Entries) -> None:
        """Keep copies of as many as fit. An InputError for a value that it cannot keep."""

    @abstractmethod
    def draft(self) -> Draft: ...

    def problem_with(self, cell: Any) -> str | None:
        """Why it cannot keep a cell, if it cannot."""
        try:
            (encode if self.blocks else owned)(cell)
        except InputError as error:
            return str(error)
        return None

    def value(self, key: int) -> Any:
        """One key's value, or None."""
        (kept,) = self.get([key])
        return kept and kept.value


class MemoryStore(Store):
    """By default, it takes at most a quarter of the memory that would be free without it."""

    blocks = False

    def __init__(self, max_bytes: int | None) -> None:
        self.values: dict[int, Kept] = {}
        self._max_bytes = max_bytes
        self._why_full: str | None = None
        self._lock = threading.Lock()

    @property
    def why_full(self) -> str | None:
        return self._why_full

    def __contains__(self, key: int) -> bool:
        return key in self.values

    def get(self, keys: Sequence[int], most_bytes: int | None = None) -> list[Kept | None]:
        return list(map(self.values.get, keys))

    def put(self, entries: Entries) -> None:
        self.copy_into(self.values, entries)

    def draft(self) -> Draft:
        return _MemoryDraft(self)

    def copy_into(self, values: dict[int, Kept], entries: Entries) -> None:
        most = self._max_bytes or (free_memory() + self.nbytes) // _MEMORY_PARTS
        for key, value in entries if self._why_full is None else ():
            nbytes = _ENTRY_BYTES + _size(value)
            if self.nbytes + nbytes > most:
                self._why_full = (
                    f"it has reached max_bytes={most}"
                    if self._max_bytes
                    else "it has taken a quarter of the free memory"
                )
                return
            if key not in values:
                values[key] = Kept(_copy(value, _read_only), nbytes)
                self.count(nbytes)

    def count(self, nbytes: int) -> None:
        with self._lock:
            self.nbytes += nbytes


class _MemoryDraft(Draft):
    def __init__(self, store: MemoryStore) -> None:
        self._store = store
        self._values: dict[int, Kept] = {}

    def put(self, entries: Entries) -> None:
        self._store.copy_into(self._values, entries)

    def commit(self) -> None:
        values, self._values = self._values, {}
        self._store.values.update(values)

    def close(self) -> None:
        values, self._values = self._values, {}
        self._store.count(-sum(kept.nbytes for kept in list(values.values())))


class FolderStore(Store):
    blocks = True

    def __init__(self, disk: DiskStore) -> None:
        self.disk = disk

    @property
    def why_full(self) -> str | None:
        return self.disk.why_full

    def __contains__(self, key: int) -> bool:
        return _as_bytes(key) in self.disk

    def get(self, keys: Sequence[int], most_bytes: int | None = None) -> list[Kept | None]:
        return list(map(_decoded, self.disk.get(list(map(_as_bytes, keys)), most_bytes)))

    def put(self, entries: Entries) -> None:
        if self.why_full is None:
            self.disk.put(encoded := _encoded(entries))
            self.nbytes += sum(len(part) for _, parts in encoded for part in parts)

    def draft(self) -> Draft:
        return _FolderDraft(self.disk.draft())


class _FolderDraft(Draft):
    def __init__(self, draft: DiskDraft) -> None:
        self._draft = draft

    def put(self, entries: Entries) -> None:
        self._draft.put(_encoded(entries))

    def commit(self) -> None:
        self._draft.commit()

    def close(self) -> None:
        self._draft.close()


def owned(value: Any) -> Any:
    """A copy of part of a kept value, for someone who may change it."""
    return _copy(value, np.ndarray.copy)


def _copy(value: Any, copy_array: Callable[[Array], Array]) -> Any:
    if isinstance(value, np.ndarray):
        return copy_array(value)
    if type(value) is dict:
        return {name: _copy(each, copy_array) for name, each in value.items()}
    if type(value) is list:
        return [_copy(each, copy_array) for each in value]
    if type(value) is Ragged:
        return value.copy()
    if not isinstance(value, Boxed):
        return value
    try:
        return type(value)(copy.deepcopy(value.value))
    except Exception as error:
        problem = f"a cache cannot copy a {type(value.value).__name__}: {describe(error)}"
        raise InputError(problem) from None


def _read_only(array: Array) -> Array:
    array = array.copy()
    array.flags.writeable = False
    return array


def _size(value: Any) -> int:
    if type(value) in (dict, list):
        return cell_bytes(None) + sum(map(_size, value.values() if type(value) is dict else value))
    return cell_bytes(value) if hasattr(value, "nbytes") else 8


def _as_bytes(key: int) -> bytes:
    return key.to_bytes(KEY_BYTES, "little")


def _encoded(entries: Entries) -> list[Entry]:
    return [(_as_bytes(key), encode(value)) for key, value in entries]


def _decoded(data: Array | None) -> Kept | None:
    if data is None:
        return None
    data.flags.writeable = False
    try:
        return Kept(decode(data), len(data))
    except Exception:  # It passed its checksum, so something other than this release wrote it.
        return None
