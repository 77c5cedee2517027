"""Which epoch's randomness a dataset's next iterator starts with."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from streamds.checkpoint.state import IteratorPosition
from streamds.core.randomness import fresh_seed
from streamds.core.settings import Settings
from streamds.graph import facts
from streamds.graph.node import Node
from streamds.graph.request import Epoch
from streamds.runtime import counting

# Unseeded ranks cannot draw a seed and still agree on how rows are shared out.
_UNSEEDED_AGREED_SEED = 0

# From the time, so that a setting also outranks those of a dataset that was pickled earlier.
_calls_to_set_epoch = itertools.count(time.time_ns())


@dataclass
class Tally:
    """How many epochs a dataset's iterators have used since its seed or epoch was last set.

    Attributes:
        step: How many rows, across epochs, iterators pass over until one has been used.
    """

    seed: int | None
    first: int
    used: int = 0
    step: int = 0
    is_format_1: bool = False

    def next_epoch(self) -> Epoch:
        seed = fresh_seed() if self.seed is None else self.seed
        agreed_seed = _UNSEEDED_AGREED_SEED if self.seed is None else self.seed
        return Epoch(seed, self.first + self.used, agreed_seed, self.first, self.is_format_1)

    def mark_used(self, epoch: int) -> None:
        self.used, self.step = max(self.used, epoch + 1 - self.first), 0

    def follow(self, position: IteratorPosition) -> None:
        """Have later iterators go on from a restored one, as they would have from the saved one."""
        epoch = position.epoch
        self.first = max(epoch.agreed_number - position.epochs_done, 0)
        self.used, self.step, self.is_format_1 = epoch.number - self.first, 0, epoch.is_format_1
        if epoch.seed == epoch.agreed_seed:
            self.seed = epoch.seed

    def position_at_step(self, graph: Node, *, is_one_of_many: bool) -> IteratorPosition:
        """Where `step` rows leave one iterator, or the latest of many with an epoch each."""
        first, epochs, rows = self.next_epoch(), 0, self.step
        varies = counting.share_varies(graph) and not is_one_of_many
        while not facts.is_endless(graph):
            size = counting.count_delivered(graph, _later(first, epochs))
            if not 0 < size <= rows:
                break
            whole = 1 if varies else rows // size
            epochs, rows = epochs + whole, rows - whole * size
            if not varies:
                break
        epoch = replace(first, number=first.number + epochs)
        if is_one_of_many:
            return IteratorPosition(epoch, 0, rows)
        return IteratorPosition(_later(first, epochs), epochs, rows)


def _later(first: Epoch, epochs: int) -> Epoch:
    return replace(first, number=first.number + epochs, agreed_number=first.agreed_number + epochs)


class EpochClock:
    """A dataset's epoch. It follows the latest `set` on it or on any dataset it was built from."""

    def __init__(self, parents: Sequence["EpochClock"] = ()) -> None:
        # Flat, so that a long chain of datasets needs no deep recursion.
        self._lineage: list[_Setting] = [_Setting()]
        self._lineage += dict.fromkeys(each for parent in parents for each in parent._lineage)
        self._tally = Tally(None, 0)
        self._tally_began: tuple[int, int] | None = None

    def set(self, epoch: int, step: int = 0) -> None:
        own = self._lineage[0]
        own.epoch, own.step, own.when = epoch, step, next(_calls_to_set_epoch)

    @property
    def latest(self) -> "_Setting":
        return max(self._lineage, key=lambda setting: setting.when)

    def tally(self, settings: Settings) -> Tally:
        latest = self.latest
        if self._tally_began != (settings.seed_version, latest.when):
            self._tally_began = (settings.seed_version, latest.when)
            self._tally = Tally(settings.seed, latest.epoch, step=latest.step)
        return self._tally


@dataclass(eq=False)
class _Setting:
    epoch: int = 0
    step: int = 0
    when: int = 0
