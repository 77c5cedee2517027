"""Reading a file, local or remote. Everything here may block."""

import io
import itertools
import mmap
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np

from streamds.core.cells import Array
from streamds.storage import download_cache, sessions
from streamds.storage.metadata import current_version
from streamds.storage.objects import RemoteObject
from streamds.storage.remote_file import LARGEST_RANGE, RemoteFile
from streamds.storage.urls import is_remote

_FILES_AHEAD = 16


def open_file(path: str, buffer_bytes: int = -1) -> io.BufferedReader:
    """A binary, seekable file. Of a remote one, it reads a single version or fails."""
    if not is_remote(path):
        return open(path, "rb", buffer_bytes)  # type: ignore[return-value]
    if isinstance(path.remote, RemoteFile):
        raw, path.remote = path.remote, None
    else:
        raw = RemoteFile(path.remote or RemoteObject(path))
    return io.BufferedReader(raw, max(buffer_bytes, io.DEFAULT_BUFFER_SIZE))


def file_size(path: str) -> int:
    if not is_remote(path):
        return os.path.getsize(path)
    if download_cache.is_on() and path.remote is None:  # A read would fetch a whole block.
        asked = sessions.current().submit(lambda session: current_version(session, path))
        if (version := sessions.result_of(asked)) and version.size is not None:
            return version.size
    with open_file(path) as file:
        return size_of(file)


def size_of(file: BinaryIO) -> int:
    """The size of something that `open_file` gave."""
    raw = getattr(file, "raw", None)
    return raw.size() if isinstance(raw, RemoteFile) else os.fstat(file.fileno()).st_size


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    # One system call, and so one wait for the GIL, in place of two.
    if hasattr(os, "pread") and not isinstance(getattr(file, "raw", None), RemoteFile):
        return os.pread(file.fileno(), size, offset)
    file.seek(offset)
    return file.read(size)


def read_file(path: str) -> Array:
    """A file's bytes as a writable uint8 array."""
    if is_remote(path):
        fetched = sessions.current().submit(RemoteObject(path).read)
        return np.frombuffer(sessions.result_of(fetched), np.uint8)
    with open(path, "rb", buffering=0) as file:
        data = np.empty(os.fstat(file.fileno()).st_size, np.uint8)
        filled = 0
        while filled < len(data) and (count := file.readinto(data[filled:].data)):
            filled += count
    return data[:filled]


def map_file(path: str) -> bytes | mmap.mmap:
    """A file's bytes, paged in as they are used. A remote one goes to a temporary file first."""
    with open_file(path) as file:
        if not is_remote(path):
            return _mapped(file.fileno())
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy, LARGEST_RANGE)
            copy.flush()
            return _mapped(copy.fileno())


def pinned(path: str) -> str:
    """The same path, but if it is remote, every opening must find the same version."""
    return path.knowing(RemoteObject(path.knowing(None))) if is_remote(path) else path


def opened_ahead(paths: Iterable[str], head_bytes: int) -> Iterator[str]:
    """The same paths, to be opened in turn. The first bytes of the next few are on their way."""
    started = (_with_head_start(path, head_bytes) for path in paths)
    waiting = deque(itertools.islice(started, _FILES_AHEAD))
    while waiting:
        yield waiting.popleft()
        waiting.extend(itertools.islice(started, 1))


def _with_head_start(path: str, head_bytes: int) -> str:
    if not is_remote(path):
        return path
    file = RemoteFile(RemoteObject(path))
    file.begin(head_bytes)
    return path.knowing(file)


def _mapped(descriptor: int) -> bytes | mmap.mmap:
    if not os.fstat(descriptor).st_size:  # An empty file cannot be mapped.
        return b""
    return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
