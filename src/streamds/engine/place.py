"""A stage's place in its graph."""

from typing import NamedTuple


class Place(NamedTuple):
    """Where a stage stands in its graph, which decides its name and its randomness.

    Attributes:
        id: Its number in a root-first walk.
        stream: Its node's number, leaves first, so that adding ops later changes nothing before.
        use: How many passes over the same node come before it, as in ``a + a``.
        shards: The shards of the ops at or below it.
        scope: Which isolated part of the graph `stream` and `use` count within.
        below_shard: Whether an op above it picks one rank's rows.
        is_paired: Whether an op above it matches its rows with others by position.
    """

    id: int
    stream: int
    use: int
    shards: tuple[int, ...]
    scope: tuple[int, ...]
    below_shard: bool
    is_paired: bool

    @property
    def salt(self) -> tuple[int, ...]:
        """Makes per-row draws differ between ranks, and between scopes."""
        return (*self.shards, *self.scope)
