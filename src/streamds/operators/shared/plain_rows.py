"""Plain rows: dicts of Python's own values, which the newer ops give to users and take back."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from streamds.core.callables import refuse_coroutine
from streamds.core.cells import NUMERIC_KINDS, AsIs, Cell
from streamds.core.chunk import Chunk
from streamds.core.columns import Column, cells_of
from streamds.core.conversion import from_plain, to_plain
from streamds.core.errors import InputError
from streamds.graph.node import Names


def plain_values(column: Column) -> list[Any]:
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in NUMERIC_KINDS:
        return column.tolist()
    return list(map(to_plain, cells_of(column)))


def plain_rows(chunk: Chunk, names: Names) -> Iterator[dict[str, Any]]:
    columns = [plain_values(chunk.columns[name]) for name in names]
    return (dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True))


def as_is_columns(chunk: Chunk) -> frozenset[str]:
    columns = chunk.columns.items()
    return frozenset(n for n, c in columns if isinstance(c, list) and type(c[0]) is AsIs)


def checked_row(row: Any) -> Mapping[str, Any]:
    if type(row) is not dict and not isinstance(row, Mapping):
        refuse_coroutine(row)
        got = "None; is a return statement missing?" if row is None else f"a {type(row).__name__}"
        raise InputError(f"expected a dict from column names to values, got {got}")
    return row


def row_cell(row: Any, as_is: frozenset[str]) -> dict[str, Cell]:
    """A user's row as the cell of a `WHOLE_ROW` column. Columns that were `as_is` stay so."""
    items = checked_row(row).items()
    return {name: AsIs(value) if name in as_is else from_plain(value) for name, value in items}
