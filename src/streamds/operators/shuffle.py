"""shuffle: a random order within a sliding buffer of rows."""

import copy
import itertools
import math
from collections.abc import Iterator

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.chunk import Chunk
from streamds.core.errors import InputError
from streamds.core.row_store import RowStore
from streamds.core.twister import WORDS, blocks_of_outputs, one_by_one
from streamds.graph.node import Chunks, Node
from streamds.graph.parts import Carrier
from streamds.graph.request import Hints, Request
from streamds.graph.restart_points import RestartPoint
from streamds.graph.row_maps import Reordering
from streamds.graph.selection import Selection
from streamds.runtime import chunk_sizer
from streamds.runtime.counting import certain_rows
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage

_FEWEST_BLOCKS_JUMPED = 64
# A shard's rows are traced through the shuffle one by one. Past so many, its input gives them all.
_MOST_TRACED = 2**22


class Shuffle(Node, Carrier):
    name = "Shuffle"

    def __init__(self, source: Node, buffer_size: int) -> None:
        super().__init__(source)
        self.buffer_size = checks.integer("buffer_size", buffer_size, 2)

    def row_map(self) -> Reordering:
        return Reordering(self.buffer_size)

    async def chunks(self, current: Pass) -> Chunks:
        stage, wanted, size = current.stage, current.rows, self.buffer_size
        order, needed, total = _Order(_seed(stage, current.request), size), Selection(), 0
        if wanted.start or wanted.where:
            below = current.log.of((0, 0))
            certain = await current.call(certain_rows, stage.inputs[0])
            is_total = certain is not None or below.ended
            total = below.reached if certain is None else certain
            if not is_total:  # Until its input ends, the draws are the same for any length.
                sure = max(total - size + 1, 0)
                sought = wanted if _reach(wanted) <= sure else wanted.from_at_most(sure)
            elif wanted.where and 0 < total <= _MOST_TRACED:
                sought = _listed(wanted.before(total))
            else:
                sought = wanted
            if sought.start:
                needed = await current.call(order.seek, sought, total)
        if wanted.end is not None:
            needed = needed.before(wanted.end + size - 1)

        buffer = _Buffer(order, current)
        async for chunk in current.read(Hints(current.request.hints.unread), needed):
            for shuffled in await current.call(buffer.add, chunk):
                yield shuffled
        rest = buffer.drain(total)
        while (last := await current.call(next, rest, None)) is not None:
            yield last


def _reach(rows: Selection) -> int:
    """How far the order must be followed to tell where the rows come from."""
    return rows.start if rows.has_range else rows.end or 0


def _listed(rows: Selection) -> Selection:
    """Each row by itself, so that the input is asked for no others."""
    return Selection.exactly(np.concatenate([rows.earlier[:0], *rows.positions(_MOST_TRACED)]))


def _seed(stage: Stage, request: Request) -> int:
    seed, epoch = stage.info.order_epoch(request)
    first_pass = not (epoch or stage.info.use or any(request.order_laps))
    # The bare seed gives MindSpore's order.
    return seed if first_pass else stage.info.order_key(request)


