"""Running an op's functions on every row, on threads or awaited as the functions require."""

from collections.abc import Iterable
from typing import Any

from streamds.core.cells import to_cell
from streamds.core.chunk import Chunk
from streamds.core.columns import read_cells_of
from streamds.core.opencv_threads import load_opencv, single_threaded_opencv
from streamds.core.randomness import ChunkRandom
from streamds.core.settings import Settings
from streamds.engine.awaiting import AwaitedWork
from streamds.engine.node import Chunks, Names, Node
from streamds.engine.ordered import OrderedWork, call_per_row
from streamds.engine.request import Request
from streamds.engine.row_buffer import RowBuffer
from streamds.engine.stage import Stage
from streamds.operators.steps import Steps


class PerRow(Node):
    """The base of ops that call users' functions in parallel."""

    is_parallel = True

    steps: Steps
    num_parallel_workers: int | None

    def threads(self, settings: Settings) -> int:
        threads = self.num_parallel_workers or settings.threads
        # With async steps, the workers are calls in flight, and there may be hundreds.
        return min(threads, settings.threads) if self.steps.is_async else threads

    def calls(self, settings: Settings) -> int | None:
        return (self.num_parallel_workers or settings.async_calls) if self.steps.is_async else None

    @property
    def is_tunable(self) -> bool:
        return self.num_parallel_workers is None

    @property
    def functions(self) -> list[str]:
        return self.steps.names

    def apply(
        self, stage: Stage, request: Request, pieces: Chunks, taken: Names, made: Names, kept: Names
    ) -> Chunks:
        """Give the `taken` columns to the steps, and yield the `made` ones beside the `kept`."""
        steps, key = self.steps, stage.row_key(request)

        def arguments(piece: Chunk) -> list[Iterable[Any]]:
            cells = {name: read_cells_of(piece.columns[name]) for name in taken}
            # A function that only judges a column may still write into it.
            return [map(to_cell, cells[n]) if n in kept else cells[n] for n in taken]

        def work(piece: Chunk, rows: RowBuffer) -> None:
            with steps.timer(stage) as seconds:
                if len(taken) == len(made) == 1:
                    random = ChunkRandom(key, piece.positions)
                    column = steps.apply_stacked(piece.columns[taken[0]], random, seconds)
                    if column is not None:
                        rows.adopt([column])
                        return
                call_per_row(steps.writing_to(rows, seconds), arguments(piece), piece, key, rows)

        if steps.is_async:
            awaited = AwaitedWork(stage, request, steps.awaitable(stage), made, kept)
            results = awaited.over(pieces, arguments)
        else:
            results = OrderedWork(stage, request, work, made, kept, step=steps.name).over(pieces)
        return stage.closing(_sharing_cores(stage, results)) if steps.uses_opencv else results


async def _sharing_cores(stage: Stage, results: Chunks) -> Chunks:
    await stage.call(load_opencv)
    with single_threaded_opencv():
        async for chunk in results:
            yield chunk


def columns_after(before: Names, taken: Names, made: Names) -> Names:
    """As many outputs as inputs take their places. Otherwise they come first."""
    untouched = [name for name in before if name not in taken and name not in made]
    if len(made) != len(taken):
        return (*made, *untouched)
    renamed = dict(zip(taken, made, strict=True))
    return tuple(renamed.get(name, name) for name in before if name in taken or name in untouched)
