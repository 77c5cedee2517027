"""Which ops' rows a cache keeps, and whether it can do so without changing any."""

from collections.abc import Iterator
from typing import NamedTuple

from streamds.core.errors import InputError
from streamds.graph import facts
from streamds.graph.node import Node
from streamds.graph.parts import Role
from streamds.graph.row_maps import Laps, NoInput

_NO_WORK: tuple[Role | None, ...] = (None, "cache")


class Entry(NamedTuple):
    """Where items enter the ops that a cache spares them.

    Attributes:
        path: The index of each input that leads there from the cache's own.
        is_recorded: Whether its rows are known only by their positions in a whole pass.
        has_work_above: Whether an op between it and the cache calls functions.
    """

    path: tuple[int, ...]
    is_recorded: bool
    has_work_above: bool


def entries_of(node: Node, path: tuple[int, ...] = (), works: bool = False) -> Iterator[Entry]:
    """An InputError if a later epoch's rows could not be made from those of the first."""
    rows = node.row_map()
    if _passes_items(node) and (node.role == "cache" or not node.inputs):
        yield Entry(path, False, works)
    elif not (_passes_items(node) or varying_op(node) or isinstance(rows, Laps)) and _ends(node):
        yield Entry(path, True, works)
    elif rows.keeps_items:
        for index, each in enumerate(node.inputs):
            yield from entries_of(each, (*path, index), works or node.role not in _NO_WORK)
    else:
        raise InputError(_refusal(node))


def _passes_items(node: Node) -> bool:
    """Whether each of its rows comes from one item, which has a number that never changes."""
    rows = node.row_map()
    return node.role == "cache" or (rows.keeps_items and all(map(_passes_items, node.inputs)))


def varying_op(node: Node) -> Node | None:
    """The first op in the graph whose rows or order may differ in another epoch."""
    return next((each for each in node.walk() if each.row_map().varies_by_epoch), None)


def _ends(node: Node) -> bool:
    return not facts.is_endless(node)


def _refusal(node: Node) -> str:
    move = f"put cache() before {node.name}"
    if (varying := varying_op(node)) is None:
        return f"a cache would wait for the end of {node.name}, which has none; {move}"
    if varying is node:
        return f"a cache would freeze {node.name}, which may differ in each epoch; {move}"
    if isinstance(varying.row_map(), NoInput):
        move += ", or pass shuffle=False and shuffle after the cache"
    return (
        f"a cache would freeze the order of {varying.name}, since it cannot follow single rows "
        f"through {node.name}; {move}"
    )