class _Order:
    """The shuffle on positions alone, which is what lets it be replayed without rows."""

    def __init__(self, seed: int, buffer_size: int) -> None:
        self.arrived = 0
        self.passed_over = 0
        self._seed = seed
        self._draws = one_by_one(blocks_of_outputs(seed))
        self.buffer_size = buffer_size
        self._slots: list[int] = []

    def admit_until(self, end: int) -> Iterator[int]:
        """Let the input positions before `end` arrive, yielding those that leave to make room."""
        slots, draws, size = self._slots, self._draws, self.buffer_size
        for position in range(self.arrived, end):
            self.arrived = position + 1
            if len(slots) < size - 1:
                slots.append(position)
            elif (slot := next(draws) % size) == size - 1:  # That slot is the newcomer's.
                yield position
            else:
                leaving, slots[slot] = slots[slot], position
                yield leaving

    def finish(self, total: int) -> Iterator[int]:
        yield from self.admit_until(total)
        while self._slots:
            yield self._draw()

    def seek(self, wanted: Selection, total: int) -> Selection:
        """Leap toward the first wanted row, and give the input rows that make up the wanted."""
        self._leap(min(wanted.first, total - self.buffer_size) // WORDS)
        scout, earlier = copy.copy(self), set(wanted.earlier.tolist())
        scout._slots, (self._draws, scout._draws) = [*self._slots], itertools.tee(self._draws)
        leaving = zip(range(self.passed_over, _reach(wanted)), scout.finish(total), strict=False)
        held = [source for output, source in leaving if output in earlier]
        if not wanted.has_range:
            return Selection.exactly(np.array(sorted(held), np.int64))
        return Selection(scout.arrived, sorted(held + scout._slots))

    def oldest(self) -> int:
        """No input position before this one is still to leave."""
        return min(self._slots, default=self.arrived)

    def _leap(self, blocks: int) -> None:
        """Pass over so many blocks of draws, from the start.

        With a full buffer, each row that arrives takes the drawn row's slot. So only each slot's
        last draw matters, and those are all among the last few.
        """
        if blocks <= 0:
            return
        size = self.buffer_size
        look_back = int(size * (math.log(size) + 4)) // WORDS + _FEWEST_BLOCKS_JUMPED
        slots = np.full(size, -1)
        while slots[:-1].min() < 0:
            skipped, look_back = max(blocks - look_back, 0), 2 * look_back
            slots = np.full(size, -1) if skipped else np.arange(size)
            coming, self.arrived = (
                blocks_of_outputs(self._seed, skipped),
                size - 1 + skipped * WORDS,
            )
            for draws in itertools.islice(coming, blocks - skipped):
                slots[draws % np.uint64(size)] = np.arange(self.arrived, self.arrived + WORDS)
                self.arrived += WORDS
        self._slots, self._draws = slots[:-1].tolist(), one_by_one(coming)
        self.passed_over = blocks * WORDS

    def _draw(self) -> int:
        slots = self._slots
        slot = next(self._draws) % len(slots)
        position, slots[slot] = slots[slot], slots[-1]
        slots.pop()
        return position


class _Buffer:
    """Holds rows until the order calls for them."""

    def __init__(self, order: _Order, current: Pass) -> None:
        self._order = order
        self._current = current
        self._wanted = current.rows
        self._max_bytes = current.stage.workers.sizer.max_bytes
        self._store = RowStore()
        self._emitted = self._next_point = order.passed_over
        self._chunk_rows = 1

    def add(self, chunk: Chunk) -> list[Chunk]:
        self._store.put(chunk)
        fitting = self._max_bytes * len(chunk) // max(chunk.nbytes, 1)
        self._chunk_rows = max(min(fitting, chunk_sizer.MAX_ROWS), 1)
        return list(self._emit(self._order.admit_until(chunk.end)))

    def drain(self, known_rows: int) -> Iterator[Chunk]:
        """After a seek, the input's last rows may never have arrived."""
        return self._emit(self._order.finish(max(self._order.arrived, known_rows)))

    def _emit(self, leaving: Iterator[int]) -> Iterator[Chunk]:
        while len(sources := np.fromiter(itertools.islice(leaving, self._chunk_rows), np.int64)):
            positions = np.arange(self._emitted, self._emitted + len(sources))
            if self._emitted >= self._next_point:
                self._note(sources)
            self._emitted += len(sources)
            is_wanted = self._wanted.contains(positions)
            self._store.discard(sources[~is_wanted].tolist())
            if is_wanted.any():
                yield self._take(sources[is_wanted].tolist()).with_positions(positions[is_wanted])

    def _note(self, sources: Array) -> None:
        """The draws tell which rows it holds. A point says how far back the input must reach."""
        needed = np.minimum.accumulate(np.append(sources, self._order.oldest())[::-1])[::-1]
        self._current.note(RestartPoint(self._emitted, sources=needed))
        self._next_point = self._emitted + self._order.buffer_size // 4

    def _take(self, sources: list[int]) -> Chunk:
        try:
            return self._store.take(sources)
        except KeyError:
            raise InputError("its input has fewer rows than when the state was saved") from None
