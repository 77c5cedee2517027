"""map: functions and transforms applied to some columns of every row."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from streamds.caching.hits import around_hits
from streamds.core import checks
from streamds.core.error_policy import ErrorSamplesMode
from streamds.core.settings import Settings
from streamds.graph.node import Chunks, Names, Node, require_columns
from streamds.graph.parts import Carrier, RunState
from streamds.graph.request import Hints
from streamds.graph.row_maps import AsFinished, OneToOne
from streamds.operators.shared.callbacks import Hooks, checked_callbacks
from streamds.operators.shared.per_row import Forgiving, columns_after
from streamds.operators.shared.unordered import KeepsOrder, as_finished
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage
from streamds.transforms.compose import warn_of_wrong_layout
from streamds.workers.executor import ExecutorChoice
from streamds.workers.fusion import Fusion
from streamds.workers.steps import Steps


class Map(Forgiving, Carrier):
    name = "Map"
    role = "map"
    offload: bool | None = None  # For a map that was pickled before it had one.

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
        offload: bool | None = None,
        ordered: bool = True,
        rate_limit: float | None = None,
        retry_on: Any = None,
        on_error: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(source)
        self.steps = Steps(operations, "boxed again")
        self.operations = self.steps.operations
        warn_of_wrong_layout(self.operations)
        self.input_columns = checks.optional_column_names("input_columns", input_columns)
        self.output_columns = checks.optional_column_names("output_columns", output_columns)
        self.num_parallel_workers = checks.workers(num_parallel_workers)
        self.callbacks = checked_callbacks(callbacks)
        self.set_executor(executor, executor_options, python_multiprocessing)
        self.set_failures(error_samples_mode, error_budget, on_error)
        self.set_tries(retries, retry_backoff, retry_on, rate_limit, timeout)
        self.ordered = checks.flag("ordered", ordered)
        if self.callbacks and not ordered:
            raise ValueError("callbacks follow the rows in their order, so they need ordered=True")
        self.offload = None if offload is None else checks.flag("offload", offload)

    def columns(self, inputs: list[Names]) -> Names:
        taken, made = self.taken_and_made(inputs[0])
        require_columns(taken, inputs[0])
        return columns_after(inputs[0], taken, made)

    def carried(self, column: str, before: Names) -> str | None:
        taken, made = self.taken_and_made(before)
        return column if taken and column not in (*taken, *made) else None

    def is_offloaded(self, settings: Settings) -> bool:
        """Whether it would leave its last steps to a device."""
        return settings.auto_offload if self.offload is None else self.offload

    def row_map(self) -> OneToOne:
        return OneToOne() if self.ordered else AsFinished()

    def run_state(self) -> RunState:
        return Hooks(self.callbacks) if self.callbacks else RunState()

    def chunks(self, current: Pass) -> Chunks:
        stage = current.stage
        work = stage.stand_in or self

        def apply(rows: Chunks, keeps_order: KeepsOrder = None) -> Chunks:
            def mapped(rows: Chunks) -> Chunks:
                return work.apply(current, rows, *self._parts(stage), keeps_order)

            return current.once_named(rows, lambda rows: around_hits(current, rows, mapped))

        hints = self._hints(current) if stage.columns else Hints()
        if self.is_unordered(current):
            return as_finished(current, Hints(hints.unread), apply)
        if not self.callbacks or current.request.is_query:
            return apply(current.read(hints))
        hooks: Hooks = stage.state
        return hooks.around(current, hints, apply)

    def _hints(self, current: Pass) -> Hints:
        (taken, _, kept), hints = self._parts(current.stage), current.request.hints
        # Only a thread may read a file, so async steps need their cells read already.
        unread = hints.unread.intersection(kept).union(() if self.steps.is_async else taken)
        unread = frozenset() if self.on_error else unread  # That gets the whole row.
        only_read = frozenset(() if self.steps.has_python_code else taken).difference(kept)
        return Hints(
            unread,
            hints.batched.intersection(kept),
            hints.batch_size,
            only_read,
            self._fusion(current),
        )

    def _fusion(self, current: Pass) -> Fusion | None:
        """Only for a plain function of a source's only column, where any thread may call it."""
        stage, rows, (source,) = current.stage, current.rows, current.stage.inputs
        options = self.callbacks, self.retries, self.timeout, self.rate_limit, self.on_error
        has_options = any(options) or stage.error_policy is not None
        is_plain = self.steps.has_python_code and not (has_options or self.steps.is_async)
        is_free = stage.workers.executor == "thread" and stage.workers.spec.is_tunable
        is_alone = not (source.inputs or stage.stand_in or current.request.cache)
        sees_all = rows.start == 0 and rows.where is None
        if (
            is_plain
            and is_free
            and is_alone
            and sees_all
            and len(source.columns + stage.columns) == 2
        ):
            return Fusion(current, self.steps.function(None, boxed=False), self.steps.name)
        return None

    def _parts(self, stage: Stage) -> tuple[Names, Names, Names]:
        """The columns that it takes, those that it makes, and those that it keeps."""
        taken, made = self.taken_and_made(stage.inputs[0].columns)
        return taken, made, tuple(name for name in stage.columns if name not in made)

    def taken_and_made(self, before: Names) -> tuple[Names, Names]:
        taken = self.input_columns or before[:1]
        return taken, self.output_columns or taken
