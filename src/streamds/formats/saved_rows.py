"""Rows on their way into the files of `save`, which hold only arrays."""

import itertools
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from streamds.core.cells import Array, cells_bytes
from streamds.core.conversion import as_array, is_text, type_name
from streamds.core.errors import InputError
from streamds.formats.schema import TYPES

LOOK_AHEAD_BYTES = 64 * 2**20
"""How many rows may wait for a column that starts with empty lists to show its type."""


def as_arrays(rows: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Array]]:
    """Each value as the array that holds it exactly, or else an error with its row and column."""
    return _with_typed_empties(_converted(rows))


def row_failure(row: int, error: InputError) -> InputError:
    return InputError(f"save failed on row {row}: {error}")


def _converted(rows: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Array]]:
    for number, row in enumerate(rows):
        try:
            arrays = {name: saved_array(name, value) for name, value in row.items()}
        except InputError as error:
            raise row_failure(number, error) from None
        yield arrays


def saved_array(name: str, value: Any) -> Array:
    if type(value) is np.ndarray and (not value.dtype.hasobject or is_text(value)):
        return value
    if type(value) is np.ndarray:
        value = value.tolist()
    is_array = hasattr(value, "__array__") or isinstance(value, bytearray)
    array = None if np.ma.is_masked(value) else as_array(value, only_plain=not is_array)
    if array is not None:
        return array
    if value is None:
        problem, remedy = "None", "replace it, or filter such rows out"
    elif isinstance(value, Mapping):
        problem, remedy = "a dict", "map its values to columns of their own first"
    else:
        problem = f"a {type(value).__name__}, {reprlib.repr(value)}"
        remedy = "map it to such an array or to text first, as json.dumps or str does"
    raise InputError(
        f"column {name!r} is {problem}, and the files can only hold a rectangular array of "
        f"numbers or text of one type; {remedy}"
    )


def _with_typed_empties(rows: Iterator[dict[str, Array]]) -> Iterator[dict[str, Array]]:
    """Give each empty list the type, and the later axes, of its column's first other value."""
    firsts: dict[str, Array] = {}
    held, nbytes = [], 0
    for row in rows:
        held.append(row)
        nbytes += cells_bytes(row.values())
        firsts = {name: cell for name, cell in row.items() if not is_untyped(cell)} | firsts
        if len(firsts) >= len(row) or nbytes > LOOK_AHEAD_BYTES:
            break
    empties = {
        name: np.empty((0, *cell.shape[1:]), TYPES[type_name(cell)])
        for name, cell in firsts.items()
        if cell.ndim and type_name(cell) in TYPES
    }
    for row in itertools.chain(held, rows):
        yield {
            name: empties.get(name, cell) if is_untyped(cell) else cell
            for name, cell in row.items()
        }


def is_untyped(cell: Any) -> bool:
    """Whether it is what NumPy makes of ``[]``."""
    return cell.shape == (0,) and cell.dtype == np.float64
