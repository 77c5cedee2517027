"""map: functions and transforms applied to some columns of every row."""

from collections.abc import Sequence
from typing import Any

from streamds.core import checks
from streamds.engine.node import Chunks, Names, Node, Size, require_columns
from streamds.engine.request import Hints, Request
from streamds.engine.stage import Stage
from streamds.operators.callbacks import checked_callbacks
from streamds.operators.hooks import Hooks
from streamds.operators.per_row import PerRow, columns_after
from streamds.operators.steps import Steps


class Map(PerRow):
    name = "Map"
    one_to_one = True

    def __init__(
        self,
        source: Node,
        operations: Any,
        input_columns: str | Sequence[str] | None = None,
        output_columns: str | Sequence[str] | None = None,
        num_parallel_workers: int | None = None,
        callbacks: Any = None,
    ) -> None:
        super().__init__(source)
        self.steps = Steps(operations)
        self.operations = self.steps.operations
        self.input_columns = checks.optional_column_names("input_columns", input_columns)
        self.output_columns = checks.optional_column_names("output_columns", output_columns)
        self.num_parallel_workers = checks.workers(num_parallel_workers)
        self.callbacks = checked_callbacks(callbacks)

    def columns(self, inputs: list[Names]) -> Names:
        taken, made = self._taken_and_made(inputs[0])
        require_columns(taken, inputs[0])
        return columns_after(inputs[0], taken, made)

    def size(self, inputs: list[Size]) -> Size:
        return inputs[0]

    @property
    def waits_for_consumer(self) -> bool:
        return bool(self.callbacks)

    def run_state(self) -> Hooks:
        return Hooks(self.callbacks)

    async def epoch_begins(self, stage: Stage) -> None:
        await stage.state.begin_epoch(stage)

    async def epoch_ends(self, stage: Stage) -> None:
        await stage.state.end_epoch(stage)

    def chunks(self, stage: Stage, request: Request) -> Chunks:
        taken, made = self._taken_and_made(stage.inputs[0].columns)
        kept = tuple(name for name in stage.columns if name not in made)
        hints = request.hints
        # Only a thread may read a file, so async steps need their cells read already.
        unread = hints.unread.intersection(kept).union(() if self.steps.is_async else taken)
        hints = Hints(unread, hints.batched.intersection(kept), hints.batch_size)
        if not self.callbacks or request.is_query:
            pieces = stage.read(request.of(request.rows, hints))
            return self.apply(stage, request, pieces, taken, made, kept)
        # Callbacks count every row, so none can be sought over.
        pieces = stage.read(request.of(request.rows.from_the_top(), hints))
        hooks: Hooks = stage.state
        return hooks.around(
            stage, pieces, lambda p: self.apply(stage, request, p, taken, made, kept)
        )

    def _taken_and_made(self, before: Names) -> tuple[Names, Names]:
        taken = self.input_columns or before[:1]
        return taken, self.output_columns or taken
