"""Where a cache's store is: in its own memory, in a folder, or with a `DatasetCache`."""

import os
import uuid
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from streamds.caching.entries import Entry, entries_of
from streamds.caching.identity import data_digest, pipeline_digest
from streamds.caching.stores import FolderStore, MemoryStore, Store
from streamds.core import checks
from streamds.core.errors import InputError, describe
from streamds.core.locks import CopyableLock
from streamds.graph import facts
from streamds.graph.node import Node
from streamds.storage.disk_store import DiskStore


class Opened(NamedTuple):
    """A store, and what a `CachedPass` needs to find one pipeline's values in it."""

    store: Store
    space: str
    entries: dict[Entry, str]


class Home:
    """Holds a cache's stores for as long as its dataset lives. A copy starts empty.

    Args:
        is_shared: Whether it serves several pipelines, which their digests then tell apart.

    Attributes:
        has_warned: Whether the user has been told that it is full.
    """

    def __init__(self, folder: str | None, max_bytes: int | None, is_shared: bool = False) -> None:
        self.folder, self.max_bytes, self.is_shared = folder, max_bytes, is_shared
        self.has_warned = False
        self.memory = MemoryStore(max_bytes)
        self.folders: dict[str, tuple[str, FolderStore]] = {}
        self._names: WeakKeyDictionary[Node, str] = WeakKeyDictionary()
        self._spaces: WeakKeyDictionary[Node, tuple[int, str]] = WeakKeyDictionary()
        self._lock = CopyableLock()

    def __reduce__(self) -> Any:
        return type(self), (self.folder, self.max_bytes, self.is_shared)

    def open(self, source: Node) -> Opened:
        """For a run over the graph below a cache. It may block."""
        entries = list(entries_of(source))
        if self.folder is None and not self.is_shared:
            # The parts of a split share items, but not recordings.
            own = self._names.setdefault(source, uuid.uuid4().hex)
            return Opened(
                self.memory, "", dict.fromkeys(entries, f"{own} {facts.revisions(source)}")
            )
        pipeline = pipeline_digest(source, [each.path for each in entries if each.is_recorded])
        data = data_digest(source)
        if self.folder is None:
            return Opened(self.memory, pipeline + data, dict.fromkeys(entries, ""))
        return Opened(
            self._on_disk(self.folder, pipeline, data), pipeline, dict.fromkeys(entries, "")
        )

    def has_changed(self, source: Node, opened: Opened) -> bool:
        """Whether the graph had other arguments when this was last asked, but the same samplers."""
        revisions = facts.revisions(source)
        before, space = self._spaces.get(source, (None, None))
        self._spaces[source] = revisions, opened.space
        return before == revisions and space != opened.space

    def _on_disk(self, folder: str, pipeline: str, data: str) -> FolderStore:
        with self._lock:
            edition, store = self.folders.get(pipeline, (None, None))
            if store is not None and edition == data and store.disk.is_intact():
                store.disk.refresh()
                return store
            try:
                store = FolderStore(DiskStore(folder, self.max_bytes, pipeline, data))
            except OSError as error:
                raise InputError(f"cannot make a cache in {folder!r}: {describe(error)}") from None
            self.folders[pipeline] = data, store
            return store


class CacheStat(NamedTuple):
    """How many rows are kept in memory and on disk, and their average size in bytes."""

    num_mem_cached: int
    num_disk_cached: int
    avg_cache_sz: int


class DatasetCache:
    """A cache for the ``cache`` argument of sources and of `Dataset.map`. It needs no server.

    It does what `Dataset.cache` does after that op. Pipelines that are given the same object share
    its memory, and equal ones share their rows.

    Args:
        session_id: Any number. With `spilling`, it names the folder.
        size: The most memory to take, in MiB, or 0 for the default of `Dataset.cache`.
        spilling: Keep the rows on disk, under ``~/.cache/streamds``. `size` then has no effect.
        hostname, port, num_connections, prefetch_size: No effect.

    Example:
        >>> cache = ds.DatasetCache(session_id=1)
        >>> data = ds.NumpySlicesDataset([1, 2, 3]).map(lambda x: x * 10, cache=cache)
        >>> len(list(data)), cache.get_stat().num_mem_cached
        (3, 3)
    """

    def __init__(
        self,
        session_id: int,
        size: int = 0,
        spilling: bool = False,
        hostname: str | None = None,
        port: int | None = None,
        num_connections: int | None = None,
        prefetch_size: int | None = None,
    ) -> None:
        self.session_id = checks.integer("session_id", session_id, 0, 2**32 - 1)
        self.size = checks.integer("size", size, 0, checks.INT64_MAX)
        self.spilling = checks.flag("spilling", spilling)
        if not isinstance(hostname, str | None):
            raise checks.wrong_type("hostname", "a string", hostname)
        self.hostname = hostname
        self.port = checks.optional_integer("port", port, 1025, 65535)
        self.num_connections = checks.optional_integer("num_connections", num_connections, 1)
        self.prefetch_size = checks.optional_integer("prefetch_size", prefetch_size, 1)
        if spilling:
            caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
            self._home = Home(os.path.join(caches, "streamds", f"session-{session_id}"), None, True)
        else:
            self._home = Home(None, size * 2**20 or None, True)

    def get_stat(self) -> CacheStat:
        """The rows that this object has added, with their bytes."""
        home = self._home
        rows = home.memory.rows, sum(store.rows for _, store in home.folders.values())
        nbytes = home.memory.nbytes + sum(store.nbytes for _, store in home.folders.values())
        return CacheStat(*rows, nbytes // max(sum(rows), 1))
