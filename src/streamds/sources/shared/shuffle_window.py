"""Shuffling rows that can only be read in sequence."""

import itertools
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TypeAlias

from streamds.core.chunk import Chunk
from streamds.core.randomness import bits
from streamds.samplers.order import Order

Blocks: TypeAlias = Generator[Chunk, None, None]

# These decide the order of rows, so they are constants and do not follow the configuration.
OPEN_FILES = 8
WINDOW_ROWS = 2**15
WINDOW_BYTES = 128 * 2**20
_BLOCK_ROWS = 1024
_BLOCK_BYTES = 4 * 2**20


def interleaved(readers: Iterator[Blocks], at_once: int = OPEN_FILES) -> Blocks:
    """A block from each of several readers in turn. One that ends is replaced by the next."""
    active = deque(itertools.islice(readers, at_once))
    try:
        while active:
            block = next(active[0], None)
            if block is None:
                active.popleft()
                active.extend(itertools.islice(readers, 1))
            else:
                yield block
                active.rotate(-1)
    finally:
        for reader in active:
            reader.close()


def mixed(blocks: Blocks, key: int) -> Blocks:
    """Fill a window, shuffle it, and give half. Rows before a fault are given before it."""
    keys = (bits(key, turn) for turn in itertools.count())
    window: list[Chunk] = []
    rows = nbytes = 0
    fault = None
    with closing(blocks):
        try:
            for block in blocks:
                window.append(block)
                rows, nbytes = rows + len(block), nbytes + block.nbytes
                if rows >= WINDOW_ROWS or nbytes >= WINDOW_BYTES:
                    window = yield from _give(window, next(keys), rows // 2)
                    rows, nbytes = sum(map(len, window)), sum(each.nbytes for each in window)
        except Exception as error:
            fault = error
    if window:
        yield from _give(window, next(keys), 0)
    if fault is not None:
        raise fault


def _give(window: list[Chunk], key: int, keep: int) -> Generator[Chunk, None, list[Chunk]]:
    """Yield all but `keep` rows in a random order, and return those."""
    rows = Chunk.join(window)
    window.clear()
    order = Order.shuffled(len(rows), key).items()
    step = max(min(_BLOCK_BYTES * len(rows) // max(rows.nbytes, 1), _BLOCK_ROWS), 1)
    for start in range(keep, len(rows), step):
        yield rows[order[start : start + step]]
    return [rows[order[:keep]]] if keep else []
