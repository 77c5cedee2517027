"""Parquet files, read through pyarrow a batch at a time."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, starmap
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamds import storage
from streamds.core.cells import Array, AsIs, Boxed
from streamds.core.columns import Column, cells_of, pick
from streamds.formats.arrow_arrays import taken, unwrapped, widened
from streamds.formats.arrow_cells import to_column
from streamds.formats.arrow_types import are_alike, canonical
from streamds.formats.blocks import (
    BLOCK_BYTES,
    BLOCK_ROWS,
    Group,
    Groups,
    Place,
    checked_place,
    group_of,
    starting_at,
)
from streamds.formats.errors import FormatError
from streamds.formats.exact_cells import KEEP_AS_IS
from streamds.formats.nulls import LEAVE_OUT
from streamds.formats.parquet_batches import bounded_batches
from streamds.formats.parquet_schema import Schema, Types
from streamds.formats.partitions import partitions_of
from streamds.formats.row_index import RowIndex

_MOST_MILLIS = 2**63 // 10**6 - 1  # That int64 holds as nanoseconds.


def stored_types(path: str) -> Types:
    with _opened(path) as (file, _):
        return _types(file)


def count_parquet_rows(path: str) -> int:
    with _opened(path) as (file, _):
        return sum(_row_counts(file))


def row_group_index(path: str) -> RowIndex:
    with _opened(path) as (file, _):
        counts = _row_counts(file)
    firsts = list(accumulate(counts, initial=0))
    return RowIndex.of(firsts[-1], [(firsts[n], n, 0) for n, rows in enumerate(counts) if rows])


def parquet_groups(
    path: str, place: Place, schema: Schema, on_batch: Callable[[Any], object] = lambda batch: None
) -> Groups:
    # A place is the index of a row group, and how many of its rows come before the batch.
    start, passed = checked_place(place, (0, 0))

    def group(place: Place, first: int, batch: Any, millis: Any) -> Group:
        def column(name: str, rows: Sequence[int]) -> Column:
            if name in constants:
                array = pa.repeat(constants[name], len(rows))
                return _column(name, array, range(len(rows)), None, schema)
            array, kind = batch.column(name), wider.get(name)
            if millis and name in millis.column_names:
                return _int96_column(name, array, millis[name].combine_chunks(), rows, kind, schema)
            return _column(name, array, rows, kind, schema)

        on_batch(batch)
        return group_of(place, first, len(batch), lambda rows: {n: column(n, rows) for n in types})

    with _opened(path) as (file, source):
        stored = _types(file)
        types = schema.for_file(stored)
        own = {name: stored[name] for name in types if name in stored}
        wider = {n: canonical(types[n]) for n in own if not are_alike(own[n], types[n])}
        texts = {key: text for key, text in partitions_of(path).items() if key in schema.partitions}
        constants = {n: _constant(n, texts.get(n), types[n]) for n in types if n not in stored}
        first = sum(_row_counts(file)[:start]) + passed
        groups = starmap(group, _batches(file, source, own, start, passed, first))
        yield from starting_at(place, first, groups)


def _constant(name: str, text: str | None, kind: Any) -> Any:
    """What all rows have in a column that their file lacks."""
    if text is None:
        return pa.nulls(1, canonical(kind))[0]
    try:
        return pa.scalar(text).cast(pa.string() if pa.types.is_null(kind) else canonical(kind))
    except pa.ArrowException:
        raise FormatError(
            f"column {name!r} is {kind} in other files, but this one's folder says {text!r}"
        ) from None


def _column(name: str, array: Any, rows: Sequence[int], wider: Any, schema: Schema) -> Column:
    if not (isinstance(rows, range) or schema.as_is or wider is not None):
        is_cheap = pa.types.is_primitive(array.type) and not array.null_count
        # The cells of a tensor of strings are as wide as the batch's longest text.
        if is_cheap or re.search(r"tensor\[value_type=\w*string", str(array.type)):
            return pick(_column(name, array, range(len(array)), None, schema), np.array(rows))
    try:
        array = taken(array, rows)
        if wider is not None:
            array = widened(array, wider, only_fields=schema.as_is)
        if schema.as_is:
            return list(map(AsIs, array.to_pylist()))
        return to_column(name, array, schema.fills)
    except UnicodeError as error:
        raise FormatError(f"column {name!r} has text that is not UTF-8: {error}") from error
    except (ValueError, OverflowError, LookupError, pa.ArrowException) as error:
        if schema.as_is:
            problem = f"pyarrow cannot give as a Python value: {error}; read it without as_is"
        elif wider is not None:
            problem = f"{wider}, the type for all files, cannot hold: {error}; {KEEP_AS_IS}"
        else:
            problem = f"cannot be read: {error}; skip the row"
        raise FormatError(
            f"column {name!r} has a {array.type} that {problem}, or {LEAVE_OUT}"
        ) from error


def _int96_column(
    name: str, nanos: Any, millis: Any, rows: Sequence[int], wider: Any, schema: Schema
) -> Column:
    """pyarrow reads Spark's times as int64 nanoseconds, which wrap outside the years 1677-2262."""
    nanos, millis = taken(nanos, rows), taken(millis, rows)
    are_wrapped = _are_wrapped(millis)
    if not are_wrapped.any():
        return _column(name, nanos, range(len(rows)), wider, schema)
    problem = f"column {name!r} has an INT96 time that is out of range; {LEAVE_OUT}"
    if not pa.types.is_timestamp(nanos.type):
        raise FormatError(problem)
    others = np.flatnonzero(~are_wrapped).tolist()
    kept = iter(cells_of(_column(name, nanos, others, wider, schema)) if others else ())

    def exact(row: int) -> Boxed:
        count = millis[row].value * 10**6
        count += (nanos[row].value - count) % 2**64
        try:
            time = pa.scalar(count // 1000, pa.timestamp("us", nanos.type.tz)).as_py()
        except (OverflowError, ValueError):  # It is outside the years 1 to 9999.
            raise FormatError(problem) from None
        return AsIs(time) if schema.as_is else Boxed(count)

    return [exact(row) if wraps else next(kept) for row, wraps in enumerate(are_wrapped)]


def _are_wrapped(millis: Any) -> Array:
    """For each time in an array, at any depth."""
    if pa.types.is_timestamp(millis.type):
        return abs(millis.view(pa.int64()).to_numpy(zero_copy_only=False)) > _MOST_MILLIS
    if not (millis := unwrapped(millis)).type.num_fields:  # The keys of a map.
        return np.zeros(0, bool)
    inner = millis.flatten()
    return np.concatenate(list(map(_are_wrapped, inner if isinstance(inner, list) else [inner])))


@contextmanager
def _opened(path: str) -> Iterator[tuple[Any, Any]]:
    with storage.open_file(path) if storage.is_remote(path) else pa.OSFile(path) as source:
        with _as_format_error("the file is not Parquet, or is cut short or damaged"):
            file = _parquet_file(source)
            counts = _row_counts(file)
        # Some writers leave the total at 0.
        if file.metadata.num_rows not in (0, sum(counts)) or min(counts, default=0) < 0:
            raise FormatError("the footer is damaged: its counts of rows disagree")
        yield file, source


def _parquet_file(source: Any, **options: Any) -> Any:
    # With a buffer and no read-ahead, a column is read page by page, not all at once.
    return pq.ParquetFile(
        source, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True, **options
    )


def _row_counts(file: Any) -> list[int]:
    return [each.num_rows for each in map(file.metadata.row_group, range(file.num_row_groups))]


def _types(file: Any) -> Types:
    with _as_format_error("the schema is damaged"):
        schema = file.schema_arrow
        counts = Counter(schema.names)
        return {field.name: field.type if counts[field.name] == 1 else None for field in schema}


def _batches(
    file: Any, source: Any, types: Types, start: int, passed: int, first: int
) -> Iterator[tuple[Place, int, Any, Any]]:
    """Each batch from a place on, after its own place and the number of its first row.

    With it come its INT96 times once more, in milliseconds, if it has any.
    """
    with _as_format_error("the schema is damaged"):
        times = [leaf.path for leaf in file.schema if leaf.physical_type == "INT96"]
        times = [path for path in times if any(f"{path}.".startswith(f"{n}.") for n in types)]
        options = {"metadata": file.metadata, "coerce_int96_timestamp_unit": "ms"}
        twin = _parquet_file(source, **options) if times else None
    for index in range(start, file.num_row_groups):
        group, given = file.metadata.row_group(index), 0
        fitting = BLOCK_BYTES * group.num_rows // max(group.total_byte_size, 1)
        rows = min(max(fitting, 1), BLOCK_ROWS)
        with _as_format_error(f"row group {index} is damaged"):
            millis = twin and twin.read_row_group(index, times, use_threads=False)
            for batch in bounded_batches(file, index, types, rows):
                if (index, given) >= (start, passed):
                    yield (index, given), first, batch, millis and millis.slice(given, len(batch))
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
    except (pa.ArrowException, OSError, UnicodeError, IndexError) as error:
        if getattr(error, "errno", None):  # The disk's fault, not the content's.
            raise
        raise FormatError(f"{problem}: {str(error).strip()}") from error
