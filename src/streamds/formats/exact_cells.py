"""Cells for what a plain array would change, blow up or refuse, at little cost to what it holds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamds.core.cells import Boxed, Cell, map_leaves
from streamds.core.conversion import MOST_PADDING_BYTES, array_cell, text_array, text_cell
from streamds.formats.blocks import CHARACTER_BYTES

KEEP_AS_IS = "pass as_is=True to read values as they are"


def text_column(texts: Sequence[str]) -> list[Cell]:
    """A scalar cell for each text."""
    return list(map(text_cell if "\0" in "".join(texts) else np.array, texts))


def texts_cell(items: Sequence[Any], shape: tuple[int, ...], kind: type = str) -> Cell:
    """One cell from its strings, or its bytes, in row-major order."""
    joined = kind().join(items)
    nul = "\0" if kind is str else b"\0"
    if nul in joined or CHARACTER_BYTES * len(joined) * len(items) > MOST_PADDING_BYTES:
        return array_cell(text_array(items).reshape(shape))
    return np.array(items, kind).reshape(shape)


def nested(items: list[Any], shape: tuple[int, ...]) -> Any:
    """Items in row-major order, as lists of that shape."""
    for axis in reversed(range(len(shape))):
        size = shape[axis]
        items = [items[n * size : (n + 1) * size] for n in range(math.prod(shape[:axis]))]
    return items[0]


def folded(cell: Cell, shape: tuple[int, ...]) -> Cell:
    """The cell with these axes in place of its first."""

    def fold(leaf: Any) -> Any:
        if isinstance(leaf, Boxed):
            return Boxed(fold(leaf.value))
        if isinstance(leaf, list):
            return nested(leaf, shape)
        return leaf.reshape(shape + leaf.shape[1:])

    return map_leaves(fold, cell)
