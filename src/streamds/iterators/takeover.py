"""Giving the rows that another run's ranks had left of an epoch."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, TypeAlias

from streamds.checkpoint.shares import MOST_AT_ONCE, Deal, as_rank, shard_of
from streamds.checkpoint.state import IteratorPosition, Json, State
from streamds.core.error_policy import BadRow
from streamds.core.errors import InputError
from streamds.core.settings import Settings
from streamds.graph.node import Node

# What each share of a group gives before the next group's turn. It decides the order of rows.
_ROWS_IN_A_SPELL = 4096

END: Any = object()


class Reader(Protocol):
    """A `DatasetIterator` that goes on as an earlier rank."""

    def __next__(self) -> Any: ...
    async def __anext__(self) -> Any: ...
    def _position(self) -> IteratorPosition: ...
    @property
    def skipped(self) -> list[BadRow]: ...
    def state_dict(self) -> Json: ...
    def load_state_dict(self, state: Json) -> None: ...
    def close(self) -> None: ...
    async def aclose(self) -> None: ...


Twin: TypeAlias = Callable[[Node, int, Settings], Reader]
"""Makes an iterator like the consumer's, for another graph, number of epochs and settings."""


def resumed(graph: Node, twin: Twin, current: Settings, saved: Json) -> Reader:
    """An iterator that goes on from a state, as the rank that saved it."""
    state = State.from_json(saved)
    graph = as_rank(graph, shard_of(state.share.shards))
    if tuple(n for node in graph.walk() for n in node.row_map().shard) != state.share.shards:
        raise InputError(
            "the states were saved with shards in other ops than this pipeline has them in; on "
            "one rank, pass num_shards=1 and shard_id=0 to the same ops"
        )
    reader = twin(graph, state.position.epochs_done + 1, current)
    reader.load_state_dict(saved)
    return reader


class Takeover:
    """Reads one rank's shares in turns, each through an iterator of its own."""

    def __init__(self, deal: Deal, graph: Node, twin: Twin, current: Settings) -> None:
        at_once = min(len(deal.shares), MOST_AT_ONCE) or 1
        current = replace(
            current,
            memory_budget=max(current.memory_budget // at_once, 1),
            ignores_timing=any(share.is_divided for share in deal.shares),
        )
        self._resume = functools.partial(resumed, graph, twin, current)
        self._digest, self._shares = deal.digest, dict(enumerate(deal.shares))
        self._readers: dict[int, Reader] = {}
        self._skipped: list[BadRow] = []
        for number, share in self._shares.items():  # A state that does not fit fails now.
            if share.group == self._shares[self._turn()].group:
                self._reader(number)

    def next(self) -> Any:
        """The next row, or `END`."""
        while (number := self._next_share()) is not None:
            for resting in self._resting(number):
                resting.close()
            while (row := next(self._reader(number), END)) is not END:
                if self._accepts(number):
                    return row
        return END

    async def anext(self) -> Any:
        while (number := self._next_share()) is not None:
            for resting in self._resting(number):
                await resting.aclose()
            while (row := await anext(self._reader(number), END)) is not END:
                if self._accepts(number):
                    return row
        return END

    @property
    def readers(self) -> list[Reader]:
        return list(self._readers.values())

    @property
    def skipped(self) -> list[BadRow]:
        return [*self._skipped, *(row for each in self.readers for row in each.skipped)]

    def to_json(self) -> Json:
        shares = [
            replace(share, state=self._readers[number].state_dict())
            if number in self._readers
            else share
            for number, share in self._shares.items()
            if not self._has_ended(number)
        ]
        return Deal(self._digest, shares).to_json()

    def _has_ended(self, number: int) -> bool:
        """Asked of the reader, since the wait in which it ends may be cancelled or interrupted."""
        reader, began = self._readers.get(number), self._shares[number].state["epochs_done"]
        return reader is not None and reader._position().epochs_done > began

    def _next_share(self) -> int | None:
        while self._shares and self._has_ended(number := self._turn()):
            self._retire(number)
            del self._shares[number]
        return number if self._shares else None

    def _turn(self) -> int:
        """The share that is furthest behind, so that all ranks go through one at one pace."""

        def lead(number: int) -> tuple[int, ...]:
            share = self._shares[number]
            rows = share.count * share.mine.period // (share.mine.stop - share.mine.start)
            return rows // _ROWS_IN_A_SPELL, share.group, rows

        return min(self._shares, key=lead)

    def _resting(self, number: int) -> list[Reader]:
        """The readers of other groups than this share's, which are put aside as states."""
        group, resting = self._shares[number].group, []
        for other in [each for each in self._readers if self._shares[each].group != group]:
            self._shares[other].state = self._readers[other].state_dict()
            resting.append(self._retire(other))
        return resting

    def _reader(self, number: int) -> Reader:
        if number not in self._readers:
            self._readers[number] = self._resume(self._shares[number].state)
        return self._readers[number]

    def _accepts(self, number: int) -> bool:
        """Whether the row that a share has just given is this rank's."""
        share = self._shares[number]
        is_mine = share.is_mine(self._readers[number]._position().rows - 1)
        share.count += is_mine
        return is_mine

    def _retire(self, number: int) -> Reader:
        reader = self._readers.pop(number)
        self._skipped += reader.skipped
        return reader
