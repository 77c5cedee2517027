"""How the results of an op's calls become its rows."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamds.core.chunk import Chunk
from streamds.core.columns import Column
from streamds.engine.failures import unwrap_step
from streamds.engine.node import Names
from streamds.engine.stage import Stage


@dataclass(frozen=True)
class Outputs:
    """The columns that a call's result fills, and those that go with them.

    Attributes:
        made: The columns that the result becomes.
        kept: The input columns that pass through beside them.
        splits: The types of result that hold one value per column.
        step: The function to name in an error, unless that is a `StepError`.
    """

    made: Names
    kept: Names = ()
    splits: tuple[type, ...] = (tuple,)
    step: str | None = None

    def chunk(self, source: Chunk, made: Mapping[str, Column]) -> Chunk:
        return source.with_columns({**{name: source.columns[name] for name in self.kept}, **made})

    def report(self, stage: Stage, error: BaseException, source: Chunk, index: int) -> None:
        """Raise a call's failure, unless the stage tolerates it."""
        cause, step = unwrap_step(error)
        stage.bad_row(cause, source, index, step or self.step)
