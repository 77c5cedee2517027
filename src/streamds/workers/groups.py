"""Several rows that go to a worker as one cell."""

from dataclasses import dataclass
from typing import Any

from streamds.core.chunk import Chunk

GROUP = "group"
"""The name of the column that holds them."""


@dataclass(frozen=True)
class Group:
    """`context` is whatever else the op tells its worker."""

    pieces: list[Chunk]
    context: Any

    @property
    def nbytes(self) -> int:
        return sum(piece.nbytes for piece in self.pieces)
