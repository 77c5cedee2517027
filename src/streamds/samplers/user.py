"""A user's Sampler subclass, or any iterable of indices, as a link in a chain."""

import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from streamds.core.cells import Array
from streamds.core.digests import digest_of
from streamds.core.errors import InputError
from streamds.core.order import Order
from streamds.graph.restart_points import RestartPoint
from streamds.runtime.passes import Pass
from streamds.runtime.user_state import Reading, UserState, has_state
from streamds.samplers.base import Keys, Sampler
from streamds.samplers.indices import index_array, require_in_range
from streamds.samplers.setup import SamplerSetup

# Few, so that a slow sampler does not hold up the first row.
FIRST_INDICES = 16

_OTHER_ORDER = (
    "its sampler gives another order than when the state was saved, so rows would be repeated and "
    "lost; make the order follow a seed and the epoch, give the sampler state_dict and "
    "load_state_dict, or use shuffle=True"
)


class IterableSampler(Sampler):
    """Holds an iterable of indices, such as a list or one of torch's samplers."""

    def __init__(self, indices: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        if isinstance(indices, Iterator):  # It can be read only once, so keep what it gives.
            indices = index_array(itertools.islice(indices, self.num_samples))
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return iter(self.indices)


class UserPicker:
    """One run's use of a user's sampler, which is the `number`-th of those in its chain.

    Attributes:
        state: What it takes to make the sampler give an order again.
    """

    shard: tuple[int, ...] = ()

    def __init__(self, sampler: Any, number: int) -> None:
        self.sampler = sampler
        self._number = number
        self._owner = sampler.indices if isinstance(sampler, IterableSampler) else sampler
        self.is_a_list = isinstance(self._owner, list | tuple | range | np.ndarray)
        self.state = UserState(self._owner) if has_state(self._owner) else SamplerSetup(self._owner)

    def size(self, count: int) -> int | None:
        self.sampler.dataset_size = count
        if not isinstance(self._owner, Sized):
            return None
        length = len(self._owner)
        return min(length, self.sampler.num_samples or length)

    def order(self, count: int, keys: Keys) -> Order:
        indices = index_array(self.indices(count, keys, can_seek=False)[1])
        require_in_range(indices, count)
        return Order.of(indices)

    def indices(self, count: int, keys: Keys, *, can_seek: bool) -> tuple[int, Iterator[Any]]:
        """One pass, unchecked, and the position that it starts at. It may have no end."""
        sampler, current = self.sampler, keys.current
        sampler.dataset_size = count
        if current is None:
            position, indices = 0, iter(sampler)
        elif isinstance(self.state, UserState):
            position, indices = self._by_state(self.state, current, can_seek)
        else:
            position, indices = 0, self._by_replay(self.state, current)
        if sampler.num_samples:
            indices = itertools.islice(indices, sampler.num_samples - position)
        elif isinstance(self._owner, Sized) and not isinstance(self.state, UserState):
            indices = _up_to_length(indices, self._owner, current)
        return position, self._then_reset(indices, keys)

    def _by_state(
        self, state: UserState, current: Pass, can_seek: bool
    ) -> tuple[int, Iterator[Any]]:
        name, own, end = str(self._number), current.log.own, self.sampler.num_samples or None

        def keep_first(point: RestartPoint) -> None:
            own.setdefault(name, point.own)

        if can_seek:
            reading = Reading(state, current.start, end, current.note, own)
        else:
            start = RestartPoint(own=own[name]) if name in own else None
            reading = Reading(state, start, end, keep_first, {})
        while reading.begin():
            position, indices = reading.position, reading.watch(iter(self.sampler))
            first = self._first_of(indices, position)
        if reading.is_doubtful or not (position or self._agrees(current, first)):
            raise InputError(_OTHER_ORDER)
        return position, itertools.chain(first.tolist(), indices)

    def _by_replay(self, setup: SamplerSetup, current: Pass) -> Iterator[Any]:
        name, own = str(self._number), current.log.own
        saved = own.get(name)
        # The user may have set the epoch already, in terms of their own.
        for sets_epoch in False, True:
            with setup.restored(saved, current.request.epoch.agreed_number, sets_epoch) as found:
                indices = iter(self.sampler)
                first = self._first_of(indices, 0)
            if self._agrees(current, first):
                own |= {name: found} if found else {}
                return itertools.chain(first.tolist(), indices)
            if not hasattr(self._owner, "set_epoch"):
                break
        raise InputError(_OTHER_ORDER)

    def _first_of(self, indices: Iterator[Any], position: int) -> Array:
        limit = self.sampler.num_samples or position + FIRST_INDICES
        return self._as_array(itertools.islice(indices, min(FIRST_INDICES, limit - position)))

    def _as_array(self, indices: Iterable[Any]) -> Array:
        return index_array(indices)

    def _agrees(self, current: Pass, first: Array) -> bool:
        return current.log.agrees(self._number, digest_of([first]))

    def _then_reset(self, indices: Iterator[Any], keys: Keys) -> Iterator[Any]:
        yield from indices
        if keys.current is not None and not keys.current.request.is_query:
            self.sampler.reset()


def _up_to_length(indices: Iterator[Any], sampler: Sized, current: Pass | None) -> Iterator[Any]:
    """A sampler's ``len`` ends its pass. It is asked late, as ``__iter__`` may change it."""
    first = list(itertools.islice(indices, 1))
    length, indices = len(sampler), itertools.chain(first, indices)
    yield from itertools.islice(indices, length or None)
    # Asking once more also lets a generator run to its end.
    if list(itertools.islice(indices, 1)) and current is not None:
        message = f"its sampler has more indices than its len() of {length}, which are not used"
        current.stage.warn_once("sampler", message)
