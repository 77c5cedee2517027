"""Restart points: where an op can start again, when arithmetic cannot seek."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from streamds.core.cells import Array

PassKey: TypeAlias = tuple[int, int]
"""Which of the passes below an op: the index of the input, and the lap.

The index after the last input's is for subpipelines, whose lap is the row that each is made from.
"""


class RestartPoint(NamedTuple):
    """To give its rows from `output` on, an op needs nothing but this and its inputs' rows.

    Attributes:
        inputs: The position of the next row of each input.
        held: The earlier rows of its first input that it had taken and not yet given.
        own: Any JSON data of the op's, which must not be changed afterwards.
        sources: For an op with one input and no more to note, its `inputs` at `output` and at each
            position after that. One point then serves a whole chunk.
    """

    output: int = 0
    inputs: Sequence[int] = ()
    held: Sequence[int] = ()
    own: Any = None
    sources: Array | None = None

    def nearest(self, position: int) -> "RestartPoint":
        """The latest point that this one stands for, at or before `position`."""
        if self.sources is None:
            return self
        index = min(position - self.output, len(self.sources) - 1)
        return RestartPoint(self.output + index, [int(self.sources[index])])
