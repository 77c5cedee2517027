"""The Node: an inert description of one op, and the contract that every op fulfils."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self, TypeAlias

from streamds.core.chunk import Chunk
from streamds.core.errors import InputError
from streamds.core.settings import Settings
from streamds.engine.request import Request

if TYPE_CHECKING:
    from streamds.engine.stage import Stage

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


class Node(ABC):
    """One op of a graph. It checks its arguments when built and holds no state of any run."""

    name: ClassVar[str]
    inline: ClassVar[bool] = False
    """Whether it runs in its consumer's task, with no queue. For ops that touch no cells."""
    reads_inputs_in_turn: ClassVar[bool] = False
    """Whether it finishes one input before the next, which makes each use of a node a new pass."""

    counted: Size | None = None
    """The size found by reading every row, kept so that asking again is free."""

    def __init__(self, *inputs: "Node") -> None:
        self.inputs = inputs
        self.depth: int = 1 + max((node.depth for node in inputs), default=0)
        if self.depth > MAX_DEPTH:
            raise ValueError(f"a pipeline may be at most {MAX_DEPTH} ops deep")

    @abstractmethod
    def chunks(self, stage: "Stage", request: Request) -> Chunks:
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

    def check_rereadable(self) -> None:  # noqa: B027
        """Raise if a query that reads rows would use them up."""

    def threads(self, settings: Settings) -> int:
        """The most worker threads it may use."""
        return 1

    @property
    def counts_by_reading(self) -> bool:
        """Whether to count its own rows, not its inputs', when their size is unknown."""
        return False

    @property
    def shard(self) -> tuple[int, ...]:
        """(num_shards, shard_id) if this op picks one rank's rows, else empty."""
        return ()

    @property
    def waits_for_consumer(self) -> bool:
        """Whether it calls a user's object that may be changed between epochs."""
        return False

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, root first."""
        yield self
        for node in self.inputs:
            yield from node.walk()


def require_columns(wanted: Iterable[str], available: Names) -> None:
    for name in wanted:
        if name not in available:
            raise InputError(f"there is no column {name!r}; the columns are {list(available)}")
