"""Reading several passes one after another, as concat and repeat do."""

from streamds.graph.node import Chunks
from streamds.graph.request import Request
from streamds.runtime.counting import certain_rows, extent
from streamds.runtime.pass_log import PassLog
from streamds.runtime.passes import Pass


class EndToEnd:
    """Numbers the rows of consecutive passes as one, and seeks over those not asked for."""

    def __init__(self, current: Pass, request: Request) -> None:
        self.offset = 0
        self._current = current
        self._wanted = request.rows
        self._sizes: dict[int, int | None] = {}

    @property
    def finished(self) -> bool:
        end = self._wanted.end
        return end is not None and self.offset >= end

    def read(self, request: Request, index: int = 0, *, last: bool = False) -> Chunks:
        return self._current.closing(self._read(request, index, last))

    async def _read(self, request: Request, index: int, last: bool) -> Chunks:
        rows, size = self._wanted.shifted(-self.offset), None
        if rows.start and not last:
            # Later rows are numbered from this pass's length: it must be known, or else seen.
            known = await self._extent(request, index)
            if known.ended:
                rows = rows.before(size := known.reached)
            elif known.reached <= rows.start:
                rows = rows.from_at_most(max(known.reached - 1, 0))
        seen, source = 0, self._current.stage.inputs[index]
        async for chunk in self._current.read_from(source, request.of(rows, request.hints)):
            seen = chunk.end
            yield chunk.shifted(self.offset)
        self.offset += seen if size is None else size

    async def _extent(self, request: Request, index: int) -> PassLog:
        source = self._current.stage.inputs[index]
        if index not in self._sizes:
            self._sizes[index] = await self._current.call(certain_rows, source)
        return extent(source, request, self._sizes[index])
