"""MT19937-64, which NumPy lacks and which `shuffle` needs to give MindSpore's order."""

import functools
import itertools
import operator
from collections.abc import Iterator

import numpy as np

from streamds.core.cells import Array

WORDS = 312
_HALF = 156
_LOW_BITS = 31
_DEGREE = 64 * WORDS - _LOW_BITS
_MATRIX = 0xB5026F5AA96619E9
_u64 = np.uint64


def one_by_one(blocks: Iterator[Array]) -> Iterator[int]:
    return itertools.chain.from_iterable(block.tolist() for block in blocks)


def blocks_of_outputs(seed: int, skipped: int = 0) -> Iterator[Array]:
    """The outputs of C++'s ``std::mt19937_64(seed)``, `WORDS` at a time, less `skipped` blocks."""
    words = [seed]
    for index in range(1, WORDS):
        words.append((6364136223846793005 * (words[-1] ^ (words[-1] >> 62)) + index) % 2**64)
    state = _following(np.array(words, _u64))
    if skipped:
        state = _jumped(state, skipped * WORDS)
    while True:
        yield _temper(state)
        state = _following(state)


def _following(state: Array) -> Array:
    low = state[_HALF:] ^ _twist(state[:_HALF], state[1 : _HALF + 1])
    high = low ^ _twist(state[_HALF:], np.append(state[_HALF + 1 :], low[0]))
    return np.concatenate([low, high])


def _jumped(state: Array, steps: int) -> Array:
    """The state so many words on, in time that grows only with the logarithm of that.

    The words obey a linear recurrence over GF(2). So word n is the XOR of the early words that
    the terms of t**n name, once that is reduced by the recurrence's polynomial. Polynomials are
    ints here, with a bit for each term.
    """
    power = 1
    for digit in f"{steps:b}":
        power = _reduced(int(f"{power:b}", 4) << int(digit))  # Squaring spreads the bits apart.
    states = [state]
    for _ in range(_DEGREE // WORDS + 1):
        states.append(_following(states[-1]))
    windows = np.lib.stride_tricks.sliding_window_view(np.concatenate(states), WORDS)
    sums = (np.bitwise_xor.reduce(windows[terms]) for terms in np.array_split(_terms(power), 64))
    return functools.reduce(operator.xor, sums)


def _reduced(polynomial: int) -> int:
    """Its remainder, for a degree under twice the recurrence's."""
    *lower, _ = terms = _recurrence()
    quotient, gaps = polynomial >> _DEGREE, [_DEGREE - term for term in lower]
    # Dividing by 1 + g is multiplying by (1 + g)(1 + g**2)(1 + g**4)..., and each has few terms.
    while gaps := [gap for gap in gaps if gap < quotient.bit_length()]:
        quotient = functools.reduce(operator.xor, (quotient >> gap for gap in gaps), quotient)
        gaps = [2 * gap for gap in gaps]
    return functools.reduce(operator.xor, (quotient << term for term in terms), polynomial)


@functools.cache
def _recurrence() -> list[int]:
    """The terms of its characteristic polynomial, which follows from the bits of `_MATRIX`."""
    polynomial = 1
    for bit in range(64):
        is_low = bit < _LOW_BITS
        polynomial = (polynomial << WORDS - is_low) ^ (polynomial << _HALF - is_low)
        polynomial ^= _MATRIX >> bit & 1
    return _terms(polynomial).tolist()


def _terms(polynomial: int) -> Array:
    return np.flatnonzero(np.frombuffer(f"{polynomial:b}"[::-1].encode(), np.uint8) & 1)


def _twist(words: Array, following: Array) -> Array:
    mixed = (words & _u64(0xFFFFFFFF80000000)) | (following & _u64(0x7FFFFFFF))
    return (mixed >> _u64(1)) ^ ((mixed & _u64(1)) * _u64(_MATRIX))


def _temper(y: Array) -> Array:
    y = y ^ ((y >> _u64(29)) & _u64(0x5555555555555555))
    y = y ^ ((y << _u64(17)) & _u64(0x71D67FFFEDA60000))
    y = y ^ ((y << _u64(37)) & _u64(0xFFF7EEE000000000))
    return y ^ (y >> _u64(43))
