"""Turning chunks into the dicts and lists that users receive."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamds.core.cells import TEXT_KINDS, Array, map_arrays
from streamds.core.chunk import Chunk
from streamds.core.columns import cells_of
from streamds.core.tensor import Tensor
from streamds.devices.transfer import Transfer
from streamds.engine.node import Names


@dataclass(frozen=True)
class RowFormat:
    as_dict: bool
    output_numpy: bool
    do_copy: bool
    transfer: Transfer | None = None

    def rows(self, chunk: Chunk, names: Names) -> list[Any]:
        if self.transfer is not None:
            cells = self.transfer.receive(chunk)
            return [dict(zip(names, cells, strict=True)) if self.as_dict else cells]
        columns = [cells_of(chunk.columns[name]) for name in names]
        if self.do_copy:
            columns = [_convert(np.ndarray.copy, cells) for cells in columns]
        if not self.output_numpy:
            columns = [_convert(_to_tensor, cells) for cells in columns]
        rows = zip(*columns, strict=True)
        if self.as_dict:
            return [dict(zip(names, row, strict=True)) for row in rows]
        return list(map(list, rows))


def _convert(function: Callable[[Array], Any], cells: Iterable[Any]) -> Iterable[Any]:
    return map(functools.partial(map_arrays, function), cells)


def _to_tensor(array: Array) -> Tensor | Array:
    return array if array.dtype.kind in TEXT_KINDS else Tensor(array)
