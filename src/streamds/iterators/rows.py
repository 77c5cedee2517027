"""Turning chunks into the dicts and lists that users receive."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamds.core.cells import NUMERIC_KINDS, AsIs, Boxed, Cell, copy_cell, map_leaves
from streamds.core.chunk import Chunk
from streamds.core.columns import Column, cells_of, may_hold_boxes
from streamds.core.conversion import settled
from streamds.core.tensor import Tensor
from streamds.graph.node import Names


@dataclass(frozen=True)
class RowFormat:
    as_dict: bool
    output_numpy: bool
    do_copy: bool
    receive: Callable[[Chunk], list[Any]] | None = None  # Takes a row from a device.

    def rows(self, chunk: Chunk, names: Names) -> list[Any]:
        if self.receive is not None:
            cells = self.receive(chunk)
            return [dict(zip(names, cells, strict=True)) if self.as_dict else cells]
        columns = [self._values(chunk.columns[name]) for name in names]
        rows = zip(*columns, strict=True)
        if self.as_dict:
            return list(map(dict, map(functools.partial(zip, names), rows)))
        return list(map(list, rows))

    def _values(self, column: Column) -> Iterable[Any]:
        cells = map(copy_cell, cells_of(column)) if self.do_copy else cells_of(column)
        if isinstance(column, list) and set(map(type, column)) == {AsIs}:
            return [cell.value for cell in column]
        if may_hold_boxes(column):
            return map(functools.partial(map_leaves, self._value), cells)
        if self.output_numpy:
            return cells
        if isinstance(column, np.ndarray) and column.dtype.kind in NUMERIC_KINDS:
            return map(Tensor, cells)
        return map(self._value, cells)

    def _value(self, leaf: Cell) -> Any:
        if isinstance(leaf, Boxed) and isinstance(leaf := settled(leaf), Boxed):
            return leaf.value
        return leaf if self.output_numpy or leaf.dtype.kind not in NUMERIC_KINDS else Tensor(leaf)
