"""shuffle: a random order within a sliding buffer of rows."""

import copy
import itertools
from collections.abc import Iterator

import numpy as np

from streamds.core import checks
from streamds.core.chunk import Chunk
from streamds.core.errors import InputError
from streamds.core.row_store import RowStore
from streamds.core.twister import WORDS, blocks_of_outputs, one_by_one
from streamds.graph.node import Chunks, Node
from streamds.graph.request import Hints, Request
from streamds.graph.row_maps import Reordering
from streamds.graph.selection import Selection
from streamds.runtime import chunk_sizer
from streamds.runtime.counting import certain_rows, extent
from streamds.runtime.pass_log import PassLog
from streamds.runtime.passes import Pass
from streamds.runtime.stage import Stage


class Shuffle(Node):
    name = "Shuffle"

    def __init__(self, source: Node, buffer_size: int) -> None:
        super().__init__(source)
        self.buffer_size = checks.integer("buffer_size", buffer_size, 2)

    def row_map(self) -> Reordering:
        return Reordering()

    async def chunks(self, current: Pass) -> Chunks:
        stage, request, wanted = current.stage, current.request, current.rows
        seed = _seed(stage, request)
        known, (source,) = PassLog(), stage.inputs
        if wanted.start:
            known = extent(source, request, await current.call(certain_rows, source))
        order, needed = _Order(seed, self.buffer_size), Selection()
        # Until its input ends, the draws are the same for any length.
        if known.ended or known.reached >= wanted.start + self.buffer_size - 1:
            needed = await current.call(order.seek, wanted, known.reached)
        if wanted.end is not None:
            needed = needed.before(wanted.end + self.buffer_size - 1)

        buffer = _Buffer(order, wanted, stage.workers.sizer.max_bytes)
        async for chunk in current.read(Hints(request.hints.unread), needed):
            for shuffled in await current.call(buffer.add, chunk):
                yield shuffled
        rest = buffer.drain(known.reached)
        while (last := await current.call(next, rest, None)) is not None:
            yield last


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
        self._blocks = blocks_of_outputs(seed)
        self._draws = one_by_one(self._blocks)
        self._buffer_size = buffer_size
        self._slots: list[int] = []

    def admit_until(self, end: int) -> Iterator[int]:
        """Let the input positions before `end` arrive, yielding those that leave to make room."""
        slots, draws, size = self._slots, self._draws, self._buffer_size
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
        self._leap(min(int(wanted.earlier.min(initial=wanted.start)), total - self._buffer_size))
        scout, earlier = copy.copy(self), set(wanted.earlier.tolist())
        scout._slots, (self._draws, scout._draws) = [*self._slots], itertools.tee(self._draws)
        leaving = zip(range(self.passed_over, wanted.start), scout.finish(total), strict=False)
        held = [source for output, source in leaving if output in earlier] + scout._slots
        return Selection(scout.arrived, sorted(held))

    def _leap(self, most_rows: int) -> None:
        """From the start. With a full buffer, each row that arrives takes the drawn row's slot."""
        if most_rows < WORDS:
            return
        slots, self.arrived = np.arange(self._buffer_size), self._buffer_size - 1
        for draws in itertools.islice(self._blocks, most_rows // WORDS):
            slots[draws % np.uint64(len(slots))] = np.arange(self.arrived, self.arrived + WORDS)
            self.arrived, self.passed_over = self.arrived + WORDS, self.passed_over + WORDS
        self._slots = slots[:-1].tolist()

    def _draw(self) -> int:
        slots = self._slots
        slot = next(self._draws) % len(slots)
        position, slots[slot] = slots[slot], slots[-1]
        slots.pop()
        return position


class _Buffer:
    """Holds rows until the order calls for them."""

    def __init__(self, order: _Order, wanted: Selection, max_bytes: int) -> None:
        self._order = order
        self._wanted = wanted
        self._max_bytes = max_bytes
        self._store = RowStore()
        self._emitted = order.passed_over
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
            self._emitted += len(sources)
            is_wanted = self._wanted.contains(positions)
            self._store.discard(sources[~is_wanted].tolist())
            if is_wanted.any():
                yield self._take(sources[is_wanted].tolist()).with_positions(positions[is_wanted])

    def _take(self, sources: list[int]) -> Chunk:
        try:
            return self._store.take(sources)
        except KeyError:
            raise InputError("its input has fewer rows than when the state was saved") from None
