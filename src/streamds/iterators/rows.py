"""Turning chunks into the dicts and lists that users receive."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamds.core.cells import TEXT_KINDS, Array, map_arrays
from streamds.core.chunk import Chunk
from streamds.core.columns import Column, cells_of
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
        cells = cells_of(column)
        if self.do_copy:
            cells = map(functools.partial(map_arrays, np.ndarray.copy), cells)
        if self.output_numpy:
            return cells
        if isinstance(column, np.ndarray) and column.dtype.kind not in TEXT_KINDS:
            return map(Tensor, cells)
        return map(functools.partial(map_arrays, _to_tensor), cells)


def _to_tensor(array: Array) -> Tensor | Array:
    return array if array.dtype.kind in TEXT_KINDS else Tensor(array)
