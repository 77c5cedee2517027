"""What only some ops have."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Self, TypeAlias

Role: TypeAlias = Literal[
    "map",
    "map_rows",
    "pipe",
    "batch",
    "filter",
    "flat_map",
    "source",
    "cache",
    "loader",
    "transfer",
]


class WorkerSpec(NamedTuple):
    """What runs an op's functions.

    Attributes:
        calls: The most async calls in flight, or None if it makes none.
        executor: "thread", "process", "ray", or for a user's own, "thread pool" or "executor".
        is_parallel: Whether its ``num_parallel_workers`` has an effect.
        is_tunable: Whether the engine may choose its threads or calls.
        functions: The names of the functions or transforms that it calls, for reports.
        queue_depth: The rows that its queue holds, if they are outside the host's memory budget.
        before_threads: Is called with its stage on the consumer's thread, before the run has any.
    """

    threads: int = 1
    calls: int | None = None
    executor: str = "thread"
    is_parallel: bool = False
    is_tunable: bool = False
    functions: Sequence[str] = ()
    queue_depth: int | None = None
    before_threads: Callable[[Any], None] | None = None


class RunState:
    """What an op keeps for the length of a run. The hooks are not called for queries."""

    starts_on_demand = False
    """Whether the op calls a user's object, which the user may change between epochs."""
    problem: str | None = None
    """What to warn of when a state is saved."""

    async def begin_epoch(self, stage: Any, epoch: int) -> None:
        pass

    async def end_epoch(self, stage: Any, epoch: int) -> None:
        pass

    def save(self, epoch: int) -> Any:
        """JSON data for a state that is in `epoch`, or None. The run may be going on."""
        return None

    def load(self, epoch: int, saved: Any, *, is_in_pass: bool) -> None:
        """Take that back, before the run starts, which may be within one of the op's passes."""


class OnDemand(RunState):
    starts_on_demand = True


class Carrier:
    """An op that moves some columns without looking at their cells, or stacks them in a batch."""

    def carried(self, column: str, before: tuple[str, ...]) -> str | None:
        """Such a column's name afterwards, or None for any other. `before` may yet be empty."""
        return column


class Shardable(ABC):
    """An op that can pick one rank's rows."""

    @abstractmethod
    def with_shard(self, shard: tuple[int, ...]) -> Self:
        """A copy for that (num_shards, shard_id), or for () one that gives all rows."""


class HoldsState(ABC):
    """An op whose user's object may keep a position, and then serves one iterator at a time."""

    @abstractmethod
    def with_own_object(self) -> Self:
        """A copy, with a copy of any such object."""


class Sampled(ABC):
    """An op that takes a sampler, the one thing about a node that can change."""

    revision = 0
    """Counts those changes."""

    @abstractmethod
    def use_sampler(self, sampler: Any, *, keep_current: bool) -> None: ...
