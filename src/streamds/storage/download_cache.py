"""Remote objects on local disk, in blocks of one size, so that any later range finds its bytes.

A block is kept with a digest of its object's version, and is used only while the server still
tells that version. Its key is a digest too, so no part of a URL is written.
"""

import asyncio
import os
import re
import threading
import warnings
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from streamds import config
from streamds.core.cells import Array
from streamds.core.errors import describe
from streamds.storage.clients import Version
from streamds.storage.disk_store import KEY_BYTES, DiskStore, key_of
from streamds.storage.metadata import Listing, current_version
from streamds.storage.sessions import Session
from streamds.storage.urls import Url

BLOCK_BYTES = 2**20
_BATCH_BLOCKS = 16

_IS_SIGNED = re.compile(r"[?&](x-amz-signature|x-goog-signature|signature|sig)=", re.IGNORECASE)
# What S3, GCS, CloudFront and Azure add when they sign a URL.
_SIGNING_FIELD = re.compile(
    r"(x-amz-.*|x-goog-.*|signature|expires|awsaccesskeyid|googleaccessid|key-pair-id|policy"
    r"|sig|s[eptv]|sk(e|t|oid|tid))=",
    re.IGNORECASE,
)


class _Folder:
    """The store that one call of `config.set_download_cache` asked for. Its methods block."""

    def __init__(self, setting: tuple[str, int | None]) -> None:
        self.setting = setting
        self.why_full: str | None = None
        self.warning = threading.Lock()  # Whoever takes it warns, and keeps it.
        self._store: DiskStore | None = None

    def open(self) -> None:
        """Or learn what other processes have added since."""
        folder, max_bytes = self.setting
        try:
            self._store = self._store or DiskStore(os.path.join(folder, "downloads"), max_bytes)
            self._store.refresh()
        except OSError as error:
            self.why_full = f"it cannot be opened ({describe(error)})"

    def get(self, keys: list[bytes]) -> list[Array | None]:
        return [None] * len(keys) if self._store is None else self._store.get(keys)

    def put(self, name: str, version: Version, first: int, data: Any) -> None:
        stamp, values = _stamp(version), np.frombuffer(data, np.uint8)
        for number, start in enumerate(range(0, len(values) or 1, BLOCK_BYTES), first):
            if self._store is None or self.why_full:
                return
            (kept,) = self.get([key := key_of(name, number)])
            if kept is None or kept[:KEY_BYTES].tobytes() != stamp:
                self._store.put([(key, [stamp, values[start : start + BLOCK_BYTES]])])
                self.why_full = self._store.why_full


class _Batch:
    """Blocks that are read together, since the trip to a thread costs more than a small one."""

    def __init__(self) -> None:
        self.keys: list[bytes] = []
        self.values: list[Array | None] = []
        self.is_closed = False
        self.reading = asyncio.Lock()


class DownloadCache:
    """What one session sees of the cache. The disk is used only from threads."""

    def __init__(self, folder: _Folder) -> None:
        self.folder = folder
        self._is_open = False
        self._batch = _Batch()
        self._versions: dict[Url, Version | None] = {}
        self._listings: dict[Url, Listing] = {}
        self._locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()

    @property
    def is_full(self) -> bool:
        return self.folder.why_full is not None

    def lock(self, *subject: object) -> asyncio.Lock:
        """For work that several tasks may want at once, and that one should do."""
        return self._locks.setdefault(subject, asyncio.Lock())

    async def get(self, url: Url, number: int) -> "Block | None":
        if not self._is_open:
            async with self.lock():
                if not self._is_open:
                    await asyncio.to_thread(self.folder.open)
                    self._is_open = True
        if self._batch.is_closed or len(self._batch.keys) == _BATCH_BLOCKS:
            self._batch = _Batch()
        batch, place = self._batch, len(self._batch.keys)
        batch.keys.append(key_of(_name(url), number))
        async with batch.reading:
            if not batch.values:
                await asyncio.sleep(0)  # The other tasks that are ready get to join.
                batch.is_closed = True
                batch.values = await asyncio.to_thread(self.folder.get, batch.keys)
        return None if (value := batch.values[place]) is None else Block(value)

    async def put(self, url: Url, version: Version, first: int, data: Any) -> None:
        """Keep the blocks from number `first` on, as far as they fit."""
        if not self.is_full:
            await asyncio.to_thread(self.folder.put, _name(url), version, first, data)
        if self.is_full and self.folder.warning.acquire(blocking=False):
            message = f"the download cache takes no more files, since {self.folder.why_full}"
            warnings.warn(f"{message}; the rest are downloaded each time", RuntimeWarning, 1)

    def note(self, url: Url, version: Version) -> None:
        """A reply has just told the version, so there is no need to ask."""
        self._versions[url] = version

    async def version(self, session: Session, url: Url) -> Version | None:
        """Of an object that is read in parts, as it was at this cache's first question."""
        async with self.lock(url):
            if url not in self._versions:
                self._versions[url] = await current_version(session, url)
        return self._versions[url]

    async def listed_version(self, session: Session, url: Url) -> Version | None:
        """Of one among many small objects. It waits for one page of their listing at most."""
        folder, name = url.parent(), url.rpartition("/")[2]
        listing = self._listings.get(folder) or self._listings.setdefault(folder, Listing(folder))
        if listing.has_more and name not in listing.versions:
            lock = self.lock(listing)
            is_on_its_way = lock.locked()
            async with lock:
                if listing.has_more and not is_on_its_way:
                    await listing.extend(session)
        return listing.versions.get(name) or await current_version(session, url)


class Block:
    def __init__(self, value: Array) -> None:
        self.data = value[KEY_BYTES:].data
        self._stamp = value[:KEY_BYTES].tobytes()

    def is_of(self, version: Version) -> bool:
        return self._stamp == _stamp(version)


_folder: _Folder | None = None
_caches: WeakKeyDictionary[Session, DownloadCache] = WeakKeyDictionary()


def is_on() -> bool:
    return config.get_download_cache() is not None


def of(session: Session) -> DownloadCache | None:
    global _folder
    if (setting := config.get_download_cache()) is None:
        return None
    if _folder is None or _folder.setting is not setting:
        _folder = _Folder(setting)
    if session not in _caches or _caches[session].folder is not _folder:
        _caches[session] = DownloadCache(_folder)
    return _caches[session]


def _stamp(version: Version) -> bytes:
    return key_of(str(version.size), str(version.tag))


def _name(url: Url) -> str:
    """What tells an object from any other, and stays when its credentials change."""
    fields = url.query[1:].split("&")
    if _IS_SIGNED.search(url.query):
        fields = [field for field in fields if not _SIGNING_FIELD.match(field)]
    options = url.options.values
    client = options.get("client_kwargs") or {}
    endpoint = options.get("endpoint_url") or client.get("endpoint_url")
    return ascii((endpoint, str(url), fields, options.get("params"), BLOCK_BYTES))
