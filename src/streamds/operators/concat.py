"""concat: one dataset after another."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.chunk import Chunk
from streamds.core.errors import InputError
from streamds.core.order import Order
from streamds.graph.facts import is_endless
from streamds.graph.node import Chunks, Names, Node
from streamds.graph.parts import Sampled, Shardable
from streamds.graph.request import Hints
from streamds.graph.restart_points import RestartPoint
from streamds.graph.row_maps import Groups, Parts
from streamds.graph.selection import Selection
from streamds.operators.shared.parts import SameKinds, interleaved, other_columns
from streamds.runtime import chunk_sizer
from streamds.runtime.counting import acount, known_size
from streamds.runtime.cursor import Cursor
from streamds.runtime.passes import Pass
from streamds.runtime.subpipelines import EndToEnd, hand_on_threads
from streamds.samplers.uniform import DistributedSampler, RandomSampler, with_shard

_MOST_NESTED = 16
_ROWS_A_POINT = 512


class Concat(Node, Sampled, Shardable):
    name = "Concat"
    inline = True

    def __init__(self, parts: Sequence[Node], sampler: Any = None) -> None:
        first, *rest = parts
        # `total = total + part` in a loop would otherwise nest as deep as the loop is long.
        if isinstance(first, Concat) and first.depth > _MOST_NESTED and first.sampler is None:
            parts = [*first.inputs, *rest]
        super().__init__(*parts)
        self.sampler: DistributedSampler | RandomSampler | None = None
        if sampler is not None:
            self.use_sampler(sampler, keep_current=False)

    def use_sampler(self, sampler: Any, *, keep_current: bool) -> None:
        if keep_current or type(sampler) not in (DistributedSampler, RandomSampler):
            allowed = "one DistributedSampler or RandomSampler for a concat, given to use_sampler"
            raise checks.wrong_type("the sampler", allowed, sampler)
        is_random = isinstance(sampler, RandomSampler)
        if sampler.num_samples or sampler.child_sampler or (is_random and sampler.replacement):
            raise ValueError("a concat's sampler takes no num_samples, replacement or child")
        if not is_random and (sampler.shuffle or sampler.offset > 0):
            raise ValueError("a concat's DistributedSampler needs shuffle=False, and no offset")
        if not is_random and any(isinstance(node.row_map(), Groups) for node in self.inputs):
            raise TypeError("a concat of batches cannot be sharded; batch after use_sampler")
        self.sampler = sampler
        self.revision += 1

    def with_shard(self, shard: tuple[int, ...]) -> Self:
        other = copy.copy(self)
        other.sampler = with_shard(self.sampler, shard) if shard else None
        return other

    def columns(self, inputs: list[Names]) -> Names:
        for index, names in enumerate(inputs):
            if names != inputs[0]:
                raise other_columns(index, names, inputs[0])
        return inputs[0]

    def row_map(self) -> Parts:
        return Parts(
            self.sampler.shard if self.sampler else (), isinstance(self.sampler, RandomSampler)
        )

    def chunks(self, current: Pass) -> Chunks:
        parts = current.stage.info.row_map
        assert isinstance(parts, Parts)
        return _mixed(current) if parts.is_mixed else _in_turn(current, parts)


async def _in_turn(current: Pass, row_map: Parts) -> Chunks:
    """A shard is every n-th row. Where the parts' lengths are known, the others are never read."""
    request, inputs, (step, _) = current.request, current.stage.inputs, row_map.shard or (1, 0)
    if row_map.shard:
        request = request.of(request.rows, Hints(request.hints.unread))
    wanted = row_map.before_sharding(current.rows)
    parts, kinds = EndToEnd(current, wanted), SameKinds(current)
    for index, part in enumerate(inputs[parts.first :], parts.first):
        async for chunk in parts.read(part, request, (index, 0), index, is_last=part is inputs[-1]):
            if kept := wanted.keep(kinds.checked(index, chunk)):
                yield kept.with_positions(kept.positions // step) if step > 1 else kept
        if parts.finished:
            return
        hand_on_threads(part)


async def _mixed(current: Pass) -> Chunks:
    """The parts interleaved at random, each in its own order."""
    stage, log = current.stage, current.log
    if is_endless(stage.node):
        raise InputError("an endless dataset cannot be mixed by a RandomSampler")
    # A count may be left from another epoch, so a resumed run could not find the same again.
    counts = log.marks = log.marks or await _counts(current)
    order = await current.call(Order.shuffled, sum(counts), stage.info.order_key(current.request))
    hints, kinds, ends = Hints(current.request.hints.unread), SameKinds(current), np.cumsum(counts)
    cursors = [Cursor(current.read(hints, index=index)) for index in range(len(counts))]
    start = current.start or RestartPoint(0, [0] * len(counts), own=0)
    position, taken, turn = start.output, list(start.inputs), start.own

    def take(part: int, count: int) -> Chunk:
        taken[part] += count
        return kinds.checked(part, cursors[part].take_ready(count))

    # The counts set only the odds. A part that proves shorter is passed over, and a longer one's
    # extra rows come last.
    for turns in Selection(turn, stop=order.length).positions(chunk_sizer.MAX_ROWS):
        parts = ends.searchsorted(order.at(turns), "right")
        while len(parts):
            if not await cursors[parts[0]].ready():
                turns, parts = turns[parts != parts[0]], parts[parts != parts[0]]
                continue
            current.note(RestartPoint(position, [*taken], own=int(turns[0])))
            now, parts = np.split(parts, [_turns_at_hand(parts[:_ROWS_A_POINT], cursors)])
            rows, turns = await interleaved(current, now, take), turns[len(now) :]
            yield rows.numbered_from(position)
            position += len(rows)
    for part, cursor in enumerate(cursors):
        while count := await cursor.ready():
            current.note(RestartPoint(position, [*taken], own=order.length))
            yield take(part, count).numbered_from(position)
            position += count


async def _counts(current: Pass) -> list[int]:
    parts, epoch = current.stage.inputs, current.request.epoch
    sizes = await current.call(lambda: list(map(known_size, parts)))
    return [
        await acount(part.node, epoch) if size is None else size.rows
        for part, size in zip(parts, sizes, strict=True)
    ]


def _turns_at_hand(turns: Array, cursors: list[Cursor]) -> int:
    """How many of the coming turns can be served without waiting for any part."""
    left = [cursor.at_hand for cursor in cursors]
    for count, part in enumerate(turns):
        if not left[part]:
            return count
        left[part] -= 1
    return len(turns)
