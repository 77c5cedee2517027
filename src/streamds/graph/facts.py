"""What follows, for a whole graph, from its ops' declarations."""

from collections.abc import Iterator

from streamds.graph.node import Node
from streamds.graph.parts import Sampled
from streamds.graph.row_maps import Groups, Laps, Parts, RowMap
from streamds.graph.source import Source


def is_endless(root: Node) -> bool:
    """Whether an endless repeat keeps it from ending."""
    return root.row_map().is_endless(list(map(is_endless, root.inputs)))


def size_follows_chance(root: Node) -> bool:
    """Whether each pass may have another size, so that no count can stand for the next."""
    return any(
        type(rows) is RowMap or any(below.row_map().by_order for below in list(node.walk())[1:])
        for node in root.walk()
        if (rows := node.row_map()).by_content
    )


def counts_by_reading(node: Node) -> bool:
    """Whether to count its own rows, not its inputs', when their size is unknown."""
    rows = node.row_map()
    return rows.counts_by_reading or (isinstance(rows, Laps | Parts) and size_follows_chance(node))


def revisions(root: Node) -> int:
    """How often a sampler in the graph has been changed."""
    return sum(node.revision for node in root.walk() if isinstance(node, Sampled))


def first_source(root: Node) -> Source:
    return next(node for node in root.walk() if isinstance(node, Source))


def batch_size(root: Node) -> int:
    """That of the latest batch op: 1 if there is none, and -1 if it varies."""
    sizes = (m.inputs_per_row or -1 for m in _main_line(root) if isinstance(m, Groups))
    return next(sizes, -1 if first_source(root).gives_batches else 1)


def repeat_count(root: Node) -> int:
    """That of the latest repeat: 1 if there is none, and -1 if it is endless."""
    return next((m.count or -1 for m in _main_line(root) if isinstance(m, Laps)), 1)


def _main_line(node: Node) -> Iterator[RowMap]:
    """The row maps from the root down to the first source."""
    while node.inputs:
        yield node.row_map()
        node = node.inputs[0]
