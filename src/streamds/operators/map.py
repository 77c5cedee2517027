"""map: functions and transforms applied to some columns of every row."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Any

from streamds.core import checks
from streamds.core.chunk import Chunk
from streamds.core.columns import read_cells_of
from streamds.core.opencv_threads import load_opencv, single_threaded_opencv
from streamds.core.randomness import ChunkRandom
from streamds.core.settings import Settings
from streamds.engine.awaiting import AwaitedWork
from streamds.engine.node import Chunks, Names, Node, Size, require_columns
from streamds.engine.ordered import OrderedWork, call_per_row
from streamds.engine.request import Hints, Request
from streamds.engine.row_buffer import RowBuffer
from streamds.engine.stage import Stage
from streamds.operators.steps import Steps


class Map(Node):
    name = "Map"

    def __init__(
        self,
        source: Node,
        operations: Any,
        input_columns: str | Sequence[str] | None,
        output_columns: str | Sequence[str] | None,
        num_parallel_workers: int | None,
    ) -> None:
        super().__init__(source)
        self.steps = Steps(operations)
        self.input_columns = checks.optional_column_names("input_columns", input_columns)
        self.output_columns = checks.optional_column_names("output_columns", output_columns)
        self.workers = checks.workers(num_parallel_workers)

    def columns(self, inputs: list[Names]) -> Names:
        (before,) = inputs
        taken, made = self._taken_and_made(before)
        require_columns(taken, before)
        untouched = [name for name in before if name not in taken and name not in made]
        if len(made) != len(taken):
            return (*made, *untouched)
        renamed = dict(zip(taken, made, strict=True))
        return tuple(renamed.get(n, n) for n in before if n in taken or n in untouched)

    def size(self, inputs: list[Size]) -> Size:
        return inputs[0]

    def threads(self, settings: Settings) -> int:
        threads = self.workers or settings.threads
        # With async steps, `workers` counts calls in flight, which may be hundreds.
        return min(threads, settings.threads) if self.steps.is_async else threads

    async def chunks(self, stage: Stage, request: Request) -> Chunks:
        if self.steps.uses_opencv:
            await stage.call(load_opencv)
        with single_threaded_opencv() if self.steps.uses_opencv else nullcontext():
            async for chunk in self._mapped(stage, request):
                yield chunk

    def _mapped(self, stage: Stage, request: Request) -> Chunks:
        taken, made = self._taken_and_made(stage.inputs[0].columns)
        kept = tuple(name for name in stage.columns if name not in made)

        def arguments(piece: Chunk) -> list[Iterable[Any]]:
            return [read_cells_of(piece.columns[name]) for name in taken]

        hints = request.hints
        # Only a thread may read a file, so async steps need their cells read already.
        unread = hints.unread.intersection(kept).union(() if self.steps.is_async else taken)
        hints = Hints(unread, hints.batched.intersection(kept), hints.batch_size)
        pieces = stage.read(request.of(request.rows, hints))

        if self.steps.is_async:
            limit = self.workers or stage.settings.async_calls
            function = self.steps.awaitable(stage)
            return AwaitedWork(stage, request, function, limit, made, kept).over(pieces, arguments)

        key = stage.row_key(request)

        def work(piece: Chunk, rows: RowBuffer) -> None:
            if len(taken) == len(made) == 1:
                random = ChunkRandom(key, piece.positions)
                column = self.steps.apply_stacked(piece.columns[taken[0]], random)
                if column is not None:
                    rows.adopt([column])
                    return
            call_per_row(self.steps.writing_to(rows), arguments(piece), piece, key, rows)

        return OrderedWork(stage, request, work, made, kept, step=self.steps.name).over(pieces)

    def _taken_and_made(self, before: Names) -> tuple[Names, Names]:
        taken = self.input_columns or before[:1]
        return taken, self.output_columns or taken
