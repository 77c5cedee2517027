"""What every source with random access shares: samplers, seeking and splitting."""

import copy
import itertools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from streamds.caching.hits import around_hits
from streamds.core import checks, settings
from streamds.core.arguments import arguments_of
from streamds.core.cells import Array
from streamds.core.chunk import Chunk
from streamds.core.errors import InputError
from streamds.core.members import Members
from streamds.core.order import Order
from streamds.core.settings import Settings
from streamds.graph.node import Chunks, Names
from streamds.graph.parts import Sampled, Shardable, WorkerSpec
from streamds.graph.request import Epoch, Request
from streamds.graph.row_maps import NoInput, Size
from streamds.graph.source import Source
from streamds.runtime import chunk_sizer
from streamds.runtime.passes import Pass
from streamds.runtime.plan import plan
from streamds.runtime.stage_info import StageInfo
from streamds.samplers.arguments import Sampling, checked_sampler
from streamds.samplers.base import Keys, Sampler, chain_of
from streamds.samplers.chain import SamplerChain
from streamds.samplers.split_part import split_parts
from streamds.samplers.subset import SubsetSampler
from streamds.samplers.uniform import RandomSampler, SequentialSampler, with_shard

_PIECES_AT_ONCE = 4


class OutOfRange(IndexError, RuntimeError):
    """Also a RuntimeError, because ported code catches that for the same fault."""


