"""The shapes of columns: finding them, declaring them, and holding rows to a declaration."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from streamds.core import checks
from streamds.core.cells import Cell, DType, kind_of, unboxed
from streamds.core.chunk import Chunk
from streamds.core.columns import Column
from streamds.core.conversion import is_text, settled, type_name
from streamds.core.errors import InputError
from streamds.graph.node import Chunks, Names, Node, require_columns
from streamds.graph.parts import Carrier
from streamds.graph.row_maps import OneToOne
from streamds.runtime.passes import Pass

Shape: TypeAlias = tuple[int, ...]
Declared: TypeAlias = Mapping[str, list[int | None]]  # None marks an axis that may vary.

_TEXT_CODES = {"string": "U", "bytes": "S"}


def shape_of(cell: Cell) -> Shape:
    """A dict has (0,), and another object its own ``shape`` or else ()."""
    return (0,) if isinstance(cell, dict) else _own_shape(cell) or ()


def _own_shape(cell: Cell) -> Shape | None:
    """An object's ``shape`` may be anything, such as "circle"."""
    if isinstance(value := _delivered(cell), np.ndarray):
        return value.shape
    try:
        shape = value.shape
    except Exception:  # A nested tensor raises RuntimeError.
        return None
    is_shape = isinstance(shape, tuple) and all(map(checks.is_integer, shape))
    return tuple(map(int, shape)) if is_shape else None


def type_of(cell: Cell) -> DType:
    if not isinstance(value := _delivered(cell), np.ndarray):
        return np.dtype(object)
    return np.dtype(_TEXT_CODES[type_name(value)]) if is_text(value) else value.dtype


def _delivered(cell: Cell) -> Any:
    return unboxed(settled(cell))


def shapes_in(chunks: Iterable[Chunk], names: Iterable[str]) -> dict[str, set[Shape]]:
    """Each column's distinct shapes. Empty if there is no row."""
    seen: dict[str, set[Shape]] = {}
    for chunk in chunks:
        for name in names:
            column = chunk.columns[name]
            shapes = [column.shape[1:]] if isinstance(column, np.ndarray) else map(shape_of, column)
            seen.setdefault(name, set()).update(shapes)
    return seen


def common_shape(name: str, shapes: set[Shape]) -> list[int | None]:
    if len(ranks := sorted(set(map(len, shapes)))) > 1:
        raise InputError(f"column {name!r} has no one shape: its rows have the ranks {ranks}")
    return [axis[0] if len(set(axis)) == 1 else None for axis in zip(*shapes, strict=True)]


def shape_range(name: str, shapes: set[Shape], declared: Declared) -> tuple[list[int], list[int]]:
    """The least and the greatest shape. A varying axis starts at 1, unless a row has it empty."""
    if name not in declared and len(shapes) > 1:
        first, second, *_ = map(list, sorted(shapes))
        raise InputError(
            f"column {name!r} has the shapes {first} and {second}, but is not declared; "
            "add it to set_dynamic_columns"
        )
    axes = list(zip(*shapes, strict=True))
    sizes = declared.get(name, [axis[0] for axis in axes])
    least = [
        min(1, *axis) if size is None else size for size, axis in zip(sizes, axes, strict=True)
    ]
    return least, list(map(max, axes))


def checked_declaration(columns: Any) -> Declared:
    if not isinstance(columns, Mapping) or not all(isinstance(name, str) for name in columns):
        raise checks.wrong_type("columns", "a dict from column names to shapes", columns)
    return {
        name: [
            checks.optional_integer(f"an axis of columns[{name!r}], unless None,", size, 0)
            for size in checks.sequence(f"columns[{name!r}]", shape)
        ]
        for name, shape in columns.items()
    }


class CheckShapes(Node, Carrier):
    """Passes rows on until one breaks the declaration."""

    name = "CheckShapes"
    inline = True

    def __init__(self, source: Node, declared: Declared) -> None:
        super().__init__(source)
        self.declared = declared

    def columns(self, inputs: list[Names]) -> Names:
        require_columns(self.declared, inputs[0])
        return inputs[0]

    def carried(self, column: str, before: Names) -> str | None:
        return None if column in self.declared else column

    def row_map(self) -> OneToOne:
        return OneToOne()

    async def chunks(self, current: Pass) -> Chunks:
        async for chunk in current.read():
            found = (self._first_fault(name, chunk.columns[name]) for name in self.declared)
            if faults := [fault for fault in found if fault is not None]:
                index, message = min(faults)
                if index:
                    yield chunk[:index]
                raise current.row_failure(InputError(message), chunk, index)
            yield chunk

    def _first_fault(self, name: str, column: Column) -> tuple[int, str] | None:
        wanted = self.declared[name]
        # The cells of a stacked column are alike, so its first stands for all.
        for index, cell in enumerate(
            [column[0, ...]] if isinstance(column, np.ndarray) else column
        ):
            shape = _own_shape(cell)
            if shape is None or not _matches(shape, wanted):
                actual = kind_of(cell) if shape is None else f"the shape {list(shape)}"
                return index, f"column {name!r} is declared as {wanted}, but this row has {actual}"
        return None


def _matches(shape: Shape, wanted: list[int | None]) -> bool:
    return len(shape) == len(wanted) and all(
        size in (None, actual) for size, actual in zip(wanted, shape, strict=True)
    )
