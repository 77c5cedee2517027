"""The Node: an inert description of one op, and the contract that every op fulfils."""

import copy
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeAlias

from streamds.core.cells import Array
from streamds.core.chunk import Chunk
from streamds.core.error_policy import ErrorPolicy
from streamds.core.errors import InputError
from streamds.core.settings import Settings
from streamds.graph.request import Request

Chunks: TypeAlias = AsyncGenerator[Chunk, None]
Names: TypeAlias = tuple[str, ...]

MAX_DEPTH = 128


@dataclass(frozen=True)
class Size:
    """How many rows a pass gives. For an endless pass, `rows` counts one lap."""

    rows: int
    endless: bool = False
    exact: bool = True  # False when it rests on the len() of a user's iterable.

    def of(self, rows: int) -> Self:
        return replace(self, rows=rows)


class NotSampleable(TypeError, AttributeError):
    """Also an AttributeError, because ported code catches that for the same fault."""


class Node(ABC):
    """One op of a graph. It checks its arguments when built and holds no state of any run."""

    name: ClassVar[str]
    inline: ClassVar[bool] = False
    """Whether it runs in its consumer's task, with no queue. For ops that touch no cells."""
    separates_passes: ClassVar[bool] = False
    """Whether a node that its inputs share makes a new pass, with new randomness, for each."""

    isolates_inputs: ClassVar[bool] = False
    """Whether the orders below it must not depend on the rest of the graph."""
    size_follows_content: ClassVar[bool] = False
    """Whether the number of rows that it gives depends on what is in them."""
    is_parallel: ClassVar[bool] = False
    """Whether its ``num_parallel_workers`` has an effect."""
    one_to_one: ClassVar[bool] = False
    """Whether each row is made from the input's row at the same position."""
    pairs_rows: ClassVar[bool] = False
    """Whether it puts its inputs' rows side by side."""
    seeks_by_length: ClassVar[bool] = False
    """Whether it can seek only if it knows how many rows its inputs have."""

    revision = 0
    """Counts changes to its sampler, the one thing about a node that can change."""
    counted: tuple[object, Size] | None = None
    """The size found by reading every row, with what it held for."""

    def __init__(self, *inputs: "Node") -> None:
        self.inputs = inputs
        self.depth: int = 1 + max((node.depth for node in inputs), default=0)
        if self.depth > MAX_DEPTH:
            raise ValueError(f"a pipeline may be at most {MAX_DEPTH} ops deep")

    @abstractmethod
    def chunks(self, stage: Any, request: Request) -> Chunks:
        """Yield one pass, in order, with each row under its position.

        It must yield the rows in ``request.rows`` and may yield others, which the engine
        discards. So an op that cannot seek reads ``request.whole()`` and is done.
        """

    def columns(self, inputs: list[Names]) -> Names:
        """The output's column names, given the inputs'. Runs on a thread, so it may block."""
        return inputs[0]

    def size(self, inputs: list[Size]) -> Size | None:
        """The output's size, given the inputs', or None if only reading tells. It may block."""
        return None

    def scan_size(self) -> Size | None:
        """A source's size, by a look through its files that is cheaper than reading the rows."""
        return None

    def num_classes(self) -> int | None:
        """How many labels the source can give, if it knows. It may block."""
        return self.inputs[0].num_classes() if self.inputs else None

    def classes(self) -> dict[str, int]:
        """The label of each class name, if the source has names. It may block."""
        return self.inputs[0].classes() if self.inputs else {}

    def rows_per_batch(self) -> int:
        """The size of the latest batch op, or -1 if that varies."""
        return self.inputs[0].rows_per_batch() if self.inputs else 1

    def repeat_count(self) -> int:
        """The count of the latest repeat, or -1 if that is endless."""
        return self.inputs[0].repeat_count() if self.inputs else 1

    def data_files(self) -> Sequence[str]:
        """The files that a source reads, in a stable order. It may block."""
        return ()

    def data_summary(self) -> dict[str, Any]:
        """A few JSON values that change when a source's data does. It may block."""
        return {}

    def use_sampler(self, sampler: Any, *, keep_current: bool) -> None:
        raise NotSampleable(
            f"a sampler needs a source with random access or a concat, and this is a {self.name}"
        )

    def split_into(self, members: list[Array], key: int, shuffled: bool) -> "Sequence[Node] | None":
        """Copies that each give the rows at some positions, or None if only reading can tell.

        `key` stands in for the randomness of the order that the positions refer to.
        """
        below = self.inputs[0].split_into(members, key, shuffled) if self.one_to_one else None
        return None if below is None else [self._over(part) for part in below]

    def _over(self, source: "Node") -> Self:
        twin = copy.copy(self)
        twin.inputs, twin.counted = (source,), None
        return twin

    def run_state(self) -> Any:
        """What its stage keeps, as ``stage.state``, from one pass to the next."""
        return None

    async def epoch_begins(self, stage: Any, request: Request) -> None:  # noqa: B027
        """Called before the first pass of each epoch, though not for queries."""

    async def epoch_ends(self, stage: Any, request: Request) -> None:  # noqa: B027
        """Called after the last pass of each epoch, though not for queries."""

    @property
    def reads_inputs_at_once(self) -> bool:
        """False if it finishes one input before it starts the next, so they can share memory."""
        return True

    @property
    def endless(self) -> bool:
        """Whether an endless repeat keeps it from ending."""
        return any(node.endless for node in self.inputs)

    def check_rereadable(self) -> None:  # noqa: B027
        """Raise if a query that reads rows would use them up."""

    def threads(self, settings: Settings) -> int:
        """The most worker threads it may use."""
        return 1

    def executor_kind(self, settings: Settings) -> str:
        """Where its functions run: "thread", "process", "ray" or "executor"."""
        return "thread"

    def error_policy(self, settings: Settings) -> ErrorPolicy | None:
        """What it does about a row that fails, unless that is to raise."""
        return None

    @property
    def inputs_per_row(self) -> int | None:
        """How many of its input's rows each row is made from, if it takes that many in turn."""
        return 1 if self.one_to_one else None

    def fewest_inputs(self, rows: int) -> int:
        """How many rows each input must have, at the least, for it to give `rows`."""
        return max((rows - 1) * (self.inputs_per_row or 1) + 1, 0)

    def queue_limits(self, settings: Settings, memory: int) -> tuple[int, int]:
        """The most chunks and bytes in its queue, given its share of the memory budget."""
        return settings.prefetch_size, memory

    def most_calls(self, settings: Settings) -> int | None:
        """The most async calls it may have in flight, or None if it makes none."""
        return None

    @property
    def is_tunable(self) -> bool:
        """Whether the engine may choose its threads or calls."""
        return False

    @property
    def functions(self) -> list[str]:
        """The names of the functions or transforms that it calls, for reports."""
        return []

    @property
    def counts_by_reading(self) -> bool:
        """Whether to count its own rows, not its inputs', when their size is unknown."""
        return self.size_follows_content

    @property
    def picks_by_order(self) -> bool:
        """Whether which rows it gives, and not just their order, can follow a random order."""
        return bool(self.shard)

    @property
    def size_follows_chance(self) -> bool:
        """Whether each pass may have another size, so that no count can stand for the next."""
        return any(
            below.picks_by_order
            for node in self.walk()
            if node.size_follows_content
            for below in node.walk()
        )

    @property
    def shard(self) -> tuple[int, ...]:
        """(num_shards, shard_id) if this op picks one rank's rows, else empty."""
        return ()

    @property
    def waits_for_consumer(self) -> bool:
        """Whether it calls a user's object that may be changed between epochs."""
        return False

    @property
    def revisions(self) -> int:
        """The changes to it and to all below it."""
        return sum(node.revision for node in self.walk())

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, root first."""
        yield self
        for node in self.inputs:
            yield from node.walk()


def require_columns(wanted: Iterable[str], available: Names) -> None:
    for name in wanted:
        if name not in available:
            raise InputError(f"there is no column {name!r}; the columns are {list(available)}")
