"""A row group in batches of bounded size, though dictionaries and runs hide a row's true bytes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamds.core.cells import Array
from streamds.formats.arrow_arrays import row_bytes
from streamds.formats.blocks import BLOCK_BYTES

# This decides the shuffled order of rows, so it never changes.
MOST_BATCH_BYTES = 32 * 2**20

# These change no result.
_PIECE_ROWS = 128
_PIECE_BYTES = 16 * 2**20
_MOST_GROWTH = 8  # From Arrow's bytes to those of cells, as for booleans.


def bounded_batches(file: Any, index: int, types: dict[str, Any], rows: int) -> Iterator[Any]:
    """Batches of so many rows. One that is too large comes in parts of about a block's bytes."""
    if all(map(pa.types.is_primitive, types.values())):
        for batch in filter(len, file.iter_batches(rows, [index], list(types), use_threads=False)):
            batch.validate()
            yield batch
        return
    held: list[Any] = []
    count = at_most = 0
    is_cut = False
    for piece, nbytes in _pieces(file, index, types, lambda: rows - count):  # noqa: B023
        held.append(piece)
        count, at_most = count + len(piece), at_most + nbytes
        if at_most > MOST_BATCH_BYTES and not is_cut:
            at_most = sum(_row_bytes(each).sum() for each in held)
            is_cut = at_most > MOST_BATCH_BYTES
        if is_cut:
            batch = _joined(held)
            ends, start = _row_bytes(batch).cumsum(), 0
            while (last := int(ends.searchsorted(BLOCK_BYTES))) < len(batch):
                yield batch[start : last + 1]
                ends, start = ends - ends[last], last + 1
            held = [batch[start:]] if start < len(batch) else []
        if count >= rows:
            if held:
                yield _joined(held)
            held, count, at_most, is_cut = [], 0, 0, False
    if held:
        yield _joined(held)


def _pieces(
    file: Any, index: int, types: dict[str, Any], room: Callable[[], int]
) -> Iterator[tuple[Any, int]]:
    """A few rows at a time, fewer if the last were large, with the most that their cells take."""
    has_dictionary = any("dictionary<" in str(kind) for kind in types.values())
    for piece in filter(len, file.iter_batches(1, [index], list(types), use_threads=False)):
        piece.validate()
        if has_dictionary:
            nbytes = int(_row_bytes(piece).sum())
        else:
            nbytes = piece.get_total_buffer_size() * _MOST_GROWTH
        yield piece, nbytes
        fitting = max(_PIECE_BYTES * len(piece) // max(nbytes, 1), 1)
        file.reader.set_batch_size(min(fitting, 16 * len(piece), _PIECE_ROWS, room()))


def _row_bytes(batch: Any) -> Array:
    return sum(map(row_bytes, batch.columns), np.zeros(len(batch), np.int64))


def _joined(pieces: list[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    columns = zip(*(piece.columns for piece in pieces), strict=True)
    return pa.RecordBatch.from_arrays(list(map(pa.concat_arrays, columns)), schema=pieces[0].schema)
