"""A user's sampler that gives the indices of a whole batch at a time."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.digests import digest_of
from streamds.core.errors import InputError
from streamds.graph.selection import Selection
from streamds.runtime.passes import Pass
from streamds.samplers.base import BuiltinSampler, Keys, Sampler
from streamds.samplers.chain import SamplerChain
from streamds.samplers.indices import index_array
from streamds.samplers.user import FIRST_INDICES, IterableSampler, UserPicker


def checked_batch_sampler(sampler: Any) -> Sampler:
    if isinstance(sampler, BuiltinSampler) or getattr(sampler, "child_sampler", None):
        raise InputError("batch_sampler must be your own, with no child, and give lists of indices")
    if not isinstance(sampler, Iterable) or isinstance(sampler, str | bytes):
        raise checks.wrong_type("batch_sampler", "an iterable of lists of indices", sampler)
    if isinstance(sampler, Iterator):  # It can be read only once, so keep what it gives.
        sampler = _batch_array(sampler).tolist()
    return sampler if isinstance(sampler, Sampler) else IterableSampler(sampler)


class _BatchPicker(UserPicker):
    def _as_array(self, indices: Iterable[Any]) -> Array:
        return _batch_array(indices)

    def _agrees(self, current: Pass, first: Array) -> bool:
        return current.log.agrees(0, digest_of(first))


class BatchChain(SamplerChain):
    """A chain of one batch sampler. Each of its items is an array of indices."""

    picker = _BatchPicker

    def pieces(
        self, count: int, keys: Keys, rows: Selection, step: int
    ) -> Iterator[tuple[Array, Array]]:
        start, batches = self._users[0].indices(count, keys, can_seek=True)
        batches = itertools.islice(batches, rows.end and rows.end - start)
        while len(picks := _batch_array(itertools.islice(batches, FIRST_INDICES))):
            positions = np.arange(start, start + len(picks))
            start += len(picks)
            if (wanted := rows.contains(positions)).any():
                yield positions[wanted], picks[wanted]


def _batch_array(batches: Iterable[Any]) -> Array:
    return np.fromiter(map(_checked_batch, batches), object)


def _checked_batch(batch: Any) -> Array:
    if not isinstance(batch, Iterable) or not len(indices := index_array(batch)):
        raise InputError(f"batch_sampler must give lists of one or more indices, got {batch!r}")
    return indices
