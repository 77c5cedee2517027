"""Checking a source's rows against the types that the user declared."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamds.core.cells import DType, dtype_name
from streamds.core.chunk import Chunk
from streamds.core.columns import cells_of
from streamds.core.errors import InputError
from streamds.graph.node import Chunks, Names
from streamds.runtime.passes import Pass
from streamds.serialization.arguments import Supplied


def generator_arguments(source: Any, names: Names, types: Mapping[str, DType]) -> dict[str, Any]:
    """What both kinds of GeneratorDataset save."""
    listed = [types[name] for name in names] if types else None
    return {"source": Supplied(source), "column_names": names, "column_types": listed}


def with_declared_types(current: Pass, chunks: Chunks, types: Mapping[str, DType]) -> Chunks:
    return _checked(current, current.closing(chunks), types) if types else chunks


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
        found = dtype_name(cell.dtype) if isinstance(cell, np.ndarray) else "a dict"
        if found != dtype_name(declared):
            return index, f"column {name!r} is {found}, but was declared {dtype_name(declared)}"
    return None
