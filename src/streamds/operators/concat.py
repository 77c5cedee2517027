"""concat: one dataset after another."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array, kind_of
from streamds.core.chunk import Chunk
from streamds.core.columns import first_cell
from streamds.core.errors import InputError
from streamds.graph.facts import is_endless
from streamds.graph.node import Chunks, Names, Node
from streamds.graph.parts import Sampled
from streamds.graph.request import Hints, Request
from streamds.graph.row_maps import Groups, Parts
from streamds.graph.selection import Selection
from streamds.runtime import chunk_sizer
from streamds.runtime.counting import acount, known_size
from streamds.runtime.cursor import Cursor
from streamds.runtime.passes import Pass
from streamds.runtime.subpipelines import EndToEnd
from streamds.samplers.order import Order
from streamds.samplers.uniform import DistributedSampler, RandomSampler

_MOST_NESTED = 16


class Concat(Node, Sampled):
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

    def columns(self, inputs: list[Names]) -> Names:
        for index, names in enumerate(inputs):
            if names != inputs[0]:
                raise InputError(
                    f"dataset {index} has the columns {list(names)}, but dataset 0 has "
                    f"{list(inputs[0])}; use project or rename to make them match"
                )
        return inputs[0]

    def row_map(self) -> Parts:
        return Parts(
            self.sampler.shard if self.sampler else (), isinstance(self.sampler, RandomSampler)
        )

    def chunks(self, current: Pass) -> Chunks:
        rows = current.stage.info.row_map
        assert isinstance(rows, Parts)
        if rows.shard:
            return _shard(current, *rows.shard)
        return _mixed(current) if rows.is_mixed else _in_turn(current, current.request)


async def _in_turn(current: Pass, request: Request) -> Chunks:
    stage = current.stage
    parts, kinds = EndToEnd(current, request), _Kinds(current)
    for index, part in enumerate(stage.inputs):
        async for chunk in parts.read(request, index, last=part is stage.inputs[-1]):
            yield kinds.checked(index, chunk)
        if parts.finished:
            return
        for finished in part.walk():  # Or a thousand parts would keep a thousand threads.
            finished.workers.rest()


async def _shard(current: Pass, step: int, first: int) -> Chunks:
    """Every `step`-th row. Where the total is known, the others are never read."""
    found = await current.call(lambda: [known_size(each) for each in current.stage.inputs])
    sizes = [size for size in found if size is not None]
    rows = Selection()
    if len(sizes) == len(found) and (total := Parts().size(sizes)).exact and not total.endless:
        rows = Selection.exactly(current.rows.among(np.arange(first, total.rows, step)))
    below = current.request.of(rows, Hints(current.request.hints.unread))
    async for chunk in current.closing(_in_turn(current, below)):
        kept = chunk[np.flatnonzero(chunk.positions % step == first)]
        if len(kept):
            yield kept.with_positions(kept.positions // step)


async def _mixed(current: Pass) -> Chunks:
    """The parts interleaved at random, each in its own order."""
    stage, request = current.stage, current.request
    if is_endless(stage.node):
        raise InputError("an endless dataset cannot be mixed by a RandomSampler")
    # A count may be left from another epoch, so a resumed run could not find the same again.
    note = current.log
    note.marks = note.marks or [
        await acount(node, current.request.epoch) for node in stage.node.inputs
    ]
    counts = note.marks
    order = await current.call(Order.shuffled, sum(counts), stage.info.order_key(request))
    hints = Hints(request.hints.unread)
    cursors = [Cursor(current.read(hints, index=index)) for index in range(len(stage.inputs))]
    kinds, ends, position = _Kinds(current), np.cumsum(counts), 0
    # The counts set only the odds. A part that proves shorter is passed over, and a longer one's
    # extra rows come last.
    for window in Selection(stop=order.length).positions(chunk_sizer.MAX_ROWS):
        turns = ends.searchsorted(order.at(window), "right")
        while len(turns):
            if not await cursors[turns[0]].ready():
                turns = turns[turns != turns[0]]
                continue
            now, turns = np.split(turns, [_turns_at_hand(turns, cursors)])
            taken = [(part, count) for part, count in enumerate(np.bincount(now).tolist()) if count]
            pieces = [kinds.checked(part, cursors[part].take_ready(n)) for part, n in taken]
            places = np.argsort(np.argsort(now, kind="stable"))
            rows = await current.compute(sum(p.nbytes for p in pieces), _arranged, pieces, places)
            yield rows.numbered_from(position)
            position += len(rows)
    for part, cursor in enumerate(cursors):
        while count := await cursor.ready():
            rows = kinds.checked(part, cursor.take_ready(count))
            yield rows.numbered_from(position)
            position += count


def _turns_at_hand(turns: Array, cursors: list[Cursor]) -> int:
    """How many of the coming turns can be served without waiting for any part."""
    left = [cursor.at_hand for cursor in cursors]
    for count, part in enumerate(turns):
        if not left[part]:
            return count
        left[part] -= 1
    return len(turns)


def _arranged(pieces: list[Chunk], places: Array) -> Chunk:
    return Chunk.join(pieces)[places]


class _Kinds:
    """Checks that each part's first row has the types and ranks of the first row of all."""

    def __init__(self, current: Pass) -> None:
        self._current = current
        self._expected: dict[str, str] = {}
        self._seen: set[int] = set()

    def checked(self, part: int, chunk: Chunk) -> Chunk:
        if part not in self._seen:
            self._seen.add(part)
            for name, column in chunk.columns.items():
                kind = kind_of(first_cell(column))
                if kind != (expected := self._expected.setdefault(name, kind)):
                    problem = f"column {name!r} is {kind} in dataset {part}, but {expected} before"
                    raise self._current.row_failure(InputError(problem), chunk, 0)
        return chunk
