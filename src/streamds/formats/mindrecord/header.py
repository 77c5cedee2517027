"""The header of a MindRecord file: its fields, where its rows lie, and the rest of its set."""

import json
import os
import reprlib
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from streamds import storage
from streamds.core.errors import InputError
from streamds.formats.errors import FormatError
from streamds.formats.mindrecord.fields import TYPES, Field, Fields
from streamds.formats.schema import MAX_RANK
from streamds.formats.stamps import Stamp, stamp_of

LENGTH_BYTES = 8
# The largest that MindSpore's writer allows.
MAX_HEADER_BYTES = 2**27
MAX_PAGE_BYTES = 2**28
_PACKS_INTEGERS = {"2.0": False, "3.0": True}

_Value = TypeVar("_Value")


class Span(NamedTuple):
    """A range of bytes that holds rows, each with its length first."""

    start: int
    stop: int


class RowGroup(NamedTuple):
    """The rows from record `first` on, with their scalars in `raw` and the rest in `blob`."""

    first: int
    rows: int
    raw: Span
    blob: Span


@dataclass(frozen=True)
class Header:
    """One file's header.

    Attributes:
        set_names: The names of all files in its set, as they were written.
        place: Which of those this file is.
    """

    path: str
    fields: Fields
    groups: list[RowGroup]
    set_names: list[str]
    place: int
    stamp: Stamp | None

    @property
    def rows(self) -> int:
        return self.groups[-1].first + self.groups[-1].rows if self.groups else 0

    def set_paths(self) -> list[str]:
        """Where the files of the set should be now, if all were moved and renamed alike."""
        name = os.path.basename(self.path)
        if len(self.set_names) == 1:
            return [self.path]
        names = self.set_names
        if name != names[self.place]:
            numbers = [str(n).zfill(len(str(len(names) - 1))) for n in range(len(names))]
            before, found, after = name.rpartition(numbers[self.place])
            if not found:
                raise self._incomplete(f"its name has lost its number, {self.place}")
            names = [before + number + after for number in numbers]
        paths = [storage.beside(self.path, each) for each in names]
        missing = [os.path.basename(path) for path in paths if not storage.is_file(path)]
        if missing:
            raise self._incomplete(f"{missing[0]!r} is not beside it")
        return paths

    def _incomplete(self, problem: str) -> InputError:
        return InputError(
            f"the file is one of a set of {len(self.set_names)}, written as "
            f"{reprlib.repr(self.set_names)}, but {problem}; "
            "pass a list to read just the files in it"
        )


def read_header(path: str) -> Header:
    path = storage.pinned(path)  # Its offsets hold for this version alone.
    stamp, header = stamp_of(path), _read_json(path)
    version = _get(header, "version", str)
    if version not in _PACKS_INTEGERS:
        known = " and ".join(_PACKS_INTEGERS)
        raise FormatError(f"the MindRecord version is {reprlib.repr(version)}; {known} can be read")
    # Early writers recorded whole paths. Interned, the names are held once for the whole set.
    addresses = _list(header, "shard_addresses", str)
    names = [sys.intern(each.replace("\\", "/").rpartition("/")[2]) for each in addresses]
    place = _number(header, "shard_id", len(names) - 1)
    fields = _fields(header, _PACKS_INTEGERS[version])
    return Header(path, fields, _groups(header), names, place, stamp)


class Options(NamedTuple):
    """What a file's writer was told, besides its fields. Reading rows needs none of it."""

    indexed: list[str]
    description: str
    header_size: int
    page_size: int


def read_options(path: str) -> Options:
    header = _read_json(path)
    indexes = _list(header, "index_fields", dict) if header.get("index_fields") else []
    return Options(
        [_get(index, "index_field", str) for index in indexes],
        str(_list(header, "schema", dict)[0].get("desc", "")),
        _number(header, "header_size", MAX_HEADER_BYTES),
        _number(header, "page_size", MAX_PAGE_BYTES),
    )


def _read_json(path: str) -> dict[str, Any]:
    with storage.open_file(path) as file:
        start = file.read(LENGTH_BYTES + 1)
        if start.startswith(b"SQLite"):
            raise FormatError("this is a MindRecord file's index; name the file without .db")
        if start[LENGTH_BYTES:] not in (b"{", b""):
            problem = f"not a MindRecord file, or an encrypted one: it begins with {start!r}"
            raise FormatError(problem, offset=0)
        length, size = int.from_bytes(start[:LENGTH_BYTES], "little"), storage.size_of(file)
        if length > MAX_HEADER_BYTES:
            problem = f"the header's length, {length}, is over the limit of {MAX_HEADER_BYTES}"
            raise FormatError(problem, offset=0)
        if LENGTH_BYTES + length > size:
            raise FormatError("the file is cut off in its header", offset=size)
        file.seek(LENGTH_BYTES)
        try:
            return json.loads(file.read(length))
        except (ValueError, RecursionError) as error:
            raise _damaged(str(error)) from None


