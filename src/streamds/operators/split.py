"""split: disjoint parts of a dataset, whose members never change."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core import checks
from streamds.core.cells import Array
from streamds.core.errors import InputError
from streamds.core.randomness import derive_key
from streamds.graph.node import Chunks, Node, Size
from streamds.graph.request import Hints, Request
from streamds.graph.selection import Selection
from streamds.operators.shuffle import Shuffle
from streamds.runtime.stage import Stage
from streamds.samplers.order import Order

_SHUFFLE_BUFFER = 10_000


def split(source: Node, counts: list[int], randomize: bool, seed: int) -> Sequence[Node]:
    """A graph for each part. Where the source has random access, a part reads only its rows."""
    total = sum(counts)
    order = Order.shuffled(total, derive_key("split", seed)) if randomize else Order.natural(total)
    members = [np.sort(each) for each in np.split(order.items(), np.cumsum(counts)[:-1])]
    parts = source.split_into(members, derive_key("order before split", seed), randomize)
    if parts is not None:
        return parts
    parts = [Split(source, positions, seed) for positions in members]
    return [Shuffle(part, _SHUFFLE_BUFFER) for part in parts] if randomize else parts


class Split(Node):
    """The rows at some positions of an input whose order is held still."""

    name = "Split"
    inline = True
    isolates_inputs = True

    def __init__(self, source: Node, positions: Array | Sequence[int], seed: int) -> None:
        super().__init__(source)
        self.positions = np.asarray(positions, np.int64)
        self.seed = checks.integer("seed", seed, 0, 2**32 - 1)
        if self.positions.ndim != 1 or (np.diff(self.positions, prepend=-1) <= 0).any():
            raise checks.wrong_value("positions", "ascending ints from 0", positions)

    def size(self, inputs: list[Size]) -> Size:
        return Size(len(self.positions))

    async def chunks(self, stage: Stage, request: Request) -> Chunks:
        wanted = request.rows.among(self.positions)
        below = request.of(Selection.exactly(wanted), Hints(request.hints.unread))
        missing = len(wanted)
        async for chunk in stage.read(below.with_frozen_order(self.seed)):
            missing -= len(chunk)
            yield chunk.with_positions(self.positions.searchsorted(chunk.positions))
        if missing:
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
