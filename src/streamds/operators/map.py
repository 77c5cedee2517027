"""map: functions and transforms applied to some columns of every row."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamds.core import checks
from streamds.core.error_policy import ErrorPolicy, ErrorSamplesMode
from streamds.core.settings import Settings
from streamds.graph.node import Chunks, Names, Node, require_columns
from streamds.graph.parts import RunState
from streamds.graph.request import Hints
from streamds.graph.row_maps import OneToOne
from streamds.operators.shared.callbacks import Hooks, checked_callbacks
from streamds.operators.shared.per_row import PerRow, columns_after
from streamds.runtime.passes import Pass
from streamds.transforms.compose import warn_of_wrong_layout
from streamds.workers.executor import ExecutorChoice
from streamds.workers.retries import Retries
from streamds.workers.steps import Steps


class Map(PerRow):
    name = "Map"
    role = "map"

    def __init__(
        self,
        source: Node,
        operations: Any,
        input_columns: str | Sequence[str] | None = None,
        output_columns: str | Sequence[str] | None = None,
        num_parallel_workers: int | None = None,
        callbacks: Any = None,
        *,
        executor: ExecutorChoice = None,
        executor_options: Mapping[str, Any] | None = None,
        python_multiprocessing: bool = False,
        error_samples_mode: ErrorSamplesMode | None = None,
        error_budget: int | None = None,
        retries: int = 0,
        retry_backoff: float | None = None,
        timeout: float | None = None,
    ) -> None:
        super().__init__(source)
        self.steps = Steps(operations)
        self.operations = self.steps.operations
        warn_of_wrong_layout(self.operations)
        self.input_columns = checks.optional_column_names("input_columns", input_columns)
        self.output_columns = checks.optional_column_names("output_columns", output_columns)
        self.num_parallel_workers = checks.workers(num_parallel_workers)
        self.callbacks = checked_callbacks(callbacks)
        self.set_executor(executor, executor_options, python_multiprocessing)
        self.error_samples_mode = error_samples_mode
        if error_samples_mode is not None:
            checks.member("error_samples_mode", error_samples_mode, ErrorSamplesMode)
        self.error_budget = checks.optional_integer("error_budget", error_budget, 0)
        if error_budget is not None and not error_samples_mode:
            raise ValueError(
                "error_budget needs an error_samples_mode of SKIP or REPLACE beside it"
            )
        self.tries = Retries.checked(retries, retry_backoff)
        self.retries, self.retry_backoff = self.tries.count, retry_backoff
        self.timeout = None if timeout is None else checks.positive("timeout", timeout, 1e6)

    def error_policy(self, settings: Settings) -> ErrorPolicy | None:
        return settings.error_policy(self.error_samples_mode, self.error_budget)

    def columns(self, inputs: list[Names]) -> Names:
        taken, made = self._taken_and_made(inputs[0])
        require_columns(taken, inputs[0])
        return columns_after(inputs[0], taken, made)

    def row_map(self) -> OneToOne:
        return OneToOne()

    def run_state(self) -> RunState:
        return Hooks(self.callbacks) if self.callbacks else RunState()

    def chunks(self, current: Pass) -> Chunks:
        stage = current.stage
        taken, made = self._taken_and_made(stage.inputs[0].columns)
        kept = tuple(name for name in stage.columns if name not in made)
        hints = current.request.hints
        # Only a thread may read a file, so async steps need their cells read already.
        unread = hints.unread.intersection(kept).union(() if self.steps.is_async else taken)
        hints = Hints(unread, hints.batched.intersection(kept), hints.batch_size)
        if not self.callbacks or current.request.is_query:
            return self.apply(current, current.read(hints), taken, made, kept)
        hooks: Hooks = stage.state
        return hooks.around(
            current, hints, lambda rows: self.apply(current, rows, taken, made, kept)
        )

    def _taken_and_made(self, before: Names) -> tuple[Names, Names]:
        taken = self.input_columns or before[:1]
        return taken, self.output_columns or taken
