"""Which epoch's randomness a dataset's next iterator starts with."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from streamds.core.randomness import fresh_seed
from streamds.core.settings import Settings
from streamds.engine.request import Epoch

# Unseeded ranks cannot draw a seed and still agree on how rows are shared out.
_UNSEEDED_AGREED_SEED = 0

_calls_to_set_epoch = itertools.count(1)


@dataclass
class Tally:
    """How many epochs a dataset's iterators have used since its seed or epoch was last set."""

    seed: int | None
    first: int
    used: int = 0

    def next_epoch(self) -> Epoch:
        if self.seed is None:
            return Epoch(fresh_seed(), self.first + self.used, _UNSEEDED_AGREED_SEED, self.first)
        return Epoch(self.seed, self.first + self.used, self.seed, self.first)

    def mark_used(self, epoch: int) -> None:
        self.used = max(self.used, epoch + 1 - self.first)


class EpochClock:
    """A dataset's epoch. It follows the latest `set` on it or on any dataset it was built from."""

    def __init__(self, parents: Sequence["EpochClock"] = ()) -> None:
        # Flat, so that a long chain of datasets needs no deep recursion.
        self._lineage: list[_Setting] = [_Setting()]
        self._lineage += dict.fromkeys(each for parent in parents for each in parent._lineage)
        self._tally = Tally(None, 0)
        self._tally_began: tuple[int, int] | None = None

    def set(self, epoch: int) -> None:
        self._lineage[0].epoch = epoch
        self._lineage[0].when = next(_calls_to_set_epoch)

    def tally(self, settings: Settings) -> Tally:
        latest = max(self._lineage, key=lambda setting: setting.when)
        if self._tally_began != (settings.seed_version, latest.when):
            self._tally_began = (settings.seed_version, latest.when)
            self._tally = Tally(settings.seed, latest.epoch)
        return self._tally


@dataclass(eq=False)
class _Setting:
    epoch: int = 0
    when: int = 0
