"""MT19937-64, which NumPy lacks and which `shuffle` needs to give MindSpore's order."""

import itertools
from collections.abc import Iterator

import numpy as np

from streamds.core.cells import Array

WORDS = 312
_HALF = 156
_u64 = np.uint64


def one_by_one(blocks: Iterator[Array]) -> Iterator[int]:
    return itertools.chain.from_iterable(block.tolist() for block in blocks)


def blocks_of_outputs(seed: int) -> Iterator[Array]:
    """The outputs of C++'s ``std::mt19937_64(seed)``, `WORDS` at a time."""
    words = [seed]
    for index in range(1, WORDS):
        words.append((6364136223846793005 * (words[-1] ^ (words[-1] >> 62)) + index) % 2**64)
    state = np.array(words, _u64)
    while True:
        low = state[_HALF:] ^ _twist(state[:_HALF], state[1 : _HALF + 1])
        high = low ^ _twist(state[_HALF:], np.append(state[_HALF + 1 :], low[0]))
        state = np.concatenate([low, high])
        yield _temper(state)


def _twist(words: Array, following: Array) -> Array:
    mixed = (words & _u64(0xFFFFFFFF80000000)) | (following & _u64(0x7FFFFFFF))
    return (mixed >> _u64(1)) ^ ((mixed & _u64(1)) * _u64(0xB5026F5AA96619E9))


def _temper(y: Array) -> Array:
    y = y ^ ((y >> _u64(29)) & _u64(0x5555555555555555))
    y = y ^ ((y << _u64(17)) & _u64(0x71D67FFFEDA60000))
    y = y ^ ((y << _u64(37)) & _u64(0xFFF7EEE000000000))
    return y ^ (y >> _u64(43))