def _fields(header: dict[str, Any], packs_integers: bool) -> Fields:
    schemas = _list(header, "schema", dict)
    if len(schemas) != 1:
        raise _damaged(f"it has {len(schemas)} schemas")
    described = _get(schemas[0], "schema", dict)
    fields = {name: _field(name, _get(described, name, dict)) for name in sorted(described)}
    blob_names = _list(schemas[0], "blob_fields", str)
    if not fields or sorted(blob_names) != [name for name in fields if fields[name].is_blob]:
        raise _damaged("its blob_fields do not match its schema")
    return Fields(fields, tuple(blob_names), packs_integers)


def _field(name: str, described: dict[str, Any]) -> Field:
    kind = _get(described, "type", str)
    shape = tuple(_list(described, "shape", int)) if "shape" in described else None
    lengths = shape or ()
    is_sound = len(lengths) <= MAX_RANK and all(-1 <= n <= MAX_PAGE_BYTES for n in lengths)
    if kind not in TYPES or not is_sound or lengths.count(-1) > 1:
        raise _damaged(f"the field {name!r} is {reprlib.repr(described)}")
    return Field(name, kind, shape)


def _groups(header: dict[str, Any]) -> list[RowGroup]:
    header_size = _number(header, "header_size", MAX_HEADER_BYTES)
    page_size = _number(header, "page_size", MAX_PAGE_BYTES)
    pages = [] if header.get("page", ()) is None else _list(header, "page", dict)
    raws: dict[int, Span] = {}
    blobs: dict[int, tuple[int, int, Span]] = {}
    for page in pages:
        start = header_size + page_size * _number(page, "page_id", len(pages) - 1)
        used = _number(page, "page_size", page_size)
        kind = _get(page, "page_type", str)
        if kind == "BLOB_DATA":
            first = _get(page, "start_row_id", int)
            rows = _number(page, "end_row_id", first + used // LENGTH_BYTES) - first
            blobs[_get(page, "page_type_id", int)] = first, rows, Span(start, start + used)
        elif kind == "RAW_DATA":
            raws |= _raw_spans(page, start, used)
        else:
            raise _damaged(f"a page has the type {reprlib.repr(kind)}")
    if sorted(blobs) != sorted(raws):
        raise _damaged("its blob pages and raw pages list different row groups")
    groups, end = [], 0
    for number, (first, rows, blob) in sorted(blobs.items()):
        if first != end or rows < 0 or (not rows and blob.start < blob.stop):
            raise _damaged(f"row group {number} has rows {first} to {first + rows}, after {end}")
        groups.append(RowGroup(first, rows, raws[number], blob))
        end += rows
    return groups


def _raw_spans(page: dict[str, Any], start: int, used: int) -> dict[int, Span]:
    entries = [] if page.get("row_group_ids") is None else _list(page, "row_group_ids", dict)
    offsets = [*(_number(entry, "offset", used) for entry in entries), used]
    return {
        _get(entry, "id", int): Span(start + offsets[index], start + offsets[index + 1])
        for index, entry in enumerate(entries)
    }


def _get(mapping: dict[str, Any], key: str, kind: type[_Value]) -> _Value:
    value = mapping.get(key)
    if type(value) is not kind:
        raise _damaged(f"{key} is {reprlib.repr(value)}")
    return value


def _list(mapping: dict[str, Any], key: str, kind: type[_Value]) -> list[_Value]:
    values = _get(mapping, key, list)
    if any(type(value) is not kind for value in values):
        raise _damaged(f"{key} is {reprlib.repr(values)}")
    return values


def _number(mapping: dict[str, Any], key: str, most: int) -> int:
    value = _get(mapping, key, int)
    if not 0 <= value <= most:
        raise _damaged(f"{key} is {value}, which is outside 0 to {most}")
    return value


def _damaged(problem: str) -> FormatError:
    return FormatError(f"the MindRecord header is damaged: {problem}", offset=LENGTH_BYTES)
