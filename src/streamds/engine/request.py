"""What a consumer asks of an op: which pass, which rows, and how it would like them."""

from dataclasses import dataclass, field, replace
from typing import Self

from streamds.core.selection import Selection


@dataclass(frozen=True)
class Epoch:
    """The randomness of one epoch.

    Ranks must agree on every order below a shard point, although each may draw its own seed and
    count its own iterators. Those orders use the two `agreed` values instead.
    """

    seed: int
    number: int
    agreed_seed: int
    agreed_number: int

    def next(self) -> Self:
        return replace(self, number=self.number + 1, agreed_number=self.agreed_number + 1)


@dataclass(frozen=True)
class Hints:
    """Ways in which an op may save its consumer work. Ignoring them changes no result.

    Attributes:
        unread: Columns whose cells may be left `Unread`.
        batched: Columns that will be stacked as they are, `batch_size` rows at a time.
    """

    unread: frozenset[str] = frozenset()
    batched: frozenset[str] = frozenset()
    batch_size: int = 1


@dataclass(frozen=True)
class Request:
    """One pass over an op's output. `laps` has the lap of each enclosing repeat."""

    epoch: Epoch
    rows: Selection = field(default_factory=Selection)
    hints: Hints = field(default_factory=Hints)
    laps: tuple[int, ...] = ()

    def of(self, rows: Selection, hints: Hints | None = None) -> Self:
        """The same pass, for other rows."""
        return replace(self, rows=rows, hints=hints or Hints())

    def whole(self) -> Self:
        """The same pass, for every row: what an op that cannot seek asks of its input."""
        return self.of(Selection())

    def lap(self, number: int) -> Self:
        return replace(self, laps=(*self.laps, number))
