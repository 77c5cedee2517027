"""The sampler that a source's arguments ask for."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.errors import InputError
from streamds.samplers.base import BuiltinSampler, Sampler, checked_num_samples
from streamds.samplers.uniform import DistributedSampler, RandomSampler, SequentialSampler
from streamds.samplers.user import IterableSampler


def checked_shard(num_shards: Any, shard_id: Any) -> tuple[int, ...]:
    if num_shards is None and shard_id is None:
        return ()
    if num_shards is None or shard_id is None:
        raise InputError("num_shards and shard_id must be given together")
    count = checks.integer("num_shards", num_shards, 1)
    return count, checks.integer("shard_id", shard_id, 0, count - 1)


def checked_sampler(name: str, sampler: Any, num_samples: int | None = None) -> Sampler:
    if isinstance(sampler, BuiltinSampler):
        return sampler
    if checks.is_integer(sampler):
        sampler = [sampler]
    is_indexable = hasattr(type(sampler), "__getitem__") and not isinstance(sampler, np.generic)
    if not (isinstance(sampler, Iterable) or is_indexable) or isinstance(sampler, str | bytes):
        raise checks.wrong_type(name, "a Sampler with __iter__, or an iterable of indices", sampler)
    return sampler if isinstance(sampler, Sampler) else IterableSampler(sampler, num_samples)


class Sampling:
    """A source's `sampler`, or else the one that its other arguments stand for."""

    def __init__(
        self, shuffle: Any, num_samples: Any, num_shards: Any, shard_id: Any, sampler: Any = None
    ) -> None:
        self.num_samples = checked_num_samples(num_samples)
        self.shard = checked_shard(num_shards, shard_id)
        shuffles = shuffle is None or checks.flag("shuffle", shuffle)
        self.sampler: Sampler
        if sampler is not None:
            self.sampler = checked_sampler("sampler", sampler, self.num_samples)
            if self.sampler is sampler:
                conflicts = shuffle is not None or num_samples is not None
            else:  # A plain iterable can be limited, and is not shuffled anyway.
                conflicts = bool(shuffle)
            if conflicts or self.shard:
                raise InputError(
                    "a sampler takes the place of shuffle, num_samples, num_shards and shard_id; "
                    "leave them out, or chain samplers with add_child"
                )
        elif self.shard:
            self.sampler = DistributedSampler(num_shards, shard_id, shuffles, num_samples)
        elif shuffles:
            self.sampler = RandomSampler(num_samples=num_samples)
        else:
            self.sampler = SequentialSampler(num_samples=num_samples)
