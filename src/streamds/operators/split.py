"""split: disjoint parts of a dataset, whose members never change."""

import copy
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.members import Members
from streamds.core.randomness import derive_key
from streamds.graph.node import Chunks, Node
from streamds.graph.parts import Carrier
from streamds.graph.request import Hints
from streamds.graph.row_maps import OneToOne, Picking
from streamds.graph.source import Source
from streamds.operators.shuffle import Shuffle
from streamds.runtime.passes import Pass

_SHUFFLE_BUFFER = 10_000


def split(source: Node, counts: list[int], randomize: bool, seed: int) -> Sequence[Node]:
    """A graph for each part. Where the source has random access, a part reads only its rows."""
    key, ends = derive_key("split", seed) if randomize else None, itertools.accumulate([0, *counts])
    members = [Members.of_part(sum(counts), range(*pair), key) for pair in itertools.pairwise(ends)]
    parts = split_at_source(source, members, derive_key("order before split", seed), randomize)
    if parts is not None:
        return parts
    parts = [Split(source, positions, seed) for positions in members]
    return [Shuffle(part, _SHUFFLE_BUFFER) for part in parts] if randomize else parts


def split_at_source(
    node: Node, members: list[Members], key: int, shuffled: bool
) -> Sequence[Node] | None:
    """Copies of a graph over the parts of its source, or None if it cannot be split there."""
    if isinstance(node, Source):
        return node.split_into(members, key, shuffled)
    if not isinstance(node.row_map(), OneToOne):
        return None
    parts = split_at_source(node.inputs[0], members, key, shuffled)
    return None if parts is None else [_over(node, part) for part in parts]


def _over(node: Node, source: Node) -> Node:
    twin = copy.copy(node)
    twin.inputs = (source,)
    return twin


class Split(Node, Carrier):
    """The rows at some positions of an input whose order is held still."""

    name = "Split"
    inline = True

    def __init__(self, source: Node, positions: Members | Array | Sequence[int], seed: int) -> None:
        super().__init__(source)
        self.seed = checks.integer("seed", seed, 0, 2**32 - 1)
        if not isinstance(positions, Members):
            listed = np.asarray(positions, np.int64)
            if listed.ndim != 1 or (np.diff(listed, prepend=-1) <= 0).any():
                raise checks.wrong_value("positions", "ascending ints from 0", positions)
            positions = Members(listed)
        self.positions = positions

    def row_map(self) -> Picking:
        return Picking(self.positions)

    async def chunks(self, current: Pass) -> Chunks:
        members, request = self.positions, current.request
        rows = await current.call(self.row_map().inputs_for, current.rows)
        below = request.of(rows, Hints(request.hints.unread)).with_frozen_order(self.seed)
        seen = 0
        async for chunk in current.read_from(current.stage.inputs[0], below, (0, 0)):
            seen = chunk.end
            yield chunk.with_positions(members.before(chunk.positions))
        # A shard above may have no use for the last rows, and then their absence does not show.
        if current.rows.where is None and seen < (rows.end or 0):
            raise InputError("the dataset has fewer rows than when it was split")


def checked_sizes(sizes: Any) -> list[int] | list[float]:
    listed = checks.sequence("sizes", sizes)
    if listed and all(map(checks.is_integer, listed)):
        return [checks.integer("sizes", size, 1, checks.INT64_MAX) for size in listed]
    if not listed or not all(isinstance(size, float | np.floating) for size in listed):
        raise checks.wrong_value("sizes", "all ints or all floats", sizes)
    if not math.isclose(sum(checks.positive("sizes", size, 1) for size in listed), 1, abs_tol=1e-5):
        raise checks.wrong_value("sizes", "fractions that add up to 1", sizes)
    return [float(size) for size in listed]


def row_counts(sizes: list[int] | list[float], total: int) -> list[int]:
    """Fractions are rounded, and the first part that can makes up the difference."""
    if isinstance(sizes[0], int):
        if sum(sizes) != total:
            raise InputError(f"sizes add up to {sum(sizes)}, but the dataset has {total} rows")
        return list(map(int, sizes))
    counts = [round(size * total) for size in sizes]
    missing = total - sum(counts)
    first = next((index for index, count in enumerate(counts) if count + missing > 0), None)
    if first is None or not all(counts):
        raise InputError(f"sizes {sizes} leave a part of the {total} rows empty")
    counts[first] += missing
    return counts
