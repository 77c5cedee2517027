"""Objects on their way to or from another process.

Each is pickled by itself, so that one which cannot travel is the fault of its own row and column.
"""

import pickle
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from streamds.core.cells import Boxed, Cell, map_leaves
from streamds.core.chunk import Chunk
from streamds.core.columns import Column, cells_of, may_hold_boxes
from streamds.core.errors import InputError, describe
from streamds.core.failures import Fault
from streamds.workers.groups import GROUP, Group
from streamds.workers.remote.pickling import dumps


@dataclass(frozen=True)
class _Pickled:
    kind: type[Boxed]
    column: str
    data: bytes


def pickled(columns: list[Column], names: Sequence[str]) -> tuple[list[Column], Exception | None]:
    """The rows before the first one that cannot be pickled, and why that one cannot."""
    result = list(columns)
    error: Exception | None = None
    for index, (column, name) in enumerate(zip(columns, names, strict=False)):
        if may_hold_boxes(column) or name == GROUP:
            cells: list[Cell] = []
            try:
                for cell in result[index]:
                    cells.append(_pickled(cell, name))
            except (InputError, Fault) as caught:
                result, error = [each[: len(cells)] for each in result], caught
            result[index] = cells
    return result, error


def restored(column: Column) -> Iterable[Cell]:
    """Each cell when its turn comes, so that an error is that of the row in hand."""
    if isinstance(column, list):
        return (map_leaves(_restored, cell) for cell in column)
    return cells_of(column)


def _pickled(cell: Cell, name: str) -> Cell:
    if type(cell) is dict:
        return {key: _pickled(each, _name_within(name, key)) for key, each in cell.items()}
    if type(cell) is Group:
        return Group(list(map(_pickled_rows, cell.pieces)), cell.context)
    if not isinstance(cell, Boxed):
        return cell
    try:
        return _Pickled(type(cell), name, dumps(cell.value))
    except Exception as error:
        raise InputError(
            f"column {name!r} holds a {type(cell.value).__name__} that cannot be sent to another "
            f'process ({describe(error)}); use executor="thread"'
        ) from error


def _name_within(name: str, key: Any) -> str:
    return f"{name}.{key}".lstrip(".") if isinstance(key, str) else name


def _pickled_rows(rows: Chunk) -> Chunk:
    columns, error = pickled(list(rows.columns.values()), list(rows.columns))
    if error is not None:
        raise Fault(error, *rows.whereabouts(len(columns[0])))
    return rows.with_columns(dict(zip(rows.columns, columns, strict=True)))


def _restored_rows(rows: Chunk) -> Chunk:
    lists = {name: list(restored(c)) for name, c in rows.columns.items() if isinstance(c, list)}
    return rows.with_columns({**rows.columns, **lists})


def _restored(leaf: Any) -> Cell:
    if type(leaf) is Group:
        return Group(list(map(_restored_rows, leaf.pieces)), leaf.context)
    if type(leaf) is not _Pickled:
        return leaf
    try:
        return leaf.kind(pickle.loads(leaf.data))
    except Exception as error:
        raise InputError(
            f"column {leaf.column!r} holds an object that cannot be rebuilt in another process "
            f'({describe(error)}); use executor="thread"'
        ) from error
