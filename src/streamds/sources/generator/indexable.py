"""A user's object with ``__getitem__`` and ``__len__``, as a source."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from streamds.core.chunk import Chunk
from streamds.core.columns import Column
from streamds.core.digests import sample_digest
from streamds.core.error_policy import ErrorPolicy
from streamds.core.locks import CopyableLock
from streamds.core.settings import Settings
from streamds.graph.node import Chunks
from streamds.graph.parts import WorkerSpec
from streamds.runtime.passes import Pass
from streamds.samplers.arguments import Sampling
from streamds.samplers.chain import SamplerChain
from streamds.sources.generator.row_shape import RowShape
from streamds.sources.shared.indexed import IndexedSource, items_of
from streamds.workers.calls import Calls
from streamds.workers.executor import ExecutorSpec
from streamds.workers.forking import forking
from streamds.workers.steps import Steps


class UserIndexable(IndexedSource):
    name = "Generator"
    role = "source"

    def __init__(
        self,
        source: Any,
        shape: RowShape,
        sampling: Sampling,
        num_parallel_workers: int | None,
        spec: ExecutorSpec,
    ) -> None:
        super().__init__(shape.names, sampling)
        self.source = source
        self.shape = shape
        self.num_parallel_workers = num_parallel_workers
        self.spec = spec
        self._one_at_a_time = CopyableLock()  # A zip, or two iterators, have a thread each.

    def own_arguments(self) -> dict[str, Any]:
        spec = self.spec
        unless_default = {
            "executor": spec.executor,
            "executor_options": spec.options,
            "python_multiprocessing": None if spec.prefers_processes else False,
        }
        return {
            **self.shape.arguments(self.source),
            "num_parallel_workers": self.num_parallel_workers,
            **{name: value for name, value in unless_default.items() if value is not None},
        }

    def run_state(self) -> SamplerChain:
        chain = super().run_state()
        chain.starts_on_demand = True
        return chain

    def data_summary(self) -> dict[str, Any]:
        if type(self.source) not in (list, tuple, range, np.ndarray):  # Reading would run code.
            return super().data_summary()
        return {**super().data_summary(), "digest of the data": sample_digest(self.source)}

    def count(self) -> int:
        return len(self.source)

    def workers(self, settings: Settings) -> WorkerSpec:
        steps, asked = self._steps, self.num_parallel_workers
        if self.spec.executor in (None, "thread"):
            count = asked or 1  # A user's object is never shared unasked.
        else:
            count = asked or self.spec.executor_workers or settings.threads
        calls, executor = count if steps.is_async else None, self.spec.kind(steps, count, settings)
        forks = forking(executor, steps, settings)
        return WorkerSpec(count, calls, executor, is_parallel=True, before_threads=forks)

    def error_policy(self, settings: Settings) -> ErrorPolicy | None:
        return settings.error_policy()

    def read(self, current: Pass, pieces: Chunks) -> Chunks:
        guard = self._guard(current)
        calls = Calls(self._steps, self.spec, _indices, self.shape.outputs(), guard=guard)
        return self.shape.columns(current, calls.over(current, pieces))

    def _guard(self, current: Pass) -> Callable[[], AbstractContextManager[Any]]:
        stage = current.stage
        return lambda: self._one_at_a_time if stage.workers.concurrency == 1 else nullcontext()

    @property
    def _steps(self) -> Steps:
        # Not kept: in a deep copy, a list's bound method would still read the original.
        return Steps(self.source.__getitem__)


def _indices(piece: Chunk) -> list[Column]:
    return [items_of(piece).tolist()]
