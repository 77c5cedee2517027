"""What the ops that call users' functions on every row share."""

from typing import Any, ClassVar

from streamds.core import checks
from streamds.core.cells import copy_cell
from streamds.core.error_policy import ErrorPolicy, ErrorSamplesMode
from streamds.core.settings import Settings
from streamds.graph.node import Chunks, Names, Node
from streamds.graph.parts import WorkerSpec
from streamds.runtime.passes import Pass
from streamds.workers.calls import Calls
from streamds.workers.executor import ExecutorChoice, ExecutorSpec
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
    tries = Retries()
    timeout: float | None = None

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
        self, current: Pass, pieces: Chunks, taken: Names, made: Names, kept: Names
    ) -> Chunks:
        """Give the `taken` columns to the steps, and yield the `made` ones beside the `kept`."""
        return self.calls(taken, Outputs(made, kept, step=self.steps.name)).over(current, pieces)

    def calls(self, taken: Names, outputs: Outputs) -> Calls:
        """Its steps on the `taken` columns, with its executor, retries and timeout."""
        # A function that only judges a column may still write into it, as may a try that fails.
        needs_copies = self.tries.count or not set(taken).isdisjoint(outputs.kept)
        return Calls(
            self.steps,
            self.spec,
            lambda piece: [piece.columns[name] for name in taken],
            outputs,
            copier=copy_cell if needs_copies else None,
            retries=self.tries,
            timeout=self.timeout,
            inputs=taken,
        )


class Forgiving(PerRow):
    """One that can retry, skip or replace a row that fails."""

    def set_failures(
        self, mode: Any, budget: Any, retries: Any, retry_backoff: Any, timeout: Any
    ) -> None:
        """Check and keep the arguments that say what happens to such a row."""
        self.error_samples_mode = mode
        if mode is not None:
            checks.member("error_samples_mode", mode, ErrorSamplesMode)
        self.error_budget = checks.optional_integer("error_budget", budget, 0)
        if budget is not None and not mode:
            raise ValueError(
                "error_budget needs an error_samples_mode of SKIP or REPLACE beside it"
            )
        self.tries = Retries.checked(retries, retry_backoff)
        self.retries, self.retry_backoff = self.tries.count, retry_backoff
        self.timeout = None if timeout is None else checks.positive("timeout", timeout, 1e6)

    def error_policy(self, settings: Settings) -> ErrorPolicy | None:
        return settings.error_policy(self.error_samples_mode, self.error_budget)


def columns_after(before: Names, taken: Names, made: Names) -> Names:
    """As many outputs as inputs take their places. Otherwise they come first."""
    untouched = [name for name in before if name not in taken and name not in made]
    if len(made) != len(taken):
        return (*made, *untouched)
    renamed = dict(zip(taken, made, strict=True))
    return tuple(renamed.get(name, name) for name in before if name in taken or name in untouched)
