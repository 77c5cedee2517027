"""The order that a source's shuffle, num_samples, num_shards and shard_id arguments ask for."""

from dataclasses import dataclass
from typing import Any

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.samplers.order import Order


def checked_num_samples(value: Any) -> int | None:
    """None for all rows, which 0 also means."""
    return checks.optional_integer("num_samples", value, 0, checks.INT64_MAX) or None


def checked_shard(num_shards: Any, shard_id: Any) -> tuple[int, ...]:
    if num_shards is None and shard_id is None:
        return ()
    if num_shards is None or shard_id is None:
        raise InputError("num_shards and shard_id must be given together")
    count = checks.integer("num_shards", num_shards, 1)
    return count, checks.integer("shard_id", shard_id, 0, count - 1)


@dataclass(frozen=True)
class Keys:
    """The randomness of one pass's order.

    Attributes:
        own: This rank's key.
        agreed: The key that every rank has.
        is_rerun: Whether this rank has used `agreed` before, for an earlier iterator.
    """

    own: int
    agreed: int
    is_rerun: bool


class Sampling:
    def __init__(
        self, shuffle: Any, num_samples: Any, num_shards: Any, shard_id: Any, sampler: Any = None
    ) -> None:
        self.shuffle = True if shuffle is None else checks.flag("shuffle", shuffle)
        self.num_samples = checked_num_samples(num_samples)
        self.shard = checked_shard(num_shards, shard_id)

    def size(self, count: int) -> int:
        return self._share(count).length

    def order(self, count: int, keys: Keys) -> Order:
        share = self._share(count)
        if not self.shuffle:
            return share
        if not self.shard:
            return Order.shuffled(count, keys.own).picked_by(share)
        order = Order.shuffled(count, keys.agreed).picked_by(share)
        return order.picked_by(Order.shuffled(order.length, keys.own)) if keys.is_rerun else order

    def _share(self, count: int) -> Order:
        """Every num_shards-th position, wrapping round so that all shards are equally long."""
        num_shards, shard_id = self.shard or (1, 0)
        share = Order(-(-count // num_shards), lambda p: (p * num_shards + shard_id) % count)
        return share.first(self.num_samples)
