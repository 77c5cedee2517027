"""Where a stage stands in its graph, and the random keys that follow from that."""

from typing import NamedTuple

from streamds.core.randomness import NO_DRAWS, derive_key
from streamds.graph.request import Request
from streamds.graph.row_maps import RowMap


class StageInfo(NamedTuple):
    """Where a stage stands in its graph, which decides its name and its randomness.

    Attributes:
        id: Its number in a root-first walk.
        stream: Its node's number, leaves first, so that adding ops later changes nothing before.
        use: How many passes over the same node come before it, as in ``a + a``.
        shards: The shards of the ops at or below it.
        scope: Which isolated part of the graph `stream` and `use` count within.
        thread_group: Stages that have the same one, and the same kind of workers, share threads.
        below_shard: Whether an op above it picks one rank's rows.
        is_paired: Whether an op above it matches its rows with others by position.
        may_leave_gaps: Whether that op would see a gap among its rows, and drop the pair.
        has_fixed_order: Whether an op above it knows its rows by their positions, as a zip, a
            shard, a split and a cache do. Timing must then not decide them.
        row_map: Its node's, as it was when the run was planned.
    """

    id: int
    row_map: RowMap
    stream: int
    use: int
    shards: tuple[int, ...]
    scope: tuple[int, ...]
    thread_group: tuple[int, ...]
    below_shard: bool
    is_paired: bool
    may_leave_gaps: bool
    has_fixed_order: bool

    @property
    def salt(self) -> tuple[int, ...]:
        """Makes per-row draws differ between ranks, and between scopes."""
        return (*self.shards, *self.scope)

    def row_key(self, request: Request) -> int:
        """The key of a pass's per-row draws."""
        if request.cache is not None:
            return NO_DRAWS
        if self.row_map.by_content and self.must_agree(request):
            return self.order_key(request)
        epoch, laps = request.epoch, request.laps + request.own_laps
        return self._key("rows", epoch.seed, epoch.number, laps, self.salt)

    def order_key(self, request: Request, *, agreed: bool = False) -> int:
        """The key of a pass's order. An `agreed` one is the same on every rank."""
        seed, number = self.order_epoch(request, agreed=agreed)
        own_laps = () if agreed or self.must_agree(request) else request.own_laps
        return self._key("order", seed, number, request.order_laps + own_laps, ())

    def must_agree(self, request: Request) -> bool:
        """Whether a shard or a split above picks from its rows by position."""
        return self.below_shard or request.frozen is not None

    def order_epoch(self, request: Request, *, agreed: bool = False) -> tuple[int, int]:
        """The seed and the epoch number that a pass's order follows."""
        epoch = request.epoch
        if request.frozen is not None:
            return request.frozen[0], 0
        if agreed or self.below_shard:
            return epoch.agreed_seed, epoch.agreed_number
        return epoch.seed, epoch.number

    def _key(
        self, purpose: str, seed: int, epoch: int, laps: tuple[int, ...], salt: tuple[int, ...]
    ) -> int:
        return derive_key(purpose, seed, self.stream, epoch, self.use, laps, salt)
