"""Rows as a WebDataset: a file in a tar archive for each value, named ``<key>.<column>``."""

import io
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from streamds.core.conversion import as_array
from streamds.formats import tar
from streamds.formats.webdataset import KEY, split_name
from streamds.writing.encoder import Encoder, Row, Unfit, failure
from streamds.writing.json_lines import to_json
from streamds.writing.values import simplified, unsupported, utf8

_NPY_MAGIC = b"\x93NUMPY"
_LABEL_LIMIT = 10**18
_ENDINGS = (
    "a tar file holds bytes, so rename the column to end in .txt for text, .cls for an int, "
    ".npy for an array, or .json for anything that JSON holds"
)


class TarEncoder(Encoder):
    """Rows that have no ``__key__`` are numbered, after `key_prefix`."""

    def __init__(self, key_prefix: str) -> None:
        self._key_prefix = key_prefix
        self._last_key: str | None = None

    def encode(self, rows: list[Row], first: int, draft: Path) -> Iterator[bytes]:
        yield b"".join(self._members(row, number) for number, row in enumerate(rows, first))

    def end_shard(self, draft: Path) -> Iterator[bytes]:
        self._last_key = None
        yield bytes(2 * tarfile.BLOCKSIZE)

    def _members(self, row: Row, number: int) -> bytes:
        column, members = KEY, []
        try:
            key = self._checked_key(row.get(KEY, f"{self._key_prefix}{number:09}"))
            for column, value in row.items():
                if column != KEY and (data := _contents(column, simplified(value))) is not None:
                    members.append(_member(key, column, data))
        except Unfit as unfit:
            raise unfit.at(number, column) from None
        if not members:
            raise failure(number, f"of its columns {list(row)}, none has a value to make a file of")
        return b"".join(members)

    def _checked_key(self, given: Any) -> str:
        key = simplified(given)
        if not isinstance(key, str):
            raise unsupported(key, "a key must be text")
        is_outside = key.startswith("/") or ".." in key.split("/")
        if is_outside or b"\0" in utf8(key) or split_name(f"{key}.x") != (key, "x"):
            raise Unfit(f"is {key!r}; a key must be a relative path, not hidden, with no extension")
        if key == self._last_key:
            raise Unfit(f"is {key!r}, as in the row before, so the two would be read as one")
        self._last_key = key
        return key


def _member(key: str, column: str, data: bytes) -> bytes:
    header = tarfile.TarInfo(f"{key}.{column}")
    if b"\0" in utf8(column) or split_name(header.name) != (key, column):
        raise Unfit("must be renamed: it is a file's extension, in lower case and with no slash")
    if len(data) > tar.MAX_MEMBER_BYTES:
        raise Unfit(f"has more than the {tar.MAX_MEMBER_BYTES} bytes that can be read back")
    header.size = len(data)
    return header.tobuf(encoding="utf-8") + data + bytes(-len(data) % tarfile.BLOCKSIZE)


def _contents(column: str, value: Any) -> bytes | None:
    """By the column's ending, as WebDataset does. Bytes are taken to be the file already."""
    if value is None:
        return None
    ending, data = column.rpartition(".")[2], value
    if isinstance(value, np.ndarray) and (value.dtype, value.ndim) == (np.uint8, 1):
        data = value.tobytes()
    if ending == "npy" and not (isinstance(data, bytes) and data.startswith(_NPY_MAGIC)):
        return _npy(value)
    if isinstance(data, bytes) and column not in ("txt", "cls"):  # Those two are read decoded.
        return data
    if ending == "json":
        return to_json(value)
    if ending == "txt":
        if not isinstance(value, str) or value.startswith("\ufeff"):
            raise unsupported(value, "a txt file holds text that starts with no byte order mark")
        return utf8(value)
    if ending == "cls":
        label = value.item() if isinstance(value, np.ndarray) and not value.ndim else value
        if type(label) is not int or abs(label) >= _LABEL_LIMIT:
            raise unsupported(value, "a cls file holds one int of up to 18 digits")
        return b"%d" % label
    raise unsupported(value, _ENDINGS)


def _npy(value: Any) -> bytes:
    if (array := as_array(value, only_plain=True)) is None or array.dtype.hasobject:
        raise unsupported(value, "an npy file holds a rectangular array; use .json")
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return file.getvalue()