class IndexedSource(Source, Sampled, Shardable):
    """A source of `count` items, any of which `read` can fetch.

    Attributes:
        subset: The items that a split has left it, if it is one.
        samplers: What picks among those: the first, then each later one from what that gives.
    """

    num_parallel_workers: int | None
    replaced_by_sampler: tuple[str, ...] = ("shuffle", "num_samples", "num_shards")
    piece_rows: ClassVar[int | None] = None
    """How many items to hand `read` at a time, if fewer than a chunk may hold."""
    _indexed: tuple[tuple[Sampler, ...], Order] | None = None

    def __init__(self, names: Names, sampling: Sampling) -> None:
        super().__init__()
        self.names = names
        self.subset: SubsetSampler | None = None
        self.samplers: tuple[Sampler, ...] = (sampling.sampler,)

    @abstractmethod
    def count(self) -> int:
        """How many items there are. It may block."""

    @abstractmethod
    def read(self, current: Pass, pieces: Chunks) -> Chunks:
        """Give columns to the pieces, which have only positions and `items_of`."""

    def files(self, items: Array) -> list[str] | None:
        """The file of each item, to name in errors."""
        return None

    def labels(self, column: str) -> Array | None:
        """Every item's value in a label column, if that is known without reading the items."""
        return None

    def own_arguments(self) -> dict[str, Any]:
        """The `saved_arguments` that have nothing to do with sampling."""
        return arguments_of(self, but=["sampling"])

    def saved_arguments(self) -> dict[str, Any]:
        subset = {} if self.subset is None else {"subset": self.subset.items()}
        return {**self.own_arguments(), **subset, "sampler": self.samplers}

    def data_summary(self) -> dict[str, Any]:
        return {"length": self.count()}

    def restore_sampling(self, samplers: Sequence[Sampler], subset: Sequence[int] | None) -> None:
        """Take back the two `saved_arguments` that no public class accepts as they are."""
        self.samplers = tuple(samplers)
        self.subset = None if subset is None else SubsetSampler(subset)

    def item_at(self, index: Any, epoch: Epoch) -> int:
        """The item for ``dataset[index]``. The order is that of the first `epoch` asked about."""
        if not checks.is_integer(index):
            raise checks.wrong_type("index", "an int", index)
        if self._indexed is None or self._indexed[0] is not self.samplers:
            keys = self._keys_for(plan(self, settings.current()).info, Request(epoch))
            self._indexed = self.samplers, self.run_state().order(self.count(), keys)
        order = self._indexed[1]
        if not 0 <= index < order.length:
            raise OutOfRange(f"index {index} is outside the dataset's {order.length} rows")
        return int(order.at(np.array([index]))[0])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_indexed": None}  # An order cannot be pickled.

    def use_sampler(self, sampler: Any, *, keep_current: bool) -> None:
        kept = self.samplers if keep_current else ()
        self.samplers = (*kept, checked_sampler("new_sampler", sampler))
        self.revision += 1

    def with_shard(self, shard: tuple[int, ...]) -> Self:
        other, last = copy.copy(self), len(self.samplers) - 1
        at = next((n for n, each in enumerate(self.samplers) if getattr(each, "shard", ())), last)
        other.samplers = tuple(
            with_shard(each, shard) if n == at else each for n, each in enumerate(self.samplers)
        )
        return other

    def split_into(self, members: list[Members], key: int, shuffled: bool) -> list[Self]:
        # Whatever the source's own order was drawn from, the parts go on being reshuffled.
        shuffled = shuffled or not all(map(_keeps_order, self.samplers))
        parts = []
        for subset in split_parts(self._all_samplers(), self.count(), self._keys(key), members):
            parts.append(part := copy.copy(self))
            part.subset = subset
            part.samplers = (RandomSampler() if shuffled else SequentialSampler(),)
        return parts

    def run_state(self) -> SamplerChain:
        return SamplerChain(self._all_samplers())

    def row_map(self) -> NoInput:
        chain = self.run_state()
        return NoInput(
            lambda: self._size(chain),
            chain.shard,
            chain.leaves_out_at_random,
            not chain.calls_user_code,
            varies_by_epoch=not chain.has_fixed_order,
        )

    def workers(self, settings: Settings) -> WorkerSpec:
        return WorkerSpec(self.num_parallel_workers or 1, is_parallel=True)

    def _size(self, chain: SamplerChain) -> Size | None:
        rows = chain.size(self.count())
        if rows is None and not chain.calls_user_code:
            return self.scan_size()
        return None if rows is None else Size(rows, exact=not chain.calls_user_code)

    def scan_size(self, epoch: Epoch | None = None) -> Size:
        return Size(self.run_state().order(self.count(), self._keys(0)).length)

    def chunks(self, current: Pass) -> Chunks:
        pieces, cache = current.closing(self._pieces(current)), current.request.cache
        pieces = pieces if cache is None else cache.items(current, pieces)
        return around_hits(current, pieces, lambda misses: self.read(current, misses))

    async def _pieces(self, current: Pass) -> Chunks:
        stage, request = current.stage, current.request
        keys = self._keys_for(stage.info, request, current)
        chain: SamplerChain = stage.state
        factor = 1 if chain.starts_on_demand else chunk_sizer.WHOLE_CHUNK_FACTOR
        step = self.piece_rows or chunk_sizer.MAX_ROWS * factor
        if step > current.request.hints.batch_size:
            step -= step % current.request.hints.batch_size

        def all_pieces() -> Iterator[Chunk]:
            for pick in chain.pieces(self.count(), keys, current.rows, step):
                yield self._piece(*pick)

        # A hand-off to the thread costs more than a piece, unless that calls a user's sampler.
        pieces, at_once = all_pieces(), 1 if chain.calls_user_code else _PIECES_AT_ONCE
        while True:
            made = await current.call(lambda: list(itertools.islice(pieces, at_once)))
            for piece in made:
                yield piece
            if len(made) < at_once:
                return

    def _piece(self, positions: Array, items: Array) -> Chunk:
        files = self.files(items)
        return Chunk({}, positions, {"item": items} | ({} if files is None else {"file": files}))

    def _all_samplers(self) -> tuple[Sampler, ...]:
        return self.samplers if self.subset is None else (self.subset, *self.samplers)

    def _keys(self, key: int) -> Keys:
        return Keys(key, key, False, self._required_labels)

    def _keys_for(self, info: StageInfo, request: Request, current: Pass | None = None) -> Keys:
        return Keys(
            info.order_key(request),
            info.order_key(request, agreed=True),
            info.order_epoch(request)[1] != request.epoch.agreed_number,
            self._required_labels,
            request.dealt,
            current,
        )

    def _required_labels(self, column: str) -> Array:
        labels = self.labels(column)
        if labels is None:
            raise InputError(f"PKSampler cannot list this source's classes from {column!r}")
        return labels


def items_of(piece: Chunk) -> Array:
    return np.asarray(piece.origins["item"])


def _keeps_order(sampler: Sampler) -> bool:
    chain = chain_of(sampler)
    return all(type(each) in (SequentialSampler, SubsetSampler) for each in chain)
