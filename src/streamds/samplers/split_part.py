"""The items that a split leaves to one copy of a source."""

import copy
from collections.abc import Sequence

from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.members import MOST_LISTED, Members
from streamds.core.order import Order
from streamds.samplers.base import Keys, Sampler, chain_of
from streamds.samplers.chain import SamplerChain
from streamds.samplers.subset import SubsetSampler
from streamds.samplers.uniform import RandomSampler, SequentialSampler


def split_parts(
    samplers: Sequence[Sampler], count: int, keys: Keys, members: list[Members]
) -> list[SubsetSampler]:
    """For each part, the items at its members' positions in the samplers' order."""
    links = {type(link) for sampler in samplers for link in chain_of(sampler)}
    if count > MOST_LISTED and links <= {RandomSampler, SequentialSampler, _Unlisted}:
        fixed = copy.deepcopy(samplers)
        return [_Unlisted(fixed, count, keys.own, each) for each in members]
    order = SamplerChain(samplers).order(count, keys)
    return [SubsetSampler(order.picked_by(each.order).items()) for each in members]


class _Unlisted(SubsetSampler):
    """Works its items out as they are read, since a list of them would be large."""

    def __init__(self, samplers: Sequence[Sampler], count: int, key: int, members: Members) -> None:
        self._samplers, self._count, self._key, self._members = samplers, count, key, members

    def size(self, count: int) -> int:
        return self._members.length

    def items(self) -> Order:
        order = SamplerChain(self._samplers).order(
            self._count, Keys(self._key, self._key, False, _none)
        )
        return order.picked_by(self._members.order)

    def _all(self, count: int) -> Order:
        if count < self._count:
            raise InputError(f"there were {self._count} items when it was split, and now {count}")
        return self.items()


def _none(column: str) -> Array:
    raise AssertionError("these samplers use no labels")
