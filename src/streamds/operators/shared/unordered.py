"""Giving rows as they finish, in a way that can be resumed.

The order is kept in the pass's log. A resumed pass first gives the rows that the log has an order
for, in that order, and only then lets timing decide again.
"""

import itertools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from streamds.core.chunk import Chunk
from streamds.graph.node import Chunks
from streamds.graph.request import Hints
from streamds.graph.restart_points import RestartPoint
from streamds.graph.selection import Selection
from streamds.runtime.passes import Pass

KeepsOrder: TypeAlias = Callable[[int], bool] | None
"""Says of an input position whether that row must keep its place. None if all must."""

_UNPLACED = "unplaced"
_STEP = 4096


def as_finished(
    current: Pass, hints: Hints, apply: Callable[[Chunks, KeepsOrder], Chunks]
) -> Chunks:
    """`apply` gives rows under their input positions, in the order that it was allowed to."""
    order = _Order(current)
    current.place_of = order.place_of
    pieces = current.closing(order.feed(current.read(hints, order.inputs)))
    keeps_order = None if current.stage.settings.ignores_timing else order.replayed.__contains__
    return current.closing(order.renumber(current.closing(apply(pieces, keeps_order))))


class _Order:
    """Every input before `_next` has its place in the output, but for those in `_unplaced`.

    Attributes:
        replayed: The places of the wanted rows that had one already, by input, in output order.
    """

    def __init__(self, current: Pass) -> None:
        self._current, self._log, wanted = current, current.log, current.rows
        self._next, unplaced = self._log.own.get(_UNPLACED, (0, []))
        self._unplaced = dict.fromkeys(unplaced)
        self._placed = self._next - len(self._unplaced)
        self._catch_up()
        if wanted.start > self._placed:
            self._pass_over(wanted.start)
        chosen = self._log.chosen()
        places = itertools.chain.from_iterable(wanted.before(self._placed).positions(_STEP))
        self.replayed = {chosen.get(place, place): place for place in map(int, places)}
        self.inputs = self._inputs(wanted.end)

    async def feed(self, pieces: Chunks) -> Chunks:
        """The rows that are `replayed`, in their old order, and then the others."""
        early: dict[int, Chunk] = {}
        for position in self.replayed:
            while position not in early and (piece := await anext(pieces, None)):
                early |= {int(at): piece[i : i + 1] for i, at in enumerate(piece.positions)}
            if position in early:
                yield early.pop(position)
        if early:
            yield Chunk.join([early.pop(position) for position in list(early)])
        async for piece in pieces:
            yield piece
            del piece

    async def renumber(self, chunks: Chunks) -> Chunks:
        async for chunk in chunks:
            inputs = chunk.positions.tolist()
            known = [self.replayed[each] for each in inputs if each in self.replayed]
            yield chunk.with_positions(np.array([*known, *self._choose(inputs[len(known) :])]))
            del chunk

    def place_of(self, position: int) -> int:
        known = self.replayed.get(position)
        return self._choose([position])[0] if known is None else known

    def _catch_up(self) -> None:
        """A state is copied while the pass goes on, so its choices may be the newer part."""
        chosen = self._log.chosen()
        while self._placed in chosen:
            self._take(chosen[self._placed])
            self._placed += 1

    def _pass_over(self, stop: int) -> None:
        """Rows that are skipped keep their order. A place with no choice has its own input."""
        self._choose(list(self._unplaced))
        self._next = self._placed = max(self._next, stop)
        self._log.own[_UNPLACED] = self._next, []
        self._catch_up()

    def _inputs(self, end: int | None) -> Selection:
        """No more than it takes to give the rows up to `end`."""
        count = None if end is None else max(end - self._placed, 0)
        earlier = sorted([*self.replayed, *list(self._unplaced)[:count]])
        return Selection(self._next, earlier, None if end is None else max(end, self._next))

    def _choose(self, inputs: list[int]) -> range:
        """Give these inputs the next places."""
        first = self._placed
        self._placed += len(inputs)
        if not self._current.request.is_service:  # That has gaps in its input, and never resumes.
            self._current.note(RestartPoint(first, [next(iter(self._unplaced), self._next)]))
            if inputs:
                self._log.choices[first] = inputs
            for position in inputs:
                self._take(position)
            self._log.own[_UNPLACED] = self._next, list(self._unplaced)
        return range(first, self._placed)

    def _take(self, position: int) -> None:
        self._unplaced |= dict.fromkeys(range(self._next, position))
        self._unplaced.pop(position, None)
        self._next = max(self._next, position + 1)
