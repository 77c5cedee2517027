"""What concat and mix share: checking that their parts agree, and interleaving their rows."""

from collections.abc import Callable

import numpy as np

from streamds.core.cells import Array, Boxed, kind_of
from streamds.core.chunk import Chunk
from streamds.core.columns import first_cell
from streamds.core.errors import InputError
from streamds.runtime.passes import Pass


def other_columns(index: int, names: tuple[str, ...], first: tuple[str, ...]) -> InputError:
    return InputError(
        f"dataset {index} has the columns {list(names)}, but dataset 0 has {list(first)}; "
        "use project or rename to make them match"
    )


async def interleaved(current: Pass, turns: Array, take: Callable[[int, int], Chunk]) -> Chunk:
    """A row for each of `turns`, which are part numbers. `take` gives so many rows of a part."""
    pieces = [take(part, count) for part, count in enumerate(np.bincount(turns).tolist()) if count]
    places = np.argsort(np.argsort(turns, kind="stable"))
    nbytes = sum(piece.nbytes for piece in pieces)
    return await current.compute(nbytes, lambda: Chunk.join(pieces)[places])


class SameKinds:
    """Checks that each part's first row has the types and ranks of the first row of all."""

    def __init__(self, current: Pass) -> None:
        self._current = current
        self._expected: dict[str, str] = {}
        self._seen: set[int] = set()

    def checked(self, part: int, chunk: Chunk) -> Chunk:
        if part not in self._seen:
            self._seen.add(part)
            for name, column in chunk.columns.items():
                cell = first_cell(column)
                if isinstance(cell, Boxed) or (
                    getattr(cell, "shape", None) == (0,) and cell.dtype == float
                ):
                    continue  # An object may be of any kind, and an empty list is of none.
                kind = kind_of(cell)
                if kind != (expected := self._expected.setdefault(name, kind)):
                    problem = f"column {name!r} is {kind} in dataset {part}, but {expected} before"
                    problem += "; a map with transforms.TypeCast makes types match"
                    raise self._current.row_failure(InputError(problem), chunk, 0)
        return chunk
