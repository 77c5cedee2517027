"""Parquet files, read through pyarrow a batch at a time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamds import storage
from streamds.core.cells import AsIs
from streamds.core.columns import Column, pick
from streamds.formats.arrow_cells import check_fills, filled_type, to_column, type_name
from streamds.formats.blocks import (
    BLOCK_BYTES,
    BLOCK_ROWS,
    Columns,
    Group,
    Groups,
    Place,
    checked_place,
    group_of,
    starting_at,
)
from streamds.formats.errors import FormatError
from streamds.formats.exact_cells import KEEP_AS_IS
from streamds.formats.nulls import LEAVE_OUT, Fills

_ANY_TYPE = "present"  # Stands for every column's type under `as_is`.


def column_types(
    path: str, wanted: Sequence[str] | None, fills: Fills, *, as_is: bool = False
) -> dict[str, str]:
    """The name and the type of each wanted column, or of all."""
    with _opened(path) as file:
        types = _types(file, wanted, fills, as_is)
        if fills:
            check_fills({name: file.schema_arrow.field(name).type for name in types}, fills)
        return types


def count_parquet_rows(path: str) -> int:
    with _opened(path) as file:
        return file.metadata.num_rows


def parquet_groups(
    path: str,
    place: Place,
    types: dict[str, str],
    fills: Fills,
    *,
    allow_others: bool,
    as_is: bool = False,
) -> Groups:
    """The columns in `types`. Other columns are an error unless they are allowed."""
    # A place is the index of a row group, and how many of its rows come before the batch.
    start, passed = checked_place(place, (0, 0))
    names = list(types)

    def group(place: Place, first: int, batch: Any) -> Group:
        def convert(rows: Sequence[int]) -> Columns:
            if as_is:
                return {n: _as_is_column(n, batch.column(n), rows) for n in names}
            return {n: _column(n, types[n], batch.column(n), rows, fills) for n in names}

        return group_of(place, first, len(batch), convert)

    with _opened(path) as file:
        found = _types(file, names if allow_others else None, fills, as_is)
        for name in {**types, **found}:
            if found.get(name) != types.get(name):
                remedy = "pass columns_list to read only columns that all files agree on"
                if name not in fills and "null" in (found.get(name), types.get(name)):
                    remedy = f"name it in fill_nulls to give its nulls a type, or {LEAVE_OUT}"
                if name in found and name in types:
                    remedy += f", or {KEEP_AS_IS}"
                raise FormatError(
                    f"column {name!r} is {found.get(name, 'absent')} here, but "
                    f"{types.get(name, 'absent')} in the first file; {remedy}"
                )
        earlier = map(file.metadata.row_group, range(min(start, file.num_row_groups)))
        first = sum(each.num_rows for each in earlier) + passed
        groups = starmap(group, _batches(file, names, start, passed, first))
        yield from starting_at(place, first, groups)


def _column(name: str, kind: str, array: Any, rows: Sequence[int], fills: Fills) -> Column:
    if isinstance(rows, range):
        return to_column(name, array[rows.start : rows.stop], fills)
    is_cheap = pa.types.is_primitive(array.type) and not array.null_count
    # The cells of a tensor of strings are as wide as the batch's longest text.
    if is_cheap or re.search("tensor<.*string", kind):
        return pick(to_column(name, array, fills), np.array(rows))
    return to_column(name, _taken(array, rows), fills)


def _as_is_column(name: str, array: Any, rows: Sequence[int]) -> Column:
    array = array[rows.start : rows.stop] if isinstance(rows, range) else _taken(array, rows)
    try:
        return list(map(AsIs, array.to_pylist()))
    except (ValueError, OverflowError, KeyError, pa.ArrowException) as error:
        raise FormatError(
            f"column {name!r} has a {array.type} that pyarrow cannot give as a Python value: "
            f"{error}; read it without as_is, or {LEAVE_OUT}"
        ) from error


def _taken(array: Any, rows: Sequence[int]) -> Any:
    # From a list, pyarrow would look for pandas each time.
    indices = pa.Array.from_buffers(
        pa.int64(), len(rows), [None, pa.py_buffer(np.array(rows, "q"))]
    )
    try:
        return array.take(indices)
    except pa.ArrowNotImplementedError:  # For views.
        return pa.concat_arrays([array.slice(row, 1) for row in rows])


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    with storage.open_file(path) if storage.is_remote(path) else pa.OSFile(path) as source:
        with _as_format_error("the file is not Parquet, or is cut short or damaged"):
            # With a buffer and no read-ahead, a column is read page by page, not all at once.
            file = pq.ParquetFile(
                source, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True
            )
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            counts = [group.num_rows for group in groups]
        if sum(counts) != file.metadata.num_rows or min(counts, default=0) < 0:
            raise FormatError("the footer is damaged: its counts of rows disagree")
        yield file


def _types(file: Any, wanted: Sequence[str] | None, fills: Fills, as_is: bool) -> dict[str, str]:
    with _as_format_error("the schema is damaged"):
        schema = file.schema_arrow
        names = schema.names
        if not names:
            raise FormatError("the file has no columns")
        for name in wanted or names:
            if name not in names:
                raise FormatError(f"there is no column {name!r}; the columns are {names}")
            if names.count(name) > 1:
                raise FormatError(f"{names.count(name)} columns are named {name!r}")
        if as_is:
            return dict.fromkeys(wanted or names, _ANY_TYPE)
        return {
            name: type_name(name, filled_type(schema.field(name).type, fills.get(name)))
            for name in wanted or names
        }


def _batches(
    file: Any, names: list[str], start: int, passed: int, first: int
) -> Iterator[tuple[Place, int, Any]]:
    """Each batch from a place on, after its own place and the number of its first row."""
    for index in range(start, file.num_row_groups):
        group, given = file.metadata.row_group(index), 0
        fitting = BLOCK_BYTES * group.num_rows // max(group.total_byte_size, 1)
        rows = min(max(fitting, 1), BLOCK_ROWS)
        with _as_format_error(f"row group {index} is damaged"):
            for batch in file.iter_batches(rows, [index], names, use_threads=False):
                if len(batch) and (index, given) >= (start, passed):
                    batch.validate(full=True)
                    yield (index, given), first, batch
                    first += len(batch)
                given += len(batch)
        if given != group.num_rows:
            raise FormatError(
                f"row group {index} is damaged: it has {given} of {group.num_rows} rows"
            )


@contextmanager
def _as_format_error(problem: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None):  # The disk's fault, not the content's.
            raise
        raise FormatError(f"{problem}: {str(error).strip()}") from error
