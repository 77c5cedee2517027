"""The arguments that say where an op's functions run."""

import os
from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

from streamds.core import checks
from streamds.core.settings import Settings
from streamds.workers.steps import Steps

ExecutorChoice: TypeAlias = Literal["thread", "process", "ray"] | Executor | None

_NAMES = ("thread", "process", "ray")
_ALLOWED = '"thread", "process", "ray" or a concurrent.futures.Executor'
_RAY_OPTIONS = (
    "accelerator_type",
    "label_selector",
    "memory",
    "num_cpus",
    "num_gpus",
    "resources",
    "runtime_env",
    "scheduling_strategy",
)


@dataclass(frozen=True)
class ExecutorSpec:
    """`prefers_processes` is MindSpore's ``python_multiprocessing``, which gives way to threads."""

    executor: ExecutorChoice = None
    options: Mapping[str, Any] | None = None
    prefers_processes: bool = False

    @classmethod
    def checked(
        cls, steps: Steps, executor: Any, options: Any, python_multiprocessing: Any
    ) -> Self:
        if not (isinstance(executor, Executor | None) or executor in _NAMES):
            refusal = checks.wrong_value if isinstance(executor, str) else checks.wrong_type
            raise refusal("executor", _ALLOWED, executor)
        if steps.is_async and executor not in (None, "thread"):
            raise ValueError("async functions run on the event loop, and take no executor")
        if executor == "process" and os.name != "posix":
            raise ValueError('executor="process" needs Linux or macOS; pass an Executor instead')
        wish = checks.flag("python_multiprocessing", python_multiprocessing)
        return cls(executor, _checked_options(executor, options), wish)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # A copy of a dataset shares its user's Executor.

    def kind(self, steps: Steps, workers: int | None, settings: Settings) -> str:
        """As `WorkerSpec.executor` has it."""
        if self.executor is not None:
            kind = "thread pool" if isinstance(self.executor, ThreadPoolExecutor) else "executor"
            return self.executor if isinstance(self.executor, str) else kind
        is_worth_it = (workers or settings.workers or 1) > 1 and steps.has_python_code
        is_possible = os.name == "posix" and not steps.is_async
        return "process" if self.prefers_processes and is_worth_it and is_possible else "thread"

    @property
    def executor_workers(self) -> int | None:
        """The size of a user's Executor, which the standard ones keep under this name."""
        count = getattr(self.executor, "_max_workers", None)
        return count if isinstance(count, int) else None


def _checked_options(executor: Any, options: Any) -> dict[str, Any] | None:
    if options is None:
        return None
    if not isinstance(options, Mapping):
        raise checks.wrong_type("executor_options", "a dict", options)
    if executor != "ray":
        raise ValueError('executor_options needs executor="ray"')
    for name in options:
        if name not in _RAY_OPTIONS:
            raise checks.wrong_value("each of executor_options", f"one of {_RAY_OPTIONS}", name)
    return dict(options)
