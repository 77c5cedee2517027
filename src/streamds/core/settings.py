"""The process-wide defaults behind ``streamds.config``. A run keeps the snapshot it began with."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from streamds.core.error_policy import ErrorPolicy, ErrorSamplesMode
from streamds.core.machine import usable_cores

# Threads share one interpreter lock; past this many they mostly wait for it.
_MOST_DEFAULT_THREADS = 16
_DEFAULT_ASYNC_CALLS = 16


@dataclass(frozen=True)
class Settings:
    seed: int | None = None
    seed_version: int = 0  # Counts set_seed calls, so that repeating a seed also starts afresh.
    prefetch_size: int = 16
    workers: int | None = None
    callback_timeout: int = 60
    sampling_interval: int = 1000
    memory_budget: int = 512 * 2**20
    shares_memory: bool = True
    error_samples_mode: ErrorSamplesMode = ErrorSamplesMode.RETURN
    error_budget: int | None = None
    has_watchdog: bool = True
    stall_timeout: float = 300
    auto_offload: bool = False
    start_method: str = "spawn"
    resumes_afresh: bool = False  # See `ErrorPolicy`.
    ignores_timing: bool = False  # For a run whose rows other ranks must make in the same order.

    @property
    def threads(self) -> int:
        return self.workers or min(usable_cores(), _MOST_DEFAULT_THREADS)

    @property
    def async_calls(self) -> int:
        return self.workers or _DEFAULT_ASYNC_CALLS

    def error_policy(
        self, mode: ErrorSamplesMode | None = None, budget: int | None = None
    ) -> ErrorPolicy | None:
        """The one in force for an op that may have a mode and a budget of its own."""
        mode = self.error_samples_mode if mode is None else mode
        budget = self.error_budget if budget is None else budget
        if mode is ErrorSamplesMode.RETURN:
            return None
        return ErrorPolicy(mode, budget, resumes_afresh=self.resumes_afresh)


_current = Settings()


def current() -> Settings:
    return _current


def update(**changes: Any) -> None:
    global _current
    _current = dataclasses.replace(_current, **changes)
