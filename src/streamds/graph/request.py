"""What a consumer asks of an op: which pass, which rows, and how it would like them."""

from asyncio import Future
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

from streamds.core.chunk import Origin
from streamds.core.failures import Failed
from streamds.graph.selection import Selection


@dataclass(frozen=True)
class Epoch:
    """The randomness of one epoch.

    Ranks must agree on every order below a shard point, although each may draw its own seed and
    count its own iterators. Those orders use the two `agreed` values instead.

    Attributes:
        is_format_1: Whether the run comes from a state of that format. It then keeps the two rules
            of its time: each rank always has the same files, and a zip does not drop pairs.
    """

    seed: int
    number: int
    agreed_seed: int
    agreed_number: int
    is_format_1: bool = False

    def next(self) -> Self:
        return replace(self, number=self.number + 1, agreed_number=self.agreed_number + 1)


class Hints(NamedTuple):
    """Ways in which an op may save its consumer work. Ignoring them changes no result.

    Attributes:
        unread: Columns whose cells may be left `Unread`.
        batched: Columns that will be stacked as they are, `batch_size` rows at a time.
        only_read: Columns whose arrays will be neither changed nor passed on, and so may be shared.
        fusion: A ``workers.Fusion``, with which a generator may run the consumer's function too.
        whole_rows: Whether rows that are dicts may stay in one column, whatever their keys.
    """

    unread: frozenset[str] = frozenset()
    batched: frozenset[str] = frozenset()
    batch_size: int = 1
    only_read: frozenset[str] = frozenset()
    fusion: Any = None
    whole_rows: bool = False


class Callers(Protocol):
    """A service's callers. A row's origin tells whose it is."""

    def answer_for(self, origin: Origin) -> Future[Any] | None:
        """What its caller awaits, and cancels on leaving. None if that has happened already."""

    def fail(self, failure: Failed) -> None:
        """Give a row's failure to its caller. The row is then left out."""


@dataclass(frozen=True)
class Request:
    """One pass over an op's output.

    Attributes:
        laps: The lap of each enclosing repeat.
        own_laps: Further laps that other ranks may number differently. Agreed orders ignore them.
        frozen: A seed that every order follows, in place of the epoch's, and the number of
            enclosing laps that orders then ignore. A split needs the same order on every pass.
        is_query: Whether the rows are read only to learn about them.
        one_lap: Whether an endless repeat should stop after one lap, so that it can be counted.
        dealt: How many items of the source's order went to other ranks before this pass began.
        is_last: Whether it is the op's last pass in this epoch.
        rotation: How many further places a source's whole files have gone round the ranks.
        cache: The ``caching.CachedPass`` of the nearest cache above the op, if there is one.
        callers: Those who wait for the rows, if the pass is a service's.
        max_delay: The seconds that a finished row may wait for its chunk to fill.
    """

    epoch: Epoch
    rows: Selection = field(default_factory=Selection)
    hints: Hints = field(default_factory=Hints)
    laps: tuple[int, ...] = ()
    own_laps: tuple[int, ...] = ()
    frozen: tuple[int, int] | None = None
    is_query: bool = False
    one_lap: bool = False
    dealt: int = 0
    is_last: bool = True
    rotation: int = 0
    cache: Any = None
    callers: Callers | None = None
    max_delay: float = 0.025

    @property
    def is_service(self) -> bool:
        return self.callers is not None

    @property
    def order_laps(self) -> tuple[int, ...]:
        return self.laps if self.frozen is None else self.laps[self.frozen[1] :]

    def with_frozen_order(self, seed: int) -> Self:
        return replace(self, frozen=(seed, len(self.laps)))

    def of(self, rows: Selection, hints: Hints | None = None) -> Self:
        """The same pass, for other rows."""
        return replace(self, rows=rows, hints=hints or Hints())

    def next_epoch(self) -> Self:
        return replace(self, epoch=self.epoch.next(), rows=Selection(), dealt=0)

    def lap(self, number: int, *, is_last: bool) -> Self:
        return replace(self, laps=(*self.laps, number), is_last=self.is_last and is_last)
