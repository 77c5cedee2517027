"""Random access to the rows of MindRecord files, without their SQLite indexes."""

import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from streamds import storage
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.locks import CopyableLock
from streamds.formats.errors import FormatError
from streamds.formats.mindrecord.fields import Field
from streamds.formats.mindrecord.header import LENGTH_BYTES, Header, RowGroup, Span
from streamds.formats.stamps import CHANGED

MAX_OPEN_FILES = 16

Opener: TypeAlias = Callable[[str], BinaryIO]


class DamagedRow(FormatError):
    """A row that is all there and cannot be decoded, so that the others are still sound."""


@contextmanager
def opener() -> Iterator[Opener]:
    """For one thread: opens files, and keeps the latest few open until the block ends."""
    files: dict[str, BinaryIO] = {}

    def open_file(path: str) -> BinaryIO:
        if path not in files:
            if len(files) == MAX_OPEN_FILES:
                files.pop(next(iter(files))).close()
            files[path] = storage.open_file(path)
        return files[path]

    try:
        yield open_file
    finally:
        for file in files.values():
            file.close()


class MindFile:
    """One file. A row group's offsets are found on its first use, and take 4 bytes a row."""

    def __init__(self, header: Header, names: Sequence[str]) -> None:
        self.path = header.path
        self._fields = header.fields
        wanted = [header.fields.by_name[name] for name in names]
        self._scalars = [field for field in wanted if not field.is_blob]
        self._blobs = [field for field in wanted if field.is_blob]
        self._offsets: dict[tuple[Span, int], Sequence[int]] = {}
        self._finding: dict[Span, CopyableLock] = {}

    def read(self, file: BinaryIO, group: RowGroup, row: int) -> dict[str, Any]:
        """The fields of one of a group's rows. Arrays may be read-only."""
        values: dict[str, Any] = {}
        if self._scalars:
            values = self._part(
                file, group, group.raw, row, self._fields.read_scalars, self._scalars
            )
        if self._blobs:
            values |= self._part(file, group, group.blob, row, self._fields.read_blob, self._blobs)
        return values

    def _part(
        self,
        file: BinaryIO,
        group: RowGroup,
        span: Span,
        row: int,
        decode: Callable[[memoryview, list[Field]], dict[str, Any]],
        wanted: list[Field],
    ) -> dict[str, Any]:
        offsets = self._offsets.get((span, group.rows))
        if offsets is None:
            offsets = self._find_offsets(file, span, group.rows)
        found = len(offsets) - 1
        start = span.start + offsets[min(row, found)]
        record = group.first + row
        if row >= found:
            problem = _why_lost(file, span, group.first + found)
            raise FormatError(problem, record=record, offset=start)
        length = offsets[row + 1] - offsets[row] - LENGTH_BYTES
        stored = storage.read_at(file, start, LENGTH_BYTES + length)
        data = memoryview(stored)[LENGTH_BYTES:]
        if not len(data) == length == int.from_bytes(stored[:LENGTH_BYTES], "little"):
            raise FormatError(CHANGED, record=record, offset=start)
        try:
            return decode(data, wanted)
        except InputError as error:
            raise DamagedRow(str(error), record=record, offset=start) from None

    def _find_offsets(self, file: BinaryIO, span: Span, rows: int) -> Sequence[int]:
        with self._finding.setdefault(span, CopyableLock()):  # It may take a download of the span.
            if (span, rows) not in self._offsets:
                self._offsets[span, rows] = find_rows(file, span, rows)
            return self._offsets[span, rows]


def find_rows(file: BinaryIO, span: Span, rows: int) -> Sequence[int]:
    """The offsets in a span that part its rows, as far as the rows are whole."""
    size = span.stop - span.start
    available = min(size, storage.size_of(file) - span.start)
    offsets, end = array.array("I", [0]), 0
    for _ in range(rows):
        file.seek(span.start + end)
        end += LENGTH_BYTES + int.from_bytes(file.read(LENGTH_BYTES), "little")
        if end > available:
            return offsets
        offsets.append(end)
    return offsets if end == size else offsets[:-1]


def _why_lost(file: BinaryIO, span: Span, record: int) -> str:
    size = storage.size_of(file)
    if size < span.stop:
        return f"the file is cut off after {size} bytes, before the end of record {record}"
    return f"the length of record {record} does not fit its page"


class MindRecords:
    """Some columns of several files' rows, numbered from the first file's to the last's."""

    def __init__(self, headers: Sequence[Header], names: Sequence[str]) -> None:
        files = [MindFile(header, names) for header in headers]
        self._groups = [(f, g) for f, h in zip(files, headers, strict=True) for g in h.groups]
        self._starts = np.cumsum([0, *(group.rows for _, group in self._groups)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def locate(self, items: Array) -> Iterator[tuple[MindFile, RowGroup, int]]:
        """Each item's file, its row group, and its row in that group."""
        numbers = np.searchsorted(self._starts, items, "right") - 1
        rows = items - self._starts[numbers]
        for number, row in zip(numbers.tolist(), rows.tolist(), strict=True):
            yield *self._groups[number], row


def plain_rows(header: Header, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    """A file's rows as the writer was given them: Python's scalars and bytes, and arrays."""
    # A float32 scalar is stored with all the digits that it was given.
    fields = {
        name: replace(field, type="float64") if field == Field(name, "float32", None) else field
        for name, field in header.fields.by_name.items()
    }
    reader = MindFile(replace(header, fields=replace(header.fields, by_name=fields)), names)
    with storage.open_file(header.path) as file:
        for group in header.groups:
            for row in range(group.rows):
                values = reader.read(file, group, row)
                yield {name: _plain(fields[name], value) for name, value in values.items()}


def _plain(field: Field, value: Any) -> Any:
    if field.type == "bytes":
        return value.tobytes()
    return value.item() if isinstance(value, np.generic) else value
