"""The samplers of one source, applied one after another."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamds.core.cells import Array
from streamds.core.chunk import Origin
from streamds.core.failures import Fault
from streamds.core.order import Order
from streamds.core.randomness import bits
from streamds.graph.parts import RunState
from streamds.graph.selection import Selection
from streamds.samplers.base import BuiltinSampler, Keys, Picker, Sampler, chain_of
from streamds.samplers.indices import count_in_range, index_array, out_of_range
from streamds.samplers.subset import SubsetSampler
from streamds.samplers.uniform import DistributedSampler, RandomSampler, SequentialSampler
from streamds.samplers.user import FIRST_INDICES, UserPicker


class SamplerChain(RunState):
    picker = UserPicker

    def __init__(self, samplers: Sequence[Sampler]) -> None:
        self._links: list[Picker] = []
        self._users: list[UserPicker] = []
        for sampler in itertools.chain.from_iterable(map(chain_of, samplers)):
            # A subclass of a built-in sampler that defines __iter__ counts as the user's own.
            if isinstance(sampler, BuiltinSampler) and not hasattr(sampler, "__iter__"):
                self._links.append(sampler)
            else:
                self._users.append(self.picker(sampler, len(self._users)))
                self._links.append(self._users[-1])
        self.shard = tuple(number for link in self._links for number in link.shard)
        self.leaves_out_at_random = not all(map(_gives_a_fixed_set, self._links))
        self.calls_user_code = bool(self._users)
        self.starts_on_demand = self.calls_user_code

    @property
    def problem(self) -> str | None:  # type: ignore[override]
        return next(filter(None, (user.state.problem for user in self._users)), None)

    async def end_epoch(self, stage: Any, epoch: int) -> None:
        for user in self._users:
            await user.state.end_epoch(stage, epoch)

    def save(self, epoch: int) -> Any:
        saved = [user.state.save(epoch) for user in self._users]
        return saved if any(saved) else None

    def load(self, epoch: int, saved: Any, *, is_in_pass: bool) -> None:
        for user, each in zip(self._users, saved, strict=False):
            if each is not None:
                user.state.load(epoch, each, is_in_pass=is_in_pass)

    @property
    def can_be_dealt(self) -> bool:
        """Whether the last link gives, or shares out, every item of the links before it."""
        *earlier, last = self._links
        if any(link.shard for link in earlier):
            return False
        if type(last) is SequentialSampler:
            return not (last.num_samples or last.start_index)
        if type(last) is RandomSampler:
            return not (last.num_samples or last.replacement)
        return type(last) is DistributedSampler and not last.num_samples

    @property
    def has_fixed_order(self) -> bool:
        return all(map(_has_fixed_order, self._links))

    @property
    def shuffles_last(self) -> bool:
        last = self._links[-1]
        return last.shuffle if isinstance(last, DistributedSampler) else type(last) is RandomSampler

    def size(self, count: int) -> int | None:
        size: int | None = count
        for link in self._links:
            size = None if size is None else link.size(size)
        return size

    def order(self, count: int, keys: Keys) -> Order:
        return self._order_of(len(self._links), count, keys)

    def pieces(
        self, count: int, keys: Keys, rows: Selection, step: int
    ) -> Iterator[tuple[Array, Array]]:
        """Positions and their items, at most `step` at a time."""
        last = self._links[-1]
        if isinstance(last, UserPicker):
            among = self._order_of(len(self._links) - 1, count, keys)
            yield from _streamed(
                among, *last.indices(among.length, keys, can_seek=True), rows, step
            )
            return
        order = self.order(count, keys)
        if not last.shard:  # A shard leaves out what was dealt before it takes its share.
            order = order.after(keys.dealt)
        for positions in rows.before(order.length).positions(step):
            yield positions, order.at(positions)

    def _order_of(self, links: int, count: int, keys: Keys) -> Order:
        order = Order.natural(count)
        for index, link in enumerate(self._links[:links]):
            link_keys = replace(keys, labels=_labels_in(order, keys))
            # An order that ranks have begun stays theirs, even if no shard is left.
            if keys.dealt or any(later.shard for later in self._links[index + 1 :]):
                link_keys = replace(link_keys, own=keys.agreed, is_rerun=False)
            if link is not self._links[-1]:
                link_keys = replace(link_keys, dealt=0)
            if index:
                own, agreed = bits(link_keys.own, index), bits(link_keys.agreed, index)
                link_keys = replace(link_keys, own=own, agreed=agreed)
            order = order.picked_by(link.order(order.length, link_keys))
        return order


def _gives_a_fixed_set(link: Picker) -> bool:
    if isinstance(link, RandomSampler):
        return not (link.num_samples or link.replacement)
    return isinstance(link, SequentialSampler | SubsetSampler) and not link.num_samples


def _has_fixed_order(link: Picker) -> bool:
    if isinstance(link, UserPicker):
        return link.is_a_list
    if type(link) is DistributedSampler:
        return not link.shuffle
    return type(link) in (SequentialSampler, SubsetSampler)


def _labels_in(order: Order, keys: Keys) -> Callable[[str], Array]:
    return lambda column: keys.labels(column)[order.items()]


def _streamed(
    among: Order, start: int, indices: Iterator[Any], rows: Selection, step: int
) -> Iterator[tuple[Array, Array]]:
    """A user's sampler is read a little at a time, since it may have no end."""
    indices = itertools.islice(indices, rows.end and rows.end - start)
    while len(picks := index_array(itertools.islice(indices, min(start + FIRST_INDICES, step)))):
        good = count_in_range(picks, among.length)
        positions = np.arange(start, start + good)
        start += good
        if (wanted := rows.contains(positions)).any():
            yield positions[wanted], among.at(picks[:good][wanted])
        if good < len(picks):
            raise Fault(out_of_range(picks[good], among.length), start, Origin())
