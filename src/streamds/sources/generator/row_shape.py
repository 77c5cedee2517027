"""What the user has said of a source's rows: their columns, their types, and whether to convert."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamds.core.arguments import Supplied
from streamds.core.cells import Cell, DType, dtype_name, kind_of, unboxed
from streamds.core.chunk import Chunk
from streamds.core.columns import cells_of
from streamds.core.conversion import to_cell, type_name
from streamds.core.errors import InputError
from streamds.graph.node import Chunks, Names
from streamds.runtime.naming import WHOLE_ROW, into_columns
from streamds.runtime.passes import Pass
from streamds.workers.row_buffer import Outputs
from streamds.workers.row_rules import SourceRule


@dataclass(frozen=True)
class RowShape:
    """With no `names`, the keys of the rows say what the columns are."""

    names: Names
    types: Mapping[str, DType]
    as_is: bool

    def arguments(self, source: Any) -> dict[str, Any]:
        """What both kinds of GeneratorDataset save."""
        types = [self.types.get(name) for name in self.names] if self.types else None
        saved = {
            "source": Supplied(source),
            "column_names": self.names or None,
            "column_types": types,
        }
        return saved | ({"as_is": True} if self.as_is else {})

    def outputs(self) -> Outputs:
        return Outputs(self.names or (WHOLE_ROW,), rule=SourceRule(self.as_is, not self.names))

    def cells(self, row: Any) -> list[Cell]:
        """One row, converted and checked."""
        cells = list(map(to_cell, SourceRule(self.as_is).values(row, self.names)))
        for name, cell in zip(self.names, cells, strict=True):
            if name in self.types and (fault := _fault(name, cell, self.types[name])):
                raise InputError(fault)
        return cells

    def columns(self, current: Pass, chunks: Chunks) -> Chunks:
        """From chunks with the columns of `outputs`."""
        if not self.names:
            return into_columns(current, chunks)
        return _checked(current, current.closing(chunks), self.types) if self.types else chunks


async def _checked(current: Pass, chunks: Chunks, types: Mapping[str, DType]) -> Chunks:
    async for chunk in chunks:
        faults = [_first_fault(chunk, name, dtype) for name, dtype in types.items()]
        if not any(faults):
            yield chunk
            continue
        index, message = min(fault for fault in faults if fault)
        if index:
            yield chunk[:index]
        raise current.row_failure(InputError(message), chunk, index)


def _first_fault(chunk: Chunk, name: str, declared: DType) -> tuple[int, str] | None:
    column = chunk.columns[name]
    for index, cell in enumerate(
        cells_of(column[:1] if isinstance(column, np.ndarray) else column)
    ):
        if fault := _fault(name, cell, declared):
            return index, fault
    return None


def _fault(name: str, cell: Cell, declared: DType) -> str | None:
    value, wanted = unboxed(cell), dtype_name(declared)
    found = type_name(value) if isinstance(value, np.ndarray) else kind_of(cell)
    return None if found == wanted else f"column {name!r} is {found}, but was declared {wanted}"
