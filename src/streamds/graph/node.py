"""The Node: an inert description of one op, and the contract that every op fulfils."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterable, Iterator
from typing import Any, ClassVar, TypeAlias

from streamds.core.chunk import Chunk
from streamds.core.error_policy import ErrorPolicy
from streamds.core.errors import InputError
from streamds.core.settings import Settings
from streamds.graph.parts import Role, RunState, WorkerSpec
from streamds.graph.row_maps import RowMap

Chunks: TypeAlias = AsyncGenerator[Chunk, None]
Names: TypeAlias = tuple[str, ...]

MAX_DEPTH = 128


class Node(ABC):
    """One op of a graph. It checks its arguments when built and holds no state of any run."""

    name: ClassVar[str]
    inline: ClassVar[bool] = False
    """Whether it runs in its consumer's task, with no queue. For ops that touch no cells."""
    role: ClassVar[Role | None] = None
    """What the user's code in it is for, which decides the profiler's advice."""

    def __init__(self, *inputs: "Node") -> None:
        self.inputs = inputs
        self.depth: int = 1 + max((node.depth for node in inputs), default=0)
        if self.depth > MAX_DEPTH:
            raise ValueError(f"a pipeline may be at most {MAX_DEPTH} ops deep")

    @abstractmethod
    def chunks(self, current: Any) -> Chunks:
        """Yield the rows of the `current` ``runtime.Pass``, in order, each under its position.

        It must yield the rows in ``current.rows``, and may yield others, which the engine discards.
        """

    def columns(self, inputs: list[Names]) -> Names:
        """The output's column names, given the inputs', or none if only its first row can tell.

        A source's runs on a thread, so it may block.
        """
        return inputs[0]

    def row_map(self) -> RowMap:
        """How its rows relate to its inputs'."""
        return RowMap()

    def workers(self, settings: Settings) -> WorkerSpec:
        """What runs its functions."""
        return WorkerSpec()

    def error_policy(self, settings: Settings) -> ErrorPolicy | None:
        """What to do about a row that fails, unless that is to raise."""
        return None

    def run_state(self) -> RunState:
        """What its stage keeps, as ``stage.state``, from one pass to the next."""
        return RunState()

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, root first."""
        yield self
        for node in self.inputs:
            yield from node.walk()


def require_columns(wanted: Iterable[str], available: Names) -> None:
    for name in wanted:
        if name not in available:
            raise InputError(f"there is no column {name!r}; the columns are {list(available)}")
