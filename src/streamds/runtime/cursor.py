"""Taking rows from an input a chosen number at a time."""

from streamds.core.chunk import Chunk
from streamds.graph.node import Chunks


class Cursor:
    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._rest: Chunk | None = None

    @property
    def at_hand(self) -> int:
        return 0 if self._rest is None else len(self._rest)

    @property
    def end(self) -> int:
        """The position after the rows at hand."""
        assert self._rest is not None
        return self._rest.end

    async def ready(self) -> int:
        """How many rows are at hand, waiting for some if none are. 0 at the end."""
        if self._rest is None:
            self._rest = await anext(self._chunks, None)
        return self.at_hand

    def take_ready(self, count: int) -> Chunk:
        """At most `count` of the rows at hand."""
        assert self._rest is not None
        if count >= len(self._rest):
            taken, self._rest = self._rest, None
        else:
            taken, self._rest = self._rest[:count], self._rest[count:]
        return taken

    def take_before(self, position: int) -> Chunk:
        assert self._rest is not None
        return self.take_ready(int(self._rest.positions.searchsorted(position)))

    async def take(self, count: int) -> list[Chunk]:
        """The next `count` rows, or as many as are left, in pieces."""
        pieces = []
        while count and await self.ready():
            pieces.append(self.take_ready(count))
            count -= len(pieces[-1])
        return pieces
