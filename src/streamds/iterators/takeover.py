"""Giving the rows that another run's ranks had left of an epoch."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from streamds.checkpoint.shares import MOST_AT_ONCE, Deal, as_rank, shard_of
from streamds.checkpoint.state import Json, State
from streamds.core.error_policy import BadRow
from streamds.core.settings import Settings
from streamds.graph.node import Node

# What each share of a group gives before the next group's turn. It decides the order of rows.
_ROWS_IN_A_SPELL = 4096

Resume: TypeAlias = Callable[[Json, int], Any]
"""An iterator that goes on from a state, as the rank that saved it. So many share the memory."""


def resumed(graph: Node, twin: Any, current: Settings, saved: Any, at_once: int) -> Any:
    """A `Resume`, given the first three.

    It holds no iterator, which could then not be dropped.
    """
    state = State.from_json(saved)
    current = replace(current, memory_budget=max(current.memory_budget // at_once, 1))
    graph = as_rank(graph, shard_of(state.share.shards))
    iterator = twin(graph, state.position.epochs_done + 1, current)
    iterator.load_state_dict(saved)
    return iterator


class Takeover:
    """Reads one rank's shares in turns, each through an iterator of its own."""

    def __init__(self, deal: Deal, resume: Resume) -> None:
        self._digest, self._resume = deal.digest, resume
        self._shares = dict(enumerate(deal.shares))
        self._readers: dict[int, Any] = {}
        self._skipped: list[BadRow] = []
        for number, share in self._shares.items():  # A state that does not fit fails now.
            if share.group == self._shares[self._turn()].group:
                self._reader(number)

    def next(self) -> list[Any]:
        """The next row, alone in a list, or an empty list at the end."""
        while self._shares:
            number = self._turn()
            for resting in self._resting(number):
                resting.close()
            reader = self._reader(number)
            for row in reader:
                if self._accepts(number):
                    return [row]
            self._finish(number).close()
        return []

    async def anext(self) -> list[Any]:
        while self._shares:
            number = self._turn()
            for resting in self._resting(number):
                await resting.aclose()
            reader = self._reader(number)
            async for row in reader:
                if self._accepts(number):
                    return [row]
            await self._finish(number).aclose()
        return []

    @property
    def iterators(self) -> list[Any]:
        return list(self._readers.values())

    @property
    def skipped(self) -> list[BadRow]:
        return [*self._skipped, *(row for each in self.iterators for row in each.skipped)]

    def to_json(self) -> Json:
        for number, reader in self._readers.items():
            self._shares[number].state = reader.state_dict()
        return Deal(self._digest, list(self._shares.values())).to_json()

    def _turn(self) -> int:
        """The share that is furthest behind, so that all ranks go through one at one pace."""

        def lead(number: int) -> tuple[int, ...]:
            share = self._shares[number]
            rows = share.count * share.mine.period // (share.mine.stop - share.mine.start)
            return rows // _ROWS_IN_A_SPELL, share.group, rows

        return min(self._shares, key=lead)

    def _resting(self, number: int) -> list[Any]:
        """The iterators of other groups than this share's, which are put aside as states."""
        group, resting = self._shares[number].group, []
        for other in [each for each in self._readers if self._shares[each].group != group]:
            self._shares[other].state = self._readers[other].state_dict()
            resting.append(self._retire(other))
        return resting

    def _reader(self, number: int) -> Any:
        if number not in self._readers:
            state = self._shares[number].state
            self._readers[number] = self._resume(state, min(len(self._shares), MOST_AT_ONCE))
        return self._readers[number]

    def _accepts(self, number: int) -> bool:
        """Whether the row that a share has just given is this rank's."""
        share = self._shares[number]
        is_mine = share.is_mine(self._readers[number]._position().rows - 1)
        share.count += is_mine
        return is_mine

    def _finish(self, number: int) -> Any:
        del self._shares[number]
        return self._retire(number)

    def _retire(self, number: int) -> Any:
        iterator = self._readers.pop(number)
        self._skipped += iterator.skipped
        return iterator
