"""The SQLite index beside a MindRecord file. Only MindSpore reads it, and it needs one."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from streamds.formats.mindrecord.fields import Field, Fields
from streamds.formats.mindrecord.header import Header, Span
from streamds.formats.mindrecord.reader import find_rows, plain_rows

INDEX_SUFFIX = ".db"
MAX_INDEXED = 100

_PLACE_COLUMNS = """ROW_ID PAGE_ID_RAW PAGE_OFFSET_RAW PAGE_OFFSET_RAW_END ROW_GROUP_ID
    PAGE_ID_BLOB PAGE_OFFSET_BLOB PAGE_OFFSET_BLOB_END"""
_SQL_TYPES = {"i": "INTEGER", "f": "REAL", "U": "TEXT"}


def default_indexed(fields: Fields) -> list[str]:
    """The integer and text scalars. MindSpore would read floats from the index, and round them."""
    names: list[str] = []
    for field in fields.by_name.values():
        if not field.is_blob and field.dtype.kind != "f" and can_index(field.name, names):
            names.append(field.name)
    return names


def can_index(name: str, indexed: Sequence[str]) -> bool:
    """Whether it makes one more column in SQL, which ignores case."""
    is_new = name.lower() not in map(str.lower, indexed)
    return is_new and name.isidentifier() and len(indexed) < MAX_INDEXED


def write_index(header: Header, indexed: Sequence[str], header_size: int, page_size: int) -> None:
    """Index a finished file by where its rows lie, and by the values of some scalar fields."""
    columns = [f"{name} INT NOT NULL" for name in _PLACE_COLUMNS.split()]
    for number, name in enumerate(indexed):
        columns += [f"INC_{number} INT", _column(header.fields.by_name[name])]
    key = ", ".join(["ROW_ID", *(f"INC_{number}" for number in range(len(indexed)))])
    places = _places(header, header_size, page_size)
    entries = (
        [*place, *(cell for name in indexed for cell in (0, row[name]))]
        for place, row in zip(places, plain_rows(header, indexed), strict=True)
    )
    with closing(sqlite3.connect(header.path + INDEX_SUFFIX)) as index, index:
        index.execute("PRAGMA journal_mode = OFF")  # The file is a draft until it is complete.
        index.execute("PRAGMA synchronous = OFF")
        index.execute("CREATE TABLE SHARD_NAME(NAME TEXT NOT NULL)")
        index.execute(f"CREATE TABLE INDEXES({', '.join(columns)}, PRIMARY KEY({key}))")
        index.execute("INSERT INTO SHARD_NAME VALUES(?)", [header.set_names[header.place]])
        index.executemany(f"INSERT INTO INDEXES VALUES({', '.join('?' * len(columns))})", entries)


def _column(field: Field) -> str:
    return f"{field.name}_0 {_SQL_TYPES[field.dtype.kind]}"


def _places(header: Header, header_size: int, page_size: int) -> Iterator[tuple[Any, ...]]:
    with open(header.path, "rb") as file:

        def in_page(span: Span, rows: int) -> Iterator[tuple[int, int, int]]:
            page, start = divmod(span.start - header_size, page_size)
            offsets = find_rows(file, span, rows)
            return ((page, start + offsets[row], start + offsets[row + 1]) for row in range(rows))

        for number, group in enumerate(header.groups):
            parts = zip(
                in_page(group.raw, group.rows), in_page(group.blob, group.rows), strict=True
            )
            for row, (raw, blob) in enumerate(parts, group.first):
                yield row, *raw, number, *blob
