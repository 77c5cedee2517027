"""How a row that is in the cache passes the ops below it, with no work done on it.

Its source gives it with the `Kept` result in every column. It then has its place in every order,
shard and restart point, just as it would without the cache, and each op's functions skip it.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from streamds.core.cells import Array, Boxed
from streamds.core.chunk import Chunk
from streamds.core.columns import Column, stack_if_alike
from streamds.core.failures import Failed
from streamds.graph.node import Chunks, Names
from streamds.runtime.passes import Pass


class Kept(Boxed):
    """A value in a cache's store, and its size."""

    __slots__ = ()

    def __init__(self, value: Any, nbytes: int) -> None:
        self.value, self._nbytes = value, nbytes


def is_hit(column: Column) -> Array:
    if not isinstance(column, list):
        return np.zeros(len(column), bool)
    return np.fromiter((type(cell) is Kept for cell in column), bool, len(column))


def hits_in(chunk: Chunk) -> Array:
    return is_hit(next(iter(chunk.columns.values()), np.empty(len(chunk))))


def around_hits(
    current: Pass, pieces: Chunks, apply: Callable[[Chunks], Chunks], also: Names = ()
) -> Chunks:
    """``apply(pieces)``, which is given only the rows that no cache above has.

    Args:
        also: The columns that `apply` gives beside those of the op.
    """
    if current.request.cache is None:
        return apply(pieces)
    return current.closing(_Bypass(current, current.closing(pieces), apply, also).rows())


class _Bypass:
    """Holds hits back while the misses before them are worked on."""

    def __init__(
        self, current: Pass, pieces: Chunks, apply: Callable[[Chunks], Chunks], also: Names
    ) -> None:
        self._current, self._pieces, self._apply, self._also = current, pieces, apply, also
        self._held: deque[Chunk] = deque()
        self._held_bytes = 0

    async def rows(self) -> Chunks:
        async for piece in self._pieces:
            first = [misses] if (misses := self._without_hits(piece)) else []
            del piece, misses
            try:
                if first:
                    async for made in self._current.closing(self._apply(self._misses(first))):
                        yield self._with_hits(made)
                        del made
            except Failed as failed:
                is_own = failed.op_id == self._current.stage.info.id
                for hits in self._release(failed.error.row if is_own else None):
                    yield hits
                raise
            for hits in self._release(None):
                yield hits

    async def _misses(self, first: list[Chunk]) -> Chunks:
        """It ends where hits would otherwise pile up, and `rows` starts the op again later."""
        yield first.pop()
        while self._held_bytes <= self._current.stage.workers.memory:
            piece = await anext(self._pieces, None)
            if not (misses := piece and self._without_hits(piece)):
                return
            del piece
            yield misses
            del misses

    def _without_hits(self, piece: Chunk) -> Chunk | None:
        hit = hits_in(piece)
        if not hit.any():
            return piece
        hits = piece if hit.all() else piece[np.flatnonzero(hit)]
        kept = next(iter(hits.columns.values()))
        hits = hits.with_columns(dict.fromkeys((*self._also, *self._current.stage.columns), kept))
        self._held.append(hits)
        self._held_bytes += hits.nbytes
        if len(hits) == len(piece):
            return None
        misses = piece[np.flatnonzero(~hit)]
        # An indexed source's pieces have columns only for their hits.
        columns = misses.columns.items() if self._current.stage.inputs else ()
        return misses.with_columns({name: stack_if_alike(list(cells)) for name, cells in columns})

    def _with_hits(self, made: Chunk) -> Chunk:
        if not (hits := self._release(made.end)):
            return made
        rows = Chunk.join([made, *hits])
        return rows[np.argsort(rows.positions)]

    def _release(self, before: int | None) -> list[Chunk]:
        released = []
        while self._held and (before is None or self._held[0].start < before):
            hits = self._held.popleft()
            self._held_bytes -= hits.nbytes
            if before is not None and hits.end > before:
                count = int(hits.positions.searchsorted(before))
                self._held.appendleft(hits[count:])
                self._held_bytes += self._held[0].nbytes
                hits = hits[:count]
            released.append(hits)
        return released
