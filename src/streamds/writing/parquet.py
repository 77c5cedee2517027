"""Rows as Parquet, a row group at a time."""

import io
import itertools
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamds.core.errors import InputError
from streamds.formats.arrow_arrays import widened
from streamds.writing.column_types import ITEM, ColumnType
from streamds.writing.encoder import Encoder, Piece, Row, StartOver, Unfit
from streamds.writing.values import simplified

ROW_GROUP_BYTES = 32 * 2**20
ROW_GROUP_ROWS = 2**17

_TYPES_KEY = b"streamds_column_types_1"


class ParquetEncoder(Encoder):
    """A file has one schema, so a draft is written again if a type widens after its first group."""

    schema_file = "_common_metadata"

    def __init__(self) -> None:
        self._columns: dict[str, ColumnType] = {}
        self._keyless_since: dict[str, int] = {}
        self._group: list[Any] = []  # Tables, each with the types that were known when it was made.
        self._group_rows = self._group_bytes = 0
        self._sink = _Sink()
        self._file: Any = None

    def encode(self, rows: list[Row], first: int, draft: Path) -> Iterator[Piece]:
        learned = [self._learned(row, number) for number, row in enumerate(rows, first)]
        columns = self._columns.items()
        table = pa.table({n: _array([row.get(n) for row in learned], kind) for n, kind in columns})
        self._group.append(table)
        self._group_rows += len(rows)
        self._group_bytes += table.nbytes
        if self._group_bytes >= ROW_GROUP_BYTES or self._group_rows >= ROW_GROUP_ROWS:
            yield from self._end_group(draft)

    def end_shard(self, draft: Path) -> Iterator[Piece]:
        if self._group:
            yield from self._end_group(draft)
        self.close()
        yield self._sink.take()
        for kind in self._columns.values():
            kind.note_stored()

    def schema(self) -> Any:
        return _to_json(self._columns)

    def load_schema(self, schema: Any) -> None:
        self._columns = _from_json(schema)

    def merged_schema(self, existing: bytes | None) -> bytes:
        try:
            stored = pq.read_schema(pa.BufferReader(existing)).metadata if existing else None
            columns = _from_json(json.loads((stored or {})[_TYPES_KEY])) if existing else {}
        except (KeyError, OSError, ValueError):
            raise InputError(f"{self.schema_file} is damaged, or is not from write") from None
        for name, kind in self._columns.items():
            try:
                columns.setdefault(name, ColumnType()).merge(kind)
            except Unfit as unfit:
                raise InputError(
                    f"this rank's rows do not go with the others in {self.schema_file}: "
                    f"column {name!r} {unfit}"
                ) from None
        schema = _schema(columns).with_metadata({_TYPES_KEY: json.dumps(_to_json(columns))})
        pq.ParquetWriter(sink := _Sink(), schema).close()
        return sink.take()

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def _learned(self, row: Row, number: int) -> Row:
        values = {}
        for name, given in row.items():
            kind = self._columns.get(name) or self._columns.setdefault(name, ColumnType())
            try:
                values[name] = value = simplified(given)
                kind.learn(value)
            except Unfit as unfit:
                raise unfit.at(number, name) from None
            if type(value) in (dict, list):
                if kind.lacks_keys():
                    self._keyless_since.setdefault(name, number)
                else:
                    self._keyless_since.pop(name, None)
        return values

    def _end_group(self, draft: Path) -> Iterator[Piece]:
        for name, row in self._keyless_since.items():
            raise Unfit(
                "has an empty dict, and no row near it shows what keys it may have, which Parquet "
                "needs; replace it with None, or write JSON Lines"
            ).at(row, name)
        schema = _schema(self._columns)
        if self._file is None:
            self._begin(schema)
        elif self._file.schema != schema:
            yield from self._rewrite(draft, schema)
        group, self._group, self._group_rows, self._group_bytes = self._group, [], 0, 0
        yield self._row_group(group)

    def _begin(self, schema: Any) -> None:
        self._sink = _Sink()
        self._file = pq.ParquetWriter(self._sink, schema, write_page_checksum=True)

    def _rewrite(self, draft: Path, schema: Any) -> Iterator[Piece]:
        self.close()
        yield self._sink.take()
        with pq.ParquetFile(draft) as narrow:
            yield StartOver()
            self._begin(schema)
            for index in range(narrow.num_row_groups):
                yield self._row_group([narrow.read_row_group(index, use_threads=False)])

    def _row_group(self, tables: list[Any]) -> bytes:
        schema = self._file.schema
        columns = [_column(tables, field.name, field.type) for field in schema]
        self._file.write_table(pa.table(columns, schema=schema))
        return self._sink.take()


class _Sink(io.RawIOBase):
    """Collects what pyarrow writes, for someone else to put in the file."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _to_json(columns: dict[str, ColumnType]) -> Any:
    return {name: asdict(kind) for name, kind in columns.items()}


def _from_json(saved: Any) -> dict[str, ColumnType]:
    try:
        _schema(columns := msgspec.convert(saved, dict[str, ColumnType]))
    except msgspec.ValidationError as error:
        raise ValueError(error) from None
    return columns


def _schema(columns: dict[str, ColumnType]) -> Any:
    return pa.schema([(name, kind.to_arrow()) for name, kind in columns.items()])


def _column(tables: list[Any], name: str, kind: Any) -> Any:
    chunks = (t[name].chunks if name in t.column_names else [pa.nulls(len(t))] for t in tables)
    return pa.chunked_array([widened(each, kind) for each in itertools.chain(*chunks)], kind)


def _array(values: Any, kind: ColumnType) -> Any:
    """From simplified values that the type has learned, in a list or along an array's first axis.

    Left to itself, pyarrow takes no array of several axes, nor mixed types of number.
    """
    if not len(values):
        return pa.nulls(0, kind.to_arrow())
    if isinstance(values, np.ndarray):
        if values.ndim == 1:
            return pa.array(values.astype(kind.dtype, copy=False))
        count, length, *rest = values.shape
        items = _array(values.reshape(count * length, *rest), kind.member(ITEM))
        return pa.LargeListArray.from_arrays(np.arange(count + 1) * length, items)
    are_null = np.array([value is None for value in values])
    if kind.name == "list":
        offsets = np.cumsum([0, *(0 if value is None else len(value) for value in values)])
        lists = [value for value in values if value is not None and len(value)]
        items = _array(_items(lists), kind.member(ITEM))
        return pa.LargeListArray.from_arrays(offsets, items, mask=pa.array(are_null))
    if kind.name == "dict" and kind.members:
        members = kind.members.items()
        fields = [_array([(value or {}).get(k) for value in values], m) for k, m in members]
        return pa.StructArray.from_arrays(fields, list(kind.members), mask=pa.array(are_null))
    if kind.dtype is not None:
        numbers = np.array([0 if value is None else value for value in values], kind.dtype)
        return pa.array(numbers, mask=are_null)
    return pa.array(values, kind.to_arrow())


def _items(lists: list[Any]) -> Any:
    """Those of all the lists, end to end: as one array if the lists are alike."""
    forms = {type(each) is np.ndarray and (each.dtype, each.shape[1:]) for each in lists}
    if len(forms) == 1 and False not in forms:
        return np.concatenate(lists)
    return list(itertools.chain.from_iterable(lists))
