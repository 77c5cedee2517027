"""Where the rows of a file start, and the file in the user's cache folder that keeps that.

An index file has `_PREFIX`, a JSON header, the places as int64 and the offsets, all little-endian.
"""

import hashlib
import json
import mmap
import os
import struct
import weakref
import zlib
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from streamds.core.cells import Array
from streamds.core.files import write_atomically
from streamds.formats.blocks import Columns, Group, Place
from streamds.formats.errors import FormatError

FromSpans: TypeAlias = Callable[[list[bytes]], Columns]
"""Makes rows from their spans. It may refuse any with an `InputError`, to have its group read."""

# Raise it also when a reader changes where rows start. Older files are then built again.
VERSION = 1
FOLDER_VARIABLE = "STREAMDS_INDEX_DIR"

_MAGIC = b"streamds-row-idx"
_PREFIX = struct.Struct("<16sIIQ")  # The magic, version, CRC of all after this, and header's size.
_SMALLEST_MAPPED = 2**18
_MOST_MAPPED = 128  # Each holds a file descriptor.
_mapped: "weakref.WeakSet[mmap.mmap]" = weakref.WeakSet()


class RowIndex(NamedTuple):
    """The rows of one file.

    Attributes:
        places: For each group, the number of its first row and then its `Place`.
        offsets: Where each row starts and the last one ends, or nothing if only groups can be read.
            A row's *span* is the bytes up to the next offset. It is empty if only its group tells.
        encoding: That of the spans, in a text format.
    """

    rows: int
    places: Array
    offsets: Array
    encoding: str = ""

    @classmethod
    def of(
        cls, rows: int, places: Sequence[Place], offsets: Array | None = None, encoding: str = ""
    ) -> "RowIndex":
        offsets = np.empty(0) if offsets is None else offsets
        kind = "<u4" if offsets.max(initial=0) < 2**32 else "<i8"
        table = np.array(places, "<i8").reshape(len(places), -1 if places else 1)
        return cls(rows, table, offsets.astype(kind, copy=False), encoding)


def index_of_groups(groups: Iterable[Group], size: int) -> RowIndex:
    """For a file of that size, whose groups have `offsets`."""
    places, parts = [], []
    for group in groups:
        places.append((group.first, *group.place))
        parts.append(np.asarray(group.offsets, np.int64))
    return RowIndex.of(sum(map(len, parts)), places, np.concatenate([*parts, np.array([size])]))


def cannot_seek(cause: str, remedy: str) -> FormatError:
    return FormatError(
        f"random_access=True cannot find single rows in it, since {cause}; {remedy}, "
        "or stream it without random_access"
    )


def compressed() -> FormatError:
    return cannot_seek("it is compressed", "decompress it")


def outcomes(
    group: Group, rows: Array
) -> Generator[tuple[Array, Columns | FormatError], None, None]:
    """Some ascending rows of a group, in runs, each with its columns or as one with its fault."""
    while len(rows):
        try:
            for block in group.blocks(rows):
                done, rows = np.split(rows, [len(next(iter(block.values())))])
                yield done, block
        except FormatError as error:
            if error.record != group.first + rows[0]:
                raise
            yield rows[:1], error.with_traceback(None)
            rows = rows[1:]


def index_path(subject: object) -> str:
    """Where to keep the index of a file and a way to read it, given as JSON data."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.environ.get(FOLDER_VARIABLE) or os.path.join(caches, "streamds", "indexes")
    name = hashlib.sha256(json.dumps(subject).encode()).hexdigest()[:32]
    return os.path.join(folder, f"{name}.v{VERSION}.index")


def store_index(path: str, data_version: str, index: RowIndex) -> None:
    """It does nothing if the folder cannot be written."""
    facts = {
        "data_version": data_version,
        "rows": index.rows,
        "places": index.places.shape,
        "offsets": index.offsets.dtype.str,
        "encoding": index.encoding,
    }
    header = json.dumps(facts).encode()
    header += b" " * (-len(header) % 8)
    parts, crc = [header, index.places.tobytes(), index.offsets.data], 0
    for part in parts:
        crc = zlib.crc32(part, crc)  # type: ignore[arg-type]
    with suppress(OSError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with write_atomically(path) as file:
            file.writelines([_PREFIX.pack(_MAGIC, VERSION, crc, len(header)), *parts])  # type: ignore[list-item]


def load_index(path: str, data_version: str) -> RowIndex | None:
    """None if it is missing or damaged, or is of another version of the data."""
    with suppress(OSError, ValueError, LookupError, TypeError, struct.error):
        with open(path, "rb") as file:
            magic, version, expected, size = _PREFIX.unpack(file.read(_PREFIX.size))
            crc = 0
            while piece := file.read(2**20):
                crc = zlib.crc32(piece, crc)
            if (magic, version, crc) != (_MAGIC, VERSION, expected):
                return None
            data: bytes | mmap.mmap
            if file.tell() >= _SMALLEST_MAPPED and len(_mapped) < _MOST_MAPPED:
                _mapped.add(data := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            else:
                file.seek(0)
                data = file.read()
        facts = json.loads(data[_PREFIX.size : (start := _PREFIX.size + size)])
        if facts["data_version"] == data_version:
            groups, width = facts["places"]
            places = np.frombuffer(data, "<i8", groups * width, start).reshape(groups, width)
            offsets = np.frombuffer(data, facts["offsets"], -1, start + places.nbytes)
            return RowIndex(facts["rows"], places, offsets, facts["encoding"])
    return None
