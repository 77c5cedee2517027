"""What the ops that call users' functions on every row share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

from streamds.core import checks
from streamds.core.callables import accepts
from streamds.core.cells import copy_cell
from streamds.core.chunk import Chunk
from streamds.core.error_policy import ErrorPolicy, ErrorSamplesMode
from streamds.core.settings import Settings
from streamds.graph.node import Chunks, Names, Node
from streamds.graph.parts import WorkerSpec
from streamds.operators.shared.plain_rows import plain_rows
from streamds.operators.shared.unordered import KeepsOrder
from streamds.runtime.passes import Pass
from streamds.runtime.trio_callers import awaited_if_async
from streamds.workers.calls import Calls
from streamds.workers.executor import ExecutorChoice, ExecutorSpec
from streamds.workers.for_callers import Withdrawn
from streamds.workers.forking import forking
from streamds.workers.retries import Retries
from streamds.workers.row_buffer import Outputs
from streamds.workers.steps import Steps


class PerRow(Node):
    """The base of ops that call users' functions in parallel."""

    own_steps: ClassVar[int] = 0
    """How many of its last steps are not the user's, and so are left out of reports."""

    steps: Steps
    num_parallel_workers: int | None
    spec = ExecutorSpec()

    def set_executor(self, executor: Any, options: Any, python_multiprocessing: Any) -> None:
        """Check and keep the arguments that say where the steps run."""
        self.spec = ExecutorSpec.checked(self.steps, executor, options, python_multiprocessing)
        self.executor_options = self.spec.options
        self.python_multiprocessing = self.spec.prefers_processes

    @property
    def executor(self) -> ExecutorChoice:
        return self.spec.executor

    def workers(self, settings: Settings) -> WorkerSpec:
        asked, steps = self.num_parallel_workers, self.steps
        threads = asked or self.spec.executor_workers or settings.threads
        kind = self.spec.kind(steps, asked, settings)
        return WorkerSpec(
            # With async steps, the workers are calls in flight, and there may be hundreds.
            threads=min(threads, settings.threads) if steps.is_async else threads,
            calls=(asked or settings.async_calls) if steps.is_async else None,
            executor=kind,
            before_threads=forking(kind, steps, settings),
            is_parallel=True,
            is_tunable=asked is None,
            functions=steps.names[: len(steps.names) - self.own_steps],
        )

    def apply(
        self,
        current: Pass,
        pieces: Chunks,
        taken: Names,
        made: Names,
        kept: Names,
        keeps_order: KeepsOrder = None,
    ) -> Chunks:
        """Give the `taken` columns to the steps, and yield the `made` ones beside the `kept`."""
        calls = self.calls(current, taken, Outputs(made, kept, step=self.steps.name))
        return replace(calls, keeps_order=keeps_order).over(current, pieces)

    def calls(self, current: Pass, taken: Names, outputs: Outputs) -> Calls:
        """Its steps on the `taken` columns, with its executor."""
        # A function that only judges a column may still write into it.
        needs_copies = not set(taken).isdisjoint(outputs.kept)
        return Calls(
            self.steps,
            self.spec,
            lambda piece: [piece.columns[name] for name in taken],
            outputs,
            copier=copy_cell if needs_copies else None,
            inputs=taken,
        )


class Forgiving(PerRow):
    """One whose calls may be slow or flaky. It can retry, skip or replace a row that fails."""

    # For an op that was pickled before it had these.
    ordered = True
    on_error: Callable[..., Any] | None = None
    retry_on: Any = None
    rate_limit: float | None = None

    def set_failures(self, mode: Any, budget: Any, on_error: Any) -> None:
        """Check and keep the arguments that say what happens to such a row."""
        self.error_samples_mode = mode
        if mode is not None:
            checks.member("error_samples_mode", mode, ErrorSamplesMode)
        if on_error is not None and not accepts(checks.function("on_error", on_error), 2):
            raise TypeError("on_error must take two arguments, the row and the exception")
        self.on_error = on_error
        self.error_budget = checks.optional_integer("error_budget", budget, 0)
        if budget is not None and not (mode or (on_error and mode is None)):
            raise ValueError(
                "error_budget needs an error_samples_mode of SKIP or REPLACE beside it"
            )

    def set_tries(
        self, retries: Any, retry_backoff: Any, retry_on: Any, rate_limit: Any, timeout: Any
    ) -> None:
        """Check and keep the arguments that say when a call is made, and given up."""
        self.tries = Retries.checked(retries, retry_backoff, retry_on, rate_limit)
        self.retries, self.retry_backoff = self.tries.count, retry_backoff
        self.retry_on, self.rate_limit = retry_on, rate_limit
        self.timeout = None if timeout is None else checks.positive("timeout", timeout, 1e6)

    def error_policy(self, settings: Settings) -> ErrorPolicy | None:
        mode = self.error_samples_mode
        if mode is None and self.on_error is not None:
            mode = settings.error_samples_mode or ErrorSamplesMode.SKIP
        if (policy := settings.error_policy(mode, self.error_budget)) is None:
            return None
        is_flaky = bool(self.on_error or self.retry_on or self.rate_limit or not self.ordered)
        return policy._replace(
            warns=self.on_error is None, resumes_afresh=policy.resumes_afresh or is_flaky
        )

    def is_unordered(self, current: Pass) -> bool:
        return current.request.is_service or not (self.ordered or current.has_fixed_order)

    def calls(self, current: Pass, taken: Names, outputs: Outputs) -> Calls:
        """With its retries, timeout and `on_error` too."""
        calls = super().calls(current, taken, outputs)
        return replace(
            calls,
            outputs=replace(outputs, on_error=self._tell if self.on_error else None),
            # A try that fails may have written into the row.
            copier=copy_cell if self.retries or self.on_error else calls.copier,
            retries=self.tries,
            timeout=self.timeout,
            one_by_one=self.tries.pacer is not None or self.is_unordered(current),
        )

    async def _tell(self, current: Pass, cause: BaseException, row: Chunk) -> None:
        function = self.on_error
        if function is None or current.request.is_query or isinstance(cause, Withdrawn):
            return
        (plain,) = plain_rows(row, current.stage.inputs[0].columns)
        try:
            await awaited_if_async(await current.call(function, plain, cause))
        except Exception as error:
            raise current.row_failure(error, row, 0, "on_error") from None


def columns_after(before: Names, taken: Names, made: Names) -> Names:
    """As many outputs as inputs take their places. Otherwise they come first."""
    untouched = [name for name in before if name not in taken and name not in made]
    if len(made) != len(taken):
        return (*made, *untouched)
    renamed = dict(zip(taken, made, strict=True))
    return tuple(renamed.get(name, name) for name in before if name in taken or name in untouched)
